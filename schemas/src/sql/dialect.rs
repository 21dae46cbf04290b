//! The SQL grammar of definitions and queries: PostgreSQL's, with what DataFusion adds to it.

use std::any::TypeId;

use sqlparser::ast::{BinaryOperator, Expr, TrimWhereField, UnaryOperator};
use sqlparser::dialect::{self, GenericDialect, PostgreSqlDialect, Precedence};
use sqlparser::keywords::Keyword;
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::{Span, Token, TokenWithSpan, Word};

/// Operators bind as in PostgreSQL, except that those which step into JSON bind more tightly than arithmetic.
#[derive(Debug)]
pub struct Dialect;

const POSTGRES: PostgreSqlDialect = PostgreSqlDialect {};

macro_rules! as_generic {
    ($($feature:ident)*) => { $(fn $feature(&self) -> bool { GenericDialect.$feature() })* };
}

pub fn is_word(token: &Token, word: &str) -> bool {
    matches!(token, Token::Word(found) if found.quote_style.is_none() && found.value.eq_ignore_ascii_case(word))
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

    fn prec_value(&self, precedence: Precedence) -> u8 {
        POSTGRES.prec_value(precedence)
    }

    fn get_next_precedence(&self, parser: &Parser) -> Option<Result<u8, ParserError>> {
        Some(Ok(match &parser.peek_token_ref().token {
            Token::Arrow | Token::LongArrow | Token::HashArrow | Token::HashLongArrow | Token::Question => {
                self.prec_value(Precedence::Caret) + 1
            }
            Token::Tilde
            | Token::TildeAsterisk
            | Token::ExclamationMarkTilde
            | Token::ExclamationMarkTildeAsterisk
            | Token::DoubleTilde
            | Token::DoubleTildeAsterisk
            | Token::ExclamationMarkDoubleTilde
            | Token::ExclamationMarkDoubleTildeAsterisk => self.prec_value(Precedence::PgOther),
            word if is_word(word, "isnull") => self.prec_value(Precedence::Is),
            _ => return POSTGRES.get_next_precedence(parser),
        }))
    }

    fn parse_prefix(&self, parser: &mut Parser) -> Option<Result<Expr, ParserError>> {
        if let Err(error) = super::take_step() {
            return Some(Err(error));
        }
        let tight = self.prec_value(Precedence::AtTz);
        let loose = self.prec_value(Precedence::PgOther);
        let (op, precedence) = match &parser.peek_token_ref().token {
            Token::Minus => (UnaryOperator::Minus, tight),
            Token::Plus => (UnaryOperator::Plus, tight),
            Token::Tilde => (UnaryOperator::BitwiseNot, loose),
            Token::AtSign => (UnaryOperator::PGAbs, loose),
            Token::PGSquareRoot => (UnaryOperator::PGSquareRoot, loose),
            Token::PGCubeRoot => (UnaryOperator::PGCubeRoot, loose),
            word if is_word(word, "trim") => return parser.maybe_parse(trim_from).transpose(),
            _ => return None,
        };
        parser.advance_token();
        Some(parser.parse_subexpr(precedence).map(|operand| Expr::UnaryOp { op, expr: Box::new(operand) }))
    }

    fn parse_infix(&self, parser: &mut Parser, left: &Expr, precedence: u8) -> Option<Result<Expr, ParserError>> {
        let left = || Box::new(left.clone());
        let right = |parser: &mut Parser| parser.parse_subexpr(precedence).map(Box::new);
        let negations = usize::from(parser.peek_keyword(Keyword::NOT));
        Some(if parser.consume_token(&Token::Caret) {
            right(parser).map(|right| Expr::BinaryOp { left: left(), op: BinaryOperator::PGExp, right })
        } else if parser.consume_token(&Token::Sharp) {
            right(parser).map(|right| Expr::BinaryOp { left: left(), op: BinaryOperator::PGBitwiseXor, right })
        } else if parser.parse_keywords(&[Keyword::IS, Keyword::DISTINCT, Keyword::FROM]) {
            right(parser).map(|right| Expr::IsDistinctFrom(left(), right))
        } else if parser.parse_keywords(&[Keyword::IS, Keyword::NOT, Keyword::DISTINCT, Keyword::FROM]) {
            right(parser).map(|right| Expr::IsNotDistinctFrom(left(), right))
        } else if is_word(&parser.peek_token_ref().token, "isnull") {
            parser.advance_token();
            Ok(Expr::IsNull(left()))
        } else if is_word(&parser.peek_nth_token_ref(negations).token, "between")
            && is_word(&parser.peek_nth_token_ref(negations + 1).token, "symmetric")
        {
            Err(ParserError::ParserError(
                "BETWEEN SYMMETRIC is not supported; write BETWEEN least(a, b) AND greatest(a, b)".into(),
            ))
        } else {
            return None;
        })
    }

    fn supports_notnull_operator(&self) -> bool {
        true
    }

    as_generic! {
        allow_extract_custom allow_extract_single_quotes support_map_literal_syntax
        supports_array_typedef_with_brackets supports_bitwise_shift_operators supports_comma_separated_trim
        supports_dictionary_syntax supports_empty_projections supports_explain_with_utility_options
        supports_filter_during_aggregation supports_group_by_expr supports_group_by_with_modifier
        supports_left_associative_joins_without_parens supports_nested_comments supports_parens_around_table_factor
        supports_pipe_operator supports_projection_trailing_commas supports_select_wildcard_except
        supports_select_wildcard_exclude supports_select_wildcard_replace supports_string_escape_constant
        supports_struct_literal supports_unicode_string_literal supports_values_as_table_factor
        supports_window_clause_named_window_reference supports_window_function_null_treatment_arg
    }
}

