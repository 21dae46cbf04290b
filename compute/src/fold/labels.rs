//! Short names for a plan's columns, for people. The plan's own are numbered, and say nothing of an expression.

use arrow::datatypes::DataType;
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan, Operator};

use crate::reading::{Source, source_of};

const MAX_CHARS: usize = 60;
/// Functions that the planner puts round a value, and that no user wrote.
const WRAPPERS: [&str; 3] = ["canonical", "identity", "sort_key"];

/// One for each of its columns.
pub fn of_plan(plan: &LogicalPlan) -> Vec<String> {
    of_operator(plan, &plan.inputs().into_iter().map(of_plan).collect::<Vec<_>>())
}

/// The same, given those of its inputs.
pub fn of_operator(plan: &LogicalPlan, inputs: &[Vec<String>]) -> Vec<String> {
    let computed = |exprs: &[Expr], schema| exprs.iter().map(|expr| of_expr(expr, schema, &inputs[0])).collect();
    let mut labels: Vec<String> = match plan {
        LogicalPlan::Projection(projection) => computed(&projection.expr, projection.input.schema()),
        LogicalPlan::Aggregate(aggregate) => computed(&aggregate.group_expr, aggregate.input.schema()),
        LogicalPlan::TableScan(scan) => match (source_of(plan), &scan.projection) {
            (Some(Source::Groups(fold)), columns) => picked(&fold.labels, columns),
            (Some(Source::Stage(stage)), columns) => picked(&stage.labels, columns),
            _ => Vec::new(),
        },
        LogicalPlan::Join(join) if join.schema.fields().len() == inputs.concat().len() => inputs.concat(),
        LogicalPlan::Join(_) | LogicalPlan::Unnest(_) => Vec::new(),
        _ => inputs.first().cloned().unwrap_or_default(),
    };
    let others = plan.schema().fields().iter().skip(labels.len());
    labels.extend(others.map(|field| field.name().split('#').next().unwrap_or_default().to_owned()));
    labels
}

fn picked(labels: &[String], columns: &Option<Vec<usize>>) -> Vec<String> {
    columns.as_ref().map_or(labels.to_vec(), |columns| columns.iter().map(|column| labels[*column].clone()).collect())
}

pub fn of_expr(expr: &Expr, schema: &DFSchema, labels: &[String]) -> String {
    let label = |expr: &Expr| of_expr(expr, schema, labels);
    let list = |exprs: &[Expr]| exprs.iter().map(label).collect::<Vec<_>>().join(", ");
    let text = match expr {
        Expr::Column(column) if let Some(index) = schema.maybe_index_of_column(column) => labels[index].clone(),
        Expr::Alias(alias) => label(&alias.expr),
        Expr::Cast(cast) if *cast.field.data_type() == DataType::Date32 => format!("date({})", label(&cast.expr)),
        // Most others are the planner's.
        Expr::Cast(cast) => label(&cast.expr),
        Expr::Literal(ScalarValue::Utf8(Some(text)), _) => format!("'{text}'"),
        Expr::Literal(value, _) if value.data_type().is_integer() => value.to_string(),
        // How an as-of join divides its rows.
        Expr::BinaryExpr(binary)
            if matches!(&*binary.left, Expr::Cast(cast) if cast.expr.get_type(schema).is_ok_and(|kind| kind.is_temporal()))
                && binary.op == Operator::Divide =>
        {
            format!("hour of {}", label(&binary.left))
        }
        Expr::BinaryExpr(binary) => format!("{} {} {}", label(&binary.left), binary.op, label(&binary.right)),
        Expr::ScalarFunction(call) => match &call.args[..] {
            arguments if WRAPPERS.contains(&call.name()) => list(arguments),
            // The planner's way to a window's end, or to one of several starts.
            [start, Expr::Literal(..)] if call.name() == "shifted" => format!("end of {}", label(start)),
            _ if call.name() == "shifted" => "window_start".to_owned(),
            // The planner has turned the unit into microseconds.
            [Expr::Literal(ScalarValue::Int64(_), _), time, ..] if call.name().starts_with("date_") => {
                format!("{}(…, {})", call.name(), label(time))
            }
            [left, right] if !call.name().contains(char::is_alphabetic) => {
                format!("{} {} {}", label(left), call.name(), label(right))
            }
            arguments => format!("{}({})", call.name(), list(arguments)),
        },
        _ => "…".to_owned(),
    };
    match text.char_indices().nth(MAX_CHARS) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text,
    }
}
