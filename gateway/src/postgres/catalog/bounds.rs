//! Limits for queries of the catalog. DataFusion's own planner takes them, and in several places does work that doubles
//! with each level of a query, where no budget can stop it. Tools stay far below these.

use std::any::TypeId;
use std::collections::HashSet;
use std::ops::ControlFlow;

use brackish_dialect::carry;
use brackish_error::err;
use brackish_schemas::sql::{parser, take_step};
use datafusion::common::Result;
use datafusion::sql::sqlparser::ast::{Expr, ObjectName, Query, Statement, Visit, Visitor};
use datafusion::sql::sqlparser::dialect::{Dialect, PostgreSqlDialect, Precedence};
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::parser::{Parser, ParserError};
use datafusion::sql::sqlparser::tokenizer::Tokenizer;

use super::parts;

const MAX_TABLES_AND_QUERIES: usize = 200;
const MAX_READINGS_OF_WITH: usize = 16;
/// Of `CASE`, `BETWEEN` and `IN` inside each other, whose parts the planner repeats.
const MAX_REPEATING_DEPTH: usize = 6;

const POSTGRES: PostgreSqlDialect = PostgreSqlDialect {};

/// The parser's own grammar for PostgreSQL, with its steps counted.
#[derive(Debug)]
struct Counted;

macro_rules! as_postgres {
    ($($feature:ident)*) => { $(fn $feature(&self) -> bool { POSTGRES.$feature() })* };
}

impl Dialect for Counted {
    fn parse_prefix(&self, _: &mut Parser) -> Option<Result<Expr, ParserError>> {
        take_step().err().map(Err)
    }

    fn dialect(&self) -> TypeId {
        TypeId::of::<PostgreSqlDialect>()
    }

    fn is_identifier_start(&self, letter: char) -> bool {
        POSTGRES.is_identifier_start(letter)
    }

    fn is_identifier_part(&self, letter: char) -> bool {
        POSTGRES.is_identifier_part(letter)
    }

    fn is_reserved_for_identifier(&self, keyword: Keyword) -> bool {
        POSTGRES.is_reserved_for_identifier(keyword)
    }

    fn get_next_precedence(&self, parser: &Parser) -> Option<Result<u8, ParserError>> {
        POSTGRES.get_next_precedence(parser)
    }

    fn prec_value(&self, precedence: Precedence) -> u8 {
        POSTGRES.prec_value(precedence)
    }

    as_postgres! {
        allow_extract_custom allow_extract_single_quotes supports_alter_column_type_using
        supports_array_typedef_with_brackets supports_bitwise_shift_operators supports_comma_separated_trim
        supports_comment_on supports_comment_optimizer_hint supports_create_index_with_clause
        supports_create_table_like_parenthesized supports_empty_projections supports_explain_with_utility_options
        supports_factorial_operator supports_filter_during_aggregation supports_geometric_types supports_group_by_expr
        supports_insert_table_alias supports_interval_options supports_listen_notify supports_load_extension
        supports_named_fn_args_with_colon_operator supports_named_fn_args_with_expr_name supports_nested_comments
        supports_notnull_operator supports_numeric_literal_underscores supports_select_wildcard_with_alias
        supports_set_names supports_string_escape_constant supports_unicode_string_literal supports_xml_expressions
    }
}

pub fn parse(sql: &str) -> Option<Statement> {
    let tokens = Tokenizer::new(&POSTGRES, sql).tokenize_with_location().ok()?;
    parser(&Counted, tokens).parse_statements().ok()?.pop()
}

pub fn check(query: &Query) -> Result<()> {
    match query.visit(&mut Shape::default()) {
        ControlFlow::Continue(()) => Ok(()),
        ControlFlow::Break(limit) => {
            Err(carry(err!(StatementLimit, "a query of the catalog is past the limit of {limit}")))
        }
    }
}

#[derive(Default)]
struct Shape {
    tables_and_queries: usize,
    with_names: HashSet<String>,
    readings_of_with: usize,
    repeating_depth: usize,
}

fn count(counter: &mut usize, limit: usize, what: &str) -> ControlFlow<String> {
    *counter += 1;
    if *counter > limit { ControlFlow::Break(format!("{limit} {what}")) } else { ControlFlow::Continue(()) }
}

fn repeats(expr: &Expr) -> bool {
    matches!(expr, Expr::Case { .. } | Expr::Between { .. } | Expr::InList { .. })
}

impl Visitor for Shape {
    type Break = String;

    fn pre_visit_query(&mut self, query: &Query) -> ControlFlow<String> {
        let tables = query.with.iter().flat_map(|with| &with.cte_tables);
        self.with_names.extend(tables.map(|table| table.alias.name.value.to_ascii_lowercase()));
        count(&mut self.tables_and_queries, MAX_TABLES_AND_QUERIES, "tables and subqueries")
    }

    fn pre_visit_relation(&mut self, name: &ObjectName) -> ControlFlow<String> {
        if parts(name).last().is_some_and(|name| self.with_names.contains(name)) {
            count(&mut self.readings_of_with, MAX_READINGS_OF_WITH, "uses of WITH queries")?;
        }
        count(&mut self.tables_and_queries, MAX_TABLES_AND_QUERIES, "tables and subqueries")
    }

    fn pre_visit_expr(&mut self, expr: &Expr) -> ControlFlow<String> {
        match expr {
            Expr::Cube(_) | Expr::Rollup(_) | Expr::GroupingSets(_) => ControlFlow::Break("one grouping set".into()),
            _ if repeats(expr) => {
                count(&mut self.repeating_depth, MAX_REPEATING_DEPTH, "levels of CASE, BETWEEN and IN")
            }
            _ => ControlFlow::Continue(()),
        }
    }

    fn post_visit_expr(&mut self, expr: &Expr) -> ControlFlow<String> {
        self.repeating_depth -= usize::from(repeats(expr));
        ControlFlow::Continue(())
    }
}
