//! Random views over the stream `s` and the keyed stream `c`. Each relation has a text `k` and a number `n`.

use proptest::prelude::*;
use proptest::sample::select;

const TABLES: [&str; 2] = ["SELECT k, CAST(n AS BIGINT) AS n FROM s", "SELECT k, CAST(n AS BIGINT) AS n FROM c"];
const OF_ONE: [&str; 16] = [
    "SELECT k, count(DISTINCT n) FILTER (WHERE n > 0) + CAST(sum(DISTINCT n) AS BIGINT) + max(n) AS n FROM $a a GROUP BY k",
    "SELECT k, CAST(2 * avg(CAST(n AS DOUBLE)) * count(n) + 0.25 AS BIGINT) / 2 AS n FROM $a a WHERE n >= 0 GROUP BY k",
    "SELECT max(k) AS k, min(n) + count(*) FILTER (WHERE n > 0) AS n FROM $a a GROUP BY n % 2",
    "SELECT 'all' AS k, count(*) + CAST(sum(n) AS BIGINT) AS n FROM $a a",
    "SELECT k, count(DISTINCT n) + count(DISTINCT n % 3) AS n FROM $a a GROUP BY k",
    "SELECT k, CAST(nth AS BIGINT) + n AS n FROM (SELECT *, rank() OVER (PARTITION BY n % 2 ORDER BY k) AS nth FROM $a a) t WHERE nth <= 3",
    "SELECT k, n FROM (SELECT *, dense_rank() OVER (ORDER BY n) AS nth FROM $a a) t WHERE nth = 2",
    "SELECT k, n FROM $a a UNION ALL SELECT 'a', 3",
    "SELECT k, n % 5 AS n FROM $a a WHERE n > -9",
    "SELECT k, CAST(sum(n) AS BIGINT) AS n FROM $a a GROUP BY k",
    "SELECT min(k) AS k, count(DISTINCT n) AS n FROM $a a",
    "SELECT k, max(n) AS n FROM $a a GROUP BY ROLLUP (k) HAVING count(*) > 0",
    "SELECT k, CAST(rank() OVER (PARTITION BY k ORDER BY n) AS BIGINT) AS n FROM $a a",
    "SELECT k, n - lag(n) OVER (PARTITION BY k ORDER BY n) AS n FROM $a a",
    "SELECT k, n FROM (SELECT *, row_number() OVER (PARTITION BY k ORDER BY n DESC) AS nth FROM $a a) t WHERE nth < 3",
    "SELECT k, n FROM $a a ORDER BY n, k LIMIT 4",
];
const OF_TWO: [&str; 13] = [
    "SELECT b.k, a.n - b.n AS n FROM $a a RIGHT JOIN $b b ON a.k = b.k AND a.n > b.n + 9",
    "SELECT k, n FROM $a a WHERE n > 9 OR EXISTS (SELECT 1 FROM $b b WHERE b.n = a.n + 1)",
    "SELECT a.k, b.n FROM $a a JOIN $b b ON a.n IS NOT DISTINCT FROM b.n",
    "SELECT a.k, a.n + b.n AS n FROM $a a JOIN $b b ON a.k = b.k AND a.n % 3 = b.n % 3",
    "SELECT b.k, a.n FROM $a a LEFT JOIN $b b ON a.n = b.n",
    "SELECT coalesce(a.k, b.k) AS k, b.n FROM $a a FULL JOIN $b b ON a.n = b.n AND a.k <> b.k",
    "SELECT k, n FROM $a a WHERE EXISTS (SELECT 1 FROM $b b WHERE b.k = a.k AND b.n > a.n)",
    "SELECT k, n FROM $a a WHERE NOT EXISTS (SELECT 1 FROM $b b WHERE b.n = a.n)",
    "SELECT k, n FROM $a a WHERE n < (SELECT max(n) FROM $b b)",
    "SELECT k, n FROM $a a UNION ALL SELECT k, n FROM $b b",
    "SELECT k, n FROM $a a UNION SELECT k, n FROM $b b",
    "SELECT k, n FROM $a a EXCEPT SELECT k, n FROM $b b",
    "SELECT k, n FROM $a a INTERSECT SELECT k, n FROM $b b",
];

#[derive(Clone, Debug)]
pub struct Plan {
    /// `$a` and `$b` stand for its inputs.
    query: &'static str,
    /// Each says whether it is a materialized view, and not a subquery.
    inputs: Vec<(Plan, bool)>,
}

pub fn plan() -> impl Strategy<Value = Plan> {
    let table = select(&TABLES[..]).prop_map(|query| Plan { query, inputs: Vec::new() });
    let above = |input: BoxedStrategy<Plan>| {
        let input = (input, prop::bool::weighted(0.3));
        prop_oneof![
            (select(&OF_ONE[..]), input.clone()).prop_map(|(query, a)| Plan { query, inputs: vec![a] }),
            (select(&OF_TWO[..]), input.clone(), input).prop_map(|(query, a, b)| Plan { query, inputs: vec![a, b] }),
        ]
    };
    above(table.prop_recursive(2, 5, 2, above).boxed())
}

impl Plan {
    /// The statements for it, under this name, and for the views that it reads.
    pub fn definitions(&self, name: &str) -> String {
        let mut below = String::new();
        let query = self.query(name, &mut below);
        format!("{below}CREATE MATERIALIZED VIEW {name} AS {query};")
    }

    fn query(&self, name: &str, views: &mut String) -> String {
        let mut query = self.query.to_owned();
        for ((input, is_stored), side) in self.inputs.iter().zip(["a", "b"]) {
            let name = format!("{name}{side}");
            let relation = if *is_stored {
                views.push_str(&input.definitions(&name));
                name
            } else {
                format!("({})", input.query(&name, views))
            };
            query = query.replace(&format!("${side}"), &relation);
        }
        query
    }

    /// Each operator's name and query, after those of its inputs. An oracle that stores each one's rows has nothing to
    /// optimise.
    pub fn operators(&self, name: &str) -> Vec<(String, String)> {
        let inputs = self.inputs.iter().zip(["a", "b"]);
        let below = inputs.flat_map(|((input, _), side)| input.operators(&format!("{name}{side}")));
        let query = self.query.replace("$a", &format!("{name}a")).replace("$b", &format!("{name}b"));
        below.chain([(name.to_owned(), query)]).collect()
    }
}
