//! A check of the budget in each join's condition. A join that rejects its pairs of rows can try billions of them
//! without taking or giving a batch, so no guard would see it meanwhile.

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::Result;
use datafusion::logical_expr::{ColumnarValue, Volatility, create_udf};
use datafusion::physical_expr::ScalarFunctionExpr;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::joins::utils::JoinFilter;
use datafusion::physical_plan::joins::{HashJoinExec, NestedLoopJoinExec, NestedLoopJoinExecBuilder};

/// Any other operator is given back as it is.
pub fn check_condition(operator: Arc<dyn ExecutionPlan>) -> Result<Arc<dyn ExecutionPlan>> {
    if let Some(join) = operator.downcast_ref::<NestedLoopJoinExec>()
        && let Some(condition) = join.filter()
    {
        return Ok(Arc::new(NestedLoopJoinExecBuilder::from(join).with_filter(Some(checked(condition)?)).build()?));
    }
    if let Some(join) = operator.downcast_ref::<HashJoinExec>()
        && let Some(condition) = join.filter()
    {
        return join.builder().with_filter(Some(checked(condition)?)).build_exec();
    }
    Ok(operator)
}

fn checked(condition: &JoinFilter) -> Result<JoinFilter> {
    let pass_on = |arguments: &[ColumnarValue]| -> Result<ColumnarValue> {
        brackish_budget::check();
        Ok(arguments[0].clone())
    };
    let schema = condition.schema();
    let kind: DataType = condition.expression().data_type(schema)?;
    let function = create_udf("checked", vec![kind.clone()], kind, Volatility::Immutable, Arc::new(pass_on));
    let arguments = vec![Arc::clone(condition.expression())];
    let call = ScalarFunctionExpr::try_new(Arc::new(function), arguments, schema, Arc::default())?;
    Ok(JoinFilter::new(Arc::new(call), condition.column_indices().to_vec(), Arc::clone(schema)))
}
