-- Select list and names
SELECT * FROM (VALUES (1, 'Ana'), (2, 'Bo'), (3, 'Cy')) c(id, name)
SELECT c.*, id * 2 AS twice, name label FROM (VALUES (1, 'Ana'), (2, 'Bo'), (3, 'Cy')) c(id, name)
SELECT ALL id FROM (VALUES (1, 30), (1, 50), (2, NULL), (4, 20)) o(id, amt) -- rare
SELECT id, id, 1, 1, id + 1, id + 1 FROM (VALUES (1, 'Ana'), (2, 'Bo'), (3, 'Cy')) c(id, name)
SELECT ID, C.Name FROM (VALUES (1, 'Ana'), (2, 'Bo'), (3, 'Cy')) c(id, name)
SELECT "Total", total, "two words", "a.b" FROM (VALUES (1, 2, 3, 4)) t("Total", total, "two words", "a.b")
SELECT 1 AS order, 2 AS from, 3 AS año, 4 AS "select"
SELECT year, month, date, value, key, type, time, position FROM (VALUES (1, 2, 3, 4, 5, 6, 7, 8)) t(year, month, date, value, key, type, time, position)
SELECT count, sum, max FROM (SELECT count(*), sum(amt), max(amt) FROM (VALUES (1, 30), (1, 50), (2, NULL), (4, 20)) o(id, amt)) s
SELECT id, upper, "case", "?column?" FROM (SELECT id::text, upper(name), CASE WHEN id = 1 THEN 0 END, id + 1 FROM (VALUES (1, 'Ana'), (2, 'Bo'), (3, 'Cy')) c(id, name)) s -- rare
SELECT k, name FROM (SELECT * FROM (VALUES (1, 'Ana'), (2, 'Bo'), (3, 'Cy')) c(id, name)) s(k)
SELECT * FROM (SELECT c.id, o.id FROM (VALUES (1, 'Ana'), (2, 'Bo'), (3, 'Cy')) c(id, name) JOIN (VALUES (1, 30), (1, 50), (2, NULL), (4, 20)) o(id, amt) ON c.id = o.id) s
SELECT -id AS id FROM (VALUES (1, 'Ana'), (2, 'Bo'), (3, 'Cy')) c(id, name) WHERE id > 1
SELECT c::text, (c).name FROM (VALUES (1, 'Ana'), (2, 'Bo'), (3, 'Cy')) c(id, name) -- rare
SELECT count(*) FROM (SELECT FROM generate_series(1, 3)) s -- rare
SELECT 8 WHERE NULL

-- VALUES
SELECT column1, column2 FROM (VALUES (4, 'p'), (2 + 3, NULL)) v
SELECT * FROM (VALUES (1, NULL), (2.5, date '2024-02-29'), (3000000000, '2024-03-01')) v(n, d)
VALUES (4, 'p'), (5, 'q')
VALUES (4), (9), (6) ORDER BY 1 DESC LIMIT 2 -- rare
WITH w AS (SELECT 4 AS n) TABLE w -- rare

