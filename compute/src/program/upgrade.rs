//! Which stored definitions may answer differently than in the release that applied them.
//!
//! That release's answers cannot be computed any more, so this goes by the words of a statement, and errs on the side
//! of naming one. `CHANGELOG.md` has each change.

use std::collections::BTreeMap;

use arrow::datatypes::DataType;
use brackish_schemas::Origin;
use datafusion::sql::sqlparser::ast::{Expr, SelectItem, SetExpr};
use datafusion::sql::sqlparser::tokenizer::Token;

use super::Program;

/// Each revision records it. Raise it, and add to [`Words::changes`], when a statement comes to mean something else.
pub const DIALECT: u32 = 1;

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

    fn changes(&self) -> Vec<&'static str> {
        let opens_subquery = |words: &[String]| {
            words[1..] == ["(", "select"] && !["from", "join", "as", "union", "all"].contains(&words[0].as_str())
        };
        let changes = [
            (
                self.has_pair(&["0.0"], &ARITHMETIC)
                    || self.has_pair(&ARITHMETIC, &["0.0"])
                    || self.has(&["<decimal>"]) && self.has(&["0.0", "/", "avg", "round"]),
                "arithmetic on decimals",
            ),
            (self.has(&["::", "cast", "try_cast"]) && self.has_pair(&["::", "as"], &ROUNDING_TYPES), "casts"),
            (
                self.has(&["interval"]) && !self.has(&["date_bin"]) || self.has_pair(&["-"], &["<time>", "min"]),
                "intervals",
            ),
            (self.has(&["zone"]) && self.has(&["::", "cast", "=", "<", ">", "<=", ">=", "between"]), "time zones"),
            (
                self.has(&["to_char", "to_date", "to_timestamp"]) && !self.0.iter().any(|word| word.contains('%')),
                "patterns for times and numbers",
            ),
            (self.0.windows(3).any(opens_subquery) || self.has(&["lateral"]), "subqueries"),
            (self.has(&["full", "right"]) && self.has(&["using", "natural"]), "the keys of outer joins"),
            (self.has_pair(&["except", "intersect"], &["all"]), "EXCEPT ALL and INTERSECT ALL"),
            (self.has(&["distinct"]) && self.has(&["unnest"]), "DISTINCT over unnest"),
            (self.has(&["<float>"]) && self.has(&ARITHMETIC[3..4]), "NaN and -0"),
            (self.has(&["percentile_cont"]), "percentile_cont"),
            (
                self.has(&["similar", "^", "#>", "#>>", "||", "~"]) || self.has_pair(&["distinct"], &["from"]),
                "operators and their precedence",
            ),
        ];
        changes.into_iter().filter_map(|(is_used, change)| is_used.then_some(change)).collect()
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
            let mut changes = words.changes();
            changes.extend(self.has_unnamed_column(name).then_some("the names of columns without AS"));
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
            Token::Whitespace(_) => None,
            Token::Number(digits, _) if digits.contains('.') => Some("0.0".to_owned()),
            Token::Word(word) => {
                let word = word.value.to_ascii_lowercase();
                let is_definition = self.definitions.origins().any(|(other, ..)| other == word);
                Some(column(&word).filter(|_| !is_definition).map_or(word, str::to_owned))
            }
            other => Some(other.to_string()),
        };
        match self.definitions.streams.get(name).and_then(|stream| stream.exclude.as_ref()) {
            Some((condition, _)) => {
                let tokens = brackish_schemas::sql::tokenize(&condition.to_string()).unwrap_or_default().concat();
                Words(tokens.iter().filter_map(|token| word(&token.token)).collect())
            }
            None => Words(origin.tokens.iter().filter_map(|token| word(&token.token)).collect()),
        }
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
