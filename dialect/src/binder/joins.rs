//! Joins, with `USING`, `NATURAL` and `LATERAL`. `ASOF` has a file of its own.

use brackish_error::err;
use datafusion::common::{JoinType, Result, plan_err};
use datafusion::logical_expr::{Expr, LogicalPlan, Operator};
use datafusion::sql::sqlparser::ast::{self, JoinConstraint, JoinOperator};
use itertools::Itertools;

use super::as_of::Comparison;
use super::scope::{Column, Relation, Scope, Visibility};
use super::{Binder, parts_of, unsupported};
use crate::carry;
use crate::casts::unify;
use crate::decorrelate::Decorrelation;
use crate::functions::comparison::compare;
use crate::functions::conditional::coalesce;
use crate::plans::{self, read_by};
use crate::typed::column_named;

pub struct Pairing<'a> {
    kind: JoinType,
    constraint: &'a JoinConstraint,
    /// For an `ASOF JOIN`, the first item of the joins on its left.
    as_of: Option<&'a LogicalPlan>,
}

impl Pairing<'_> {
    pub const CROSS: Self = Self { kind: JoinType::Inner, constraint: &JoinConstraint::None, as_of: None };
}

impl Binder<'_> {
    pub fn join(
        &mut self,
        left: Relation,
        join: &ast::Join,
        before: &[Column],
        first: &LogicalPlan,
    ) -> Result<Relation> {
        use JoinOperator::*;
        // That is how the parser is given `ASOF`.
        let ast::Join { relation, global: is_as_of, join_operator } = join;
        let (kind, constraint) = match join_operator {
            CrossJoin(constraint) | Join(constraint) | Inner(constraint) => (JoinType::Inner, constraint),
            Left(constraint) | LeftOuter(constraint) => (JoinType::Left, constraint),
            Right(constraint) | RightOuter(constraint) => (JoinType::Right, constraint),
            FullOuter(constraint) => (JoinType::Full, constraint),
            Semi(constraint) | LeftSemi(constraint) => (JoinType::LeftSemi, constraint),
            Anti(constraint) | LeftAnti(constraint) => (JoinType::LeftAnti, constraint),
            RightSemi(constraint) => (JoinType::RightSemi, constraint),
            RightAnti(constraint) => (JoinType::RightAnti, constraint),
            CrossApply | OuterApply => return Err(unsupported("APPLY", "write JOIN LATERAL (…) ON true")),
            AsOf { .. } => return Err(unsupported("MATCH_CONDITION", "put the comparison of times in ON")),
            StraightJoin(_) => return Err(unsupported("STRAIGHT_JOIN", "write JOIN")),
            ArrayJoin | LeftArrayJoin | InnerArrayJoin => {
                return Err(unsupported("ARRAY JOIN", "write CROSS JOIN unnest(list) AS u (item)"));
            }
        };
        if *constraint == JoinConstraint::None && !matches!(join_operator, CrossJoin(_)) {
            return plan_err!("a JOIN needs ON or USING; write CROSS JOIN for all pairs");
        }
        let right = self.factor(relation, &[before, &left.columns].concat())?;
        self.pair(left, right, &Pairing { kind, constraint, as_of: is_as_of.then_some(first) })
    }

    pub fn pair(&mut self, mut left: Relation, mut right: Relation, pairing: &Pairing) -> Result<Relation> {
        let kind = pairing.kind;
        let tables = |side: &Relation| {
            side.columns.iter().filter_map(|column| column.table.clone()).unique().collect::<Vec<_>>()
        };
        if let Some(name) = tables(&left).into_iter().find(|name| tables(&right).contains(name)) {
            return plan_err!("FROM names `{name}` twice; give one of them another name with AS");
        }
        let shared: Vec<String> = match pairing.constraint {
            JoinConstraint::Using(names) => names.iter().filter_map(|name| parts_of(name).pop()).collect(),
            JoinConstraint::Natural => {
                listed(&left).filter(|name| listed(&right).contains(name)).map(str::to_owned).collect()
            }
            _ => Vec::new(),
        };
        let mut comparisons = Vec::new();
        let mut merged = Vec::new();
        for name in &shared {
            let sides = vec![take_key(&mut left, name)?, take_key(&mut right, name)?];
            let is_time = pairing.as_of.is_some() && shared.last() == Some(name);
            comparisons.push(Comparison {
                operator: if is_time { Operator::GtEq } else { Operator::Eq },
                sides: sides.clone(),
            });
            let (mut sides, _) = unify(sides, "USING")?;
            merged.push(Column::new(
                name,
                match kind {
                    JoinType::Full => coalesce(sides)?,
                    JoinType::Right | JoinType::RightSemi | JoinType::RightAnti => sides.swap_remove(1),
                    _ => sides.swap_remove(0),
                },
            ));
        }
        left.columns.iter_mut().for_each(|column| column.is_padded |= matches!(kind, JoinType::Right | JoinType::Full));
        right.columns.iter_mut().for_each(|column| column.is_padded |= matches!(kind, JoinType::Left | JoinType::Full));
        let both = [&left.columns[..], &right.columns].concat();
        let plan = match (pairing.constraint, pairing.as_of) {
            (JoinConstraint::On(condition), Some(first)) => {
                let comparisons = self.comparisons(condition, [&left, &right])?;
                self.as_of([&left, &right], first, kind, comparisons)?
            }
            (JoinConstraint::Using(_), Some(first)) => self.as_of([&left, &right], first, kind, comparisons)?,
            (_, Some(_)) => return plan_err!("an ASOF JOIN needs ON or USING"),
            (JoinConstraint::On(condition), None) => {
                self.within(Scope::new(both.clone()), |binder| binder.on(left.plan, right.plan, kind, condition))?
            }
            _ => {
                let equal = |one: &Comparison| compare(one.operator, one.sides[0].clone(), one.sides[1].clone());
                self.joined_plans(left.plan, right.plan, kind, comparisons.iter().map(equal).collect::<Result<_>>()?)?
            }
        };
        let mut computed = Vec::new();
        for column in merged.iter_mut().filter(|column| !matches!(column.value.expr, Expr::Column(_))) {
            let name = self.names.fresh(&column.name);
            computed.push(std::mem::replace(&mut column.value.expr, column_named(&name)).alias(name));
        }
        merged.extend(match kind {
            JoinType::LeftSemi | JoinType::LeftAnti => left.columns,
            JoinType::RightSemi | JoinType::RightAnti => right.columns,
            _ => both,
        });
        Ok(Relation::new(plans::extend(plan, computed)?, merged))
    }

    /// A right join is the left join of the two the other way round.
    fn joined_plans(
        &self,
        left: LogicalPlan,
        right: LogicalPlan,
        kind: JoinType,
        conditions: Vec<Expr>,
    ) -> Result<LogicalPlan> {
        let is_lateral = plans::outer_names(&right).iter().any(|name| plans::has(&left, name));
        match kind {
            JoinType::Right | JoinType::RightSemi | JoinType::RightAnti if !is_lateral => {
                plans::join(right, left, kind.swap(), conditions)
            }
            _ => Decorrelation::new(&self.names, left, &right).lateral(&right, kind, conditions),
        }
    }

    fn on(
        &mut self,
        mut left: LogicalPlan,
        mut right: LogicalPlan,
        kind: JoinType,
        condition: &ast::Expr,
    ) -> Result<LogicalPlan> {
        if kind == JoinType::Inner {
            let pairs = self.joined_plans(left, right, kind, Vec::new())?;
            return self.filter(pairs, Some(condition), "ON");
        }
        let conditions = self.plain("ON", |binder| binder.conjuncts(condition, "ON"))?;
        for deferred in self.missing(&plans::one_row(), &conditions) {
            let column = [column_named(&deferred.names[0])];
            let roots = self.roots(&column);
            if roots.iter().all(|name| plans::has(&left, name)) {
                left = self.provide(left, &column)?;
            } else if roots.iter().all(|name| plans::has(&right, name)) {
                right = self.provide(right, &column)?;
            } else {
                return Err(unsupported(
                    "a subquery on both sides of an outer join, in its ON",
                    "write LEFT JOIN LATERAL (… WHERE …) ON true",
                ));
            }
        }
        self.joined_plans(left, right, kind, conditions)
    }

    /// The input's columns that expressions depend on, through any work that is deferred.
    fn roots(&mut self, exprs: &[Expr]) -> Vec<String> {
        let mut found: Vec<String> =
            exprs.iter().flat_map(read_by).filter(|name| self.scope().has_input(name)).map(str::to_owned).collect();
        for deferred in self.missing(&plans::one_row(), exprs) {
            let inputs = self.inputs(&deferred.work);
            found.extend(self.roots(&inputs));
        }
        found
    }
}

fn listed(side: &Relation) -> impl Iterator<Item = &str> {
    side.columns.iter().filter(|column| column.visibility == Visibility::Everywhere).map(|column| column.name.as_str())
}

/// One side's column for a key of `USING`. Its bare name then means the merged one.
fn take_key(side: &mut Relation, name: &str) -> Result<crate::typed::Typed> {
    let named =
        side.columns.iter_mut().filter(|column| column.name == name && column.visibility != Visibility::Qualified);
    match named.at_most_one() {
        Ok(Some(column)) => {
            column.visibility = Visibility::Qualified;
            Ok(column.value.clone())
        }
        Ok(None) => Err(carry(err!(UnknownColumn, "No field named `{name}` on both sides of USING"))),
        Err(_) => plan_err!("the column `{name}` of USING is ambiguous on one side; write ON"),
    }
}
