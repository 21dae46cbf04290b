"""Random expressions of a given type. In a template, `{int}` stands for any expression of that type.

Every template gives one answer whatever the order of the rows. None meets a difference that `docs/sql.md` lists, such
as the zeros at the end of a quotient's text: `test_differences.py` has those.
"""

import re

CHOICES = {
    "zone": ["'America/New_York'", "'Europe/Berlin'", "'Asia/Kolkata'", "'Australia/Lord_Howe'", "'UTC'"],
    "unit": [
        f"'{unit}'"
        for unit in ["second", "minute", "hour", "day", "week", "month", "quarter", "year", "decade", "century"]
    ],
    "long_unit": ["'day'", "'week'", "'month'", "'year'"],
    "date_field": ["year", "month", "day", "dow", "isodow", "doy", "week", "quarter", "isoyear", "century"],
    "time_field": ["hour", "minute", "second", "milliseconds", "epoch"],
    "interval_field": ["year", "month", "day", "hour", "minute", "second", "epoch"],
    "compare": ["=", "<>", "<", "<=", ">", ">=", "IS DISTINCT FROM", "IS NOT DISTINCT FROM"],
    "order": ["=", "<>", "<", "<=", ">", ">="],
    "small": ["-2", "-1", "0", "1", "2", "3", "5"],
    "places": ["-1", "0", "1", "2", "4"],
    "like": ["'a%'", "'%b%'", "'_'", "'%\\%'", "'a\\_b'", "'%'", "''", "'_b_'", "'%É%'"],
    "similar": ["'a%'", "'(a|b)+'", "'[a-c]*'", "'%[0-9]{2}'", "'a_c'", "'a.b'"],
    "regex": ["'^a'", "'b|bc'", "'[0-9]+'", "'(a)(b)?'", "'\\s+'", "'.*?b'", "'[^a-z]'", "'\\w\\M'", "'a*'"],
    "time_template": [
        "'YYYY-MM'",
        "'YYYY-MM-DD HH24:MI:SS.US'",
        "'FMDay, FMDDth Month YYYY'",
        "'IYYY-\"W\"IW-ID'",
        "'Mon DD HH12:MI am'",
        "'Q DDD WW W D J CC'",
        "'YY/MM/dy MS'",
    ],
    "number_template": ["'FM999,999,990.00'", "'9999999.9'", "'S0000'", "'999D99MI'", "'FM9999.999'", "'99PR'"],
    "key": ["'k'", "'s'", "'list'", "'in'", "'a'"],
    "path": ["'{in,k}'", "'{list,1}'", "'{list,-1,k}'", "'{0}'", "'{}'"],
}
LITERALS = {
    "int": ["0", "1", "2", "3", "7", "(-1)", "(-7)", "10", "100", "NULL::int"],
    "bigint": ["3000000000", "2::bigint", "9007199254740993", "(-1)::bigint"],
    "decimal": ["0.5", "1.15", "2.5", "(-2.5)", "8.20", "69.99", "0.001", "100.0", "1e2", "3.000", "NULL::numeric"],
    "float": ["0.5::float", "2.5::float8", "(-0.0)::float8", "'NaN'::float8", "'Infinity'::float8", "0.1::float8"],
    "text": ["'a'::text", "'ab'::text", "''::text", "'b'::text", "' '::text", "'é'::text", "','::text", "NULL::text"],
    "bool": ["true", "false", "NULL::boolean"],
    "date": ["DATE '2025-03-09'", "DATE '2024-02-29'", "DATE '0001-01-01'", "DATE '9999-12-31'", "DATE '2025-01-31'"],
    "instant": ["TIMESTAMPTZ '2025-03-09 02:00-05'", "TIMESTAMPTZ '2025-11-02 06:30Z'", "TIMESTAMPTZ '2000-01-01'"],
    "local": ["TIMESTAMP '2025-03-09 02:30'", "TIMESTAMP '2025-11-02 01:30'", "TIMESTAMP '9999-12-31 23:59:59.999999'"],
    "interval": [
        f"INTERVAL '{text}'"
        for text in ["1 day", "24 hours", "1 month", "30 days", "90 minutes", "-1 year 2 days", "1.5 seconds", "0"]
    ],
    "list": ["ARRAY['a','b']", "'{a,NULL}'::text[]", "'{}'::text[]"],
    "json": ["'{\"k\": 1}'::json", "'[1, 2]'::json"],
    "jsonb": ["'{\"k\": 1}'::jsonb", "'[1]'::jsonb", "'\"a\"'::jsonb", "'10'::jsonb"],
}
# For every type, which `{same}` stands for.
GENERIC = [
    "CASE WHEN {bool} THEN {same} ELSE {same} END",
    "CASE WHEN {bool} THEN {same} WHEN {bool} THEN {same} END",
    "CASE {int} WHEN {int} THEN {same} ELSE {same} END",
    "coalesce({same}, {same})",
]
ORDERED = ["int", "bigint", "decimal", "float", "text", "bool", "date", "instant", "local", "interval", "list", "jsonb"]
TEMPLATES = {
    "int": """
        ({int} + {int}) ; ({int} - {int}) ; ({int} * {small}) ; ({int} / nullif({int}, 0)) ; ({int} % nullif({int}, 0))
        ({int} + {int} * {small}) ; (- {int}) ; abs({int}) ; ({int} & {int}) ; ({int} | {int}) ; ({int} # {int})
        (~ {int}) ; ({int} >> 1) ; mod({int}, 3) ; gcd({int}, {int}) ; ({decimal})::int ; ({bool})::int
        length({text}) ; strpos({text}, {text}) ; position({text} IN {text}) ; ascii({text}) ; ({date} - {date})
        cardinality({list}) ; array_length({list}, 1) ; array_position({list}, {text}) ; regexp_count({text}, {regex})
        width_bucket({decimal}, -5, 70, 7) ; num_nulls({int}, {text}) ; least({int}, {int}) ; nullif({int}, {int})
        CASE WHEN abs({float}) < 1e6 THEN 1 END ; greatest({int}, {int}, {small})
    """,
    "bigint": """
        ({bigint} + {int}) ; ({bigint} - {bigint}) ; ({bigint} / nullif({int}, 0)) ; ({bigint} % 7) ; ({int})::bigint
        ({decimal} * 100.0)::bigint ; abs({bigint}) ; greatest({bigint}, {int}) ; ({int}::bigint * {int})
        least(greatest({float}, -1e15), 1e15)::bigint
    """,
    "decimal": """
        ({decimal} + {decimal}) ; ({decimal} - {int}) ; ({decimal} * {decimal}) ; ({int} * {decimal}) ; (- {decimal})
        round({decimal} / nullif({decimal}, 0), 6) ; round({int} * 100.0 / nullif({int}, 0), 2) ; ({decimal} / 4)
        ({decimal} % nullif({decimal}, 0)) ; round({decimal}, {places}) ; trunc({decimal}, {places}) ; round({decimal})
        floor({decimal}) ; ceil({decimal}) ; abs({decimal}) ; sign({decimal}) ; ({bigint})::numeric
        ({decimal})::numeric(20,1) ; greatest({decimal}, {int}) ; nullif({decimal}, {decimal}) ; ({bigint} + {decimal})
        extract({date_field} FROM {date}) ; extract({date_field} FROM {instant}) ; extract({time_field} FROM {local})
        extract({time_field} FROM {instant}) ; extract({interval_field} FROM {interval}) ; div({decimal}, 0.7)
        extract(hour FROM {instant} AT TIME ZONE {zone}) ; extract({date_field} FROM {instant} AT TIME ZONE {zone})
        least(greatest({float}, -1e9), 1e9)::numeric(20,4) ; coalesce({decimal}, {int})
        (({json}) #>> '{in,k}')::numeric
    """,
    "float": """
        ({float} + {float}) ; ({float} - {decimal}) ; ({float} * {int}) ; ({float} / nullif({float}, 0)) ; (- {float})
        ({int})::float ; ({decimal})::float8 ; ({bigint})::double precision ; abs({float}) ; round({float})
        floor({float}) ; ceil({float}) ; trunc({float}) ; sqrt(abs({float})) ; ({int} ^ 2) ; sign({float})
        greatest({float}, {float}) ; least({float}, {int}) ; nullif({float}, {float}) ; date_part('doy', {instant})
        date_part('minute', {interval}) ; ceil({int}) ; coalesce({float}, {decimal})
    """,
    "text": """
        ({text} || {text}) ; ({text} || {int}) ; upper({text}) ; lower({text}) ; initcap({text}) ; reverse({text})
        left({text}, {small}) ; right({text}, {small}) ; substr({text}, {small}) ; substring({text} FROM {small} FOR 2)
        trim({text}) ; trim(BOTH 'a' FROM {text}) ; ltrim({text}, {text}) ; lpad({text}, {small}, {text})
        rpad({text}, 4) ; repeat({text}, {small}) ; replace({text}, {text}, {text}) ; translate({text}, 'abé', 'X')
        split_part({text}, {text}, 2) ; split_part({text}, ' ', -1) ; concat({text}, {int}, {bool}, {date})
        concat_ws({text}, {text}, {bigint}) ; format('%s|%3s|%L', {int}, {text}, {text}) ; md5({text})
        ({int})::text ; ({bool})::text ; ({float} + 0)::text ; round({decimal}, 2)::text ; ({date})::text
        ({instant})::text ; ({local})::text ; ({interval})::text ; ({list})::text ; ({jsonb})::text
        ({instant} AT TIME ZONE {zone})::text ; to_char({instant}, {time_template}) ; to_char({date}, {time_template})
        to_char({instant} AT TIME ZONE {zone}, {time_template}) ; to_char({decimal}, {number_template})
        to_char({int}, {number_template}) ; to_char({interval}, 'DD HH24:MI:SS') ; substring({text} FROM {regex})
        regexp_replace({text}, {regex}, '<\\&>') ; regexp_replace({text}, {regex}, '', 'gi') ; ({list})[{small}]
        array_to_string({list}, '-') ; array_to_string({list}, {text}, '?') ; (({json}) ->> {key})
        (({json}) ->> {small})
        (({json}) #>> {path}) ; (({jsonb}) ->> {key}) ; json_typeof({json}) ; nullif({text}, {text})
        greatest({text}, {text}) ; overlay({text} PLACING 'xy' FROM 2) ; ({instant})::time::text
    """,
    "bool": """
        ({bool} AND {bool}) ; ({bool} OR {bool}) ; (NOT {bool}) ; ({bool} AND {bool} OR {bool}) ; ({bool} IS NOT TRUE)
        ({bool} IS FALSE) ; ({any} IS NULL) ; ({any} IS NOT NULL) ; ({one} {compare} {one}) ; ({one} {compare} {one})
        ({one} {compare} {one}) ; ({one} BETWEEN {one} AND {one}) ; ({one} NOT BETWEEN {one} AND {one})
        ({one} IN ({one}, {one})) ; ({one} NOT IN ({one}, {one}, {one})) ; ({int} IN (1, 2, 3, 7, NULL))
        ({int} NOT IN (1, 7, 8, 9) OR {int} NOT IN (2, 10, 11, 12)) ; ({int} {compare} {decimal})
        ({decimal} {compare} {float}) ; ({bigint} {compare} {decimal}) ; ({int} {compare} {bigint})
        ({date} {compare} {instant}) ; ({local} {compare} {date}) ; ({instant} {order} '2025-03-09 07:00')
        ({date} {order} '2025-03-09') ; ({decimal} {order} '8.2') ; ({instant} - {instant} {order} {interval})
        ({instant} AT TIME ZONE {zone} {order} {date}) ; ({instant} AT TIME ZONE {zone} {order} '2025-11-02 01:30')
        (date_trunc({long_unit}, {instant} AT TIME ZONE {zone}) {order} {local})
        ({instant} AT TIME ZONE {zone} {order} {instant})
        (({int}, {text}) {order} ({int}, {text}))
        ({text} LIKE {like}) ; ({text} NOT ILIKE {like}) ; ({text} SIMILAR TO {similar}) ; ({text} ~ {regex})
        ({text} !~* {regex}) ; starts_with({text}, {text}) ; ({text} = ANY ({list})) ; ({text} {order} ALL ({list}))
        ({list} @> {list}) ; ({list} && {list}) ; ({jsonb} @> {jsonb}) ; (({jsonb}) ? {key})
        ({bool} IS DISTINCT FROM {bool} AND {bool}) ; (({decimal})::int = {int}) ; (({instant})::date = {date})
    """,
    "date": """
        ({date} + {small}) ; ({date} - {small}) ; ({instant})::date ; ({local})::date ; date({instant})
        ({instant} AT TIME ZONE {zone})::date ; date_trunc({long_unit}, {instant} AT TIME ZONE {zone})::date
        ({date} + {interval})::date ; greatest({date}, {date}) ; make_date(2024, 2, 1 + abs({int} % 28))
        to_date(to_char({date}, 'DD Mon YYYY BC'), 'DD Mon YYYY BC') ; (({date})::text)::date
    """,
    "instant": """
        ({instant} + {interval}) ; ({instant} - {interval}) ; date_trunc({unit}, {instant}) ; date_trunc({unit}, {date})
        ({local} AT TIME ZONE {zone}) ; ({date})::timestamptz ; date_trunc({unit}, {instant}, {zone})
        (date_trunc({long_unit}, {instant} AT TIME ZONE {zone}) AT TIME ZONE {zone}) ; to_timestamp({int})
        date_bin(INTERVAL '7 hours', {instant}, TIMESTAMPTZ '0001-01-01 00:30Z BC') ; least({instant}, {date})
        coalesce({instant}, '2030-01-01') ; (({instant})::text)::timestamptz
    """,
    "local": """
        ({local} + {interval}) ; ({date} + {interval}) ; ({date} - {interval}) ; ({instant})::timestamp
        ({instant} AT TIME ZONE {zone})::timestamp ; date_trunc({unit}, {local}) ; ({date})::timestamp
        date_trunc({unit}, {instant} AT TIME ZONE {zone})::timestamp ; ({date} + TIME '09:30')
    """,
    "interval": """
        ({instant} - {instant}) ; ({local} - {local}) ; ({interval} + {interval}) ; ({interval} - {interval})
        ({interval} * {small}) ; ({interval} / 4) ; (1.5 * {interval}) ; (- {interval}) ; age({instant}, {instant})
        age({date}, {date}) ; justify_hours({interval}) ; justify_interval({interval}) ; date_trunc('hour', {interval})
        make_interval(days => {int}, mins => {small}) ; ({int} * INTERVAL '1 minute') ; ({instant} - {date})
    """,
    "list": """
        ({list} || {list}) ; array_append({list}, {text}) ; ({text} || {list}) ; ARRAY[{text}, {text}]
        ({list})[{small}:2] ; array_remove({list}, {text}) ; string_to_array({text}, {text})
        regexp_match({text}, {regex})
        regexp_split_to_array({text}, {regex}) ; array_replace({list}, {text}, {text})
    """,
    "json": """
        (({json}) -> {key}) ; (({json}) -> {small}) ; (({json}) #> {path}) ; to_json({text}) ; to_json({list})
        json_build_object('k', {int}, 's', {text}, 'in', {json}) ; json_build_array({bool}, {instant}, {date})
    """,
    "jsonb": """
        ({json})::jsonb ; ({json})::jsonb ; (({jsonb}) -> {key}) ; (({jsonb}) || ({jsonb})) ; to_jsonb({int})
        jsonb_build_object('s', {text}, 'k', {bigint}) ; jsonb_strip_nulls({jsonb})
    """,
}
TEMPLATES = {
    kind: [one.strip() for one in re.split(r" ; |\n", text) if one.strip()] for kind, text in TEMPLATES.items()
}
KINDS = list(TEMPLATES)
PLACEHOLDER = re.compile(r"\{(" + "|".join([*KINDS, *CHOICES, "same", "one", "any"]) + r")\}")


