//! What a plan computes, told without its names. Two columns have one id if they have the same value for every record.
//!
//! Sealed history stores these ids, so the texts that are hashed here are a stored format, and so are the plans that the
//! dialect makes. `tests/sealed` has a project that fails to open if either changes.

use std::collections::BTreeSet;

use arrow::datatypes::DataType;
use brackish_schemas::{stable_hashes, type_name};
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::common::{DFSchema, JoinType, Result, ScalarValue};
use datafusion::logical_expr::utils::split_conjunction;
use datafusion::logical_expr::{Expr, ExprSchemable, Join, LogicalPlan, TableScan};
use serde::{Deserialize, Serialize};

use crate::program::digest;
use crate::reading::{Source, source_of};

/// One computed column.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Term {
    pub id: String,
    /// The [sources](brackish_schemas::Column::source) of the stream's columns that it depends on.
    pub reads: BTreeSet<String>,
    /// It is such a column itself.
    pub is_bare: bool,
    /// Those of a record.
    pub members: Vec<Term>,
}

impl Term {
    fn of<'a>(label: &str, parts: impl IntoIterator<Item = &'a Self> + Clone) -> Self {
        let ids: Vec<&str> = parts.clone().into_iter().map(|part| part.id.as_str()).collect();
        let reads = parts.into_iter().flat_map(|part| part.reads.iter().cloned()).collect();
        Self { id: digest(&format!("{label}({})", ids.join(","))), reads, is_bare: false, members: Vec::new() }
    }
}

/// A plan's rows and its columns.
pub struct Relation {
    pub rows: Term,
    pub columns: Vec<Term>,
}

/// Types that differ only in how large a value can be have one class, so widening a column keeps its history.
fn class(kind: &DataType) -> String {
    match kind {
        DataType::Decimal128(_, scale) => format!("DECIMAL({scale})"),
        other if other.is_integer() => "INTEGER".into(),
        other => type_name(other),
    }
}

fn literal(value: &ScalarValue) -> String {
    match value.to_array().ok().and_then(|one| stable_hashes(&one).ok()) {
        _ if value.is_null() => "null".into(),
        Some(hashes) => format!("{:x}", hashes[0]),
        None => value.to_string(),
    }
}

fn term(expr: &Expr, schema: &DFSchema, columns: &[Term]) -> Result<Term> {
    let kind = class(&expr.get_type(schema)?);
    let label = match expr {
        Expr::Column(column) => return Ok(columns[schema.index_of_column(column)?].clone()),
        Expr::Alias(alias) => return term(&alias.expr, schema, columns),
        Expr::Cast(cast) if class(&cast.expr.get_type(schema)?) == kind => return term(&cast.expr, schema, columns),
        Expr::Literal(value, _) => literal(value),
        Expr::BinaryExpr(binary) => binary.op.to_string(),
        Expr::ScalarFunction(call) => call.name().to_owned(),
        Expr::Like(like) | Expr::SimilarTo(like) => {
            format!("{} {} {} {:?}", expr.variant_name(), like.negated, like.case_insensitive, like.escape_char)
        }
        Expr::InList(list) => format!("in {}", list.negated),
        Expr::Between(between) => format!("between {}", between.negated),
        Expr::Case(case) => format!("case {} {}", case.expr.is_some(), case.else_expr.is_some()),
        other => other.variant_name().to_owned(),
    };
    let mut parts = Vec::new();
    expr.apply_children(|part| {
        parts.push(term(part, schema, columns)?);
        Ok(TreeNodeRecursion::Continue)
    })?;
    let own = Term::of(&format!("{label} {kind}"), &parts);
    Ok(if label == "row" { Term { members: parts, ..own } } else { own })
}

