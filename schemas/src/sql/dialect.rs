//! The SQL dialect of definitions and queries.

use std::any::TypeId;

use sqlparser::dialect::{self, GenericDialect};
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::Token;

/// DataFusion's usual dialect, except that `->`, `->>` and `?` bind tightly. There, `j ->> 'a' = 'x'` would mean
/// `j ->> ('a' = 'x')`.
#[derive(Debug)]
pub struct Dialect;

/// Above `*` and `AT TIME ZONE`, below `::`.
const JSON_PRECEDENCE: u8 = 45;

macro_rules! as_generic {
    ($($feature:ident)*) => { $(fn $feature(&self) -> bool { GenericDialect.$feature() })* };
}

impl dialect::Dialect for Dialect {
    fn dialect(&self) -> TypeId {
        TypeId::of::<GenericDialect>()
    }

    fn is_identifier_start(&self, ch: char) -> bool {
        GenericDialect.is_identifier_start(ch)
    }

    fn is_identifier_part(&self, ch: char) -> bool {
        GenericDialect.is_identifier_part(ch)
    }

    fn get_next_precedence(&self, parser: &Parser) -> Option<Result<u8, ParserError>> {
        matches!(parser.peek_token_ref().token, Token::Arrow | Token::LongArrow | Token::Question)
            .then_some(Ok(JSON_PRECEDENCE))
    }

    as_generic! {
        allow_extract_custom allow_extract_single_quotes support_map_literal_syntax
        supports_array_typedef_with_brackets supports_bitwise_shift_operators supports_comma_separated_trim
        supports_dictionary_syntax supports_explain_with_utility_options supports_filter_during_aggregation
        supports_group_by_expr supports_group_by_with_modifier
        supports_left_associative_joins_without_parens supports_nested_comments supports_parens_around_table_factor
        supports_pipe_operator supports_projection_trailing_commas supports_select_wildcard_except
        supports_select_wildcard_exclude supports_select_wildcard_replace supports_string_escape_constant
        supports_struct_literal supports_unicode_string_literal supports_values_as_table_factor
        supports_window_clause_named_window_reference supports_window_function_null_treatment_arg
    }
}
