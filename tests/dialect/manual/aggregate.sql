-- General purpose
SELECT g, count(*), count(x), count(1) FROM (VALUES ('p', 4), ('p', 4), ('p', 10), ('q', -3), ('q', 6), ('q', NULL), ('r', NULL)) t(g, x) GROUP BY g
SELECT count(DISTINCT x), count(DISTINCT g), count(ALL x) FROM (VALUES ('p', 4), ('p', 4), ('p', 10), ('q', -3), ('q', 6), ('q', NULL), ('r', NULL)) t(g, x)
SELECT count(DISTINCT (g, x)) FROM (VALUES ('p', 4), ('p', 4), ('p', 10), ('q', -3), ('q', 6), ('q', NULL), ('r', NULL)) t(g, x)
SELECT count(*), sum(n), avg(n), min(n), max(n), array_agg(n), string_agg(n::text, ','), bool_and(n > 0) FROM generate_series(1, 0) n
SELECT g, sum(x), sum(DISTINCT x) FROM (VALUES ('p', 4), ('p', 4), ('p', 10), ('q', -3), ('q', 6), ('q', NULL), ('r', NULL)) t(g, x) GROUP BY g
SELECT sum(x), sum(x) / 4 FROM (VALUES (2147483647), (2147483647)) t(x)
SELECT sum(x) FROM (VALUES (9223372036854775807), (9223372036854775807)) t(x)
SELECT sum(x) / 4, sum(x) / count(*) FROM (VALUES (3::bigint), (4)) t(x)
SELECT sum(x), sum(x::float8), sum(x::real) FROM (VALUES (0.25), (-10.125), (NULL)) t(x)
SELECT sum(i) FROM (VALUES (interval '1 day 20 hours'), ('7 hours 30 minutes'), (NULL)) t(i)
SELECT g, avg(x), avg(DISTINCT x) FROM (VALUES ('p', 4), ('p', 4), ('p', 10), ('q', -3), ('q', 6), ('q', NULL), ('r', NULL)) t(g, x) GROUP BY g
SELECT avg(x), round(avg(x), 2), avg(x::float8) FROM (VALUES (0.01), (0.02), (NULL)) t(x)
SELECT round(avg(x)), avg(x)::int FROM (VALUES (2), (3)) t(x)
SELECT avg(i) FROM (VALUES (interval '1 day 20 hours'), ('7 hours 30 minutes'), (NULL)) t(i)
SELECT g, min(x), max(x) FROM (VALUES ('p', 4), ('p', 4), ('p', 10), ('q', -3), ('q', 6), ('q', NULL), ('r', NULL)) t(g, x) GROUP BY g
SELECT min(s), max(s) FROM (VALUES ('ant'), ('Zoo'), ('émeu'), (NULL)) t(s)
SELECT min(d), max(d), max(d::timestamptz), max(d) - min(d) FROM (VALUES (date '0001-01-01'), ('9999-12-31'), (NULL)) t(d)
SELECT min(i), max(i) FROM (VALUES (interval '1 month'), ('31 days'), ('800 hours'), (NULL)) t(i)
SELECT min(a), max(a) FROM (VALUES (ARRAY[8, 1]), ('{8}'), ('{2,9}')) t(a) -- rare
SELECT min(x)::text, max(x)::text FROM (VALUES ('NaN'::float8), (4), ('-Infinity')) t(x) -- rare
SELECT g, array_agg(x ORDER BY x DESC) FROM (VALUES ('p', 4), ('p', 4), ('p', 10), ('q', -3), ('q', 6), ('q', NULL), ('r', NULL)) t(g, x) GROUP BY g
SELECT array_agg(DISTINCT x ORDER BY x), array_agg(DISTINCT g) FROM (VALUES ('p', 4), ('p', 4), ('p', 10), ('q', -3), ('q', 6), ('q', NULL), ('r', NULL)) t(g, x)
SELECT g, (array_agg(x ORDER BY x DESC NULLS LAST))[1] FROM (VALUES ('p', 4), ('p', 4), ('p', 10), ('q', -3), ('q', 6), ('q', NULL), ('r', NULL)) t(g, x) GROUP BY g
SELECT array_agg(ARRAY[n, -n] ORDER BY n)::text FROM generate_series(1, 2) n -- rare
SELECT g, string_agg(x::text, ', ' ORDER BY x DESC) FROM (VALUES ('p', 4), ('p', 4), ('p', 10), ('q', -3), ('q', 6), ('q', NULL), ('r', NULL)) t(g, x) GROUP BY g
SELECT string_agg(DISTINCT g, '/' ORDER BY g DESC), string_agg(DISTINCT g, '') FROM (VALUES ('p', 4), ('p', 4), ('p', 10), ('q', -3), ('q', 6), ('q', NULL), ('r', NULL)) t(g, x)
SELECT string_agg(s, sep ORDER BY n), string_agg(s, NULL ORDER BY n) FROM (VALUES (1, 'p', '+'), (2, '', '-'), (3, 'ñ', '*')) t(n, s, sep) -- rare
SELECT g, bit_and(x), bit_or(x) FROM (VALUES ('p', 4), ('p', 4), ('p', 10), ('q', -3), ('q', 6), ('q', NULL), ('r', NULL)) t(g, x) GROUP BY g -- rare
SELECT g, bit_xor(x) FROM (VALUES ('p', 4), ('p', 4), ('p', 10), ('q', -3), ('q', 6), ('q', NULL), ('r', NULL)) t(g, x) GROUP BY g -- rare
SELECT g, bool_and(x > 0) FROM (VALUES ('p', 4), ('p', 4), ('p', 10), ('q', -3), ('q', 6), ('q', NULL), ('r', NULL)) t(g, x) GROUP BY g
SELECT g, bool_or(x > 5) FROM (VALUES ('p', 4), ('p', 4), ('p', 10), ('q', -3), ('q', 6), ('q', NULL), ('r', NULL)) t(g, x) GROUP BY g
SELECT g, every(x > 0) FROM (VALUES ('p', 4), ('p', 4), ('p', 10), ('q', -3), ('q', 6), ('q', NULL), ('r', NULL)) t(g, x) GROUP BY g
SELECT g, json_agg(x ORDER BY x)::text FROM (VALUES ('p', 4), ('p', 4), ('p', 10), ('q', -3), ('q', 6), ('q', NULL), ('r', NULL)) t(g, x) GROUP BY g
SELECT g, jsonb_agg(x ORDER BY x) FROM (VALUES ('p', 4), ('p', 4), ('p', 10), ('q', -3), ('q', 6), ('q', NULL), ('r', NULL)) t(g, x) GROUP BY g
SELECT json_agg(t ORDER BY id) FROM (VALUES (5, 'p'), (4, NULL)) t(id, tag)
SELECT coalesce(jsonb_agg(jsonb_build_object('x', x) ORDER BY x) FILTER (WHERE x > 0), '[]') FROM (VALUES ('p', 4), ('p', 4), ('p', 10), ('q', -3), ('q', 6), ('q', NULL), ('r', NULL)) t(g, x) GROUP BY g
SELECT json_object_agg(k, v ORDER BY k)::text FROM (VALUES ('z', 4), ('b', NULL)) t(k, v)
SELECT jsonb_object_agg(k, v ORDER BY v) FROM (VALUES ('z', 4), ('z', 5), ('b', NULL)) t(k, v)
SELECT range_agg(r)::text FROM (VALUES (int4range(2, 5)), (int4range(4, 8))) t(r) -- rare
SELECT range_intersect_agg(r)::text FROM (VALUES (int4range(2, 5)), (int4range(4, 8))) t(r) -- rare
SELECT xmlagg(s::xml ORDER BY s)::text FROM (VALUES ('<p/>'), ('<q/>')) t(s) -- rare
SELECT g, count(*) FILTER (WHERE x > 0), sum(x) FILTER (WHERE x > 5), count(DISTINCT x) FILTER (WHERE x < 9) FROM (VALUES ('p', 4), ('p', 4), ('p', 10), ('q', -3), ('q', 6), ('q', NULL), ('r', NULL)) t(g, x) GROUP BY g
SELECT g, sum(CASE WHEN x > 0 THEN 1 ELSE 0 END), avg((x > 0)::int) FROM (VALUES ('p', 4), ('p', 4), ('p', 10), ('q', -3), ('q', 6), ('q', NULL), ('r', NULL)) t(g, x) GROUP BY g

