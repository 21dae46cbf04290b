//! Which stored definitions may answer differently than in the release that applied them.
//!
//! That release's answers cannot be computed any more, so this goes by the words of a statement, and errs on the side
//! of naming one. `CHANGELOG.md` has each change.

use std::collections::{BTreeMap, BTreeSet};

use arrow::datatypes::DataType;
use brackish_dialect::is_function;
use brackish_schemas::Origin;
use brackish_schemas::sql::tokenize;
use datafusion::sql::sqlparser::ast::{Expr, SelectItem, SetExpr};
use datafusion::sql::sqlparser::tokenizer::Token;

use super::Program;

/// Each revision records it. Raise it, and add to [`Words::changes`], when a statement comes to mean something else.
pub const DIALECT: u32 = 1;

/// The functions that mean what they did, apart from the cases in [`Words::changes`]. Any other may not.
const SAME_FUNCTIONS: &str = "abs approx_distinct approx_median approx_percentile_cont avg bit_and bit_or bit_xor bool_and \
    bool_or coalesce corr count date_bin date_trunc dense_rank first_value lag last_value lead left length lower max \
    median min nullif pair_value rank row_number stddev stddev_pop sum to_char to_local_time unnest upper var var_pop";
/// The same for signs.
const SAME_SIGNS: &str = "( ) , . * + - / % = <> != < > <= >= :: -> ->>";
/// Syntax that stands for a function.
const CHANGED_WORDS: [&str; 8] = ["extract", "fetch", "position", "similar", "substring", "trim", "ceil", "floor"];
const ARITHMETIC: [&str; 5] = ["+", "-", "*", "/", "%"];
const ROUNDING_TYPES: [&str; 10] =
    ["int", "integer", "smallint", "bigint", "decimal", "numeric", "float", "real", "text", "varchar"];

/// A statement's tokens in lower case. A number with a point is `0.0`, and a column's type stands for its name.
struct Words(Vec<String>);

impl Words {
    fn has(&self, words: &[&str]) -> bool {
        self.0.iter().any(|word| words.contains(&word.as_str()))
    }

    fn has_pair(&self, first: &[&str], second: &[&str]) -> bool {
        self.0.windows(2).any(|pair| first.contains(&pair[0].as_str()) && second.contains(&pair[1].as_str()))
    }

    fn changes(&self, is_function: impl Fn(&str) -> bool) -> Vec<String> {
        let opens_subquery = |words: &[String]| {
            words[1..] == ["(", "select"] && !["from", "join", "as", "union", "all"].contains(&words[0].as_str())
        };
        let changes = [
            (
                self.has_pair(&["0.0"], &ARITHMETIC)
                    || self.has_pair(&ARITHMETIC, &["0.0"])
                    || self.has(&["<decimal>"]) && self.has(&["0.0", "/", "avg"]),
                "arithmetic on decimals",
            ),
            (self.has(&["::", "cast", "try_cast"]) && self.has_pair(&["::", "as"], &ROUNDING_TYPES), "casts"),
            (
                self.has(&["interval"]) && !self.has(&["date_bin"]) || self.has_pair(&["-"], &["<time>", "min"]),
                "intervals",
            ),
            (
                self.has(&["zone"]) && self.has(&["::", "cast", "=", "<", ">", "<=", ">=", "between", "-", "+"]),
                "time zones",
            ),
            (self.has(&["to_char"]) && !self.0.iter().any(|word| word.contains('%')), "patterns for times and numbers"),
            (self.0.windows(3).any(opens_subquery) || self.has(&["lateral"]), "subqueries"),
            (self.has(&["full", "right"]) && self.has(&["using", "natural"]), "the keys of outer joins"),
            (self.has_pair(&["except", "intersect"], &["all"]), "EXCEPT ALL and INTERSECT ALL"),
            (self.has(&["distinct"]) && self.has(&["unnest"]), "DISTINCT over unnest"),
            (self.has(&["<float>"]) && self.has(&ARITHMETIC[3..4]), "NaN and -0"),
            (self.has_pair(&["distinct"], &["from"]), "the precedence of IS DISTINCT FROM"),
        ];
        let is_listed = |list: &str, word: &str| list.split_whitespace().any(|known| known == word);
        let is_changed = |(word, next): &(&String, &String)| match word.chars().next() {
            Some('a'..='z') if *next == "(" && is_function(word) => !is_listed(SAME_FUNCTIONS, word),
            Some('\'' | '<' | '_') if word.len() > 2 => false,
            Some(sign) if sign.is_ascii_punctuation() && sign != '\'' => !is_listed(SAME_SIGNS, word) && *word != "]",
            _ => CHANGED_WORDS.contains(&word.as_str()),
        };
        let words: BTreeSet<_> = self.0.iter().zip(&self.0[1..]).filter(is_changed).map(|(word, _)| word).collect();
        let changes = changes.into_iter().filter(|(is_used, _)| *is_used).map(|(_, change)| change.to_owned());
        changes.chain(words.into_iter().map(|word| format!("`{word}`"))).collect()
    }
}

