//! The `(name = 'value', …)` lists of statements and columns.

use std::time::Duration;

use sqlparser::tokenizer::{Span, Token};

use super::cursor::Cursor;
use super::{Dialect, parser, tokenize};
use crate::{Condition, Mistake, Mistakes, Origin, did_you_mean};

const MAX_PARTITIONS: u32 = 256;

pub fn duration(text: &str) -> Result<Duration, String> {
    let length = humantime::parse_duration(text).ok().filter(|length| !length.is_zero());
    length.ok_or_else(|| "must be a length of time such as '30s', '12h' or '90 days'".into())
}

pub fn flag(text: &str) -> Result<bool, String> {
    text.to_ascii_lowercase().parse().map_err(|_| "must be true or false".into())
}

pub fn partitions(count: &str) -> Result<u32, String> {
    let count = count.parse().ok().filter(|count| (1..=MAX_PARTITIONS).contains(count));
    count.ok_or(format!("must be a whole number from 1 to {MAX_PARTITIONS}"))
}

pub fn check_topic(topic: &str) -> Result<(), String> {
    let is_plain = topic.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte));
    let is_name = is_plain && (1..=249).contains(&topic.len());
    is_name.then_some(()).ok_or("a topic's name has 1 to 249 letters, digits, `.`, `_` and `-`".into())
}

#[derive(Clone, Debug, Default)]
pub struct Options(Vec<(String, String, Span)>);

impl Options {
    /// Parses the list if `keyword` is next. Unknown and repeated names are noted and left out.
    pub(super) fn parse(
        cursor: &mut Cursor,
        keyword: &str,
        known: &[&str],
        mistakes: &mut Mistakes,
    ) -> Result<Self, Mistake> {
        let mut options = Self::default();
        if !cursor.take(keyword) {
            return Ok(options);
        }
        cursor.list(|cursor| {
            let (name, span) = cursor.name("an option's name")?;
            cursor.expect(&Token::Eq)?;
            let sign = if cursor.parser.consume_token(&Token::Minus) { "-" } else { "" };
            let next = cursor.parser.peek_token();
            let value = match next.token {
                Token::SingleQuotedString(text) | Token::Number(text, _) => text,
                Token::Word(word) => word.value,
                _ => return Err(cursor.expected("a value in single quotes")),
            };
            cursor.parser.advance_token();
            if !known.contains(&name.as_str()) {
                let meant = if name == "ttl" && known.contains(&"retention") { "retention" } else { &name };
                let hint = did_you_mean(meant, known.iter().copied());
                mistakes.0.push(cursor.origin.mistake(span, format!("unknown option `{name}`{hint}")));
            } else if options.get(&name).is_some() {
                mistakes.0.push(cursor.origin.mistake(span, format!("the option `{name}` is given twice")));
            } else {
                options.0.push((name, format!("{sign}{value}"), next.span));
            }
            Ok(())
        })?;
        if keyword == "WITH" {
            cursor.origin.options = options.clone();
        }
        Ok(options)
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|(name, ..)| name.as_str())
    }

    pub fn pairs(&self) -> impl Iterator<Item = (String, String)> {
        self.0.iter().map(|(name, value, _)| (name.clone(), value.clone()))
    }

    pub fn get(&self, name: &str) -> Option<(&str, Span)> {
        self.0.iter().find(|option| option.0 == name).map(|(_, value, span)| (value.as_str(), *span))
    }

    /// Reads an option's value, noting the mistake if `read` refuses it.
    pub fn read<T>(
        &self,
        name: &str,
        origin: &Origin,
        mistakes: &mut Mistakes,
        read: impl FnOnce(&str) -> Result<T, String>,
    ) -> Option<T> {
        let (value, span) = self.get(name)?;
        mistakes.note(read(value).map_err(|cause| origin.mistake(span, format!("{name}: {cause}"))))
    }

    pub(super) fn condition(&self, name: &str, origin: &Origin, mistakes: &mut Mistakes) -> Option<Condition> {
        let parsed = self.read(name, origin, mistakes, |text| {
            let statements = tokenize(text).map_err(|(_, error)| error.to_string())?;
            let [tokens] = <[_; 1]>::try_from(statements).map_err(|_| "must be one condition")?;
            let mut parser = parser(&Dialect, tokens);
            let parsed = parser.parse_expr().and_then(|parsed| parser.expect_token(&Token::EOF).map(|_| parsed));
            parsed.map_err(|error| error.to_string())
        });
        Some((parsed?.into(), self.get(name)?.1))
    }
}
