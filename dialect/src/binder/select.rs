//! `SELECT`, with its clauses in the order in which they act.

use brackish_error::err;
use datafusion::common::{Result, plan_datafusion_err, plan_err};
use datafusion::logical_expr::{Expr, LogicalPlan};
use datafusion::sql::sqlparser::ast::{
    self, Distinct, ExcludeSelectItem, GroupByExpr, OrderByKind, SelectItem, SelectItemQualifiedWildcardKind,
    WildcardAdditionalOptions,
};
use itertools::Itertools;

use super::column_names::default_name;
use super::deferred::Work;
use super::query::sort_options;
use super::scope::{Column, Relation, Scope, Visibility};
use super::{Binder, all, name_of, parts_of, refuse, unsupported};
use crate::aggregates::{Call, OrderKey};
use crate::functions::arrays;
use crate::typed::{Typed, column_named};
use crate::{carry, plans};

#[derive(Default)]
pub struct Clauses<'a> {
    /// With none, the input's columns.
    pub items: Option<&'a [SelectItem]>,
    pub distinct: Option<&'a Distinct>,
    pub selection: Option<&'a ast::Expr>,
    pub group_by: Option<&'a GroupByExpr>,
    pub having: Option<&'a ast::Expr>,
    pub windows: &'a [ast::NamedWindowDefinition],
    pub qualify: Option<&'a ast::Expr>,
    pub order_by: Option<&'a ast::OrderBy>,
}