-- Statistics
SELECT g, stddev(x), stddev_samp(x) FROM (VALUES ('p', 4), ('p', 4), ('p', 10), ('q', -3), ('q', 6), ('q', NULL), ('r', NULL)) t(g, x) GROUP BY g
SELECT g, stddev_pop(x) FROM (VALUES ('p', 4), ('p', 4), ('p', 10), ('q', -3), ('q', 6), ('q', NULL), ('r', NULL)) t(g, x) GROUP BY g
SELECT g, variance(x), var_samp(x) FROM (VALUES ('p', 4), ('p', 4), ('p', 10), ('q', -3), ('q', 6), ('q', NULL), ('r', NULL)) t(g, x) GROUP BY g
SELECT g, var_pop(x) FROM (VALUES ('p', 4), ('p', 4), ('p', 10), ('q', -3), ('q', 6), ('q', NULL), ('r', NULL)) t(g, x) GROUP BY g
SELECT stddev(x), var_pop(x) FROM (VALUES (2.5::float8)) t(x)
SELECT round(stddev(x), 3), round(variance(x), 3) FROM (VALUES (1000000000.01), (1000000000.52), (1000000002.03)) t(x)
SELECT corr(y, x) FROM (VALUES (1, 3), (3, 4), (5, 11), (7, 10), (9, NULL), (NULL, 2)) t(x, y)
SELECT corr(y, x), regr_slope(y, x) FROM (VALUES (4, 1), (4, 2)) t(x, y)
SELECT covar_pop(y, x) FROM (VALUES (1, 3), (3, 4), (5, 11), (7, 10), (9, NULL), (NULL, 2)) t(x, y)
SELECT covar_samp(y, x) FROM (VALUES (1, 3), (3, 4), (5, 11), (7, 10), (9, NULL), (NULL, 2)) t(x, y)
SELECT regr_slope(y, x) FROM (VALUES (1, 3), (3, 4), (5, 11), (7, 10), (9, NULL), (NULL, 2)) t(x, y)
SELECT regr_intercept(y, x) FROM (VALUES (1, 3), (3, 4), (5, 11), (7, 10), (9, NULL), (NULL, 2)) t(x, y)
SELECT regr_r2(y, x) FROM (VALUES (1, 3), (3, 4), (5, 11), (7, 10), (9, NULL), (NULL, 2)) t(x, y)
SELECT regr_avgx(y, x), regr_avgy(y, x) FROM (VALUES (1, 3), (3, 4), (5, 11), (7, 10), (9, NULL), (NULL, 2)) t(x, y) -- rare
SELECT regr_count(y, x) FROM (VALUES (1, 3), (3, 4), (5, 11), (7, 10), (9, NULL), (NULL, 2)) t(x, y) -- rare
SELECT regr_sxx(y, x), regr_sxy(y, x), regr_syy(y, x) FROM (VALUES (1, 3), (3, 4), (5, 11), (7, 10), (9, NULL), (NULL, 2)) t(x, y) -- rare