-- Joins
SELECT name, amt FROM (VALUES (1, 'Ana'), (2, 'Bo'), (3, 'Cy')) c(id, name) JOIN (VALUES (1, 30), (1, 50), (2, NULL), (4, 20)) o(id, amt) ON o.id = c.id
SELECT name, amt FROM (VALUES (1, 'Ana'), (2, 'Bo'), (3, 'Cy')) c(id, name), (VALUES (1, 30), (1, 50), (2, NULL), (4, 20)) o(id, amt) WHERE o.id = c.id
SELECT name, n FROM (VALUES (1, 'Ana'), (2, 'Bo'), (3, 'Cy')) c(id, name) CROSS JOIN generate_series(1, 2) n
SELECT name, amt FROM (VALUES (1, 'Ana'), (2, 'Bo'), (3, 'Cy')) c(id, name) LEFT JOIN (VALUES (1, 30), (1, 50), (2, NULL), (4, 20)) o(id, amt) ON o.id = c.id AND amt > 40
SELECT name, amt FROM (VALUES (1, 'Ana'), (2, 'Bo'), (3, 'Cy')) c(id, name) LEFT OUTER JOIN (VALUES (1, 30), (1, 50), (2, NULL), (4, 20)) o(id, amt) ON o.id = c.id AND name <> 'Ana'
SELECT name FROM (VALUES (1, 'Ana'), (2, 'Bo'), (3, 'Cy')) c(id, name) LEFT JOIN (VALUES (1, 30), (1, 50), (2, NULL), (4, 20)) o(id, amt) ON o.id = c.id WHERE o.id IS NULL
SELECT name, amt FROM (VALUES (1, 'Ana'), (2, 'Bo'), (3, 'Cy')) c(id, name) RIGHT JOIN (VALUES (1, 30), (1, 50), (2, NULL), (4, 20)) o(id, amt) ON o.id = c.id
SELECT * FROM (VALUES (1, 'Ana'), (2, 'Bo'), (3, 'Cy')) c(id, name) FULL JOIN (VALUES (1, 30), (1, 50), (2, NULL), (4, 20)) o(id, amt) ON o.id = c.id
SELECT * FROM (VALUES (1, 'Ana'), (2, 'Bo'), (3, 'Cy')) c(id, name) INNER JOIN (VALUES (1, 30), (1, 50), (2, NULL), (4, 20)) o(id, amt) USING (id)
SELECT id, c.id, o.id FROM (VALUES (1, 'Ana'), (2, 'Bo'), (3, 'Cy')) c(id, name) RIGHT JOIN (VALUES (1, 30), (1, 50), (2, NULL), (4, 20)) o(id, amt) USING (id)
SELECT * FROM (VALUES (1, 'Ana'), (2, 'Bo'), (3, 'Cy')) c(id, name) FULL JOIN (VALUES (1, 30), (1, 50), (2, NULL), (4, 20)) o(id, amt) USING (id) WHERE id > 1
SELECT * FROM (VALUES ('p', 1, 2)) a(s, x, y) JOIN (VALUES (2, 1, 'q')) b(y, x, u) USING (y, x)
SELECT * FROM (VALUES (1, 'Ana'), (2, 'Bo'), (3, 'Cy')) c(id, name) FULL JOIN (VALUES (1, 30), (1, 50), (2, NULL), (4, 20)) o(id, amt) USING (id) FULL JOIN (VALUES (4, true), (5, false)) f(id, flag) USING (id)
SELECT j.id FROM (VALUES (1, 'Ana'), (2, 'Bo'), (3, 'Cy')) c(id, name) JOIN (VALUES (1, 30), (1, 50), (2, NULL), (4, 20)) o(id, amt) USING (id) AS j -- rare
SELECT * FROM (VALUES (1, 'Ana'), (2, 'Bo'), (3, 'Cy')) c(id, name) NATURAL JOIN (VALUES (1, 30), (1, 50), (2, NULL), (4, 20)) o(id, amt)
SELECT * FROM (VALUES (1, 'Ana'), (2, 'Bo'), (3, 'Cy')) c(id, name) NATURAL FULL JOIN (VALUES (1, 30), (1, 50), (2, NULL), (4, 20)) o(id, amt) -- rare
SELECT * FROM (VALUES (1), (2)) a(x) NATURAL JOIN (VALUES (3)) b(y) -- rare
SELECT j.name, j.amt FROM ((VALUES (1, 'Ana'), (2, 'Bo'), (3, 'Cy')) c(id, name) JOIN (VALUES (1, 30), (1, 50), (2, NULL), (4, 20)) o(id, amt) USING (id)) j -- rare
SELECT name, amt FROM (VALUES (1, 'Ana'), (2, 'Bo'), (3, 'Cy')) c(id, name) LEFT JOIN ((VALUES (1, 30), (1, 50), (2, NULL), (4, 20)) o(id, amt) JOIN (VALUES (30)) k(v) ON v = amt) ON o.id = c.id
SELECT amt, band FROM (VALUES (1, 30), (1, 50), (2, NULL), (4, 20)) o(id, amt) LEFT JOIN (VALUES (0, 29, 'low'), (30, 99, 'high')) b(lo, hi, band) ON amt BETWEEN lo AND hi
SELECT name, amt FROM (VALUES (1, 'Ana'), (2, 'Bo'), (3, 'Cy')) c(id, name) JOIN (VALUES (1, 30), (1, 50), (2, NULL), (4, 20)) o(id, amt) ON o.id = c.id OR amt = c.id * 10
SELECT x, y FROM (VALUES (4), (6), (NULL)) t(x) JOIN (VALUES (4), (NULL)) u(y) ON x IS NOT DISTINCT FROM y
SELECT x, y FROM (VALUES (4), (6), (NULL)) t(x) JOIN (VALUES (4.0), (6.5), (NULL)) u(y) ON x = y
SELECT name, x FROM (VALUES (1, 'Ana'), (2, 'Bo'), (3, 'Cy')) c(id, name) LEFT JOIN (VALUES (4), (6), (NULL)) t(x) ON false
SELECT name, twice FROM (VALUES (1, 'Ana'), (2, 'Bo'), (3, 'Cy')) c(id, name), LATERAL (SELECT id * 2 AS twice) l
SELECT name, total, n FROM (VALUES (1, 'Ana'), (2, 'Bo'), (3, 'Cy')) c(id, name) CROSS JOIN LATERAL (SELECT sum(amt) AS total, count(*) AS n FROM (VALUES (1, 30), (1, 50), (2, NULL), (4, 20)) o(id, amt) WHERE o.id = c.id) l
SELECT name, amt FROM (VALUES (1, 'Ana'), (2, 'Bo'), (3, 'Cy')) c(id, name) LEFT JOIN LATERAL (SELECT amt FROM (VALUES (1, 30), (1, 50), (2, NULL), (4, 20)) o(id, amt) WHERE o.id = c.id ORDER BY amt DESC LIMIT 1) l ON true
SELECT name, amt FROM (VALUES (1, 'Ana'), (2, 'Bo'), (3, 'Cy')) c(id, name) JOIN LATERAL (SELECT amt FROM (VALUES (1, 30), (1, 50), (2, NULL), (4, 20)) o(id, amt) WHERE o.id > c.id) l ON true
SELECT id, k, v FROM (VALUES (1, 10, 20), (2, 30, NULL)) t(id, q1, q2) CROSS JOIN LATERAL (VALUES ('q1', q1), ('q2', q2)) u(k, v)