impl Program {
    /// A note for each definition that may answer differently than under an earlier [`DIALECT`], by its name.
    pub fn changed_since(&self, dialect: u32) -> BTreeMap<String, String> {
        let origins = self.definitions.origins().filter(|_| dialect < DIALECT);
        let has_sql = |name: &str, kind: &str| match self.definitions.streams.get(name) {
            Some(stream) => stream.exclude.is_some(),
            None => !["table", "source"].contains(&kind),
        };
        let origins = origins.filter(|(name, kind, _)| has_sql(name, kind) && !self.refused.contains_key(*name));
        let statements: Vec<_> = origins.map(|(name, _, origin)| (name, self.words(name, origin))).collect();
        let mut causes = BTreeMap::new();
        for (name, words) in &statements {
            let is_model = |word: &str| self.definitions.models.contains_key(word);
            let mut changes = words.changes(|word| is_function(word, &self.session) && !is_model(word));
            changes.extend(self.has_unnamed_column(name).then(|| "the names of columns without AS".to_owned()));
            if !changes.is_empty() {
                causes.insert(*name, format!("these now follow PostgreSQL: {}", changes.join(", ")));
            }
        }
        // Each round reaches the definitions that stand one level higher.
        while let Some((name, input)) = statements
            .iter()
            .filter(|(name, _)| !causes.contains_key(name))
            .find_map(|(name, words)| causes.keys().find(|input| words.has(&[input])).map(|input| (*name, *input)))
        {
            causes.insert(name, format!("it reads `{input}`"));
        }
        let note = |(name, cause): (&str, String)| {
            let note =
                format!("the answers of `{name}` may have changed with this release, since {cause}. See CHANGELOG.md");
            (name.to_owned(), note)
        };
        causes.into_iter().map(note).collect()
    }

    fn words(&self, name: &str, origin: &Origin) -> Words {
        let schemas = self.streams.values().map(|stream| stream.schema.clone());
        let schemas = schemas.chain(self.tables.values().map(|table| table.rows.schema()));
        let others = self.views.iter().filter(|(other, _)| *other != name).map(|(_, view)| view.schema());
        let schemas: Vec<_> = schemas.chain(others).collect();
        let column = |word: &str| {
            schemas.iter().find_map(|schema| match schema.field_with_name(word).ok()?.data_type() {
                DataType::Decimal128(..) | DataType::Decimal256(..) => Some("<decimal>"),
                DataType::Timestamp(..) | DataType::Date32 => Some("<time>"),
                DataType::Float64 => Some("<float>"),
                _ => None,
            })
        };
        let word = |token: &Token| match token {
            Token::Number(digits, _) if digits.contains('.') => "0.0".to_owned(),
            Token::Word(word) => {
                let word = word.value.to_ascii_lowercase();
                let is_definition = self.definitions.origins().any(|(other, ..)| other == word);
                column(&word).filter(|_| !is_definition).map_or(word, str::to_owned)
            }
            other => other.to_string(),
        };
        let condition = self.definitions.streams.get(name).and_then(|stream| stream.exclude.as_ref());
        let condition = condition.map(|(condition, _)| tokenize(&condition.to_string()).unwrap_or_default().concat());
        // The last word has an empty one after it.
        let words = condition.as_ref().unwrap_or(&origin.tokens).iter().map(|token| word(&token.token));
        Words(words.chain([String::new()]).collect())
    }

    fn has_unnamed_column(&self, view: &str) -> bool {
        let mut body = self.definitions.views.get(view).map(|view| view.query.body.as_ref());
        while let Some(SetExpr::SetOperation { left, .. }) = body {
            body = Some(left);
        }
        let is_unnamed = |item: &SelectItem| match item {
            SelectItem::UnnamedExpr(expr) => !matches!(expr, Expr::Identifier(_) | Expr::CompoundIdentifier(_)),
            _ => false,
        };
        body.and_then(SetExpr::as_select).is_some_and(|select| select.projection.iter().any(is_unnamed))
    }
}
