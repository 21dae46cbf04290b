-- Numbers
SELECT * FROM generate_series(-2, 3)
SELECT n FROM generate_series(10, 31, 7) n
SELECT n FROM generate_series(9, 0, -4) AS t(n)
SELECT count(*) FROM generate_series(7, 6)
SELECT count(*) FROM generate_series(1, NULL::int)
SELECT n FROM generate_series(4000000000, 4000000002) n
SELECT n FROM generate_series(2147483646, 2147483647) n
SELECT n FROM generate_series(0, 1, 0.25) n
SELECT n FROM generate_series(0.5, 3) n -- rare
SELECT generate_series FROM generate_series(6, 7)
SELECT n.n, n / 2 FROM generate_series(6, 7) n
SELECT * FROM generate_series(30, 10, -10) WITH ORDINALITY
SELECT n FROM generate_series(1, (SELECT max(x) FROM (VALUES (2), (3)) t(x))) n
SELECT x, n FROM (VALUES (2), (0), (NULL)) t(x), generate_series(1, x) n

-- Times
SELECT ts FROM generate_series(timestamp '2024-02-28 18:00', timestamp '2024-03-01 06:00', interval '12 hours') ts
SELECT d FROM generate_series(date '2024-02-27', date '2024-03-02', interval '1 day') d
SELECT d::date FROM generate_series('2024-01-31'::date, '2024-05-31', '1 month') d
SELECT ts FROM generate_series(timestamptz '2024-03-10 00:00-06', timestamptz '2024-03-10 04:00-05', '1 hour') ts
SELECT ts FROM generate_series(timestamp '2024-03-02', timestamp '2024-02-27', interval '-2 days') ts
SELECT ts FROM generate_series(timestamp '9997-12-31', timestamp '9999-12-31', interval '1 year') ts -- rare
SELECT date '2024-02-27' + n FROM generate_series(0, 3) n
SELECT count(*) FROM generate_series(current_date - 6, current_date, interval '1 day')
SELECT id, d::date FROM (VALUES (1, date '2024-02-28', date '2024-03-01'), (2, '2024-05-05', '2024-05-04')) t(id, a, b) CROSS JOIN LATERAL generate_series(a, b, interval '1 day') d

-- In the select list
SELECT generate_series(3, 5)
SELECT x, generate_series(1, x) * 10 FROM (VALUES (2), (0)) t(x)
SELECT generate_series(date '2024-02-28', date '2024-03-01', '1 day')::date AS day
SELECT generate_series(1, 5) AS n ORDER BY n DESC LIMIT 2
SELECT generate_series(1, 3), unnest(ARRAY['p', 'q']) -- rare
SELECT generate_series(1, generate_series(1, 3)) -- rare

-- Subscripts and several functions
SELECT i, a[i] FROM (VALUES (ARRAY['p', 'q']), ('{}')) t(a), generate_subscripts(a, 1) i -- rare
SELECT generate_subscripts(ARRAY[[6, 7, 8]], 2, true) -- rare
SELECT * FROM ROWS FROM (generate_series(7, 9), unnest(ARRAY['p'])) WITH ORDINALITY AS t(a, b, n) -- rare
SELECT * FROM upper('kelp') AS t(s) -- rare
