//! Telling queries from the statements that steer a connection.

use brackish_error::{Error, Kind};
use brackish_schemas::sql::{range, tokenize};
use datafusion::sql::sqlparser::ast;
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};

use super::catalog;
use super::fault::Fault;
use super::types::{Base, Known, Type};
use crate::Limits;

/// In one message.
const MAX_STATEMENTS: usize = 1_000;

pub enum Statement {
    Empty,
    Query(String),
    Catalog(Box<ast::Query>),
    Show(String),
    /// With the tag that tells the client it is done.
    Command(&'static str, Command),
}

pub enum Command {
    Begin,
    Commit,
    Rollback,
    Savepoint(String),
    Release(String),
    RollbackTo(String),
    Set {
        name: String,
        value: Option<String>,
        is_local: bool,
    },
    ResetAll,
    /// One prepared statement, or all.
    Deallocate(Option<String>),
    DiscardAll,
    Nothing,
}

pub struct Parsed {
    pub statement: Statement,
    /// For each parameter, its type if it stands where the planner infers none.
    pub hints: Vec<Option<Type>>,
}

/// There is at least one.
pub fn parse(sql: &str, limits: &Limits) -> Result<Vec<Parsed>, Fault> {
    limits.check_sql(sql)?;
    let split = tokenize(sql).map_err(|(span, error)| match error.kind() {
        Kind::Limit => error,
        _ => Error::new(error.code(), format!("{error}{}", span.start)),
    })?;
    match split.len() {
        0 => Ok(vec![Parsed { statement: Statement::Empty, hints: Vec::new() }]),
        1 => Ok(vec![one(sql, &split[0])?]),
        2..=MAX_STATEMENTS => split.iter().map(|tokens| one(&sql[range(sql, tokens)], tokens)).collect(),
        _ => Err(Fault::limit(format!("a message has more than the limit of {MAX_STATEMENTS} statements"))),
    }
}

fn one(sql: &str, tokens: &[TokenWithSpan]) -> Result<Parsed, Fault> {
    let words = words(tokens);
    let words: Vec<&str> = words.iter().map(String::as_str).collect();
    let mut hints = Vec::new();
    for (at, token) in tokens.iter().enumerate() {
        if let Token::Placeholder(name) = &token.token
            && let Some(Ok(number @ 1..)) = name.strip_prefix('$').map(|number| number.parse::<u16>().map(usize::from))
        {
            hints.resize(hints.len().max(number), None);
            hints[number - 1] = hint(&words[..at], &words[at + 1..]).or(hints[number - 1]);
        }
    }
    let statement = match steering(&words)? {
        Some(statement) => statement,
        None => catalog::recognise(sql, &words).map_or_else(|| Statement::Query(sql.to_owned()), Statement::Catalog),
    };
    Ok(Parsed { statement, hints })
}

fn hint(before: &[&str], after: &[&str]) -> Option<Type> {
    match (before, after) {
        (_, ["::", name, rest @ ..]) | ([.., "cast", "("], ["as", name, rest @ ..]) => {
            let name = match (*name, rest) {
                ("int", _) => "int4",
                ("double" | "float", _) => "float8",
                ("timestamp", ["with", ..]) => "timestamptz",
                (name, _) => name,
            };
            Some(Type { is_array: rest.starts_with(&["["]), ..Type::plain(Known::named(name)?.base) })
        }
        ([.., "any" | "all", "("], _) => Some(Type { is_array: true, ..Type::TEXT }),
        ([.., "limit" | "offset"], _) => Some(Type::plain(Base::Int8)),
        _ => None,
    }
}

fn words(tokens: &[TokenWithSpan]) -> Vec<String> {
    let word = |token: &TokenWithSpan| match &token.token {
        Token::Word(word) if word.quote_style.is_none() => word.value.to_ascii_lowercase(),
        Token::Word(word) => word.value.clone(),
        Token::SingleQuotedString(text) | Token::EscapedStringLiteral(text) => text.clone(),
        other => other.to_string(),
    };
    tokens.iter().map(word).collect()
}

fn steering(words: &[&str]) -> Result<Option<Statement>, Fault> {
    let set = |name: &[&str], value: &[&str], is_local| {
        let value = (!matches!(value, [] | ["default"])).then(|| value.concat());
        Command::Set { name: setting(name), value, is_local }
    };
    let wants_snapshot = words.windows(2).any(|pair| matches!(pair, ["level", "repeatable" | "serializable"]));
    let (tag, command) = match words {
        ["begin" | "start" | "set", ..] if wants_snapshot => {
            let advice = "to read the same events several times, SET brackish.read = 'generation:N'";
            return Err(Fault::unsupported(format!("a transaction here is no snapshot; {advice}")));
        }
        ["begin", ..] => ("BEGIN", Command::Begin),
        ["start", "transaction", ..] => ("START TRANSACTION", Command::Begin),
        ["commit" | "end", ..] => ("COMMIT", Command::Commit),
        ["rollback", .., "to" | "savepoint", name] => ("ROLLBACK", Command::RollbackTo((*name).into())),
        ["rollback" | "abort", ..] => ("ROLLBACK", Command::Rollback),
        ["savepoint", name] => ("SAVEPOINT", Command::Savepoint((*name).into())),
        ["release", .., name] => ("RELEASE", Command::Release((*name).into())),
        ["deallocate", .., "all"] => ("DEALLOCATE ALL", Command::Deallocate(None)),
        ["deallocate", .., name] => ("DEALLOCATE", Command::Deallocate(Some((*name).into()))),
        ["discard", "all"] => ("DISCARD ALL", Command::DiscardAll),
        ["close", "all"] => ("CLOSE CURSOR ALL", Command::Nothing),
        ["unlisten", _] => ("UNLISTEN", Command::Nothing),
        ["reset", "all"] => ("RESET", Command::ResetAll),
        ["reset", name @ ..] => ("RESET", set(name, &[], false)),
        ["set", "transaction", ..] | ["set", "session", "characteristics", ..] => ("SET", Command::Nothing),
        ["set", "session" | "local", rest @ ..] | ["set", rest @ ..] => {
            let (name, value) = match rest.iter().position(|word| ["=", "to"].contains(word)) {
                Some(at) if at > 0 && at + 1 < rest.len() => (&rest[..at], &rest[at + 1..]),
                _ if matches!(rest, ["time", "zone", _, ..]) => rest.split_at(2),
                _ => return Err(Fault::new("42601", "write it as in SET brackish.read = 'strong'")),
            };
            ("SET", set(name, value, words[1] == "local"))
        }
        ["show", "tables" | "columns" | "functions", ..] => return Ok(None),
        ["show", name @ ..] => return Ok(Some(Statement::Show(setting(name)))),
        [word @ ("declare" | "fetch" | "move" | "close" | "prepare" | "execute" | "listen"), ..] => {
            let advice = "a driver's own prepared statements and fetch sizes work";
            return Err(Fault::unsupported(format!("{} is not supported; {advice}", word.to_ascii_uppercase())));
        }
        _ => return Ok(None),
    };
    Ok(Some(Statement::Command(tag, command)))
}

fn setting(name: &[&str]) -> String {
    match name {
        ["transaction", "isolation", "level"] => "transaction_isolation".into(),
        _ => name.concat().to_ascii_lowercase(),
    }
}