-- Grouping
SELECT amt > 25 AS big, count(*) FROM (VALUES (1, 30), (1, 50), (2, NULL), (4, 20)) o(id, amt) GROUP BY big
SELECT id % 2, count(*) FROM (VALUES (1, 30), (1, 50), (2, NULL), (4, 20)) o(id, amt) GROUP BY 1
SELECT id % 2 + 10, count(*) FROM (VALUES (1, 30), (1, 50), (2, NULL), (4, 20)) o(id, amt) GROUP BY id % 2
SELECT id % 2 AS id, count(*) FROM (VALUES (1, 30), (1, 50), (2, NULL), (4, 20)) o(id, amt) GROUP BY id
SELECT 'all' AS scope, count(*) FROM (VALUES (1, 30), (1, 50), (2, NULL), (4, 20)) o(id, amt) GROUP BY 1
SELECT o.id FROM (VALUES (1, 30), (1, 50), (2, NULL), (4, 20)) o(id, amt) GROUP BY id HAVING count(amt) > 0 AND id < 4
SELECT count(*) FROM (VALUES (1, 30), (1, 50), (2, NULL), (4, 20)) o(id, amt) HAVING min(amt) > 99
SELECT id, count(*) FROM (VALUES (1, 30), (1, 50), (2, NULL), (4, 20)) o(id, amt) WHERE false GROUP BY id
SELECT count(*) FROM (VALUES (1, 30), (1, 50), (2, NULL), (4, 20)) o(id, amt) GROUP BY () -- rare
SELECT r, k, sum(v) FROM (VALUES ('east', 'p', 2), ('east', 'q', 5), ('west', 'p', 7), (NULL, 'p', 1)) s(r, k, v) GROUP BY (r, k)
SELECT r, k, sum(v) FROM (VALUES ('east', 'p', 2), ('east', 'q', 5), ('west', 'p', 7), (NULL, 'p', 1)) s(r, k, v) GROUP BY GROUPING SETS ((r), (k), ())
SELECT r, k, sum(v) FROM (VALUES ('east', 'p', 2), ('east', 'q', 5), ('west', 'p', 7), (NULL, 'p', 1)) s(r, k, v) GROUP BY ROLLUP (r, k)
SELECT r, k, count(*) FROM (VALUES ('east', 'p', 2), ('east', 'q', 5), ('west', 'p', 7), (NULL, 'p', 1)) s(r, k, v) GROUP BY CUBE (r, k)
SELECT r, k, sum(v) FROM (VALUES ('east', 'p', 2), ('east', 'q', 5), ('west', 'p', 7), (NULL, 'p', 1)) s(r, k, v) GROUP BY r, ROLLUP (k)
SELECT r, k, sum(v) FROM (VALUES ('east', 'p', 2), ('east', 'q', 5), ('west', 'p', 7), (NULL, 'p', 1)) s(r, k, v) GROUP BY ROLLUP ((r, k)) -- rare
SELECT r, sum(v) FROM (VALUES ('east', 'p', 2), ('east', 'q', 5), ('west', 'p', 7), (NULL, 'p', 1)) s(r, k, v) GROUP BY GROUPING SETS ((r), (r)) -- rare
SELECT r, k, sum(v) FROM (VALUES ('east', 'p', 2), ('east', 'q', 5), ('west', 'p', 7), (NULL, 'p', 1)) s(r, k, v) GROUP BY DISTINCT ROLLUP (r), ROLLUP (r, k) -- rare
SELECT r, count(*) FROM (VALUES ('east', 'p', 2), ('east', 'q', 5), ('west', 'p', 7), (NULL, 'p', 1)) s(r, k, v) WHERE false GROUP BY ROLLUP (r)
SELECT CASE WHEN grouping(r) = 1 THEN 'total' ELSE r END, sum(v) FROM (VALUES ('east', 'p', 2), ('east', 'q', 5), ('west', 'p', 7), (NULL, 'p', 1)) s(r, k, v) GROUP BY ROLLUP (r) ORDER BY grouping(r), r

