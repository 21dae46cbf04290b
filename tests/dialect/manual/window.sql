-- Ranking
SELECT id, row_number() OVER (PARTITION BY g ORDER BY x DESC, id) FROM (VALUES (1, 'p', 4), (2, 'p', 4), (3, 'p', 9), (4, 'q', -2), (5, 'q', NULL), (6, 'q', 7)) t(id, g, x)
SELECT row_number() OVER () FROM generate_series(5, 8)
SELECT id, rank() OVER (ORDER BY x), rank() OVER (ORDER BY x DESC NULLS LAST), rank() OVER () FROM (VALUES (1, 'p', 4), (2, 'p', 4), (3, 'p', 9), (4, 'q', -2), (5, 'q', NULL), (6, 'q', 7)) t(id, g, x)
SELECT id, dense_rank() OVER (ORDER BY x NULLS FIRST), dense_rank() OVER (PARTITION BY g ORDER BY x) FROM (VALUES (1, 'p', 4), (2, 'p', 4), (3, 'p', 9), (4, 'q', -2), (5, 'q', NULL), (6, 'q', 7)) t(id, g, x)
SELECT id, percent_rank() OVER (ORDER BY x), percent_rank() OVER (PARTITION BY id ORDER BY x) FROM (VALUES (1, 'p', 4), (2, 'p', 4), (3, 'p', 9), (4, 'q', -2), (5, 'q', NULL), (6, 'q', 7)) t(id, g, x)
SELECT id, cume_dist() OVER (ORDER BY x) FROM (VALUES (1, 'p', 4), (2, 'p', 4), (3, 'p', 9), (4, 'q', -2), (5, 'q', NULL), (6, 'q', 7)) t(id, g, x)
SELECT n, ntile(4) OVER (ORDER BY n), ntile(1) OVER (ORDER BY n), ntile(20) OVER (ORDER BY n) FROM generate_series(1, 10) n
SELECT id, (row_number() OVER (ORDER BY id) - 3) / 2, id - rank() OVER (ORDER BY x) FROM (VALUES (1, 'p', 4), (2, 'p', 4), (3, 'p', 9), (4, 'q', -2), (5, 'q', NULL), (6, 'q', 7)) t(id, g, x)

-- Other rows' values
SELECT id, lag(x) OVER (PARTITION BY g ORDER BY id), lag(x, 2) OVER (ORDER BY id), lag(x, 1, 0) OVER (ORDER BY id) FROM (VALUES (1, 'p', 4), (2, 'p', 4), (3, 'p', 9), (4, 'q', -2), (5, 'q', NULL), (6, 'q', 7)) t(id, g, x)
SELECT id, lead(x) OVER (PARTITION BY g ORDER BY id), lead(x, 0) OVER (ORDER BY id), lead(g, 2, 'end') OVER (ORDER BY id) FROM (VALUES (1, 'p', 4), (2, 'p', 4), (3, 'p', 9), (4, 'q', -2), (5, 'q', NULL), (6, 'q', 7)) t(id, g, x)
SELECT id, lag(x, 1, x) OVER (ORDER BY id), lead(x, 1, 0.5) OVER (ORDER BY id) FROM (VALUES (1, 'p', 4), (2, 'p', 4), (3, 'p', 9), (4, 'q', -2), (5, 'q', NULL), (6, 'q', 7)) t(id, g, x)
SELECT id, lag(x, -1) OVER (ORDER BY id), lag(x, id / 2) OVER (ORDER BY id), lead(x, NULL) OVER (ORDER BY id) FROM (VALUES (1, 'p', 4), (2, 'p', 4), (3, 'p', 9), (4, 'q', -2), (5, 'q', NULL), (6, 'q', 7)) t(id, g, x) -- rare
SELECT d, d - lag(d) OVER (ORDER BY d), lead(d, 1, '9999-12-31') OVER (ORDER BY d) FROM (VALUES (date '2024-02-28'), ('2024-02-29'), ('2024-03-01'), ('2024-03-31')) t(d)
SELECT id, first_value(x) OVER (PARTITION BY g ORDER BY id DESC) FROM (VALUES (1, 'p', 4), (2, 'p', 4), (3, 'p', 9), (4, 'q', -2), (5, 'q', NULL), (6, 'q', 7)) t(id, g, x)
SELECT id, last_value(x) OVER (ORDER BY id), last_value(x) OVER (PARTITION BY g ORDER BY id ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING) FROM (VALUES (1, 'p', 4), (2, 'p', 4), (3, 'p', 9), (4, 'q', -2), (5, 'q', NULL), (6, 'q', 7)) t(id, g, x)
SELECT id, nth_value(x, 2) OVER (PARTITION BY g ORDER BY id), nth_value(x, 9) OVER (ORDER BY id) FROM (VALUES (1, 'p', 4), (2, 'p', 4), (3, 'p', 9), (4, 'q', -2), (5, 'q', NULL), (6, 'q', 7)) t(id, g, x)

