"""Random queries over the tables: joins, aggregates, subqueries, windows and sets, nested in each other."""

import random
from dataclasses import dataclass

import tables
from expressions import KINDS, Expressions

# A value whose last digits, or whose spelling, may depend on the order of the rows. Nothing further is made of it.
LOOSE = "loose"
# Types whose equal values are written alike, so that any of them can stand for a group.
KEYS = ["int", "int", "int", "bigint", "decimal", "float", "text", "text", "bool", "date", "instant", "list", "jsonb"]
DIRECTIONS = ["", "", " DESC", " NULLS FIRST", " DESC NULLS LAST"]
# `@` is where a FILTER or an OVER goes.
AGGREGATES = [
    ("count(*)@", "bigint"),
    ("count({any})@", "bigint"),
    ("sum({int})@", "bigint"),
    ("sum({decimal})@", "decimal"),
    ("sum({bigint} % 1000000007)@", "decimal"),
    ("(sum({int})@ / nullif(count(*)@, 0))", "bigint"),
    ("round(sum({bigint} % 97)@ / nullif(count(*)@, 0), 3)", "decimal"),
    ("round(avg({int})@, 2)", "decimal"),
    ("round(avg({decimal})@, 3)", "decimal"),
    ("avg({bigint})@", LOOSE),
    ("avg({decimal})@", LOOSE),
    ("sum(abs({float}))@", LOOSE),
    ("avg(abs({float}))@", LOOSE),
    ("sum({interval})@", "interval"),
    ("avg({interval})@", "interval"),
    ("justify_interval(max({interval})@)", "interval"),
    ("bool_and({bool})@", "bool"),
    ("bool_or({bool})@", "bool"),
    ("bit_or({int})@", "int"),
    ("stddev({int})@", LOOSE),
    ("var_pop({int} % 100)@", LOOSE),
    ("covar_pop({int} % 100, {int} % 100)@", LOOSE),
    *[(f"{name}({{{kind}}})@", kind) for name in ("min", "max") for kind in KEYS if kind not in ("bool", "jsonb")],
]
GROUP_ONLY = [
    ("count(DISTINCT {one})@", "bigint"),
    ("count(DISTINCT {one})@", "bigint"),
    ("sum(DISTINCT {int})@", "bigint"),
    ("sum(DISTINCT {decimal})@", "decimal"),
    ("percentile_cont(0.3) WITHIN GROUP (ORDER BY {int})@", "float"),
    ("percentile_disc(0.5) WITHIN GROUP (ORDER BY {text} DESC)@", "text"),
    ("mode() WITHIN GROUP (ORDER BY {date})@", "date"),
    ("array_agg(DISTINCT {text})@", "list"),
]
POSITIONAL = ["lag({same})", "lead({same}, 2)", "lag({same}, 1, {same})", "first_value({same})", "nth_value({same}, 2)"]
FRAMES = ["UNBOUNDED PRECEDING AND CURRENT ROW", "1 PRECEDING AND 1 FOLLOWING", "CURRENT ROW AND UNBOUNDED FOLLOWING"]
FRAMES += ["3 PRECEDING AND 1 PRECEDING", "1 FOLLOWING AND 2 FOLLOWING", "UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING"]
RANGES = [("{int}", "2"), ("{decimal}", "1.5"), ("{date}", "INTERVAL '1 month'"), ("{instant}", "INTERVAL '1 hour'")]


@dataclass
class Relation:
    sql: str
    # Pairs of a name and a type.
    columns: list


def query(seed):
    """Two in three are one expression over a stream, and the rest are whole queries."""
    generator = Generator(random.Random(seed))
    return generator.expression() if seed % 3 else generator.outermost()


