-- Logical operators
SELECT a, b, a AND b FROM (VALUES (true), (false), (NULL)) x(a), (VALUES (true), (false), (NULL)) y(b)
SELECT a, b, a OR b FROM (VALUES (true), (false), (NULL)) x(a), (VALUES (true), (false), (NULL)) y(b)
SELECT a, NOT a, NOT NOT a FROM (VALUES (true), (false), (NULL)) t(a)
SELECT true OR false AND false, NOT false AND false, NOT 3 = 4, NOT NULL IS NULL, 3 = 4 IS FALSE

-- Comparison operators
SELECT a, b, a < b, a <= b, a = b, a <> b, a != b, a >= b, a > b FROM (VALUES (-4, 9), (6, 6), (8, 0), (NULL, 2)) t(a, b)
SELECT a, b, a < b, a = b FROM (VALUES ('Zoo', 'ant'), ('', ' '), ('é', 'z'), ('kit', 'kit '), ('10', '9'), ('日', '😀')) t(a, b)
SELECT 4 = 4.00, 4::smallint < 4.5::float8, 9007199254740993 = 9007199254740992.0, 0.30 = 0.3
SELECT 0.1::real = 0.1::float8, 0.1::real = 0.1, 0.1::float8 + 0.2::float8 = 0.3, 16777217 = 16777216::real
SELECT 'NaN'::float8 = 'NaN'::float8, 'NaN'::float8 > 'Infinity'::float8, '-Infinity'::float8 < -1e308 -- rare
SELECT x, x = 0, x < 0 FROM (VALUES (0::float8), ('-0'::float8)) t(x)
SELECT false < true, true >= true, true = NULL
SELECT date '2024-02-29' = timestamp '2024-02-29 00:00', date '2024-02-29' < timestamptz '2024-02-29 00:00:01+00', date '0001-01-01' < date '9999-12-31'
SELECT timestamptz '2024-05-05 12:00+03' = timestamptz '2024-05-05 09:00Z', time '09:05' < time '09:05:00.000001'
SELECT interval '1 month' = interval '30 days', interval '1 day' < interval '25 hours', interval '1 year' > interval '364 days'
SELECT n > '9', d >= '2024-03-01', b = 'yes' FROM (VALUES (10, date '2024-02-29', true)) t(n, d, b)
SELECT 'Kiwi' < 'apple' COLLATE "C" -- rare

-- Predicates
SELECT x, x BETWEEN 4 AND 8, x BETWEEN 8 AND 4, x BETWEEN 4 AND NULL FROM (VALUES (3), (4), (8), (9), (NULL)) t(x)
SELECT x, x NOT BETWEEN 4 AND 8, x NOT BETWEEN NULL AND 8 FROM (VALUES (3), (4), (9), (NULL)) t(x)
SELECT ts, ts BETWEEN '2024-02-01' AND '2024-02-29' FROM (VALUES (timestamp '2024-02-29 00:00'), (timestamp '2024-02-29 08:00')) t(ts)
SELECT s, s BETWEEN 'c' AND 'm' FROM (VALUES ('cod'), ('m'), ('mole'), ('Dab')) t(s)
SELECT x, x BETWEEN SYMMETRIC 8 AND 4 FROM (VALUES (3), (6), (NULL)) t(x) -- rare
SELECT x, x NOT BETWEEN SYMMETRIC 8 AND 4 FROM (VALUES (3), (6), (NULL)) t(x) -- rare
SELECT a, b, a IS DISTINCT FROM b FROM (VALUES (5, 5), (5, 6), (5, NULL), (NULL, NULL)) t(a, b)
SELECT a, b, a IS NOT DISTINCT FROM b FROM (VALUES ('', ''), ('', NULL), (NULL, NULL)) t(a, b)
SELECT 5 IS DISTINCT FROM 6 AND 7 IS NOT DISTINCT FROM 7, 2 + 3 IS DISTINCT FROM 5 OR false
SELECT s, s IS NULL, s IS NOT NULL FROM (VALUES (''), ('null'), (NULL)) t(s)
SELECT x ISNULL, x NOTNULL FROM (VALUES (0), (NULL)) t(x) -- rare
SELECT b, b IS TRUE, b IS NOT TRUE FROM (VALUES (true), (false), (NULL)) t(b)
SELECT b, b IS FALSE, b IS NOT FALSE FROM (VALUES (true), (false), (NULL)) t(b)
SELECT b, b IS UNKNOWN, b IS NOT UNKNOWN FROM (VALUES (true), (false), (NULL)) t(b) -- rare
SELECT NULL = NULL, NULL <> 8, NULL IS NULL
SELECT num_nonnulls(a, b, 0) FROM (VALUES (4, 'p'), (NULL, ''), (NULL, NULL)) t(a, b) -- rare
SELECT num_nulls(a, b, 0) FROM (VALUES (4, 'p'), (NULL, ''), (NULL, NULL)) t(a, b) -- rare

