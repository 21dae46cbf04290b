//! From SQL text to [`Definitions`].

mod columns;
mod cursor;
mod dialect;
mod options;
mod primary_key;
mod rewrite;
mod statements;
mod steps;
mod time_syntax;

use std::sync::Arc;

use brackish_error::{Code, Error, err};
use sqlparser::keywords::{Keyword, RESERVED_FOR_COLUMN_ALIAS, RESERVED_FOR_TABLE_ALIAS};
use sqlparser::tokenizer::{Location, Span, Token, TokenWithSpan, Tokenizer};

pub use columns::{MAX_COLUMNS, is_reserved, path};
pub use dialect::Dialect;
pub use options::{Options, check_topic, duration, flag, partitions};
pub use rewrite::rewrite_options;
pub use steps::{parser, take_step};
pub use time_syntax::{PARTITION_BY, SESSION_WITH_GAP};

use crate::{Definitions, Mistake, Mistakes, Source, SourceFile, did_you_mean};

/// The longest query, and the largest `*.sql` file.
pub const MAX_SQL_BYTES: usize = 1 << 20;
/// A chain of operators becomes a tree as deep as the chain is long, and planners recurse on it.
pub const MAX_OPERATORS: usize = 1_000;

/// Parses all files. The definitions that have no mistake are returned even when others do.
pub fn parse(files: &[SourceFile]) -> (Definitions, Mistakes) {
    let mut definitions = Definitions::default();
    let mut mistakes = Mistakes::default();
    for file in files {
        let file = Arc::new(file.clone());
        let at = |(span, error): (Span, Error)| Mistake { file: Arc::clone(&file), span, message: error.to_string() };
        let Some(statements) = mistakes.note(tokenize(&file.text).map_err(at)) else { continue };
        for tokens in statements {
            statements::parse(Arc::clone(&file), tokens, &mut definitions, &mut mistakes);
        }
    }
    for Source { stream, origin, options } in definitions.sources.values() {
        for stream in [stream.as_str()].into_iter().chain(options.get("polls_into").map(|(name, _)| name)) {
            if !definitions.streams.contains_key(stream) && !definitions.broken.contains(stream) {
                let hint = did_you_mean(stream, definitions.streams.keys().map(String::as_str));
                let span = origin.find(stream).unwrap_or(origin.name);
                mistakes.0.push(origin.mistake(span, format!("there is no stream `{stream}`{hint}")));
            }
        }
    }
    (definitions, mistakes)
}

/// Splits SQL into statements without white space or comments, refusing any that is past a limit.
pub fn tokenize(text: &str) -> Result<Vec<Vec<TokenWithSpan>>, (Span, Error)> {
    let point = |location| Span::new(location, location);
    if text.len() > MAX_SQL_BYTES {
        return Err((
            point((1, 1).into()),
            err!(StatementLimit, "the SQL is longer than the limit of {MAX_SQL_BYTES} bytes"),
        ));
    }
    let tokens = Tokenizer::new(&Dialect, text).tokenize_with_location();
    let mut tokens = tokens.map_err(|error| (point(error.location), Error::new(Code::Syntax, error.message)))?;
    tokens.retain(|token| !matches!(token.token, Token::Whitespace(_)));
    let tokens = time_syntax::respell(&dialect::mend_tokens(tokens));
    let statements = tokens.split(|token| token.token == Token::SemiColon).filter(|tokens| !tokens.is_empty());
    let check = |tokens: &[TokenWithSpan]| {
        if let Some((span, message)) = dialect::unknown_clause(tokens) {
            return Err((span, err!(Syntax, "{message}")));
        }
        // A sign after a comma or a bracket belongs to a number, as in a long `IN` list.
        let operators = tokens
            .windows(2)
            .filter(|pair| is_operator(&pair[1].token) && !matches!(pair[0].token, Token::Comma | Token::LParen));
        match operators.map(|pair| pair[1].span).nth(MAX_OPERATORS).or_else(|| long_chain(tokens)) {
            Some(span) => {
                Err((span, err!(StatementLimit, "the statement has more than the limit of {MAX_OPERATORS} operators")))
            }
            None => Ok(tokens.to_vec()),
        }
    };
    statements.map(check).collect()
}

