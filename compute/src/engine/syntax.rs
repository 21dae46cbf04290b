//! Where a type or an operator means something else than in plain DataFusion.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef, TimeUnit};
use datafusion::common::{DFSchema, Result};
use datafusion::logical_expr::planner::{ExprPlanner, PlannerResult, RawBinaryExpr, TypePlanner};
use datafusion::sql::sqlparser::ast::{self, BinaryOperator, TimezoneInfo};
use datafusion_functions_json::udfs::json_get_json_udf;

/// `TIMESTAMP` has microseconds, as columns do, since nanoseconds end in the year 2262. `JSON` is text.
#[derive(Debug)]
pub struct Types;

impl TypePlanner for Types {
    fn plan_type_field(&self, written: &ast::DataType) -> Result<Option<FieldRef>> {
        let kind = match written {
            ast::DataType::Timestamp(None, TimezoneInfo::None | TimezoneInfo::WithoutTimeZone) => {
                DataType::Timestamp(TimeUnit::Microsecond, None)
            }
            ast::DataType::Timestamp(None, _) => brackish_schemas::timestamp_type(),
            ast::DataType::JSON | ast::DataType::JSONB => DataType::Utf8,
            _ => return Ok(None),
        };
        Ok(Some(Arc::new(Field::new("", kind, true))))
    }
}

/// `->` gives JSON text. The library's gives a union, which can be neither grouped nor exported.
#[derive(Debug)]
pub struct JsonArrow;

impl ExprPlanner for JsonArrow {
    fn plan_binary_op(&self, expr: RawBinaryExpr, _: &DFSchema) -> Result<PlannerResult<RawBinaryExpr>> {
        Ok(match expr.op {
            BinaryOperator::Arrow => PlannerResult::Planned(json_get_json_udf().call(vec![expr.left, expr.right])),
            _ => PlannerResult::Original(expr),
        })
    }
}
