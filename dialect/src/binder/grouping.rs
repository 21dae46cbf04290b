//! `GROUP BY`. Grouping sets are a union of aggregates, each of which a view can keep live.

use brackish_error::err;
use datafusion::common::{Result, plan_datafusion_err};
use datafusion::logical_expr::expr::AggregateFunction;
use datafusion::logical_expr::{Expr, LogicalPlan, lit};
use datafusion::sql::sqlparser::ast::{self, GroupByExpr, GroupByWithModifier};
use itertools::Itertools;

use super::deferred::Work;
use super::scope::Column;
use super::{Binder, all};
use crate::aggregates::Call;
use crate::functions::conditional::{cases, guarded};
use crate::limits::repeatable;
use crate::typed::{Typed, column_named};
use crate::{carry, plans};

/// Each reads the input again.
const MAX_SETS: usize = 256;

/// The keys, and which of them each grouping set has.
pub struct Grouping {
    keys: Vec<Typed>,
    sets: Vec<Vec<usize>>,
}

/// All rows in one group.
impl Default for Grouping {
    fn default() -> Self {
        Self { keys: Vec::new(), sets: vec![Vec::new()] }
    }
}

fn check_sets(count: usize) -> Result<()> {
    if count > MAX_SETS {
        Err(carry(err!(StatementLimit, "GROUP BY is past the limit of {MAX_SETS} grouping sets")))
    } else {
        Ok(())
    }
}

