//! What a statement in the binary log means for a table. In doubt it means that the table must be copied again.

use sqlparser::dialect::MySqlDialect;
use sqlparser::tokenizer::{Token, Tokenizer};

use crate::sources::log::table::Change;

/// How the clauses of `ALTER TABLE` begin that change no row.
const HARMLESS_CLAUSES: [&str; 20] = [
    "ADD INDEX",
    "ADD KEY",
    "ADD UNIQUE",
    "ADD FULLTEXT",
    "ADD CONSTRAINT",
    "ADD FOREIGN",
    "ADD CHECK",
    "ADD PARTITION",
    "DROP INDEX",
    "DROP KEY",
    "DROP CONSTRAINT",
    "DROP FOREIGN",
    "DROP CHECK",
    "RENAME INDEX",
    "ALTER",
    "ALGORITHM",
    "LOCK",
    "COMMENT",
    "AUTO_INCREMENT",
    "ENGINE",
];
const WRITES: [&str; 6] = ["INSERT", "REPLACE", "UPDATE", "DELETE", "SELECT", "WITH"];
/// How other statements begin that change none, once `DROP TABLE` and its like have been ruled out.
const HARMLESS: [&str; 9] = ["CREATE", "ALTER", "DROP", "ANALYZE", "OPTIMIZE", "GRANT", "REVOKE", "FLUSH", "SAVEPOINT"];

pub enum Boundary {
    Begin,
    End,
}

/// A keyword or a name, or a comma that is outside any brackets.
struct Word {
    /// What stands before its dot.
    qualifier: Option<String>,
    text: String,
}

pub struct Statement {
    /// `None` if the text cannot be read.
    words: Option<Vec<Word>>,
    /// The session's own.
    schema: String,
}

fn words(sql: &str) -> Option<Vec<Word>> {
    let mut words: Vec<Word> = Vec::new();
    let mut depth = 0;
    let mut follows_dot = false;
    for token in Tokenizer::new(&MySqlDialect {}, sql).tokenize().ok()? {
        match token {
            Token::Word(sqlparser::tokenizer::Word { value: text, .. }) | Token::DoubleQuotedString(text) => {
                let qualifier = words.pop_if(|_| std::mem::take(&mut follows_dot)).map(|word| word.text);
                words.push(Word { qualifier, text });
            }
            Token::Period => follows_dot = true,
            Token::LParen => depth += 1,
            Token::RParen => depth -= 1,
            Token::Comma if depth == 0 => words.push(Word { qualifier: None, text: ",".into() }),
            Token::Whitespace(_) => {}
            _ => follows_dot = false,
        }
    }
    Some(words)
}

/// The words after `start`, if they begin so.
fn after<'a>(words: &'a [Word], start: &str) -> Option<&'a [Word]> {
    start.split(' ').try_fold(words, |rest, wanted| {
        rest.split_first().filter(|(word, _)| word.text.eq_ignore_ascii_case(wanted)).map(|(_, rest)| rest)
    })
}

fn begins(words: &[Word], starts: &[&str]) -> bool {
    starts.iter().any(|start| after(words, start).is_some())
}

impl Statement {
    pub fn new(sql: &str, schema: &str) -> Self {
        Self { words: words(sql), schema: schema.to_owned() }
    }

    pub fn boundary(&self) -> Option<Boundary> {
        let words = self.words.as_deref()?;
        if begins(words, &["BEGIN", "XA START"]) {
            Some(Boundary::Begin)
        } else {
            (begins(words, &["COMMIT", "ROLLBACK"]) && words.len() == 1).then_some(Boundary::End)
        }
    }