-- Conditional expressions
SELECT x, CASE WHEN x < 0 THEN 'debit' WHEN x < 50 THEN 'small' ELSE 'other' END FROM (VALUES (-7), (0), (50), (NULL)) t(x)
SELECT s, CASE s WHEN 'n' THEN 10 WHEN 's' THEN 20 WHEN NULL THEN 30 END FROM (VALUES ('n'), ('s'), ('w'), (NULL)) t(s)
SELECT x, CASE WHEN x = 0 THEN NULL ELSE 90 / x END FROM (VALUES (0), (7), (-7)) t(x)
SELECT x, CASE WHEN x > 1 THEN x ELSE 0.25 END, CASE WHEN x > 1 THEN x ELSE '12' END + 1 FROM (VALUES (1), (2)) t(x)
SELECT s, CASE WHEN s ~ '^[0-9]+$' THEN s::int END FROM (VALUES ('81'), ('n/a'), (''), (NULL)) t(s)
SELECT CASE WHEN b THEN date '2024-02-29' ELSE timestamp '2023-07-04 05:06' END FROM (VALUES (true), (false)) t(b)
SELECT CASE WHEN a THEN CASE WHEN b THEN 'both' ELSE 'first' END END FROM (VALUES (true, true), (true, NULL), (false, true)) t(a, b)
SELECT coalesce(a, b, 'none') FROM (VALUES ('', 'q'), (NULL, 'q'), (NULL, NULL)) t(a, b)
SELECT coalesce(x, 0.75), coalesce(x, '6'), coalesce(NULL, NULL) FROM (VALUES (3), (NULL)) t(x)
SELECT coalesce(a, 8 / b) FROM (VALUES (1, 0), (NULL, 4)) t(a, b)
SELECT coalesce(d, '9999-12-31') FROM (VALUES (date '2024-01-31'), (NULL)) t(d)
SELECT nullif(a, b) FROM (VALUES (6, 6), (6, 7), (6, NULL), (NULL, 6)) t(a, b)
SELECT nullif(s, ''), 12.0 / nullif(n, 0) FROM (VALUES ('', 0), (' ', 8)) t(s, n)
SELECT greatest(a, b), greatest(a, b, 0.5) FROM (VALUES (-2, -9), (NULL, 4), (NULL, NULL)) t(a, b)
SELECT least(a, b), least(a, b, 0.5) FROM (VALUES (-2, -9), (NULL, 4), (NULL, NULL)) t(a, b)
SELECT greatest('Yak', 'emu', 'émeu'), least('Yak', 'emu', NULL), greatest(date '2024-02-29', '2024-03-01'), least(interval '1 month', interval '29 days')

-- Lists, arrays and rows
SELECT x, x IN (4, 6), x IN (4, NULL), x IN (4.0, 5.5), x IN ('4', '5') FROM (VALUES (4), (5), (NULL)) t(x)
SELECT x, x NOT IN (4, 6), x NOT IN (4, NULL) FROM (VALUES (4), (5), (NULL)) t(x)
SELECT d IN ('2024-02-29', '2024-03-31'), 'b' IN (p, q) FROM (VALUES (date '2024-02-29', 'a', 'b'), (date '2024-03-01', 'a', NULL)) t(d, p, q)
SELECT x, x = ANY (ARRAY[4, 6]), x = ANY (ARRAY[4, NULL]), x = ANY ('{}'::int[]), x = ANY (NULL::int[]) FROM (VALUES (4), (5), (NULL)) t(x)
SELECT s = ANY ('{oak,elm}') FROM (VALUES ('oak'), ('ash'), (NULL)) t(s)
SELECT x, x > ANY (ARRAY[4, 6]), x <> SOME (ARRAY[4, NULL]) FROM (VALUES (4), (5), (NULL)) t(x)
SELECT x, x <> ALL (ARRAY[4, 6]), x >= ALL (ARRAY[5, NULL]), x = ALL ('{}'::int[]) FROM (VALUES (4), (5), (NULL)) t(x)
SELECT (a, b) = (4, 'k'), (a, b) <> (4, 'k') FROM (VALUES (4, 'k'), (4, NULL), (5, NULL)) t(a, b)
SELECT a, b, (a, b) > (4, 7), (a, b) <= (4, 7) FROM (VALUES (4, 7), (4, 8), (3, 9), (5, NULL), (4, NULL), (NULL, 9)) t(a, b)
SELECT (a, b) IN ((4, 'k'), (6, 'm')), (a, b) NOT IN ((4, 'k'), (6, 'm')) FROM (VALUES (4, 'k'), (4, 'm'), (4, NULL), (5, NULL)) t(a, b)
SELECT (a, b) IS DISTINCT FROM (4, NULL), (a, b) IS NOT DISTINCT FROM (4, 7) FROM (VALUES (4, 7), (4, NULL)) t(a, b)
SELECT ROW(a, b) IS NULL, ROW(a, b) IS NOT NULL FROM (VALUES (4, 7), (4, NULL), (NULL, NULL)) t(a, b) -- rare
SELECT p = q, p < q FROM (VALUES (4, NULL::int)) p(a, b), (VALUES (4, NULL::int), (4, 7)) q(a, b) -- rare
SELECT p *= q FROM (VALUES (4.0)) p(a), (VALUES (4.0), (4.00)) q(a) -- rare