class Expressions:
    """`columns` are pairs of a name and a type. `subquery(self, kind)` may give an expression that has one."""

    def __init__(self, rng, columns, subquery=None):
        self.rng, self.columns, self.subquery = rng, columns, subquery

    def of(self, kind, depth=2):
        rng = self.rng
        if depth > 0 and self.subquery and rng.random() < 0.12 and (made := self.subquery(self, kind)):
            return made
        if depth > 0 and rng.random() < 0.8:
            return self.fill(rng.choice(GENERIC if rng.random() < 0.1 else TEMPLATES[kind]), depth - 1, kind)
        if (names := self.named(kind)) and rng.random() < 0.8:
            return rng.choice(names)
        stand_ins = {"local": "({instant})::timestamp", "interval": "({instant} - {date})", "jsonb": "({json})::jsonb"}
        if kind in stand_ins and rng.random() < 0.6:
            return self.fill(stand_ins[kind], 0)
        return rng.choice(LITERALS[kind])

    def named(self, kind):
        return [name for name, own in self.columns if own == kind]

    def fill(self, template, depth=1, same=None):
        """Each `{one}` of a template has the same type, which is one that can be ordered."""
        kinds = {"same": same, "one": self.rng.choice(ORDERED), "any": self.rng.choice(KINDS)}

        def part(match):
            name = match[1]
            return self.rng.choice(CHOICES[name]) if name in CHOICES else self.of(kinds.get(name, name), depth)

        return PLACEHOLDER.sub(part, template)