/// `trim(LEADING FROM text)`, with nothing before `FROM`.
fn trim_from(parser: &mut Parser) -> Result<Expr, ParserError> {
    parser.advance_token();
    parser.expect_token(&Token::LParen)?;
    let trim_where: Option<TrimWhereField> = parser.maybe_parse(|parser| parser.parse_trim_where())?;
    parser.expect_keyword(Keyword::FROM)?;
    let expr = Box::new(parser.parse_expr()?);
    let trim_what = parser.consume_token(&Token::Comma).then(|| parser.parse_expr().map(Box::new)).transpose()?;
    parser.expect_token(&Token::RParen)?;
    Ok(Expr::Trim { trim_where, trim_what, expr, trim_characters: None })
}

/// Mends what the parser would not take, such as the JSON operators that the tokenizer splits or takes for a name's end.
pub fn mend_tokens(tokens: Vec<TokenWithSpan>) -> Vec<TokenWithSpan> {
    let mut mended: Vec<TokenWithSpan> = Vec::with_capacity(tokens.len());
    for mut next in tokens {
        // Parameters are `$1` and so on, which leaves `?` free to ask whether JSON has a key.
        if matches!(&next.token, Token::Placeholder(text) if text == "?") {
            next.token = Token::Question;
        }
        // As in Flink, where a backtick only lets a keyword be a name.
        if let Token::Word(word @ Word { quote_style: Some('`'), .. }) = &mut next.token {
            word.value.make_ascii_lowercase();
        }
        mend_clause(&mut mended, &next);
        if let Some(last) = mended.last_mut().filter(|last| last.span.end == next.span.start) {
            let ending = |sign: char| match &last.token {
                Token::Word(word) if word.quote_style.is_none() => {
                    word.value.strip_suffix(sign).map(|name| Token::make_word(name, None))
                }
                _ => None,
            };
            let (before, operator) = match (&last.token, &next.token, ending('#'), ending('@')) {
                (Token::Question, Token::Pipe, ..) => (None, Token::QuestionPipe),
                (Token::Question, Token::Ampersand, ..) => (None, Token::QuestionAnd),
                (_, Token::Gt, name @ Some(_), _) => (name, Token::HashArrow),
                (_, Token::ShiftRight, name @ Some(_), _) => (name, Token::HashLongArrow),
                (_, Token::Gt, _, name @ Some(_)) => (name, Token::AtArrow),
                _ => {
                    mended.push(next);
                    continue;
                }
            };
            next.token = operator;
            match before {
                Some(name) => last.token = name,
                None => {
                    next.span = Span::new(last.span.start, next.span.end);
                    mended.pop();
                }
            }
        }
        mended.push(next);
    }
    mended
}

/// Rewrites the tokens before `next` where the parser knows a clause of PostgreSQL's in no form or in another.
fn mend_clause(before: &mut Vec<TokenWithSpan>, next: &TokenWithSpan) {
    let is = |back: usize, word: &str| before.iter().rev().nth(back).is_some_and(|one| is_word(&one.token, word));
    // How a `WITH` query is computed changes no answer.
    if next.token == Token::LParen && is(0, "materialized") {
        let words = 1 + usize::from(is(1, "not"));
        if is(words, "as") {
            before.truncate(before.len() - words);
        }
    } else if is_word(&next.token, "values")
        && ["any", "some", "all"].iter().any(|quantifier| is(1, quantifier))
        && let [.., operator, _, bracket] = &before[..]
        && bracket.token == Token::LParen
        && !matches!(operator.token, Token::Word(_))
    {
        let opening = [Token::make_keyword("SELECT"), Token::Mul, Token::make_keyword("FROM")];
        before.extend(opening.map(|token| TokenWithSpan::new(token, next.span)));
    }
}

/// Where a clause is of which the parser would say nothing useful, and what to say.
pub fn unknown_clause(tokens: &[TokenWithSpan]) -> Option<(Span, &'static str)> {
    const CLAUSES: [(&[&[&str]], &str); 3] = [
        (
            &[&["row", "preceding", "following"], &["exclude"], &["current", "group", "ties", "no"]],
            "EXCLUDE in a window's frame is not supported; combine two frames instead",
        ),
        (
            &[&["global"], &["join", "inner", "left", "right", "full", "cross"]],
            "GLOBAL JOIN is not supported; write JOIN",
        ),
        (
            &[&["for"], &["system_time"]],
            "FOR SYSTEM_TIME is not supported; write ASOF JOIN … ON a.key = b.key AND a.at >= b.at",
        ),
    ];
    let is_one_of = |(token, words): (&TokenWithSpan, &&[&str])| words.iter().any(|word| is_word(&token.token, word));
    let mut after_as_of = tokens.iter().skip_while(|token| !is_word(&token.token, "asof"));
    if let Some(found) = after_as_of.find(|token| is_word(&token.token, "match_condition")) {
        return Some((
            found.span,
            "MATCH_CONDITION is not supported; write ASOF LEFT JOIN … ON a.key = b.key AND a.at >= b.at",
        ));
    }
    CLAUSES.into_iter().find_map(|(clause, message)| {
        let found = tokens.windows(clause.len()).find(|found| found.iter().zip(clause).all(is_one_of))?;
        Some((found[clause.len() / 2].span, message))
    })
}
