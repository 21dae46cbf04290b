//! A name that stands for a plan: a stream, a reference table or a view.

use std::borrow::Cow;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::{Result, internal_err};
use datafusion::logical_expr::{Expr, LogicalPlan, TableType};
use datafusion::physical_plan::ExecutionPlan;

use crate::types::Type;

#[derive(Debug)]
pub struct View {
    pub plan: LogicalPlan,
    /// Of its columns. They say more than the plan's own, such as which texts are JSON.
    pub types: Vec<Type>,
    pub table_type: TableType,
    /// What `changes('name')` reads. Only a stream with a primary key has it.
    pub changes: Option<Arc<View>>,
}

#[async_trait]
impl TableProvider for View {
    fn schema(&self) -> SchemaRef {
        Arc::clone(self.plan.schema().inner())
    }

    fn table_type(&self) -> TableType {
        self.table_type
    }

    fn get_logical_plan(&self) -> Option<Cow<'_, LogicalPlan>> {
        Some(Cow::Borrowed(&self.plan))
    }

    async fn scan(
        &self,
        _: &dyn Session,
        _: Option<&Vec<usize>>,
        _: &[Expr],
        _: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        internal_err!("a view's plan was not put in its place")
    }
}