-- Ordered sets
SELECT g, mode() WITHIN GROUP (ORDER BY x), mode() WITHIN GROUP (ORDER BY x DESC) FROM (VALUES ('p', 4), ('p', 4), ('p', 10), ('q', -3), ('q', 6), ('q', NULL), ('r', NULL)) t(g, x) GROUP BY g
SELECT mode() WITHIN GROUP (ORDER BY s) FROM (VALUES ('q'), ('p'), ('q'), (NULL), (NULL), (NULL)) t(s)
SELECT g, percentile_cont(0.5) WITHIN GROUP (ORDER BY x) FROM (VALUES ('p', 4), ('p', 4), ('p', 10), ('q', -3), ('q', 6), ('q', NULL), ('r', NULL)) t(g, x) GROUP BY g
SELECT percentile_cont(0) WITHIN GROUP (ORDER BY x), percentile_cont(0.95) WITHIN GROUP (ORDER BY x), percentile_cont(0.125) WITHIN GROUP (ORDER BY x DESC) FROM (VALUES (1.5), (2.25), (10.0)) t(x)
SELECT percentile_cont(ARRAY[0.25, 0.5, 1]) WITHIN GROUP (ORDER BY x) FROM (VALUES ('p', 4), ('p', 4), ('p', 10), ('q', -3), ('q', 6), ('q', NULL), ('r', NULL)) t(g, x)
SELECT percentile_cont(0.5) WITHIN GROUP (ORDER BY i) FROM (VALUES (interval '1 day 20 hours'), ('7 hours 30 minutes'), (NULL)) t(i)
SELECT percentile_cont(0.5) WITHIN GROUP (ORDER BY x) FILTER (WHERE x <> 4) FROM (VALUES ('p', 4), ('p', 4), ('p', 10), ('q', -3), ('q', 6), ('q', NULL), ('r', NULL)) t(g, x)
SELECT g, percentile_disc(0.5) WITHIN GROUP (ORDER BY x), percentile_disc(0) WITHIN GROUP (ORDER BY x), percentile_disc(0.5) WITHIN GROUP (ORDER BY x DESC) FROM (VALUES ('p', 4), ('p', 4), ('p', 10), ('q', -3), ('q', 6), ('q', NULL), ('r', NULL)) t(g, x) GROUP BY g
SELECT percentile_disc(ARRAY[0.1, 0.75]) WITHIN GROUP (ORDER BY x) FROM (VALUES ('p', 4), ('p', 4), ('p', 10), ('q', -3), ('q', 6), ('q', NULL), ('r', NULL)) t(g, x)
SELECT percentile_disc(0.5) WITHIN GROUP (ORDER BY d) FROM (VALUES (date '2024-02-29'), ('2023-01-01'), ('2025-01-01')) t(d)
SELECT rank(5) WITHIN GROUP (ORDER BY x) FROM (VALUES ('p', 4), ('p', 4), ('p', 10), ('q', -3), ('q', 6), ('q', NULL), ('r', NULL)) t(g, x) -- rare
SELECT dense_rank(5) WITHIN GROUP (ORDER BY x) FROM (VALUES ('p', 4), ('p', 4), ('p', 10), ('q', -3), ('q', 6), ('q', NULL), ('r', NULL)) t(g, x) -- rare
SELECT percent_rank(5) WITHIN GROUP (ORDER BY x) FROM (VALUES ('p', 4), ('p', 4), ('p', 10), ('q', -3), ('q', 6), ('q', NULL), ('r', NULL)) t(g, x) -- rare
SELECT cume_dist(5) WITHIN GROUP (ORDER BY x) FROM (VALUES ('p', 4), ('p', 4), ('p', 10), ('q', -3), ('q', 6), ('q', NULL), ('r', NULL)) t(g, x) -- rare

-- Grouping
SELECT g, grouping(g), sum(x) FROM (VALUES ('p', 4), ('p', 4), ('p', 10), ('q', -3), ('q', 6), ('q', NULL), ('r', NULL)) t(g, x) GROUP BY ROLLUP (g)
SELECT g, x, grouping(g, x), grouping(x, g), count(*) FROM (VALUES ('p', 4), ('p', 4), ('p', 10), ('q', -3), ('q', 6), ('q', NULL), ('r', NULL)) t(g, x) GROUP BY CUBE (g, x)