-- DISTINCT
SELECT DISTINCT r FROM (VALUES ('east', 'p', 2), ('east', 'q', 5), ('west', 'p', 7), (NULL, 'p', 1)) s(r, k, v)
SELECT DISTINCT r, v > 3 FROM (VALUES ('east', 'p', 2), ('east', 'q', 5), ('west', 'p', 7), (NULL, 'p', 1)) s(r, k, v) ORDER BY r DESC, 2
SELECT DISTINCT ON (id) id, amt FROM (VALUES (1, 30), (1, 50), (2, NULL), (4, 20)) o(id, amt) ORDER BY id, amt DESC
SELECT DISTINCT ON (r, v > 3) v FROM (VALUES ('east', 'p', 2), ('east', 'q', 5), ('west', 'p', 7), (NULL, 'p', 1)) s(r, k, v) ORDER BY r, v > 3, v DESC
SELECT DISTINCT ON (1) id % 2, amt FROM (VALUES (1, 30), (1, 50), (2, NULL), (4, 20)) o(id, amt) ORDER BY 1 DESC, amt LIMIT 1
SELECT DISTINCT ON (r) r, k, sum(v) FROM (VALUES ('east', 'p', 2), ('east', 'q', 5), ('west', 'p', 7), (NULL, 'p', 1)) s(r, k, v) GROUP BY r, k ORDER BY r, sum(v) DESC
SELECT DISTINCT ON (id) * FROM (VALUES (1, 30), (1, 50), (2, NULL), (4, 20)) o(id, amt) ORDER BY id, amt