-- Aggregates
SELECT id, sum(x) OVER (), sum(x) OVER (PARTITION BY g), sum(x) OVER (ORDER BY x) FROM (VALUES (1, 'p', 4), (2, 'p', 4), (3, 'p', 9), (4, 'q', -2), (5, 'q', NULL), (6, 'q', 7)) t(id, g, x)
SELECT id, count(*) OVER (), count(x) OVER (ORDER BY id) FROM (VALUES (1, 'p', 4), (2, 'p', 4), (3, 'p', 9), (4, 'q', -2), (5, 'q', NULL), (6, 'q', 7)) t(id, g, x)
SELECT id, min(x) OVER (ORDER BY id DESC), max(x) OVER (ORDER BY id ROWS 1 PRECEDING) FROM (VALUES (1, 'p', 4), (2, 'p', 4), (3, 'p', 9), (4, 'q', -2), (5, 'q', NULL), (6, 'q', 7)) t(id, g, x)
SELECT id, round(avg(x) OVER (ORDER BY id ROWS BETWEEN 2 PRECEDING AND CURRENT ROW), 3) FROM (VALUES (1, 'p', 4), (2, 'p', 4), (3, 'p', 9), (4, 'q', -2), (5, 'q', NULL), (6, 'q', 7)) t(id, g, x)
SELECT id, round(100.0 * x / sum(x) OVER (PARTITION BY g), 1) FROM (VALUES (1, 'p', 4), (2, 'p', 4), (3, 'p', 9), (4, 'q', -2), (5, 'q', NULL), (6, 'q', 7)) t(id, g, x)
SELECT id, round(stddev(x) OVER (ORDER BY id ROWS 2 PRECEDING), 4) FROM (VALUES (1, 'p', 4), (2, 'p', 4), (3, 'p', 9), (4, 'q', -2), (5, 'q', NULL), (6, 'q', 7)) t(id, g, x)
SELECT id, array_agg(x) OVER (ORDER BY id ROWS 1 PRECEDING) FROM (VALUES (1, 'p', 4), (2, 'p', 4), (3, 'p', 9), (4, 'q', -2), (5, 'q', NULL), (6, 'q', 7)) t(id, g, x)
SELECT id, string_agg(g, '>') OVER (ORDER BY id) FROM (VALUES (1, 'p', 4), (2, 'p', 4), (3, 'p', 9), (4, 'q', -2), (5, 'q', NULL), (6, 'q', 7)) t(id, g, x)
SELECT id, bool_or(x > 8) OVER (ORDER BY id), bool_and(x > 0) OVER (PARTITION BY g) FROM (VALUES (1, 'p', 4), (2, 'p', 4), (3, 'p', 9), (4, 'q', -2), (5, 'q', NULL), (6, 'q', 7)) t(id, g, x)
SELECT id, jsonb_agg(x) OVER (ORDER BY id) FROM (VALUES (1, 'p', 4), (2, 'p', 4), (3, 'p', 9), (4, 'q', -2), (5, 'q', NULL), (6, 'q', 7)) t(id, g, x) -- rare
SELECT id, count(*) FILTER (WHERE x > 4) OVER (ORDER BY id), sum(x) FILTER (WHERE id > 2) OVER (PARTITION BY g) FROM (VALUES (1, 'p', 4), (2, 'p', 4), (3, 'p', 9), (4, 'q', -2), (5, 'q', NULL), (6, 'q', 7)) t(id, g, x)
SELECT g, sum(x), sum(sum(x)) OVER (ORDER BY g), rank() OVER (ORDER BY sum(x) DESC) FROM (VALUES (1, 'p', 4), (2, 'p', 4), (3, 'p', 9), (4, 'q', -2), (5, 'q', NULL), (6, 'q', 7)) t(id, g, x) GROUP BY g

