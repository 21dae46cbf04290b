//! What `FROM` can name: tables, views, `WITH` queries and subqueries.

use std::sync::Arc;

use brackish_error::err;
use datafusion::catalog::TableProvider;
use datafusion::common::{Result, TableReference, plan_err};
use datafusion::datasource::provider_as_source;
use datafusion::logical_expr::{Expr, LogicalPlanBuilder};
use datafusion::sql::sqlparser::ast::{self, Spanned, TableAlias, TableFactor};

use super::joins::Pairing;
use super::scope::{Column, Relation, Scope, Visibility};
use super::time_syntax::TimeWindow;
use super::{Binder, at, name_of, refuse, table_reference, unsupported};
use crate::typed::Typed;
use crate::view::View;
use crate::{carry, plans};

const SAMPLING: &str = "write WHERE random() < 0.1 for a tenth of the rows";

impl Binder<'_> {
    pub fn from(&mut self, items: &[ast::TableWithJoins]) -> Result<Relation> {
        let Some((first, rest)) = items.split_first() else { return Ok(Relation::new(plans::one_row(), Vec::new())) };
        super::query::check_joins(rest.len())?;
        let mut left = self.joined(first, &[])?;
        for item in rest {
            let right = self.joined(item, &left.columns)?;
            left = self.pair(left, right, &Pairing::CROSS)?;
        }
        Ok(left)
    }

    /// `before` are the columns of the items to its left, which a `LATERAL` item can read.
    fn joined(&mut self, item: &ast::TableWithJoins, before: &[Column]) -> Result<Relation> {
        let first = self.factor(&item.relation, before)?;
        let plan = first.plan.clone();
        item.joins.iter().try_fold(first, |left, join| self.join(left, join, before, &plan))
    }

    pub fn factor(&mut self, factor: &TableFactor, before: &[Column]) -> Result<Relation> {
        if let Some((window, rows, alias)) = TimeWindow::in_from(factor).map_err(|error| at(factor.span(), error))? {
            return self.time_window(&window, &rows, alias).map_err(|error| at(factor.span(), error));
        }
        let lateral = || Scope::new(before.to_vec());
        match factor {
            TableFactor::Table {
                name,
                alias,
                args,
                with_hints,
                version,
                with_ordinality,
                partitions,
                json_path,
                sample,
                index_hints,
            } => {
                let has_hints =
                    !with_hints.is_empty() || !index_hints.is_empty() || !partitions.is_empty() || json_path.is_some();
                refuse([
                    (sample.is_some(), "TABLESAMPLE", SAMPLING),
                    (version.is_some(), "AS OF", "choose a generation by the read level"),
                    (
                        has_hints || args.as_ref().is_some_and(|args| args.settings.is_some()),
                        "a hint or a partition after a table",
                        "leave it out",
                    ),
                    (
                        *with_ordinality && args.is_none(),
                        "WITH ORDINALITY after a table",
                        "select row_number() OVER (ORDER BY …)",
                    ),
                ])?;
                let relation = match args {
                    Some(args) => self.within(lateral(), |binder| {
                        binder.table_function(name, &args.args, *with_ordinality, alias.as_ref())
                    }),
                    None => self.table(name).and_then(|table| self.aliased(table, alias.as_ref())),
                };
                relation.map_err(|error| at(name.span(), error))
            }
            TableFactor::Function { name, args, with_ordinality, alias, lateral: _ } => {
                self.within(lateral(), |binder| binder.table_function(name, args, *with_ordinality, alias.as_ref()))
            }
            TableFactor::UNNEST { alias, array_exprs, with_offset, with_ordinality, with_offset_alias: _ } => {
                refuse([(*with_offset, "WITH OFFSET", "write WITH ORDINALITY, which counts from 1")])?;
                self.within(lateral(), |binder| binder.unnest(array_exprs, *with_ordinality, alias.as_ref()))
            }
            TableFactor::Derived { lateral: is_lateral, subquery, alias, sample } => {
                refuse([(sample.is_some(), "TABLESAMPLE", SAMPLING)])?;
                let relation = self
                    .within(if *is_lateral { lateral() } else { Scope::default() }, |binder| binder.query(subquery))?;
                self.aliased(relation, alias.as_ref())
            }
            TableFactor::NestedJoin { table_with_joins, alias: None } => self.joined(table_with_joins, before),
            TableFactor::NestedJoin { table_with_joins, alias } => {
                let mut relation = self.joined(table_with_joins, before)?;
                relation.columns.retain(|column| column.visibility == Visibility::Everywhere);
                self.aliased(relation, alias.as_ref())
            }
            TableFactor::Pivot { .. } => {
                Err(unsupported("PIVOT", "write an aggregate with FILTER (WHERE …) for each column"))
            }
            TableFactor::Unpivot { .. } => Err(unsupported("UNPIVOT", "write CROSS JOIN LATERAL (VALUES …)")),
            TableFactor::JsonTable { .. } | TableFactor::OpenJsonTable { .. } => {
                Err(unsupported("JSON_TABLE", "use json_array_elements and ->>"))
            }
            TableFactor::MatchRecognize { .. } => Err(unsupported("MATCH_RECOGNIZE", "use window functions")),
            TableFactor::TableFunction { .. } | TableFactor::XmlTable { .. } | TableFactor::SemanticView { .. } => {
                Err(unsupported("this kind of table", "name a stream, a view, a subquery or a function"))
            }
        }
    }

    fn table(&mut self, name: &ast::ObjectName) -> Result<Relation> {
        let reference = table_reference(name)?;
        let cte = self.ctes.iter().rev().find(|cte| reference.schema().is_none() && cte.name == reference.table());
        let Relation { plan, mut columns, order } = match cte {
            Some(cte) => cte.relation.clone(),
            None => scan(reference.table(), self.provider(&reference)?)?,
        };
        columns.iter_mut().for_each(|column| column.table = Some(reference.table().to_owned()));
        self.projected(plan, columns, order)
    }

    pub fn provider(&self, reference: &TableReference) -> Result<Arc<dyn TableProvider>> {
        self.tables.get(reference).cloned().ok_or_else(|| {
            let catalog = &self.session.config_options().catalog;
            let name = reference.clone().resolve(&catalog.default_catalog, &catalog.default_schema);
            carry(err!(UnknownTable, "table '{name}' not found"))
        })
    }

    /// A subquery or a table under the names that its alias gives. From here on a literal is a text.
    pub fn aliased(&self, mut relation: Relation, alias: Option<&TableAlias>) -> Result<Relation> {
        relation.columns.iter_mut().for_each(|column| column.value.kind = column.value.kind.or_text());
        let Some(TableAlias { name, columns: names, at, explicit: _ }) = alias else { return Ok(relation) };
        refuse([
            (at.is_some(), "AT after a table's name", "write WITH ORDINALITY"),
            (
                names.iter().any(|name| name.data_type.is_some()),
                "a type in a list of column names",
                "cast the columns in the select list",
            ),
        ])?;
        let listed = relation.columns.iter().filter(|column| column.visibility != Visibility::Unlisted).count();
        if names.len() > listed {
            return plan_err!("`{name}` is given {} column names, and has {listed} columns", names.len());
        }
        for (index, column) in relation.columns.iter_mut().enumerate() {
            column.table = Some(name_of(name));
            if let Some(new) = names.get(index) {
                column.name = name_of(&new.name);
                column.has_default_name = false;
            }
        }
        Ok(relation)
    }
}

/// Its columns still have the table's own names.
pub fn scan(name: &str, table: Arc<dyn TableProvider>) -> Result<Relation> {
    let (plan, types) = match table.downcast_ref::<View>() {
        Some(view) => (view.plan.clone(), view.types.clone()),
        None => (
            LogicalPlanBuilder::scan(TableReference::bare(name), provider_as_source(table), None)?.build()?,
            Vec::new(),
        ),
    };
    let columns = plan.schema().iter().enumerate().map(|(index, (table, field))| {
        let column = Expr::from((table, field));
        let value = types.get(index).map_or_else(
            || Typed::adopted(column.clone(), field.data_type()),
            |kind| Typed::new(column.clone(), kind.clone()),
        );
        Column::new(field.name(), value)
    });
    let columns = columns.collect();
    Ok(Relation::new(plan, columns))
}
