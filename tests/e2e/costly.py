"""Short queries that ask for far more memory, stack or time than a server has. Each takes its size."""


def nested(template, innermost, depth):
    for _ in range(depth):
        innermost = template.format(innermost)
    return innermost


def listed(template, count, between=", "):
    return between.join(template.format(number) for number in range(count))


def chained(first, step, count, last):
    """`WITH` queries, of which each reads the one before."""
    steps = "".join(f", t{number + 1} AS ({step.format(f't{number}')})" for number in range(count))
    return f"WITH t0 AS ({first}){steps} SELECT {last} FROM t{count}"


def wide(size):
    """One row with a text `s`, which the planner cannot work out."""
    return f"(SELECT repeat('x', {size} + value::int) AS s FROM range(1)) AS wide"


def one_wide_among(rows):
    return f"(SELECT repeat('x', CASE WHEN value = 0 THEN 1000000 ELSE 1 END) AS s FROM range({rows}))"


def replaced(depth, text):
    return nested("regexp_replace({}, '', repeat('y', 60), 'g')", text, depth)


MEGABYTE = wide(1_000_000)

# In each of these, a name has a query and the size at which it once ended a server or would not stop.
PAST_A_LIMIT = {
    "window over everything": (lambda n: f"SELECT count(*) OVER () FROM range({n})", 2_000_000_000),
    "array in each row": (lambda n: f"SELECT array_agg(value) OVER () FROM range({n})", 40_000),
    "growing array": (lambda n: f"SELECT array_agg(value) OVER (ORDER BY value / {n}) FROM range({n})", 40_000),
    "text in each row": (lambda n: f"SELECT string_agg(value::text, ',') OVER () FROM range({n})", 20_000),
    "first value in each row": (lambda n: f"SELECT first_value(s) OVER () FROM {one_wide_among(n)}", 8_000),
    "filtered value in each row": (
        lambda n: f"SELECT max(s) FILTER (WHERE length(s) > 1) OVER () FROM {one_wide_among(n)}",
        8_000,
    ),
    "cube": (lambda n: f"SELECT count(*) FROM range(10) GROUP BY CUBE ({listed('value + {}', n)})", 30),
    "doubling queries": (lambda n: chained("SELECT 1 AS a", "SELECT x.a FROM {0} x, {0} y", n, "a"), 40),
    "doubling text": (
        lambda n: chained(f"SELECT s FROM {MEGABYTE}", "SELECT s || s AS s FROM {0}", n, "length(s)"),
        13,
    ),
    "not null": (lambda n: "SELECT 1" + " NOT NULL" * n, 110_000),
    "comma join": (lambda n: f"SELECT 1 FROM {listed('range(1) t{}', n)}", 5_000),
    "backtracking": (lambda n: "SELECT " + nested("CAST(position({} x", "1", n), 19),
    "values side by side": (
        lambda n: f"SELECT {listed('repeat(chr(65 + value::int % 9), 10000 + {})', n)} FROM range(8000)",
        100,
    ),
    "constants side by side": (lambda n: f"SELECT {listed('repeat(chr(65), 10000 + {})', n)} FROM range(8000)", 100),
    "one value many times": (lambda n: f"SELECT length(concat({listed('s', n)})) FROM {MEGABYTE}", 5_000),
    "one column many times": (lambda n: f"SELECT {listed('s AS c{}', n)} FROM {wide(20_000_000)}", 200),
    "wide row beside a list": (lambda n: f"SELECT s, unnest(range({n})) FROM {MEGABYTE}", 2_000),
    "text taken apart": (lambda n: f"SELECT cardinality(string_to_array(s, NULL)) FROM {wide(n)}", 100_000_000),
    "repeated array": (lambda n: f"SELECT cardinality(array_repeat(value, {n})) FROM range(1)", 1_000_000_000),
    "edit distance": (lambda n: f"SELECT levenshtein(s, upper(s)) FROM {wide(n)}", 1_000_000),
}