impl Binder<'_> {
    pub fn grouping(&mut self, group_by: Option<&GroupByExpr>, outputs: &[Column]) -> Result<Option<Grouping>> {
        let mut grouping = Grouping::default();
        let items = match group_by {
            None => return Ok(None),
            Some(GroupByExpr::All(modifiers)) if modifiers.is_empty() => {
                grouping.keys = outputs
                    .iter()
                    .map(|output| output.value.clone())
                    .filter(|value| !self.has_aggregate(&value.expr))
                    .collect();
                return Ok(Some(Grouping { sets: vec![(0..grouping.keys.len()).collect()], ..grouping }));
            }
            Some(GroupByExpr::Expressions(items, modifiers)) => {
                let each = || items.iter().map(|item| vec![item.clone()]).collect();
                match &modifiers[..] {
                    [] if items.is_empty() => return Ok(None),
                    [] => items.clone(),
                    [GroupByWithModifier::Rollup] => vec![ast::Expr::Rollup(each())],
                    [GroupByWithModifier::Cube] => vec![ast::Expr::Cube(each())],
                    _ => {
                        return Err(super::unsupported(
                            "this form of GROUP BY",
                            "write ROLLUP (…), CUBE (…) or GROUPING SETS (…)",
                        ));
                    }
                }
            }
            Some(GroupByExpr::All(_)) => {
                return Err(super::unsupported("GROUP BY ALL WITH …", "write ROLLUP (…) or CUBE (…)"));
            }
        };
        for choices in all(items.iter().map(|item| self.sets_of(item, outputs, &mut grouping.keys)))? {
            check_sets(grouping.sets.len() * choices.len())?;
            grouping.sets =
                grouping.sets.iter().cartesian_product(&choices).map(|(set, more)| [&set[..], more].concat()).collect();
        }
        // PostgreSQL would make it null in some of the places where it is written, and here constants are all alike.
        let is_optional = |index: &usize| grouping.sets.iter().any(|set| !set.contains(index));
        if grouping.keys.iter().positions(Typed::is_constant).any(|index| is_optional(&index)) {
            return Err(super::unsupported(
                "a constant in ROLLUP, CUBE or GROUPING SETS",
                "leave it out of GROUP BY, or compute it in a subquery",
            ));
        }
        Ok(Some(grouping))
    }

    fn has_aggregate(&mut self, expr: &Expr) -> bool {
        self.missing(&plans::one_row(), std::slice::from_ref(expr)).iter().any(|deferred| match &deferred.work {
            Work::Aggregate(_) | Work::Grouping(_) | Work::Window(_) => true,
            other => self.inputs(other).iter().any(|input| self.has_aggregate(input)),
        })
    }

    /// The sets that one item of the clause stands for.
    fn sets_of(&mut self, item: &ast::Expr, outputs: &[Column], keys: &mut Vec<Typed>) -> Result<Vec<Vec<usize>>> {
        let mut together = |items: &[ast::Expr]| -> Result<Vec<Vec<usize>>> {
            items.iter().try_fold(vec![Vec::new()], |sets: Vec<Vec<usize>>, item| {
                let choices = self.sets_of(item, outputs, keys)?;
                check_sets(sets.len() * choices.len())?;
                Ok(sets.iter().cartesian_product(&choices).map(|(set, more)| [&set[..], more].concat()).collect())
            })
        };
        Ok(match item {
            ast::Expr::Tuple(items) => together(items)?,
            ast::Expr::GroupingSets(sets) => {
                sets.iter().map(|set| together(set)).flatten_ok().collect::<Result<_>>()?
            }
            ast::Expr::Rollup(levels) | ast::Expr::Cube(levels) => {
                let levels = levels.iter().map(|level| Ok(together(level)?.concat())).collect::<Result<Vec<_>>>()?;
                if matches!(item, ast::Expr::Rollup(_)) {
                    (0..=levels.len()).rev().map(|count| levels[..count].concat()).collect()
                } else {
                    check_sets(1 << levels.len().min(MAX_SETS.ilog2() as usize + 1))?;
                    levels.into_iter().powerset().map(|chosen| chosen.concat()).collect()
                }
            }
            _ => {
                let key = Self::numbered(item, outputs, "GROUP BY")?.map_or_else(|| self.expression(item), Ok)?;
                let index = keys.iter().position(|known| known.expr == key.expr).unwrap_or(keys.len());
                keys.extend((index == keys.len()).then_some(key));
                vec![vec![index]]
            }
        })
    }

    /// Works out the scope's aggregates. From here on its expressions read the groups.
    pub fn group(&mut self, plan: LogicalPlan, Grouping { keys, sets }: Grouping) -> Result<LogicalPlan> {
        if sets.len() > 1 && self.scope().gap_fill.is_some() {
            return Err(super::unsupported("time_bucket_gapfill with grouping sets", "fill the gaps in a subquery"));
        }
        let mut calls = Vec::new();
        let mut groupings = Vec::new();
        let mut inputs: Vec<Expr> = keys.iter().map(|key| key.expr.clone()).collect();
        for mut deferred in self.scope().deferred.clone() {
            match deferred.work {
                Work::Aggregate(ref call) => {
                    inputs.extend(self.inputs(&deferred.work));
                    calls.push((deferred.names.remove(0), call.clone()));
                }
                Work::Grouping(asked) => {
                    let index = |asked: &Expr| keys.iter().position(|key| key.expr == *asked);
                    let indices = asked.iter().map(index).collect::<Option<Vec<_>>>();
                    groupings.push((
                        deferred.names.remove(0),
                        indices.ok_or_else(|| plan_datafusion_err!("grouping() takes keys of the GROUP BY"))?,
                    ));
                }
                _ => {}
            }
        }
        let plan = self.provide(plan, &inputs)?;
        let plan = if sets.len() > 1 { repeatable(plan, "ROLLUP, CUBE or GROUPING SETS")? } else { plan };
        let names: Vec<String> = keys.iter().map(|_| self.names.fresh("key")).collect();
        let mut branches = Vec::new();
        for set in sets {
            let set: Vec<usize> = set.into_iter().sorted().dedup().collect();
            let (grouped, columns) = self.aggregate(
                plan.clone(),
                &set.iter().map(|index| keys[*index].clone()).collect::<Vec<_>>(),
                calls.clone(),
            )?;
            let key = |(index, name): (usize, &String)| match set.binary_search(&index) {
                Ok(at) => Ok(columns[at].clone().alias(name)),
                Err(_) => Ok(Typed::null(keys[index].kind.clone())?.expr.alias(name)),
            };
            let mask = |asked: &[usize]| {
                asked.iter().fold(0_i32, |mask, index| mask.wrapping_shl(1) | i32::from(!set.contains(index)))
            };
            let mut outputs = names.iter().enumerate().map(key).collect::<Result<Vec<_>>>()?;
            outputs.extend(calls.iter().map(|(name, _)| column_named(name)));
            outputs.extend(groupings.iter().map(|(name, asked)| lit(mask(asked)).alias(name)));
            branches.push(plans::project(grouped, outputs)?);
        }
        self.scope().keys =
            Some(keys.into_iter().zip(&names).map(|(key, name)| (key.expr, column_named(name))).collect());
        plans::union(branches)
    }

    /// Groups by the keys, and gives the columns that then have them. The calls have their own names.
    pub fn aggregate(
        &self,
        input: LogicalPlan,
        keys: &[Typed],
        calls: Vec<(String, Call)>,
    ) -> Result<(LogicalPlan, Vec<Expr>)> {
        self.aggregate_by_panes(&input, keys, &calls)?.map_or_else(|| self.aggregate_rows(input, keys, calls), Ok)
    }

    /// The same in one step.
    pub fn aggregate_rows(
        &self,
        input: LogicalPlan,
        keys: &[Typed],
        mut calls: Vec<(String, Call)>,
    ) -> Result<(LogicalPlan, Vec<Expr>)> {
        let mut computed: Vec<(Expr, String)> = Vec::new();
        let mut column_for = |expr: Expr, may_share: bool| {
            let known = computed.iter().find(|(own, _)| may_share && *own == expr).map(|(_, name)| name.clone());
            column_named(&known.unwrap_or_else(|| {
                let name = self.names.fresh(expr.try_as_col().map_or("value", |column| &column.name));
                computed.push((expr, name.clone()));
                name
            }))
        };
        let mut group_by = Vec::new();
        let mut key_columns = Vec::new();
        for key in keys {
            group_by.push(column_for(key.clone().equality_key().expr, false));
            if key.kind.needs_equality_key() {
                // Any of the equal values stands for the group.
                let name = self.names.fresh("key");
                key_columns.push(column_named(&name));
                calls.push((name, Call::first(key.clone(), &[])));
            } else {
                key_columns.extend(group_by.last().cloned());
            }
        }
        if keys.is_empty() && calls.is_empty() {
            calls.push((self.names.fresh("count"), Call::count()));
        }
        let mut aggregates = Vec::new();
        for (name, Call { function, arguments, is_distinct, filter, .. }) in calls {
            let filter = filter.map(guarded);
            let mut argument = |expr: Expr| match (&expr, &filter) {
                (Expr::Literal(..), _) => expr,
                (Expr::Column(_), _) | (_, None) => column_for(expr, true),
                // `sum(a / b) FILTER (WHERE b <> 0)` must not divide in the rows that it leaves out.
                (_, Some(filter)) => column_for(cases([(filter.clone(), expr)], None), true),
            };
            let arguments = arguments.into_iter().map(&mut argument).collect();
            let filter = filter.map(|filter| Box::new(column_for(filter, true)));
            let call = AggregateFunction::new_udf(function, arguments, is_distinct, filter, Vec::new(), None);
            aggregates.push(Expr::AggregateFunction(call).alias(name));
        }
        let input = if computed.is_empty() {
            input
        } else {
            plans::project(input, computed.into_iter().map(|(expr, name)| expr.alias(name)))?
        };
        Ok((plans::aggregate(input, group_by, aggregates)?, key_columns))
    }
}
