//! `VALUES`, `UNION`, `INTERSECT` and `EXCEPT`.

use std::sync::Arc;

use arrow::datatypes::Field;
use brackish_error::err;
use datafusion::common::{Column as PlanColumn, DFSchema, NullHandling, Result, plan_err};
use datafusion::logical_expr::{Expr, LogicalPlan, Values, lit};
use datafusion::sql::sqlparser::ast::{self, SetExpr, SetOperator, SetQuantifier};
use itertools::Itertools;

use super::scope::{Column, Relation, Scope};
use super::{Binder, unsupported};
use crate::aggregates::Call;
use crate::casts::common_type;
use crate::functions::arithmetic::arithmetic;
use crate::functions::conditional::extreme;
use crate::typed::{Typed, column_named};
use crate::types::Type;
use crate::{carry, functions, plans};

impl Binder<'_> {
    #[recursive::recursive]
    pub fn set_expr(&mut self, body: &SetExpr) -> Result<Relation> {
        match body {
            SetExpr::Select(select) => self.select(select, None),
            SetExpr::Query(query) => self.query(query),
            SetExpr::Values(values) => self.values(values),
            SetExpr::SetOperation { left, op, set_quantifier, right } => {
                let mut first = left.as_ref();
                let mut others = vec![right.as_ref()];
                // A long `UNION ALL` is one operator, and not a tree as deep as it is long.
                while let (
                    SetExpr::SetOperation { left, op: SetOperator::Union, set_quantifier: SetQuantifier::All, right },
                    SetOperator::Union,
                    SetQuantifier::All,
                ) = (first, op, set_quantifier)
                {
                    others.push(right);
                    first = left;
                }
                let inputs =
                    super::all([first].into_iter().chain(others.into_iter().rev()).map(|input| self.set_expr(input)))?;
                self.set_operation(inputs, *op, *set_quantifier)
            }
            SetExpr::Table(_) => Err(unsupported("TABLE name", "write SELECT * FROM name")),
            SetExpr::Insert(_) | SetExpr::Update(_) | SetExpr::Delete(_) | SetExpr::Merge(_) => {
                Err(carry(err!(NotAQuery, "writing is not supported; only queries run here")))
            }
        }
    }

    fn values(&mut self, values: &ast::Values) -> Result<Relation> {
        let scope = Scope { plain_clause: Some("VALUES"), ..Scope::default() };
        self.within(scope, |binder| {
            let rows = values.rows.iter().map(|row| row.content.iter().map(|value| binder.expression(value)).collect());
            let mut rows: Vec<Vec<Typed>> = rows.collect::<Result<_>>()?;
            let Ok(width @ 1..) = rows.iter().map(Vec::len).all_equal_value() else {
                return plan_err!("the rows of VALUES must all have the same number of values");
            };
            let mut columns = Vec::new();
            for index in 0..width {
                let kind = common_type(rows.iter().map(|row| &row[index]), "VALUES")?.or_text();
                for row in &mut rows {
                    row[index] = row[index].clone().cast(&kind)?;
                }
                let name = format!("column{}", index + 1);
                columns.push(Column::new(&name, Typed::new(column_named(&binder.names.fresh(&name)), kind)));
            }
            let names: Vec<String> = columns.iter().map(|column| column.value.expr.qualified_name().1).collect();
            let rows: Vec<Vec<Expr>> =
                rows.into_iter().map(|row| row.into_iter().map(|value| value.expr).collect()).collect();
            if rows.iter().flatten().all(|value| !value.any_column_refs() && !value.contains_outer()) {
                let fields =
                    columns.iter().zip(&names).map(|(column, name)| Field::new(name, column.value.kind.arrow(), true));
                let schema = Arc::new(DFSchema::from_unqualified_fields(fields.collect(), Default::default())?);
                return Ok(Relation::new(LogicalPlan::Values(Values { schema, values: rows }), columns));
            }
            let row = |row: Vec<Expr>| {
                plans::project(
                    binder.provide(plans::one_row(), &row)?,
                    row.into_iter().zip(&names).map(|(value, name)| value.alias(name)),
                )
            };
            Ok(Relation::new(plans::union(rows.into_iter().map(row).collect::<Result<_>>()?)?, columns))
        })
    }

    pub fn set_operation(
        &mut self,
        mut inputs: Vec<Relation>,
        operator: SetOperator,
        quantifier: SetQuantifier,
    ) -> Result<Relation> {
        let keeps_copies = matches!(quantifier, SetQuantifier::All | SetQuantifier::AllByName);
        if matches!(quantifier, SetQuantifier::ByName | SetQuantifier::AllByName | SetQuantifier::DistinctByName) {
            let names: Vec<String> =
                inputs.iter().flat_map(|input| &input.columns).map(|column| column.name.clone()).unique().collect();
            for input in &mut inputs {
                let own = |name: &String| input.columns.iter().find(|column| column.name == *name).cloned();
                input.columns = names
                    .iter()
                    .map(|name| own(name).unwrap_or_else(|| Column::new(name, Typed::unknown(None))))
                    .collect();
            }
        }
        if !inputs.iter().map(|input| input.columns.len()).all_equal() {
            return plan_err!("the queries of {operator} must have the same number of columns");
        }
        let mut columns = inputs[0].columns.clone();
        for (index, column) in columns.iter_mut().enumerate() {
            let kind =
                common_type(inputs.iter().map(|input| &input.columns[index].value), &operator.to_string())?.or_text();
            *column = Column {
                has_default_name: column.has_default_name,
                ..Column::new(&column.name, Typed::new(column_named(&self.names.fresh(&column.name)), kind))
            };
        }
        let is_first = self.names.fresh("first");
        let branch = |(index, input): (usize, Relation)| {
            let cast = |(own, like): (Column, &Column)| {
                Ok(own.value.cast(&like.value.kind)?.expr.alias(like.value.expr.qualified_name().1))
            };
            let mut values = input.columns.into_iter().zip(&columns).map(cast).collect::<Result<Vec<_>>>()?;
            values.extend((operator != SetOperator::Union).then(|| lit(index == 0).alias(&is_first)));
            plans::project(input.plan, values)
        };
        let together =
            Relation::new(plans::union(inputs.into_iter().enumerate().map(branch).collect::<Result<_>>()?)?, columns);
        match operator {
            SetOperator::Union if keeps_copies => Ok(together),
            SetOperator::Union => self.distinct(together),
            _ => self.by_counts(together, column_named(&is_first), operator, keeps_copies),
        }
    }

    /// Counts each row's copies on both sides, and gives it as often as those counts say.
    fn by_counts(
        &mut self,
        together: Relation,
        is_first: Expr,
        operator: SetOperator,
        keeps_copies: bool,
    ) -> Result<Relation> {
        let names = [self.names.fresh("left"), self.names.fresh("right")];
        let calls =
            names.iter().cloned().zip([is_first.clone(), !is_first].map(|side| Call::count().only_where([side])));
        let (mut plan, keys) = self.aggregate(together.plan.clone(), &together.values(), calls.collect())?;
        let [left, right] = names.map(|name| Typed::new(column_named(&name), Type::BigInt));
        let copies = match operator {
            SetOperator::Intersect => extreme("least", vec![left, right.clone()])?,
            _ => arithmetic("-", left, right.clone())?,
        };
        let is_alone = (operator != SetOperator::Intersect && !keeps_copies).then(|| right.expr.eq(lit(0_i64)));
        plan = plans::filter(plan, [copies.expr.clone().gt(lit(0_i64))].into_iter().chain(is_alone))?;
        if keeps_copies {
            let name = self.names.fresh("copy");
            let each = functions::call("generate_series", vec![Typed::integer(1), copies])?.expr.alias(&name);
            plan = plans::unnest(
                plans::extend(plan, vec![each])?,
                vec![PlanColumn::new_unqualified(name)],
                NullHandling::Drop,
            )?;
        }
        let mut columns = together.columns;
        columns.iter_mut().zip(keys).for_each(|(column, key)| column.value.expr = key);
        Ok(Relation::new(plan, columns))
    }
}