class Generator:
    def __init__(self, rng):
        self.rng = rng
        self.aliases = 0
        # How many more tables the query may read, which keeps it quick.
        self.budget = rng.choice([2, 3, 3, 4])

    def chance(self, share):
        return self.rng.random() < share

    def alias(self):
        self.aliases += 1
        return f"t{self.aliases}"

    def expressions(self, columns):
        return Expressions(self.rng, columns, self.subquery)

    def expression(self):
        source = self.table("a")
        scope, kind, value = Expressions(self.rng, source.columns), self.rng.choice(KINDS), ""
        while len(value) < 20 or "t1." not in value:
            value = scope.of(kind, self.rng.randint(1, 3))
        return f"SELECT id, {value} AS c1 FROM {source.sql}"

    def outermost(self):
        relation = self.relation([], depth=2)
        if self.chance(0.15):
            inner = self.derived(relation, "{alias}")
            first, second = inner.columns[0][0], inner.sql
            return (
                f"WITH {second} AS ({relation.sql}) SELECT *, (SELECT count({first}) FROM {second}) AS c0 FROM {second}"
            )
        return self.sorted(relation, limited=False).sql if self.chance(0.3) else relation.sql

    def relation(self, outer, depth):
        shapes = [self.plain] * 4 + [self.grouped] * 3 + [self.windowed, self.distinct, self.limited, self.combined]
        return self.rng.choice(shapes)(outer, depth)

    def table(self, names="aaabbr"):
        self.budget -= 1
        alias = self.alias()
        columns = [(f"{alias}.{name}", kind) for name, (_, kind) in tables.COLUMNS.items()]
        return Relation(f"{self.rng.choice(names)} {alias}", columns)

    def derived(self, relation, form="({sql}) {alias}"):
        alias = self.alias()
        return Relation(
            form.format(sql=relation.sql, alias=alias), [(f"{alias}.{n}", kind) for n, kind in relation.columns]
        )

    def item(self, outer, depth, names="aaabbr"):
        nests = depth > 0 and self.budget > 1 and self.chance(0.25)
        return self.derived(self.relation(outer, depth - 1)) if nests else self.table(names)

    def source(self, outer, depth):
        source = self.item(outer, depth)
        while self.budget > 1 and self.chance(0.3):
            source = self.joined(source, outer, depth)
        return source

    def joined(self, left, outer, depth):
        kind = self.rng.choice(["JOIN", "JOIN", "LEFT JOIN", "LEFT JOIN", "RIGHT JOIN", "FULL JOIN"])
        on_left = Expressions(self.rng, left.columns)
        if self.chance(0.12):
            alias = self.alias()
            rows = on_left.fill(self.rng.choice(["unnest({list})", "regexp_split_to_table({text}, '')"]))
            join = f"{self.rng.choice(['', 'LEFT '])}JOIN {rows} WITH ORDINALITY {alias} (item, place) ON true"
            return Relation(
                f"{left.sql} {join}", [*left.columns, (f"{alias}.item", "text"), (f"{alias}.place", "bigint")]
            )
        if self.chance(0.15) and depth > 0:
            right = self.derived(self.relation(outer + left.columns, 0))
            join = f"{self.rng.choice(['', 'LEFT '])}JOIN LATERAL {right.sql} ON true"
            return Relation(f"{left.sql} {join}", left.columns + right.columns)
        if self.chance(0.2) and left.sql.count(" ") == 1 and not outer:
            right, key = self.table("br"), self.rng.choice(["k", "s", "d", "day"])
            merged = [(key, tables.COLUMNS[key][1])] * 6
            alias, columns = self.alias(), left.columns + right.columns + merged
            listed = ", ".join(f"{name} AS u{at}" for at, (name, _) in enumerate(columns))
            sql = f"(SELECT {listed} FROM {left.sql} {kind} {right.sql} USING ({key})) {alias}"
            return Relation(sql, [(f"{alias}.u{at}", own) for at, (_, own) in enumerate(columns)])
        right = self.item(outer, depth, "bbr")
        condition = self.link(left.columns, right.columns, equal=kind == "FULL JOIN" or self.chance(0.8))
        if self.chance(0.4):
            condition += " AND " + Expressions(self.rng, self.rng.choice([left.columns, right.columns]) + outer).of(
                "bool", 1
            )
        return Relation(f"{left.sql} {kind} {right.sql} ON {condition}", left.columns + right.columns)

    def link(self, left, right, equal):
        """A condition between two sets of columns."""
        sides = [Expressions(self.rng, columns) for columns in (left, right)]
        shared = [kind for kind in KEYS if all(side.named(kind) for side in sides)]
        if not shared:
            return "true"
        kind = self.rng.choice(shared)
        first, second = (
            self.rng.choice(side.named(kind)[:2] if self.chance(0.5) else side.named(kind)) for side in sides
        )
        return f"{first} {'=' if equal else self.rng.choice(['<', '>=', '<>', 'IS NOT DISTINCT FROM'])} {second}"

    def rows(self, outer, depth):
        """A FROM with its WHERE, and expressions over it."""
        source = self.source(outer, depth)
        conditions = [self.link(source.columns, outer, equal=self.chance(0.7))] if outer and self.chance(0.85) else []
        scope = self.expressions(source.columns + (outer if self.chance(0.3) else []))
        conditions += [self.predicate(scope) for _ in range(self.rng.choice([0, 0, 1, 1, 2]))]
        return f"FROM {source.sql}" + (f" WHERE {' AND '.join(conditions)}" if conditions else ""), scope, source

    def predicate(self, scope):
        return (self.chance(0.2) and self.subquery(scope, "bool")) or scope.of("bool")

    def selecting(self, items, rest, prefix=""):
        listed = ", ".join(f"{sql} AS c{at}" for at, (sql, _) in enumerate(items, 1))
        return Relation(f"SELECT {prefix}{listed} {rest}", [(f"c{at}", kind) for at, (_, kind) in enumerate(items, 1)])

    def some(self, scope, kinds, most=3, depth=2):
        return [(scope.of(kind, depth), kind) for kind in self.rng.choices(kinds, k=self.rng.randint(1, most))]

    def plain(self, outer, depth):
        rest, scope, _ = self.rows(outer, depth)
        return self.selecting(
            [(scope.of("int", 0), "int"), *self.some(scope, KINDS, depth=self.rng.randint(1, 3))], rest
        )

    def aggregate(self, scope, choices, over=""):
        """It reads columns of its own query, since an aggregate of only outer ones belongs to the outer query."""
        template, kind = self.rng.choice(choices)
        own = Expressions(self.rng, scope.columns)
        condition = f" FILTER (WHERE {own.of('bool', 1)})" if self.chance(0.2) else ""
        return own.fill(template).replace("@>", "\0").replace("@", condition + over).replace("\0", "@>"), kind

    def grouped(self, outer, depth):
        rest, _, source = self.rows(outer, depth)
        scope = self.expressions(source.columns)
        keys = self.some(scope, KEYS, most=2, depth=self.rng.randint(0, 1)) if self.chance(0.8) else []
        # PostgreSQL takes a constant in GROUP BY for a position, or refuses it.
        keys = [
            key for key in dict(keys).items() if "." in key[0] and any(name in key[0] for name, _ in source.columns)
        ]
        items = keys + [self.aggregate(scope, AGGREGATES + GROUP_ONLY) for _ in range(self.rng.randint(1, 3))]
        if keys:
            form = self.rng.choice(["{}"] * 5 + ["ROLLUP ({})", "CUBE ({})", "GROUPING SETS (({}), ())"])
            rest += " GROUP BY " + form.format(", ".join(sql for sql, _ in keys))
        if self.chance(0.2):
            rest += f" HAVING {self.aggregate(scope, AGGREGATES[:4])[0]} {self.rng.choice(['>', '<='])} 2"
        return self.selecting(items, rest)

    def windowed(self, outer, depth):
        source = self.table()
        scope, identity = Expressions(self.rng, source.columns), source.columns[0][0]
        items = [(identity, "int")] + [self.window(scope, identity) for _ in range(self.rng.randint(1, 3))]
        where = f" WHERE {self.link(source.columns, outer, equal=True)}" if outer else ""
        return self.selecting(items, f"FROM {source.sql}{where}")

    def window(self, scope, identity):
        rng = self.rng
        partition = f"PARTITION BY {scope.of(rng.choice([*KEYS, 'interval']), 1)} " if self.chance(0.6) else ""
        tied = f"{partition}ORDER BY {scope.of(rng.choice([*KEYS, 'interval']), 1)}{rng.choice(DIRECTIONS)}"
        total = f"{tied}, {identity}{rng.choice(['', ' DESC'])}"
        key, distance = rng.choice(RANGES)
        ranged = (
            f"{partition}ORDER BY {scope.fill(key, 0)}{rng.choice(DIRECTIONS)} RANGE BETWEEN {distance} PRECEDING AND "
        )
        match rng.randrange(6):
            case 0:
                name, kind = rng.choice(
                    [("rank", "bigint"), ("dense_rank", "bigint"), ("percent_rank", "float"), ("cume_dist", "float")]
                )
                return f"{name}() OVER ({tied})", kind
            case 1:
                return f"{rng.choice(['row_number()', 'ntile(3)'])} OVER ({total})::bigint", "bigint"
            case 2:
                kind = rng.choice(KINDS)
                frame = f" ROWS BETWEEN {rng.choice(FRAMES)}" if self.chance(0.5) else ""
                return (
                    f"{scope.fill(rng.choice([*POSITIONAL, 'last_value({same})']), 1, kind)} OVER ({total}{frame})",
                    kind,
                )
            case 3:
                collecting = [("array_agg({text})@", "list"), ("string_agg({text}, ',')@", "text")]
                return self.aggregate(
                    scope, AGGREGATES + collecting * 3, f" OVER ({total} ROWS BETWEEN {rng.choice(FRAMES)})"
                )
            case _:
                ends = rng.choice(["CURRENT ROW", f"{distance} FOLLOWING"])
                windows = [partition, tied, f"{tied} GROUPS BETWEEN {rng.choice(FRAMES)}", ranged + ends]
                return self.aggregate(scope, AGGREGATES, f" OVER ({rng.choice(windows)})")

    def distinct(self, outer, depth):
        if self.chance(0.5):
            rest, scope, _ = self.rows(outer, depth)
            return self.selecting(self.some(scope, KEYS, most=2, depth=1), rest, "DISTINCT ")
        source = self.table()
        scope = Expressions(self.rng, source.columns)
        key = self.rng.choice([name for name, kind in source.columns if kind in KEYS])
        order = (
            f"{key}, {self.rng.choice(source.columns[1:-1])[0]}{self.rng.choice(DIRECTIONS)}, {source.columns[0][0]}"
        )
        return self.selecting(
            self.some(scope, KINDS, depth=1), f"FROM {source.sql} ORDER BY {order}", f"DISTINCT ON ({key}) "
        )

    def sorted(self, relation, limited):
        """By every column that can be sorted. The others are left out, so that rows which tie are the same."""
        inner = self.derived(relation)
        items = [(name, kind) for name, kind in inner.columns if kind in KEYS or kind == "local"] or [("1", "int")]
        order = ", ".join(
            f"{at}{self.rng.choice(DIRECTIONS)}" for at in self.rng.sample(range(1, len(items) + 1), len(items))
        )
        limits = [
            "LIMIT 1",
            "LIMIT 4",
            "LIMIT 3 OFFSET 2",
            "OFFSET 3",
            "FETCH FIRST 2 ROWS ONLY",
            "FETCH FIRST 2 ROWS WITH TIES",
        ]
        return self.selecting(items, f"FROM {inner.sql} ORDER BY {order} {self.rng.choice(limits) if limited else ''}")

    def limited(self, outer, depth):
        return self.sorted(self.rng.choice([self.plain, self.grouped])(outer, depth), limited=True)

    def combined(self, outer, depth):
        kinds = self.rng.choices(KEYS, k=self.rng.randint(1, 2))
        sides = []
        for _ in range(2):
            rest, scope, _ = self.rows(outer, depth - 1)
            own = ["int" if kind == "decimal" and sides else kind for kind in kinds]
            sides.append(self.selecting([(scope.of(kind, self.rng.randint(0, 1)), kind) for kind in own], rest))
        operator = self.rng.choice(["UNION", "INTERSECT", "EXCEPT"]) + self.rng.choice(["", " ALL"])
        return Relation(f"{sides[0].sql} {operator} {sides[1].sql}", sides[0].columns)

    def subquery(self, around, kind):
        if self.budget <= 0:
            return None
        outer = around.columns if self.chance(0.75) else []
        plain = Expressions(self.rng, around.columns)
        if kind == "bool" and self.chance(0.3):
            return f"({self.rng.choice(['', 'NOT '])}EXISTS ({self.relation(outer, 0).sql}))"
        if kind == "bool":
            inner = self.derived(self.relation(outer, 0)) if self.chance(0.3) else None
            rest, scope = (
                (f"FROM {inner.sql}", Expressions(self.rng, inner.columns)) if inner else self.rows(outer, 0)[:2]
            )
            kinds = self.rng.choices(KEYS, k=self.rng.choice([1, 1, 1, 2]))
            left, right = (", ".join(side.of(own, self.rng.randint(0, 1)) for own in kinds) for side in (plain, scope))
            operator = self.rng.choice(["IN", "IN", "NOT IN", "NOT IN", "> ANY", "<= ALL", "<> ANY"])
            return f"(({left}) {operator} (SELECT {right} {rest}))"
        rest, scope, source = self.rows(outer, 0)
        fitting = [choice for choice in AGGREGATES + GROUP_ONLY if choice[1] == kind]
        if fitting and self.chance(0.7):
            return f"(SELECT {self.aggregate(Expressions(self.rng, source.columns), fitting)[0]} {rest})"
        if kind in KEYS:
            first = f"SELECT {scope.of(kind, 1)} {rest} ORDER BY 1{self.rng.choice(DIRECTIONS)}"
            return f"({first} LIMIT 1{self.rng.choice(['', '', ' OFFSET 1'])})"
        return None