-- Frames
SELECT id, sum(x) OVER (ORDER BY id ROWS UNBOUNDED PRECEDING), sum(x) OVER (ORDER BY id ROWS BETWEEN CURRENT ROW AND UNBOUNDED FOLLOWING) FROM (VALUES (1, 'p', 4), (2, 'p', 4), (3, 'p', 9), (4, 'q', -2), (5, 'q', NULL), (6, 'q', 7)) t(id, g, x)
SELECT id, sum(x) OVER (ORDER BY id ROWS BETWEEN 1 PRECEDING AND 1 FOLLOWING) FROM (VALUES (1, 'p', 4), (2, 'p', 4), (3, 'p', 9), (4, 'q', -2), (5, 'q', NULL), (6, 'q', 7)) t(id, g, x)
SELECT id, sum(x) OVER (ORDER BY id ROWS BETWEEN 3 PRECEDING AND 1 PRECEDING), count(*) OVER (ORDER BY id ROWS BETWEEN 2 FOLLOWING AND 3 FOLLOWING) FROM (VALUES (1, 'p', 4), (2, 'p', 4), (3, 'p', 9), (4, 'q', -2), (5, 'q', NULL), (6, 'q', 7)) t(id, g, x)
SELECT id, count(*) OVER (ORDER BY x RANGE BETWEEN 5 PRECEDING AND CURRENT ROW), count(*) OVER (ORDER BY x DESC RANGE BETWEEN 3 PRECEDING AND 1 FOLLOWING) FROM (VALUES (1, 'p', 4), (2, 'p', 4), (3, 'p', 9), (4, 'q', -2), (5, 'q', NULL), (6, 'q', 7)) t(id, g, x)
SELECT id, count(*) OVER (ORDER BY x RANGE CURRENT ROW), count(*) OVER (ORDER BY g, x RANGE BETWEEN CURRENT ROW AND UNBOUNDED FOLLOWING) FROM (VALUES (1, 'p', 4), (2, 'p', 4), (3, 'p', 9), (4, 'q', -2), (5, 'q', NULL), (6, 'q', 7)) t(id, g, x)
SELECT x, count(*) OVER (ORDER BY x RANGE BETWEEN 0.5 PRECEDING AND 0.25 FOLLOWING) FROM (VALUES (1.0), (1.25), (1.75), (3.0)) t(x) -- rare
SELECT d, count(*) OVER (ORDER BY d RANGE BETWEEN interval '2 days' PRECEDING AND CURRENT ROW) FROM (VALUES (date '2024-02-28'), ('2024-02-29'), ('2024-03-01'), ('2024-03-31')) t(d)
SELECT d, count(*) OVER (ORDER BY d::timestamp RANGE '1 month' PRECEDING) FROM (VALUES (date '2024-02-28'), ('2024-02-29'), ('2024-03-01'), ('2024-03-31')) t(d)
SELECT d, count(*) OVER (ORDER BY d::timestamptz RANGE BETWEEN interval '24 hours' PRECEDING AND interval '24 hours' FOLLOWING) FROM (VALUES (date '2024-02-28'), ('2024-02-29'), ('2024-03-01'), ('2024-03-31')) t(d)
SELECT id, sum(x) OVER (ORDER BY x GROUPS BETWEEN 1 PRECEDING AND CURRENT ROW) FROM (VALUES (1, 'p', 4), (2, 'p', 4), (3, 'p', 9), (4, 'q', -2), (5, 'q', NULL), (6, 'q', 7)) t(id, g, x) -- rare
SELECT id, sum(x) OVER (ORDER BY id ROWS BETWEEN 1 PRECEDING AND 1 FOLLOWING EXCLUDE CURRENT ROW) FROM (VALUES (1, 'p', 4), (2, 'p', 4), (3, 'p', 9), (4, 'q', -2), (5, 'q', NULL), (6, 'q', 7)) t(id, g, x) -- rare
SELECT id, sum(x) OVER (ORDER BY x RANGE UNBOUNDED PRECEDING EXCLUDE GROUP) FROM (VALUES (1, 'p', 4), (2, 'p', 4), (3, 'p', 9), (4, 'q', -2), (5, 'q', NULL), (6, 'q', 7)) t(id, g, x) -- rare
SELECT id, sum(x) OVER (ORDER BY x RANGE UNBOUNDED PRECEDING EXCLUDE TIES) FROM (VALUES (1, 'p', 4), (2, 'p', 4), (3, 'p', 9), (4, 'q', -2), (5, 'q', NULL), (6, 'q', 7)) t(id, g, x) -- rare
SELECT id, sum(x) OVER (ORDER BY x RANGE UNBOUNDED PRECEDING EXCLUDE NO OTHERS) FROM (VALUES (1, 'p', 4), (2, 'p', 4), (3, 'p', 9), (4, 'q', -2), (5, 'q', NULL), (6, 'q', 7)) t(id, g, x) -- rare