pub fn relation(plan: &LogicalPlan) -> Result<Relation> {
    let mut inputs = plan.inputs().into_iter().map(relation).collect::<Result<Vec<_>>>()?;
    let width = plan.schema().fields().len();
    Ok(match plan {
        LogicalPlan::TableScan(scan) => of_scan(scan, source_of(plan)),
        LogicalPlan::SubqueryAlias(_) => inputs.remove(0),
        LogicalPlan::Projection(projection) => {
            let Relation { rows, columns } = inputs.remove(0);
            let computed = projection.expr.iter().map(|expr| term(expr, projection.input.schema(), &columns));
            Relation { columns: computed.collect::<Result<_>>()?, rows }
        }
        LogicalPlan::Filter(filter) => {
            let Relation { rows, columns } = inputs.remove(0);
            let conditions = split_conjunction(&filter.predicate).into_iter();
            let conditions = conditions.map(|condition| term(condition, filter.input.schema(), &columns));
            let mut conditions = conditions.collect::<Result<Vec<_>>>()?;
            conditions.sort_by(|a, b| a.id.cmp(&b.id));
            Relation { rows: conditions.iter().fold(rows, |rows, met| Term::of("filter", [&rows, met])), columns }
        }
        LogicalPlan::Join(join) => of_join(join, inputs)?,
        LogicalPlan::Union(_) => {
            let column = |index: usize| {
                let all = || inputs.iter().map(|input| &input.columns[index]);
                let same = all().all(|column| column.id == inputs[0].columns[index].id);
                if same { inputs[0].columns[index].clone() } else { Term::of("union", all()) }
            };
            let rows = Term::of("union", inputs.iter().map(|input| &input.rows));
            Relation { rows, columns: (0..width).map(column).collect() }
        }
        LogicalPlan::Unnest(unnest) if unnest.struct_type_columns.is_empty() => {
            let Relation { rows, columns } = inputs.remove(0);
            let is_list = |index: usize| unnest.list_type_columns.iter().any(|(list, _)| *list == index);
            let lists = unnest.list_type_columns.iter().map(|(index, _)| &columns[*index]);
            let column = |index: &usize| match &columns[*index] {
                list if is_list(*index) => Term::of("item", [list]),
                other => other.clone(),
            };
            Relation {
                rows: Term::of(
                    &format!("unnest {}", unnest.options.preserve_nulls()),
                    [&rows].into_iter().chain(lists),
                ),
                columns: unnest.dependency_indices.iter().map(column).collect(),
            }
        }
        // Only reference data goes through any other operator.
        _ => {
            let parts = inputs.iter().flat_map(|input| [&input.rows].into_iter().chain(&input.columns));
            let rows = Term::of(&format!("{} {:?}", plan.display(), plan.expressions().len()), parts);
            Relation { columns: (0..width).map(|index| Term::of(&index.to_string(), [&rows])).collect(), rows }
        }
    })
}

/// A reference table goes by its name, so history stays as it was counted when the table's file changes.
fn of_scan(scan: &TableScan, source: Option<Source>) -> Relation {
    let (name, declared) = match &source {
        Some(Source::Events(stream)) => ("the stream".to_owned(), &stream.definition.columns[..]),
        _ => (scan.table_name.to_string(), &[][..]),
    };
    let column = |field: &arrow::datatypes::FieldRef| {
        let reads = declared.iter().find(|column| column.name == *field.name()).map(|column| column.source());
        let label = format!("{name} {} {}", reads.as_ref().unwrap_or(field.name()), class(field.data_type()));
        Term { is_bare: reads.is_some(), reads: reads.into_iter().collect(), ..Term::of(&label, []) }
    };
    Relation { columns: scan.projected_schema.fields().iter().map(column).collect(), rows: Term::of(&name, []) }
}

fn of_join(join: &Join, inputs: Vec<Relation>) -> Result<Relation> {
    let schema = join.left.schema().join(join.right.schema())?;
    // A table that is joined twice has other values each time.
    let of_side = |side: usize| {
        let other = &inputs[1 - side].rows;
        inputs[side].columns.iter().map(move |column| match column.reads.is_empty() {
            true => Term { reads: BTreeSet::new(), ..Term::of(&format!("side {side}"), [column, other]) },
            false => column.clone(),
        })
    };
    let both: Vec<Term> = of_side(0).chain(of_side(1)).collect();
    let conditions = join.on.iter().flat_map(|(left, right)| [left, right]).chain(&join.filter);
    let conditions = conditions.map(|condition| term(condition, &schema, &both)).collect::<Result<Vec<_>>>()?;
    let label = format!("{} join {:?}", join.join_type, join.null_equality);
    let rows = Term::of(&label, inputs.iter().map(|input| &input.rows).chain(&conditions));
    let mut columns: Vec<Term> = match join.join_type {
        JoinType::LeftSemi | JoinType::LeftAnti | JoinType::LeftMark => of_side(0).collect(),
        JoinType::RightSemi | JoinType::RightAnti | JoinType::RightMark => of_side(1).collect(),
        _ => both,
    };
    columns.resize(join.schema.fields().len(), Term::of("mark", [&rows]));
    Ok(Relation { rows, columns })
}