-- Set operations
SELECT id FROM (VALUES (1, 'Ana'), (2, 'Bo'), (3, 'Cy')) c(id, name) UNION SELECT id FROM (VALUES (1, 30), (1, 50), (2, NULL), (4, 20)) o(id, amt)
SELECT id, name FROM (VALUES (1, 'Ana'), (2, 'Bo'), (3, 'Cy')) c(id, name) UNION ALL SELECT amt, NULL FROM (VALUES (1, 30), (1, 50), (2, NULL), (4, 20)) o(id, amt)
SELECT x FROM (VALUES (4), (6), (NULL)) t(x) INTERSECT VALUES (4), (4), (NULL)
SELECT id FROM (VALUES (1, 30), (1, 50), (2, NULL), (4, 20)) o(id, amt) INTERSECT ALL VALUES (1), (4), (4) -- rare
SELECT x FROM (VALUES (4), (6), (NULL)) t(x) EXCEPT VALUES (4), (NULL)
SELECT id FROM (VALUES (1, 30), (1, 50), (2, NULL), (4, 20)) o(id, amt) EXCEPT ALL VALUES (1), (4), (4)
SELECT 4 UNION DISTINCT SELECT 5 INTERSECT SELECT 6
SELECT 4 UNION ALL SELECT 4 EXCEPT SELECT 5 UNION ALL SELECT 4
SELECT 4, date '2024-02-29' UNION SELECT 4.5, timestamp '2024-02-29 07:00'
SELECT 4, date '2024-02-29' UNION SELECT '4', '2024-02-29'
SELECT 9 AS n UNION ALL SELECT 10 UNION ALL SELECT NULL ORDER BY n DESC LIMIT 2
(SELECT id FROM (VALUES (1, 'Ana'), (2, 'Bo'), (3, 'Cy')) c(id, name) ORDER BY id LIMIT 1) UNION ALL (SELECT id FROM (VALUES (1, 30), (1, 50), (2, NULL), (4, 20)) o(id, amt) ORDER BY id DESC LIMIT 1)

-- Ordering and limits
SELECT x FROM (VALUES (4), (6), (NULL)) t(x) ORDER BY x
SELECT x FROM (VALUES (4), (6), (NULL)) t(x) ORDER BY x DESC
SELECT id, amt FROM (VALUES (1, 30), (1, 50), (2, NULL), (4, 20)) o(id, amt) ORDER BY amt IS NULL DESC, 1 DESC, amt ASC NULLS FIRST
SELECT x FROM (VALUES (4), (6), (NULL)) t(x) ORDER BY x DESC NULLS LAST
SELECT x FROM (VALUES (4), (6), (NULL)) t(x) ORDER BY x USING > -- rare
SELECT s FROM (VALUES ('ant'), ('Zoo'), ('émeu'), (''), ('_x'), ('10'), ('9')) t(s) ORDER BY s
SELECT i FROM (VALUES (interval '1 month'), ('29 days'), ('800 hours')) t(i) ORDER BY i
SELECT name FROM (VALUES (1, 'Ana'), (2, 'Bo'), (3, 'Cy')) c(id, name) ORDER BY id % 2, -id
SELECT -id AS id FROM (VALUES (1, 'Ana'), (2, 'Bo'), (3, 'Cy')) c(id, name) ORDER BY id
SELECT -id AS id FROM (VALUES (1, 'Ana'), (2, 'Bo'), (3, 'Cy')) c(id, name) ORDER BY id + 0
SELECT -id AS id FROM (VALUES (1, 'Ana'), (2, 'Bo'), (3, 'Cy')) c(id, name) ORDER BY c.id
SELECT id FROM (VALUES (1, 30), (1, 50), (2, NULL), (4, 20)) o(id, amt) GROUP BY id ORDER BY sum(amt) DESC NULLS LAST
SELECT id, count(*) FROM (VALUES (1, 30), (1, 50), (2, NULL), (4, 20)) o(id, amt) GROUP BY id ORDER BY count DESC, id
SELECT n FROM generate_series(1, 9) n ORDER BY n LIMIT 3 OFFSET 2
SELECT n FROM generate_series(1, 9) n ORDER BY n OFFSET 7
SELECT n FROM generate_series(1, 9) n ORDER BY n OFFSET 20 LIMIT 1
SELECT n FROM generate_series(1, 9) n ORDER BY n LIMIT 0
SELECT n FROM generate_series(1, 9) n ORDER BY n LIMIT ALL -- rare
SELECT n FROM generate_series(1, 9) n ORDER BY n LIMIT NULL OFFSET NULL -- rare
SELECT n FROM generate_series(1, 9) n ORDER BY n LIMIT 1 + 2
SELECT n FROM generate_series(1, 9) n ORDER BY n LIMIT (SELECT 2) -- rare
SELECT n FROM generate_series(1, 9) n ORDER BY n FETCH FIRST 2 ROWS ONLY
SELECT n FROM generate_series(1, 9) n ORDER BY n OFFSET 3 ROWS FETCH NEXT ROW ONLY
SELECT id FROM (VALUES (1, 30), (1, 50), (2, NULL), (4, 20)) o(id, amt) ORDER BY id FETCH FIRST 1 ROW WITH TIES
SELECT n FROM (SELECT n FROM generate_series(1, 9) n ORDER BY n LIMIT 4) s WHERE n % 2 = 0
SELECT count(*) FROM (SELECT n FROM generate_series(1, 9) n ORDER BY random() LIMIT 4) s
SELECT n FROM (SELECT 4 AS n) s FOR UPDATE -- rare

