//! A parser over one statement whose errors are [`Mistake`]s.

use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::{Span, Token};

use super::Dialect;
use crate::{Mistake, Origin};

pub struct Cursor {
    pub parser: Parser<'static>,
    pub origin: Origin,
}

impl Cursor {
    pub fn new(origin: Origin) -> Self {
        Self { parser: super::parser(&Dialect, origin.tokens.clone()), origin }
    }

    /// The next token's span, or the last one's at the end.
    pub fn here(&self) -> Span {
        let next = self.parser.peek_token_ref();
        if next.token == Token::EOF { self.origin.tokens.last().map_or(next.span, |last| last.span) } else { next.span }
    }

    pub fn expected(&self, what: &str) -> Mistake {
        let found = match &self.parser.peek_token_ref().token {
            Token::EOF => "the end of the statement".to_owned(),
            token => format!("`{token}`"),
        };
        self.origin.mistake(self.here(), format!("expected {what}, found {found}"))
    }

    /// Takes an unquoted word if it is next.
    pub fn take(&mut self, word: &str) -> bool {
        let next = &self.parser.peek_token_ref().token;
        let found = matches!(next, Token::Word(w) if w.quote_style.is_none() && w.value.eq_ignore_ascii_case(word));
        if found {
            self.parser.advance_token();
        }
        found
    }

    pub fn expect(&mut self, token: &Token) -> Result<(), Mistake> {
        if self.parser.consume_token(token) { Ok(()) } else { Err(self.expected(&format!("`{token}`"))) }
    }

    /// A name, folded to lower case unless it is quoted.
    pub fn name(&mut self, what: &str) -> Result<(String, Span), Mistake> {
        let next = self.parser.peek_token();
        let Token::Word(word) = next.token else { return Err(self.expected(what)) };
        self.parser.advance_token();
        Ok((if word.quote_style.is_some() { word.value } else { word.value.to_ascii_lowercase() }, next.span))
    }

    /// Parses `( item, item, … )`. A comma may follow the last item.
    pub fn list<T>(&mut self, mut item: impl FnMut(&mut Self) -> Result<T, Mistake>) -> Result<Vec<T>, Mistake> {
        self.expect(&Token::LParen)?;
        let mut items = Vec::new();
        loop {
            items.push(item(self)?);
            let comma = self.parser.consume_token(&Token::Comma);
            if self.parser.consume_token(&Token::RParen) {
                return Ok(items);
            } else if !comma {
                return Err(self.expected("`,` or `)`"));
            }
        }
    }

    pub fn end(&self) -> Result<(), Mistake> {
        if self.parser.peek_token_ref().token == Token::EOF { Ok(()) } else { Err(self.expected("`;`")) }
    }

    /// The library gives an error's location only inside its text.
    pub fn explain(&self, error: ParserError) -> Mistake {
        let (ParserError::ParserError(text) | ParserError::TokenizerError(text)) = error else {
            return self.origin.mistake(self.here(), "this is nested deeper than the limit of 50 levels");
        };
        for token in &self.origin.tokens {
            if let Some(message) = text.strip_suffix(&token.span.start.to_string()) {
                return self.origin.mistake(token.span, message);
            }
        }
        self.origin.mistake(self.here(), text.replace("found: EOF", "found the end of the statement"))
    }
}
