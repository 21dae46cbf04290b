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

/// Each with the same in plain SQL, for the oracle. A number stands for so many seconds, or for 20 minutes each.
const OF_TIME: [(&str, &str); 5] = [
    (
        "SELECT k, count(*) + CAST(extract(epoch FROM window_end) AS BIGINT) AS n
         FROM SESSION((SELECT k, to_timestamp(n) AS t FROM $a a), t, INTERVAL '3 seconds', k) GROUP BY k, window_end",
        "SELECT k, count(*) + max(n) + 3 AS n FROM (
           SELECT k, n, sum(CASE WHEN n - before < 3 THEN 0 ELSE 1 END) OVER (PARTITION BY k ORDER BY n) AS visit
           FROM (SELECT k, n, lag(n) OVER (PARTITION BY k ORDER BY n) AS before FROM $a a WHERE n IS NOT NULL) t
         ) t GROUP BY k, visit",
    ),
    (
        "SELECT k, count(*) + CAST(extract(epoch FROM window_start) AS BIGINT) AS n
         FROM HOP((SELECT k, to_timestamp(n % 9) AS t FROM $a a), t, INTERVAL '2 seconds', INTERVAL '5 seconds') GROUP BY k, window_start",
        "SELECT k, count(*) + s AS n FROM $a a, generate_series(-20, 20, 2) AS starts (s) WHERE n % 9 >= s AND n % 9 < s + 5 GROUP BY k, s",
    ),
    (
        "SELECT max(k) AS k, count(DISTINCT k) + CAST(extract(epoch FROM window_start) AS BIGINT) AS n
         FROM HOP((SELECT k, to_timestamp(n % 9) AS t FROM $a a), t, INTERVAL '2 seconds', INTERVAL '4 seconds') GROUP BY window_start",
        "SELECT max(k) AS k, count(DISTINCT k) + s AS n FROM $a a, generate_series(-20, 20, 2) AS starts (s) WHERE n % 9 >= s AND n % 9 < s + 4 GROUP BY s",
    ),
    (
        "SELECT a.k, a.n + b.n AS n FROM $a a ASOF LEFT JOIN $b b ON a.k = b.k AND to_timestamp(a.n * 1200) >= to_timestamp(b.n * 1200)",
        "SELECT a.k, a.n + m AS n FROM $a a LEFT JOIN (
           SELECT x.k, x.n, max(b.n) AS m FROM $a x JOIN $b b ON x.k = b.k AND x.n >= b.n GROUP BY x.k, x.n
         ) t ON a.k = t.k AND a.n = t.n",
    ),
    (
        "SELECT a.k, a.n + b.n AS n FROM $a a ASOF JOIN $b b ON to_timestamp(a.n * 1200) < to_timestamp(b.n * 1200)",
        "SELECT a.k, a.n + m AS n FROM $a a JOIN (SELECT x.n, min(b.n) AS m FROM $a x JOIN $b b ON x.n < b.n GROUP BY x.n) t ON a.n = t.n",
    ),
];

#[derive(Clone, Debug)]
pub struct Plan {
    /// `$a` and `$b` stand for its inputs.
    query: &'static str,
    for_oracle: &'static str,
    /// Each says whether it is a materialized view, and not a subquery.
    inputs: Vec<(Plan, bool)>,
}

pub fn plan() -> impl Strategy<Value = Plan> {
    let table = select(&TABLES[..]).prop_map(|query| Plan { query, for_oracle: query, inputs: Vec::new() });
    let above = |input: BoxedStrategy<Plan>| {
        let input = (input, prop::bool::weighted(0.3));
        let plain = OF_ONE.into_iter().chain(OF_TWO).map(|query| (query, query));
        (select(plain.chain(OF_TIME).collect::<Vec<_>>()), input.clone(), input).prop_map(
            |((query, for_oracle), a, b)| Plan {
                query,
                for_oracle,
                inputs: if query.contains("$b") { vec![a, b] } else { vec![a] },
            },
        )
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
        let query = self.for_oracle.replace("$a", &format!("{name}a")).replace("$b", &format!("{name}b"));
        below.chain([(name.to_owned(), query)]).collect()
    }
}