-- Named windows and placement
SELECT id, sum(x) OVER w, lag(x) OVER w FROM (VALUES (1, 'p', 4), (2, 'p', 4), (3, 'p', 9), (4, 'q', -2), (5, 'q', NULL), (6, 'q', 7)) t(id, g, x) WINDOW w AS (PARTITION BY g ORDER BY id)
SELECT id, sum(x) OVER (w ORDER BY id), count(*) OVER v FROM (VALUES (1, 'p', 4), (2, 'p', 4), (3, 'p', 9), (4, 'q', -2), (5, 'q', NULL), (6, 'q', 7)) t(id, g, x) WINDOW w AS (PARTITION BY g), v AS (w ORDER BY x)
SELECT id FROM (VALUES (1, 'p', 4), (2, 'p', 4), (3, 'p', 9), (4, 'q', -2), (5, 'q', NULL), (6, 'q', 7)) t(id, g, x) ORDER BY sum(x) OVER (PARTITION BY g), id DESC
SELECT DISTINCT g, max(x) OVER (PARTITION BY g) FROM (VALUES (1, 'p', 4), (2, 'p', 4), (3, 'p', 9), (4, 'q', -2), (5, 'q', NULL), (6, 'q', 7)) t(id, g, x)
SELECT id, count(*) OVER () FROM (VALUES (1, 'p', 4), (2, 'p', 4), (3, 'p', 9), (4, 'q', -2), (5, 'q', NULL), (6, 'q', 7)) t(id, g, x) WHERE id > 1 ORDER BY id LIMIT 2
SELECT id, count(*) OVER (PARTITION BY x % 2, g) FROM (VALUES (1, 'p', 4), (2, 'p', 4), (3, 'p', 9), (4, 'q', -2), (5, 'q', NULL), (6, 'q', 7)) t(id, g, x)