impl Binder<'_> {
    pub fn select(&mut self, select: &ast::Select, order_by: Option<&ast::OrderBy>) -> Result<Relation> {
        let ast::Select {
            distinct,
            projection,
            from,
            selection,
            group_by,
            having,
            named_window,
            qualify,
            top,
            into,
            exclude,
            lateral_views,
            prewhere,
            connect_by,
            cluster_by,
            distribute_by,
            sort_by,
            value_table_mode,
            select_modifiers,
            flavor,
            select_token: _,
            optimizer_hints: _,
            top_before_distinct: _,
            window_before_qualify: _,
        } = select;
        if into.is_some() {
            return Err(carry(err!(NotAQuery, "SELECT INTO is not supported; only queries run here")));
        }
        refuse([
            (top.is_some(), "TOP", "write LIMIT"),
            (exclude.is_some(), "EXCLUDE after the select list", "write * EXCLUDE (…)"),
            (!lateral_views.is_empty(), "LATERAL VIEW", "write FROM t, unnest(list) AS u (item)"),
            (prewhere.is_some(), "PREWHERE", "write WHERE"),
            (!connect_by.is_empty(), "CONNECT BY", "write WITH RECURSIVE"),
            (
                !cluster_by.is_empty() || !distribute_by.is_empty() || !sort_by.is_empty(),
                "CLUSTER, DISTRIBUTE or SORT BY",
                "write ORDER BY",
            ),
            (
                value_table_mode.is_some() || select_modifiers.is_some() || *flavor != ast::SelectFlavor::Standard,
                "this form of SELECT",
                "list its columns",
            ),
        ])?;
        let input = self.from(from)?;
        let clauses = Clauses {
            items: Some(projection),
            distinct: distinct.as_ref(),
            selection: selection.as_ref(),
            group_by: Some(group_by),
            having: having.as_ref(),
            windows: named_window,
            qualify: qualify.as_ref(),
            order_by,
        };
        self.over_group_window(input, clauses)
    }

    pub fn over(&mut self, input: Relation, clauses: &Clauses) -> Result<Relation> {
        let Relation { plan, columns, order } = input;
        let is_grouped = clauses.group_by.is_some_and(|keys| *keys != GroupByExpr::Expressions(Vec::new(), Vec::new()));
        let scope = Scope { is_grouped, input_order: order, windows: clauses.windows.to_vec(), ..Scope::new(columns) };
        self.within(scope, |binder| binder.clauses(plan, clauses))
    }

    fn clauses(&mut self, plan: LogicalPlan, clauses: &Clauses) -> Result<Relation> {
        let filtered = self.filter(plan, clauses.selection, "WHERE");
        let outputs = match clauses.items {
            Some(items) => all(items.iter().map(|item| self.item(item))).map(|items| items.concat()),
            None => Ok(self.scope().columns.clone()),
        };
        let (mut plan, mut outputs) = match (filtered, outputs) {
            (Ok(plan), Ok(outputs)) => (plan, outputs),
            (filtered, outputs) => {
                return all([outputs.map(drop), filtered.map(drop)]).and(plan_err!("a mistake was lost"));
            }
        };
        self.scope().aliases = outputs.clone();
        let grouping = self.grouping(clauses.group_by, &outputs)?;
        let having = clauses.having.map(|having| self.conjuncts(having, "HAVING")).transpose()?;
        let qualify = clauses.qualify.map(|qualify| self.conjuncts(qualify, "QUALIFY")).transpose()?;
        let mut order = self.order(clauses.order_by, &outputs)?;
        let mut distinct_on = match clauses.distinct {
            Some(Distinct::On(keys)) => {
                keys.iter().map(|key| self.output_or_expression(key, &outputs, "DISTINCT ON")).collect::<Result<_>>()?
            }
            _ => Vec::new(),
        };

        let has_work = |binder: &mut Self, is: fn(&Work) -> bool| {
            binder.scope().deferred.iter().any(|deferred| is(&deferred.work))
        };
        if grouping.is_some()
            || having.is_some()
            || has_work(self, |work| matches!(work, Work::Aggregate(_) | Work::Grouping(_)))
        {
            plan = self.group(plan, grouping.unwrap_or_default())?;
        } else if order.is_empty()
            && clauses.distinct.is_none()
            && !has_work(self, |work| matches!(work, Work::Items(_)))
        {
            order = self.scope().input_order.clone();
        }
        plan = self.keep(plan, having.unwrap_or_default())?;
        plan = self.fill_gaps(plan, clauses.selection)?;
        // Windows see the rows before QUALIFY drops any, and before a function such as `unnest` makes more.
        let windows = self.scope().deferred.iter().filter(|deferred| matches!(deferred.work, Work::Window(_)));
        let windows: Vec<Expr> = windows.map(|deferred| column_named(&deferred.names[0])).collect();
        plan = self.provide(plan, &windows)?;
        plan = self.keep(plan, qualify.unwrap_or_default())?;

        let mut needed = Vec::new();
        let values =
            outputs.iter_mut().map(|output| &mut output.value).chain(order.iter_mut().map(|key| &mut key.value));
        for value in values.chain(&mut distinct_on) {
            value.expr = self.regrouped(value.expr.clone())?;
            needed.push(value.expr.clone());
        }
        let plan = self.provide(plan, &needed)?;
        match clauses.distinct {
            None | Some(Distinct::All) => self.projected(plan, outputs, order),
            Some(Distinct::Distinct) => self.distinct(Relation { plan, columns: outputs, order }),
            Some(Distinct::On(_)) => self.distinct_on(Relation { plan, columns: outputs, order }, distinct_on),
        }
    }

    fn item(&mut self, item: &SelectItem) -> Result<Vec<Column>> {
        let (columns, options): (Vec<Column>, _) = match item {
            SelectItem::UnnamedExpr(expr) => {
                let has_default_name = !matches!(expr, ast::Expr::Identifier(_) | ast::Expr::CompoundIdentifier(_));
                return Ok(vec![Column {
                    has_default_name,
                    ..Column::new(&default_name(expr), self.expression(expr)?)
                }]);
            }
            SelectItem::ExprWithAlias { alias, .. } if alias.quote_style.is_none() && alias.value.starts_with('#') => {
                return plan_err!("`{alias}` is read as a name; write spaces round the operator #");
            }
            SelectItem::ExprWithAlias { expr, alias } => {
                return Ok(vec![Column::new(&name_of(alias), self.expression(expr)?)]);
            }
            SelectItem::ExprWithAliases { .. } => {
                return Err(unsupported("AS with several names", "give each column its own"));
            }
            SelectItem::Wildcard(options) => {
                if self.scope().columns.is_empty() {
                    return plan_err!("SELECT * needs a FROM with columns");
                }
                (
                    self.scope()
                        .columns
                        .iter()
                        .filter(|column| column.visibility == Visibility::Everywhere)
                        .cloned()
                        .collect(),
                    options,
                )
            }
            SelectItem::QualifiedWildcard(SelectItemQualifiedWildcardKind::ObjectName(table), options) => {
                (self.columns_of(table)?, options)
            }
            SelectItem::QualifiedWildcard(SelectItemQualifiedWildcardKind::Expr(record), options) => {
                let members = arrays::members(&self.expression(record)?);
                (members.into_iter().map(|(name, value)| Column::new(&name, value)).collect(), options)
            }
        };
        let columns = columns.into_iter().map(|column| Column {
            has_default_name: column.has_default_name,
            ..Column::new(&column.name, column.value)
        });
        self.with_options(columns.collect(), options)
    }

    /// What `t.*` stands for.
    pub fn columns_of(&self, table: &ast::ObjectName) -> Result<Vec<Column>> {
        let name = parts_of(table).pop().unwrap_or_default();
        for (depth, scope) in self.scopes.iter().rev().enumerate() {
            let mut columns: Vec<Column> =
                scope.columns.iter().filter(|column| column.is_listed_for(&name)).cloned().collect();
            columns
                .iter_mut()
                .filter(|_| depth > 0)
                .for_each(|column| column.value = super::scope::from_outside(column.value.clone()));
            if !columns.is_empty() {
                return Ok(columns);
            }
        }
        Err(carry(err!(UnknownColumn, "No field named `{name}.*`, since FROM has no `{name}` here")))
    }

    fn with_options(&mut self, mut columns: Vec<Column>, options: &WildcardAdditionalOptions) -> Result<Vec<Column>> {
        let WildcardAdditionalOptions {
            opt_exclude,
            opt_except,
            opt_replace,
            opt_ilike,
            opt_rename,
            opt_alias,
            wildcard_token: _,
        } = options;
        refuse([(
            opt_ilike.is_some() || opt_rename.is_some() || opt_alias.is_some(),
            "* with ILIKE, RENAME or AS",
            "list the columns",
        )])?;
        let excluded = match opt_exclude {
            Some(ExcludeSelectItem::Single(name)) => std::slice::from_ref(name),
            Some(ExcludeSelectItem::Multiple(names)) => names,
            None => &[],
        };
        let excepted =
            opt_except.iter().flat_map(|except| [&except.first_element].into_iter().chain(&except.additional_elements));
        let position = |columns: &[Column], name: &str| {
            let hint = || brackish_schemas::did_you_mean(name, columns.iter().map(|column| column.name.as_str()));
            columns
                .iter()
                .position(|column| column.name == name)
                .ok_or_else(|| carry(err!(UnknownColumn, "No field named `{name}`{}", hint())))
        };
        for name in excluded.iter().filter_map(|name| parts_of(name).pop()).chain(excepted.map(name_of)) {
            columns.remove(position(&columns, &name)?);
        }
        for replacement in opt_replace.iter().flat_map(|replace| &replace.items) {
            let index = position(&columns, &name_of(&replacement.column_name))?;
            columns[index].value = self.expression(&replacement.expr)?;
        }
        Ok(columns)
    }

    /// The column of the select list that a number stands for.
    pub fn numbered(written: &ast::Expr, outputs: &[Column], clause: &str) -> Result<Option<Typed>> {
        let ast::Expr::Value(value) = written else { return Ok(None) };
        let ast::Value::Number(number, _) = &value.value else {
            return match value.value {
                ast::Value::SingleQuotedString(_) => {
                    plan_err!("{clause} {value} is a constant; write a column's name without single quotes")
                }
                _ => Ok(None),
            };
        };
        let found = number.parse::<usize>().ok().and_then(|number| outputs.get(number.checked_sub(1)?));
        let missing =
            || plan_datafusion_err!("{clause} {number} is not in the select list, which has {} columns", outputs.len());
        found.map(|output| Some(output.value.clone())).ok_or_else(missing)
    }

    /// A bare name means a column of the select list before one of the input.
    fn output_or_expression(&mut self, written: &ast::Expr, outputs: &[Column], clause: &str) -> Result<Typed> {
        if let Some(output) = Self::numbered(written, outputs, clause)? {
            return Ok(output);
        } else if let ast::Expr::Identifier(ident) = written {
            let name = name_of(ident);
            match outputs.iter().filter(|output| output.name == name).map(|output| &output.value).dedup().at_most_one()
            {
                Ok(Some(only)) => return Ok(only.clone()),
                Ok(None) => {}
                Err(_) => return plan_err!("{clause} `{name}` is ambiguous; give the columns different names"),
            }
        }
        self.expression(written)
    }

    fn order(&mut self, order_by: Option<&ast::OrderBy>, outputs: &[Column]) -> Result<Vec<OrderKey>> {
        let Some(ast::OrderBy { kind, interpolate }) = order_by else { return Ok(Vec::new()) };
        refuse([(interpolate.is_some(), "INTERPOLATE", "group by time_bucket_gapfill(…)")])?;
        match kind {
            OrderByKind::All(options) => Ok(outputs
                .iter()
                .map(|output| OrderKey { value: output.value.clone(), options: sort_options(*options) })
                .collect()),
            OrderByKind::Expressions(keys) => {
                self.order_keys(keys, |binder, key| binder.output_or_expression(key, outputs, "ORDER BY"))
            }
        }
    }

    pub fn order_keys(
        &mut self,
        keys: &[ast::OrderByExpr],
        bind: impl Fn(&mut Self, &ast::Expr) -> Result<Typed>,
    ) -> Result<Vec<OrderKey>> {
        all(keys.iter().map(|ast::OrderByExpr { expr, options, with_fill }| {
            refuse([(with_fill.is_some(), "WITH FILL", "group by time_bucket_gapfill(…)")])?;
            Ok(OrderKey { value: bind(self, expr)?, options: sort_options(*options) })
        }))
    }

    pub fn distinct(&mut self, relation: Relation) -> Result<Relation> {
        let values = relation.values();
        let Relation { plan, mut columns, mut order } = relation;
        let (plan, keys) = self.aggregate(plan, &values, Vec::new())?;
        for key in &mut order {
            let index = values.iter().position(|value| value.expr == key.value.expr);
            key.value.expr = keys[index
                .ok_or_else(|| plan_datafusion_err!("with SELECT DISTINCT, ORDER BY can use only what is selected"))?]
            .clone();
        }
        columns.iter_mut().zip(keys).for_each(|(column, key)| column.value.expr = key);
        Ok(Relation { plan, columns, order })
    }

    /// One record is picked for each group, so that its columns come from one row whatever ties there are.
    fn distinct_on(&mut self, relation: Relation, keys: Vec<Typed>) -> Result<Relation> {
        let Relation { plan, mut columns, mut order } = relation;
        let is_key = |value: &Typed| keys.iter().any(|key| key.expr == value.expr);
        let leading = order.iter().take_while(|key| is_key(&key.value)).count();
        let covers_keys = keys.iter().all(|key| order[..leading].iter().any(|own| own.value.expr == key.expr));
        if leading < order.len() && !covers_keys {
            return plan_err!("ORDER BY must start with the expressions of DISTINCT ON");
        }
        let input_order = if self.scope().keys.is_none() { self.scope().input_order.clone() } else { Vec::new() };
        let picking = if order.is_empty() { input_order } else { order[leading..].to_vec() };
        let values =
            columns.iter_mut().map(|column| &mut column.value).chain(order.iter_mut().map(|key| &mut key.value));
        let (mut of_keys, mut picked): (Vec<_>, Vec<_>) =
            values.partition(|value| is_key(value) && !value.kind.needs_equality_key());

        let name = self.names.fresh("first");
        let members: Vec<_> =
            picked.iter().enumerate().map(|(index, value)| (index.to_string(), Typed::clone(value))).collect();
        let record = (!members.is_empty()).then(|| arrays::record(members)).transpose()?;
        let calls = record.iter().map(|record| (name.clone(), Call::first(record.clone(), &picking))).collect();
        let (plan, key_columns) = self.aggregate(plan, &keys, calls)?;
        for value in &mut of_keys {
            value.expr = keys
                .iter()
                .zip(&key_columns)
                .find(|(key, _)| key.expr == value.expr)
                .map_or(value.expr.clone(), |(_, column)| column.clone());
        }
        let members =
            record.iter().flat_map(|record| arrays::members(&Typed::new(column_named(&name), record.kind.clone())));
        picked.iter_mut().zip(members).for_each(|(value, (_, member))| **value = member);
        self.projected(plan, columns, order)
    }

    /// Keeps the rows that meet conditions which are bound already.
    pub fn keep(&mut self, plan: LogicalPlan, conditions: Vec<Expr>) -> Result<LogicalPlan> {
        let conditions =
            conditions.into_iter().map(|condition| self.regrouped(condition)).collect::<Result<Vec<_>>>()?;
        // Those that need no subquery go first, and spare the subqueries the rows that they drop.
        let (plain, others): (Vec<_>, Vec<_>) = conditions
            .into_iter()
            .partition(|condition| self.missing(&plan, std::slice::from_ref(condition)).is_empty());
        let plan = self.provide(plans::filter(plan, plain)?, &others)?;
        plans::filter(plan, others)
    }
}