# DataFusion's own planner takes these.
OF_THE_CATALOG = {
    "catalog: repeat": (lambda n: f"SELECT length(repeat(relname, {n})) FROM pg_class", 300_000_000),
    "catalog: replacements": (lambda n: f"SELECT length({replaced(n, 'relname')}) FROM pg_class", 6),
    "catalog: joined text": (
        lambda n: f"SELECT {listed('s', n, ' || ')} FROM (SELECT repeat(relname, 3000000) AS s FROM pg_class) AS wide",
        150,
    ),
    "catalog: cube": (lambda n: f"SELECT count(*) FROM pg_class GROUP BY CUBE ({listed('oid + {}', n)})", 30),
    "catalog: doubling queries": (
        lambda n: chained("SELECT oid AS a FROM pg_class", "SELECT x.a FROM {0} x, {0} y", n, "a"),
        40,
    ),
    "catalog: between": (lambda n: f"SELECT {nested('({} BETWEEN false AND true)', 'oid > 0', n)} FROM pg_class", 20),
    "catalog: backtracking": (lambda n: f"SELECT {nested('CAST(position({} x', '1', n)} FROM pg_class", 19),
}

# These stay within their memory for long, and never give their thread back by themselves.
UNENDING = {
    "long chain of queries": (lambda n: chained("SELECT 1 AS a", "SELECT a FROM {0}", n, "a"), 20_000),
    "sliding window": (
        lambda n: (
            f"SELECT stddev(value) OVER (ORDER BY value ROWS BETWEEN CURRENT ROW AND UNBOUNDED FOLLOWING)"
            f" FROM range({n})"
        ),
        1_000_000,
    ),
    "join that finds nothing": (
        lambda n: f"SELECT 1 FROM range({n}) a JOIN range({n}, {2 * n}) b ON a.value > b.value",
        3_000_000,
    ),
    "search for each letter": (lambda n: f"SELECT length(translate(s, upper(s), '')) FROM {wide(n)}", 200_000),
}

COSTLY = PAST_A_LIMIT | OF_THE_CATALOG | UNENDING
COSTLY |= {
    "nested coalesce": (lambda n: f"SELECT {nested('coalesce({} + 1, value)', 'value', n)} FROM range(10)", 30),
    "nested nullif": (lambda n: f"SELECT {nested('nullif({} + 1, value)', 'value', n)} FROM range(10)", 30),
    "nested replacements": (lambda n: f"SELECT length({replaced(n, 'chr(65)')})", 6),
    "multiplying expressions": (
        lambda n: (
            chained("SELECT value AS a FROM range(9)", f"SELECT greatest({listed('a', 200)}) a FROM {{}}", n, "a")
            + " WHERE a > 0"
        ),
        8,
    ),
    "doubling expressions": (
        lambda n: chained("SELECT value AS a FROM range(9)", "SELECT a + a AS a FROM {0}", n, "a") + " WHERE a > 0",
        40,
    ),
    "tripling arrays": (
        lambda n: chained("SELECT range(100000) AS a", "SELECT make_array(a, a, a) AS a FROM {0}", n, "a IS NULL"),
        13,
    ),
    "many subqueries": (lambda n: f"SELECT {listed('(SELECT {})', n)}", 5_000),
    "wide row in a join": (lambda n: f"SELECT s, value FROM {MEGABYTE}, range({n})", 8_000),
    "distinct values": (lambda n: f"SELECT count(DISTINCT value), count(DISTINCT -value) FROM range({n})", 10**9),
    "collected texts": (lambda n: f"SELECT array_agg(repeat('x', 10000) || value) FROM range({n})", 1_000_000),
    "sorted texts": (lambda n: f"SELECT repeat('x', 10000) || value FROM range({n}) ORDER BY -value", 200_000),
    "filtered texts": (
        lambda n: f"SELECT s FROM (SELECT repeat('x', 15000) || value AS s FROM range({n})) WHERE s > 'a'",
        10**6,
    ),
}