-- WITH
WITH a AS (SELECT * FROM (VALUES (1, 30), (1, 50), (2, NULL), (4, 20)) o(id, amt)), b AS (SELECT id, sum(amt) AS total FROM a GROUP BY id) SELECT * FROM b WHERE total > 25
WITH w(n) AS (VALUES (1), (2), (3)) SELECT a.n, b.n FROM w a JOIN w b ON a.n < b.n
WITH w AS MATERIALIZED (SELECT 4 AS n), v AS NOT MATERIALIZED (SELECT 5 AS m) SELECT * FROM w, v
WITH w AS (SELECT 4 AS n) SELECT * FROM (WITH w AS (SELECT n + 1 AS n FROM w) SELECT * FROM w) s, w -- rare
WITH w AS (SELECT random() AS r) SELECT a.r = b.r FROM w a, w b
WITH RECURSIVE f(n, a, b) AS (SELECT 1, 0, 1 UNION ALL SELECT n + 1, b, a + b FROM f WHERE n < 12) SELECT n, a FROM f
WITH RECURSIVE m AS (SELECT date '2024-01-31' AS d UNION ALL SELECT (d + interval '1 month')::date FROM m WHERE d < '2024-04-01') SELECT * FROM m
WITH RECURSIVE staff(id, boss, name) AS (VALUES (1, NULL, 'Ana'), (2, 1, 'Bo'), (3, 2, 'Cy'), (4, 1, 'Di')), tree AS (SELECT id, name AS path, 0 AS depth FROM staff WHERE boss IS NULL UNION ALL SELECT s.id, path || '/' || s.name, depth + 1 FROM staff s JOIN tree ON s.boss = tree.id) SELECT * FROM tree ORDER BY path
WITH RECURSIVE r(n) AS (SELECT 1 UNION SELECT n * 3 % 7 FROM r) SELECT n FROM r
WITH RECURSIVE e(a, b) AS (VALUES (1, 2), (2, 3), (3, 1)), w(n, seen) AS (SELECT 1, ARRAY[1] UNION ALL SELECT b, seen || b FROM w JOIN e ON a = n WHERE b <> ALL (seen)) SELECT * FROM w
WITH RECURSIVE r(n) AS (SELECT 1 UNION ALL SELECT n * 2 + k FROM r, (VALUES (0), (1)) v(k) WHERE n < 4) SEARCH DEPTH FIRST BY n SET o SELECT n FROM r ORDER BY o -- rare
WITH RECURSIVE r(n) AS (SELECT 1 UNION ALL SELECT n * 2 + k FROM r, (VALUES (0), (1)) v(k) WHERE n < 4) SEARCH BREADTH FIRST BY n SET o SELECT n FROM r ORDER BY o -- rare
WITH RECURSIVE r(n) AS (SELECT 0 UNION ALL SELECT (n + 1) % 3 FROM r) CYCLE n SET looped USING trail SELECT n, looped FROM r -- rare

