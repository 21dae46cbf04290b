//! Other systems' syntax for time, respelt as something that the parser knows and that means nothing else here.
//!
//! | Written | Parsed as |
//! | --- | --- |
//! | `ASOF [LEFT] JOIN` | `GLOBAL [LEFT] JOIN` |
//! | `HOP(TABLE bids, …)` | `HOP(bids, …)` |
//! | `SESSION(TABLE bids PARTITION BY bidder, …)` | `SESSION(bids, "partition by" => bidder, …)` |
//! | `OVER (… SESSION WITH GAP gap)` | `OVER (… RANGE BETWEEN "session with gap" PRECEDING AND gap FOLLOWING)` |

use sqlparser::keywords::Keyword;
use sqlparser::tokenizer::{Token, TokenWithSpan, Word};

use super::dialect::is_word;

pub const PARTITION_BY: &str = "partition by";
pub const SESSION_WITH_GAP: &str = "session with gap";

/// What an open bracket holds.
#[derive(PartialEq)]
enum Bracket {
    WindowArguments,
    SessionFrame,
    Other,
}

fn starts_with(tokens: &[TokenWithSpan], words: &str) -> bool {
    let mut tokens = tokens.iter();
    words.split(' ').all(|word| tokens.next().is_some_and(|token| is_word(&token.token, word)))
}

pub fn respell(tokens: &[TokenWithSpan]) -> Vec<TokenWithSpan> {
    let mut respelt: Vec<TokenWithSpan> = Vec::with_capacity(tokens.len());
    let mut open = Vec::new();
    let mut rest = tokens;
    while let [next, after @ ..] = rest {
        let last = respelt.last().map_or(&Token::EOF, |last| &last.token);
        let is_argument = open.last() == Some(&Bracket::WindowArguments);
        let is_as_of = ["asof join", "asof inner", "asof left", "asof right", "asof full"];
        // How many tokens are replaced, and by which.
        let (count, instead) = if starts_with(rest, "left asof join") {
            (2, vec![as_of(), next.token.clone()])
        } else if is_as_of.iter().any(|words| starts_with(rest, words)) {
            (1, vec![as_of()])
        } else if is_argument && is_word(&next.token, "table") && matches!(last, Token::LParen | Token::RArrow) {
            (1, Vec::new())
        } else if is_argument && starts_with(rest, PARTITION_BY) {
            (2, vec![Token::Comma, Token::make_word(PARTITION_BY, Some('"')), Token::RArrow])
        } else if let Some(bracket) = open.last_mut().filter(|_| starts_with(rest, SESSION_WITH_GAP)) {
            *bracket = Bracket::SessionFrame;
            let [range, between, preceding, and] = ["RANGE", "BETWEEN", "PRECEDING", "AND"].map(Token::make_keyword);
            (3, vec![range, between, Token::make_word(SESSION_WITH_GAP, Some('"')), preceding, and])
        } else if next.token == Token::RParen && open.pop() == Some(Bracket::SessionFrame) {
            (1, vec![Token::make_keyword("FOLLOWING"), Token::RParen])
        } else {
            if next.token == Token::LParen {
                let is_window = ["tumble", "hop", "cumulate", "session"].iter().any(|name| is_word(last, name));
                open.push(if is_window { Bracket::WindowArguments } else { Bracket::Other });
            }
            respelt.push(next.clone());
            rest = after;
            continue;
        };
        respelt.extend(instead.into_iter().map(|token| TokenWithSpan::new(token, next.span)));
        rest = &rest[count..];
    }
    respelt
}

/// It keeps its spelling, by which [`super::dialect::unknown_clause`] tells it from a `GLOBAL` that was written.
fn as_of() -> Token {
    Token::Word(Word { value: "ASOF".into(), quote_style: None, keyword: Keyword::GLOBAL })
}