    pub fn effect(&self, schema: &str, table: &str) -> Option<Change> {
        let Some(words) = self.words.as_deref() else { return Some(Change::Unlogged) };
        let schema_of = |word: &'_ Word| word.qualifier.clone().unwrap_or_else(|| self.schema.clone());
        // Whether names differ by case depends on the server.
        let may_be_it =
            |word: &Word| word.text.eq_ignore_ascii_case(table) && schema_of(word).eq_ignore_ascii_case(schema);
        let is_named = words.iter().any(may_be_it);
        let altered =
            ["ALTER TABLE IF EXISTS", "ALTER TABLE", "ALTER ONLINE TABLE"].iter().find_map(|start| after(words, start));

        let has_changed = if let Some([target, ..]) = after(words, "TRUNCATE TABLE").or(after(words, "TRUNCATE")) {
            if target.text == table && schema_of(target) == schema {
                return Some(Change::Truncate);
            }
            is_named
        } else if let Some([target, clauses @ ..]) = altered {
            let is_doubtful = |clause: &[Word]| match may_be_it(target) {
                true => !begins(clause, &HARMLESS_CLAUSES),
                false => is_named && begins(clause, &["RENAME", "EXCHANGE", "CONVERT"]),
            };
            clauses.split(|word| word.text == ",").any(is_doubtful)
        } else if begins(words, &["DROP DATABASE", "DROP SCHEMA"]) {
            words.iter().any(|word| word.text.eq_ignore_ascii_case(schema))
        } else if begins(words, &WRITES) {
            // It may reach the table through a view, a trigger or a function. Tools such as pt-heartbeat log statements
            // all the time, and keep to a database of their own.
            let is_ours = |word: &Word| word.qualifier.as_ref().is_some_and(|named| named.eq_ignore_ascii_case(schema));
            self.schema.eq_ignore_ascii_case(schema) || words.iter().any(is_ours)
        } else if begins(words, &["ROLLBACK", "XA ROLLBACK"]) {
            // Rows that were logged are taken back, and it does not say whose.
            true
        } else {
            is_named
                && (begins(words, &["DROP TABLE", "CREATE OR REPLACE TABLE", "ALTER IGNORE"])
                    || !begins(words, &HARMLESS))
        };
        has_changed.then_some(Change::Unlogged)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn effect(sql: &str) -> &'static str {
        match Statement::new(sql, "shop").effect("shop", "orders") {
            Some(Change::Truncate) => "truncate",
            Some(_) => "copy",
            None => "none",
        }
    }

    #[test]
    fn a_truncation_is_known_however_the_table_is_named() {
        for sql in ["TRUNCATE orders", "/* nightly */ truncate table `shop` . `orders`", "TRUNCATE \"orders\""] {
            assert_eq!(effect(sql), "truncate", "{sql}");
        }
        assert_eq!(effect("TRUNCATE Orders"), "copy");
        assert_eq!(effect("TRUNCATE archive.orders"), "none");
    }

    #[test]
    fn what_may_change_rows_causes_a_copy() {
        for sql in [
            "ALTER TABLE orders ADD INDEX (a, b), ADD COLUMN c INT DEFAULT 1",
            "ALTER TABLE orders DROP PARTITION p1",
            "ALTER TABLE other EXCHANGE PARTITION p1 WITH TABLE orders",
            "RENAME TABLE orders TO old, new TO orders",
            "DROP TABLE `orders` /* generated by server */",
            "DROP DATABASE shop",
            "UPDATE orders SET total = 1.5",
            "UPDATE view_of_it SET total = 1",
            "XA ROLLBACK X'61',X'',1",
        ] {
            assert_eq!(effect(sql), "copy", "{sql}");
        }
    }

    #[test]
    fn a_write_in_another_database_causes_a_copy_only_if_it_names_ours() {
        let copies = |sql| Statement::new(sql, "tools").effect("shop", "orders").is_some();
        assert!(copies("SELECT `shop`.`restock`()") && !copies("UPDATE heartbeat SET note = 'shop.orders'"));
    }

    #[test]
    fn indexes_rights_and_other_tables_cause_none() {
        for sql in [
            "BEGIN",
            "ALTER TABLE orders ADD INDEX (a, b), ALGORITHM = INPLACE",
            "CREATE INDEX by_day ON orders (day)",
            "ALTER TABLE lines ADD FOREIGN KEY (o) REFERENCES orders (id)",
            "GRANT SELECT ON shop.orders TO reader",
            "DROP TEMPORARY TABLE orders",
        ] {
            assert_eq!(effect(sql), "none", "{sql}");
        }
    }
}
