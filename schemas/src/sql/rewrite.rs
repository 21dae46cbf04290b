//! Changing the values of options in a file's text.

use sqlparser::tokenizer::{Token, TokenWithSpan};

use super::dialect::is_word;
use super::{range, tokenize};
use crate::{Mistake, SourceFile};

/// `new_value` is given each option's name and value, in every `WITH (…)` and `OPTIONS (…)`, and returns any other value
/// that it is to have. A file that cannot be split into words is left for its parser to refuse.
pub fn rewrite_options(
    file: &SourceFile,
    new_value: impl Fn(&str, &str) -> Result<Option<String>, String>,
) -> Result<SourceFile, Mistake> {
    let mut text = file.text.clone();
    let statements = tokenize(&file.text).unwrap_or_default();
    // From the end, so that the places of the earlier ones stay right.
    for (name, token) in statements.iter().flat_map(|tokens| options_in(tokens)).rev() {
        let value = match &token.token {
            Token::SingleQuotedString(value) => value,
            Token::Word(word) => &word.value,
            _ => continue,
        };
        let mistake =
            |cause| Mistake { file: file.clone().into(), span: token.span, message: format!("{name}: {cause}") };
        if let Some(new) = new_value(&name, value).map_err(mistake)? {
            text.replace_range(
                range(&file.text, std::slice::from_ref(token)),
                &format!("'{}'", new.replace('\'', "''")),
            );
        }
    }
    Ok(SourceFile { path: file.path.clone(), text })
}

fn options_in(statement: &[TokenWithSpan]) -> Vec<(String, &TokenWithSpan)> {
    let mut options = Vec::new();
    let mut is_in_list = false;
    // A query has no options, and may call a function of that name.
    for three in statement.windows(3).take_while(|three| !is_word(&three[0].token, "as")) {
        match (&three[0].token, &three[1].token) {
            (keyword, Token::LParen) => is_in_list = is_word(keyword, "with") || is_word(keyword, "options"),
            (Token::RParen, _) => is_in_list = false,
            (Token::Word(name), Token::Eq) if is_in_list => options.push((name.value.to_ascii_lowercase(), &three[2])),
            _ => {}
        }
    }
    options
}
