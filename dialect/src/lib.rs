//! PostgreSQL's SQL, planned for DataFusion. A query gets PostgreSQL's answer, or is refused.
//!
//! DataFusion's own planner chooses types by Arrow's rules, and passes over clauses that it does not know. So [`bind`]
//! resolves names and types itself, and hands DataFusion a plan with every cast in place and no subquery left.
//! DataFusion optimises and runs it.
//!
//! | Part | Job |
//! | --- | --- |
//! | `binder` | From a statement to a plan, with a file for each clause |
//! | `types`, `casts` | PostgreSQL's types, how each is held in Arrow, and what converts to what |
//! | `values` | What a decimal, an interval, a zone or JSON is, one value at a time |
//! | `functions`, `aggregates` | Operators and functions. Any that is not there is DataFusion's. |
//! | `hops`, `lengths` | How a hopping window repeats rows, and the lengths that windows take |
//! | `decorrelate` | Subqueries as joins |
//! | `optimizer` | The optimisations that are sound, and fences round the others |

pub mod aggregates;
mod binder;
mod casts;
mod decorrelate;
mod errors;
mod failing;
mod functions;
mod hops;
mod lengths;
mod limits;
mod optimizer;
mod plans;
mod typed;
mod types;
mod values;
mod view;

use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
pub use binder::{Bound, CHANGES, Parameters, SCHEMA, bind, bind_condition, is_function, name_inputs, tables_named};
use datafusion::common::{DFSchema, Result, ScalarValue};
use datafusion::logical_expr::Expr;
use datafusion::logical_expr::execution_props::ExecutionProps;
use datafusion::logical_expr::physical_planning_context::PhysicalPlanningContext;
use datafusion::physical_plan::PhysicalExpr;
pub use errors::carry;
pub use failing::{can_fail, is_total};
pub use functions::check_growth;
pub use functions::conditional::{guarded, may_fail};
pub use hops::{is_hop, would_store_repeats};
pub use limits::evaluate_limits;
pub use optimizer::session;
pub use types::Type;
use values::Value;
pub use view::View;

/// Makes an expression of a bound plan ready to run.
pub fn physical_expr(expr: &Expr, schema: &DFSchema, props: &ExecutionProps) -> Result<Arc<dyn PhysicalExpr>> {
    datafusion::physical_expr::create_physical_expr(expr, schema, props, &PhysicalPlanningContext::default())
}

/// What a literal of these digits means.
pub fn number(digits: &str) -> Result<ScalarValue> {
    typed::evaluate(&typed::Typed::number(digits)?.expr)
}

/// What a quoted literal means as a value of the type.
pub fn parse(text: &str, kind: &Type) -> Result<ScalarValue> {
    typed::evaluate(&typed::Typed::unknown(Some(text)).cast(kind)?.expr)
}

/// Casts an expression of a bound plan.
pub fn cast_expr(expr: Expr, held: &DataType, to: &Type) -> Result<Expr> {
    Ok(typed::Typed::adopted(expr, held).cast(to)?.expr)
}

/// Casts a whole column.
pub fn cast(column: &ArrayRef, to: &Type) -> Result<ArrayRef> {
    let from = Type::of(column.data_type());
    let column = arrow::compute::cast(column, &from.arrow())?;
    let cast = |row| values::convert::convert(Value::read(column.as_ref(), &from, row)?, to);
    values::column((0..column.len()).map(cast).collect::<Result<_>>()?, to)
}

/// A plan's columns without their tables' names, and all of them nullable.
pub fn nullable(schema: &DFSchema) -> SchemaRef {
    let fields = schema.fields().iter().map(|field| Field::new(field.name(), field.data_type().clone(), true));
    Arc::new(Schema::new(fields.collect::<Vec<_>>()))
}
