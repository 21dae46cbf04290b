//! A bound on parsing. The parser tries one reading of a bracket and then another, so each level can double its work.
//!
//! A dialect is shared and has no state, and a statement is parsed on one thread without a pause, so the count is the
//! thread's.

use std::cell::Cell;

use sqlparser::dialect::Dialect;
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::TokenWithSpan;

const STEPS: usize = 100_000;
const STEPS_PER_TOKEN: usize = 8;

thread_local! {
    static LEFT: Cell<usize> = const { Cell::new(STEPS) };
}

/// A parser for one statement, whose dialect calls [`take_step`].
pub fn parser(dialect: &dyn Dialect, tokens: Vec<TokenWithSpan>) -> Parser<'_> {
    LEFT.set(STEPS + STEPS_PER_TOKEN * tokens.len());
    Parser::new(dialect).with_tokens_with_locations(tokens)
}

/// For a dialect to call before each operand. Once it has failed it goes on failing, so no other reading gets far.
pub fn take_step() -> Result<(), ParserError> {
    brackish_budget::check();
    LEFT.set(LEFT.get().checked_sub(1).ok_or(ParserError::RecursionLimitExceeded)?);
    Ok(())
}