-- Everyday analysis
SELECT date_trunc('month', ts)::date AS month, count(DISTINCT u), sum(v) FROM (VALUES (1, timestamp '2024-01-31 23:50', 12.50), (1, '2024-02-01 00:10', 7.25), (2, '2024-02-29 09:00', 30.00), (1, '2024-03-01 18:00', 4.75)) e(u, ts, v) GROUP BY 1 ORDER BY 1
SELECT to_char(ts, 'YYYY-MM') AS month, round(sum(v) / count(*), 2) FROM (VALUES (1, timestamp '2024-01-31 23:50', 12.50), (1, '2024-02-01 00:10', 7.25), (2, '2024-02-29 09:00', 30.00), (1, '2024-03-01 18:00', 4.75)) e(u, ts, v) GROUP BY month ORDER BY month
SELECT d::date, coalesce(sum(v), 0) FROM generate_series(date '2024-02-28', date '2024-03-02', '1 day') d LEFT JOIN (VALUES (1, timestamp '2024-01-31 23:50', 12.50), (1, '2024-02-01 00:10', 7.25), (2, '2024-02-29 09:00', 30.00), (1, '2024-03-01 18:00', 4.75)) e(u, ts, v) ON ts::date = d GROUP BY d ORDER BY d
SELECT u, ts FROM (SELECT *, row_number() OVER (PARTITION BY u ORDER BY ts DESC) AS rn FROM (VALUES (1, timestamp '2024-01-31 23:50', 12.50), (1, '2024-02-01 00:10', 7.25), (2, '2024-02-29 09:00', 30.00), (1, '2024-03-01 18:00', 4.75)) e(u, ts, v)) s WHERE rn = 1
WITH m AS (SELECT date_trunc('month', ts) AS month, sum(v) AS total FROM (VALUES (1, timestamp '2024-01-31 23:50', 12.50), (1, '2024-02-01 00:10', 7.25), (2, '2024-02-29 09:00', 30.00), (1, '2024-03-01 18:00', 4.75)) e(u, ts, v) GROUP BY 1) SELECT month, round(100 * (total / nullif(lag(total) OVER (ORDER BY month), 0) - 1), 1) FROM m ORDER BY month
WITH g AS (SELECT u, ts, CASE WHEN ts - lag(ts) OVER (PARTITION BY u ORDER BY ts) <= interval '30 minutes' THEN 0 ELSE 1 END AS fresh FROM (VALUES (1, timestamp '2024-01-31 23:50', 12.50), (1, '2024-02-01 00:10', 7.25), (2, '2024-02-29 09:00', 30.00), (1, '2024-03-01 18:00', 4.75)) e(u, ts, v)) SELECT u, ts, sum(fresh) OVER (PARTITION BY u ORDER BY ts) FROM g
WITH a AS (SELECT u, ts::date AS d, min(ts::date) OVER (PARTITION BY u) AS first_day FROM (VALUES (1, timestamp '2024-01-31 23:50', 12.50), (1, '2024-02-01 00:10', 7.25), (2, '2024-02-29 09:00', 30.00), (1, '2024-03-01 18:00', 4.75)) e(u, ts, v)) SELECT first_day, (d - first_day) / 7 AS week, count(DISTINCT u) FROM a GROUP BY 1, 2
SELECT min(d), max(d), count(*) FROM (SELECT d, d - (row_number() OVER (ORDER BY d))::int AS run FROM (VALUES (date '2024-02-28'), ('2024-02-29'), ('2024-03-01'), ('2024-03-05')) t(d)) s GROUP BY run
SELECT u, count(*) FILTER (WHERE v > 10)::float / count(*), extract(epoch FROM max(ts) - min(ts)) / 60 FROM (VALUES (1, timestamp '2024-01-31 23:50', 12.50), (1, '2024-02-01 00:10', 7.25), (2, '2024-02-29 09:00', 30.00), (1, '2024-03-01 18:00', 4.75)) e(u, ts, v) GROUP BY u
SELECT floor(v / 10) * 10 AS bucket, repeat('#', count(*)::int) FROM (VALUES (1, timestamp '2024-01-31 23:50', 12.50), (1, '2024-02-01 00:10', 7.25), (2, '2024-02-29 09:00', 30.00), (1, '2024-03-01 18:00', 4.75)) e(u, ts, v) GROUP BY 1 ORDER BY 1
SELECT count(*) FROM (VALUES (1, timestamp '2024-01-31 23:50', 12.50), (1, '2024-02-01 00:10', 7.25), (2, '2024-02-29 09:00', 30.00), (1, '2024-03-01 18:00', 4.75)) e(u, ts, v) WHERE ts >= date '2024-03-01' - interval '1 day' AND ts < '2024-03-01' AND extract(isodow FROM ts) NOT IN (6, 7)
SELECT 'all' AS scope, k, count(*) FROM a GROUP BY 1, ROLLUP (2)
SELECT 'all' AS scope, k, count(*) FROM a GROUP BY ROLLUP (1, 2) -- rare
