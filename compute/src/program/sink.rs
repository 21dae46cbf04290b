//! A sink's query: a reshaping of each event of one stream, or a query over views and model weights.

use std::sync::Arc;

use arrow::datatypes::DataType;
use brackish_dialect::{Type, cast_expr};
use brackish_schemas::{Column, ColumnType, Opaque, type_name};
use datafusion::common::{Result, plan_datafusion_err, plan_err};
use datafusion::execution::SessionState;
use datafusion::logical_expr::{Expr, LogicalPlan, Projection};

use crate::Select;
use crate::reading::{Source, sources};

pub(super) enum Rows {
    OfEvents(Select),
    OfViews(Opaque<LogicalPlan>),
}

pub struct SinkPlan {
    pub name: String,
    /// Changes with the sink and with anything that it builds on.
    pub fingerprint: String,
    /// Only types that a stream can declare.
    pub columns: Vec<Column>,
    key: Option<Vec<String>>,
    pub(super) rows: Rows,
}

pub(super) fn reads_events(plan: &LogicalPlan) -> Result<bool> {
    Ok(sources(plan)?.iter().any(|source| matches!(source, Source::Events(_))))
}

impl SinkPlan {
    pub(super) async fn compile(
        name: &str,
        fingerprint: String,
        analysed: LogicalPlan,
        session: &SessionState,
    ) -> Result<Self> {
        let schema = Arc::clone(analysed.schema());
        let key = super::view::key_of(&analysed);
        let mut columns = Vec::new();
        let mut casts = Vec::new();
        for (table, field) in schema.iter() {
            let name = field.name();
            let given = field.data_type();
            let kind = declared_type(given).ok_or_else(|| {
                plan_datafusion_err!(
                    "the column `{name}` is {}, which a sink cannot deliver; cast it",
                    type_name(given)
                )
            })?;
            casts.push(cast_expr(Expr::from((table, field)), given, &Type::declared(&kind))?.alias(name));
            columns.push(Column::new(name, kind));
        }
        let plan = LogicalPlan::Projection(Projection::try_new(casts, Arc::new(analysed))?);
        let rows = if reads_events(&plan)? {
            let select = Select::compile(("sink", name), &fingerprint, &plan, session).await?;
            Rows::OfEvents(select.map_err(|why| {
                plan_datafusion_err!("each row of a sink must come from one event of one stream, but {why}")
            })?)
        } else if sources(&plan)?
            .iter()
            .any(|source| matches!(source, Source::SetAside | Source::Revisions | Source::Alerts))
        {
            return plan_err!("of the system's tables, a sink can follow only system.model_weights");
        } else {
            Rows::OfViews(plan.into())
        };
        Ok(Self { name: name.to_owned(), fingerprint, columns, key, rows })
    }

    /// `None` for one that follows views.
    pub fn select(&self) -> Option<&Select> {
        if let Rows::OfEvents(select) = &self.rows { Some(select) } else { None }
    }

    /// The columns that tell its rows apart, if the planner knows of such.
    pub fn key(&self) -> Option<Vec<String>> {
        self.key.clone()
    }
}

/// The type that a stream would declare for such values, if it can have them.
pub fn declared_type(kind: &DataType) -> Option<ColumnType> {
    Some(match kind {
        DataType::Utf8 | DataType::LargeUtf8 | DataType::Utf8View | DataType::Null => ColumnType::Text,
        DataType::Boolean => ColumnType::Boolean,
        DataType::Int64 | DataType::UInt64 | DataType::UInt32 => ColumnType::BigInt,
        DataType::Decimal128(precision, scale) if *scale >= 0 => {
            ColumnType::Decimal { precision: *precision, scale: *scale }
        }
        DataType::Decimal256(..) => ColumnType::Double,
        DataType::Timestamp(..) => ColumnType::Timestamp,
        DataType::Date32 | DataType::Date64 => ColumnType::Date,
        DataType::List(item) | DataType::LargeList(item) => {
            ColumnType::List(Box::new(declared_type(item.data_type())?))
        }
        DataType::Dictionary(_, values) => declared_type(values)?,
        other if other.is_integer() => ColumnType::Int,
        other if other.is_floating() => ColumnType::Double,
        _ => return None,
    })
}