/// The text of each statement in a script. One that cannot be split is left whole, for its parser to refuse.
pub fn statements(script: &str) -> Vec<&str> {
    let script = script.trim_start_matches('\u{feff}');
    match tokenize(script) {
        Ok(statements) if statements.len() > 1 => {
            statements.iter().map(|tokens| &script[range(script, tokens)]).collect()
        }
        _ => vec![script],
    }
}

/// The bytes of `text` that a statement's tokens span.
pub fn range(text: &str, tokens: &[TokenWithSpan]) -> std::ops::Range<usize> {
    let offset = |at: Location| {
        let line: usize = text.split_inclusive('\n').take((at.line as usize).saturating_sub(1)).map(str::len).sum();
        line + text[line..].chars().take((at.column as usize).saturating_sub(1)).map(char::len_utf8).sum::<usize>()
    };
    offset(tokens[0].span.start)..offset(tokens[tokens.len() - 1].span.end)
}

/// How deep a statement's brackets go.
pub fn nesting(tokens: &[TokenWithSpan]) -> usize {
    let depths = tokens.iter().scan(0_usize, |depth, token| {
        match token.token {
            Token::LParen | Token::LBracket | Token::LBrace => *depth += 1,
            Token::RParen | Token::RBracket | Token::RBrace => *depth = depth.saturating_sub(1),
            _ => {}
        }
        Some(*depth)
    });
    depths.max().unwrap_or(0)
}

/// A name as SQL must spell it.
pub fn identifier(name: &str) -> String {
    const SPECIAL: [&str; 12] = [
        "all",
        "case",
        "cast",
        "current_date",
        "current_time",
        "current_timestamp",
        "distinct",
        "false",
        "interval",
        "not",
        "null",
        "true",
    ];
    let is_reserved = |keyword: &Keyword| format!("{keyword:?}").eq_ignore_ascii_case(name);
    let is_plain = name.starts_with(|first: char| first.is_ascii_lowercase())
        && name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_'))
        && !SPECIAL.contains(&name)
        && !RESERVED_FOR_TABLE_ALIAS.iter().chain(RESERVED_FOR_COLUMN_ALIAS).any(is_reserved);
    if is_plain { name.to_owned() } else { format!("\"{}\"", name.replace('"', "\"\"")) }
}

/// Where more than the limit of words such as `NOT NULL` stand on top of each other. A list of columns may have any
/// number of those, so a comma starts a new chain.
fn long_chain(tokens: &[TokenWithSpan]) -> Option<Span> {
    #[derive(Clone, Copy, Default)]
    struct Level {
        chain: usize,
        longest: usize,
    }
    if tokens.len() <= MAX_OPERATORS {
        return None;
    }
    let mut parser = parser(&Dialect, tokens.to_vec());
    let mut outer = Vec::new();
    let mut level = Level::default();
    for token in tokens {
        match token.token {
            Token::Word(_) if parser.get_next_precedence().is_ok_and(|binding| binding > 0) => level.chain += 1,
            Token::Comma => level.chain = 0,
            Token::LParen => outer.push(std::mem::take(&mut level)),
            Token::RParen => {
                let inner = std::mem::replace(&mut level, outer.pop().unwrap_or_default());
                level.chain += inner.longest;
            }
            _ => {}
        }
        level.longest = level.longest.max(level.chain);
        // Operators of two words, such as `NOT IN`, count twice here.
        if level.chain > 2 * MAX_OPERATORS {
            return Some(token.span);
        }
        parser.advance_token();
    }
    None
}

fn is_operator(token: &Token) -> bool {
    use Keyword::*;
    match token {
        Token::Word(word) => matches!(
            word.keyword,
            AND | AT
                | BETWEEN
                | EXCEPT
                | ILIKE
                | IN
                | INTERSECT
                | IS
                | JOIN
                | LIKE
                | MINUS
                | NOTNULL
                | OR
                | PIVOT
                | SIMILAR
                | UNION
                | UNPIVOT
                | XOR
        ),
        Token::Number(..) | Token::SingleQuotedString(_) | Token::Placeholder(_) => false,
        Token::Comma | Token::Period | Token::LParen | Token::RParen | Token::RBracket => false,
        _ => true,
    }
}

#[cfg(test)]
mod tests;
