-- EXISTS
SELECT EXISTS (SELECT NULL), EXISTS (SELECT 1 WHERE false), EXISTS (SELECT count(*) FROM generate_series(1, 0))
SELECT name FROM (VALUES (1, 'Ana'), (2, 'Bo'), (3, 'Cy')) c(id, name) WHERE EXISTS (SELECT 1 FROM (VALUES (1, 30), (1, 50), (2, NULL), (4, 20)) o(id, amt) WHERE o.id = c.id)
SELECT name FROM (VALUES (1, 'Ana'), (2, 'Bo'), (3, 'Cy')) c(id, name) WHERE NOT EXISTS (SELECT * FROM (VALUES (1, 30), (1, 50), (2, NULL), (4, 20)) o(id, amt) WHERE o.id = c.id AND amt > 0)
SELECT name, EXISTS (SELECT 1 FROM (VALUES (1, 30), (1, 50), (2, NULL), (4, 20)) o(id, amt) WHERE o.id = c.id) FROM (VALUES (1, 'Ana'), (2, 'Bo'), (3, 'Cy')) c(id, name)
SELECT name FROM (VALUES (1, 'Ana'), (2, 'Bo'), (3, 'Cy')) c(id, name) WHERE name = 'Cy' OR EXISTS (SELECT 1 FROM (VALUES (1, 30), (1, 50), (2, NULL), (4, 20)) o(id, amt) WHERE o.id = c.id AND amt > 40)
SELECT name FROM (VALUES (1, 'Ana'), (2, 'Bo'), (3, 'Cy')) c(id, name) WHERE EXISTS (SELECT 1 FROM (VALUES (1, 30), (1, 50), (2, NULL), (4, 20)) o(id, amt) WHERE o.id < c.id)
SELECT name FROM (VALUES (1, 'Ana'), (2, 'Bo'), (3, 'Cy')) c(id, name) WHERE EXISTS (SELECT 1 FROM (VALUES (1, 30), (1, 50), (2, NULL), (4, 20)) o(id, amt) WHERE o.id = c.id HAVING count(*) > 1)

-- IN and NOT IN
SELECT name FROM (VALUES (1, 'Ana'), (2, 'Bo'), (3, 'Cy')) c(id, name) WHERE id IN (SELECT id FROM (VALUES (1, 30), (1, 50), (2, NULL), (4, 20)) o(id, amt))
SELECT x, x IN (VALUES (4), (NULL)), x IN (SELECT 4), x IN (SELECT 4 WHERE false) FROM (VALUES (4), (6), (NULL)) t(x)
SELECT x FROM (VALUES (4), (6), (NULL)) t(x) WHERE x NOT IN (SELECT 4)
SELECT x FROM (VALUES (4), (6), (NULL)) t(x) WHERE x NOT IN (SELECT 4 UNION ALL SELECT NULL)
SELECT x FROM (VALUES (4), (6), (NULL)) t(x) WHERE x NOT IN (SELECT 4 WHERE false)
SELECT x, x NOT IN (VALUES (4), (NULL)), x NOT IN (SELECT 4) FROM (VALUES (4), (6), (NULL)) t(x)
SELECT name FROM (VALUES (1, 'Ana'), (2, 'Bo'), (3, 'Cy')) c(id, name) WHERE 30 NOT IN (SELECT amt FROM (VALUES (1, 30), (1, 50), (2, NULL), (4, 20)) o(id, amt) WHERE o.id = c.id)
SELECT x FROM (VALUES (4), (6), (NULL)) t(x) WHERE x = 6 OR x IN (SELECT 4.0)
SELECT * FROM (VALUES (1, 30), (1, 50), (2, NULL), (4, 20)) o(id, amt) WHERE (id, amt) IN (SELECT id, max(amt) FROM (VALUES (1, 30), (1, 50), (2, NULL), (4, 20)) o(id, amt) GROUP BY id)
SELECT * FROM (VALUES (1, 30), (1, 50), (2, NULL), (4, 20)) o(id, amt) WHERE (id, amt) NOT IN (VALUES (1, 30), (2, 10))

-- ANY and ALL
SELECT x FROM (VALUES (4), (6), (NULL)) t(x) WHERE x = ANY (SELECT n FROM generate_series(1, 5) n)
SELECT x, x > ANY (VALUES (5), (NULL)), x < SOME (VALUES (5), (2)), x <> ANY (SELECT 1 WHERE false) FROM (VALUES (4), (6), (NULL)) t(x)
SELECT x FROM (VALUES (4), (6), (NULL)) t(x) WHERE x >= ALL (SELECT n FROM generate_series(1, 5) n)
SELECT x, x > ALL (VALUES (5), (NULL)), x <> ALL (VALUES (4), (5)), x = ALL (SELECT 1 WHERE false) FROM (VALUES (4), (6), (NULL)) t(x)
SELECT name FROM (VALUES (1, 'Ana'), (2, 'Bo'), (3, 'Cy')) c(id, name) WHERE 25 < ALL (SELECT amt FROM (VALUES (1, 30), (1, 50), (2, NULL), (4, 20)) o(id, amt) WHERE o.id = c.id)
SELECT name FROM (VALUES (1, 'Ana'), (2, 'Bo'), (3, 'Cy')) c(id, name) WHERE name LIKE ANY (VALUES ('A%'), ('%y')) -- rare
SELECT (4, 5) < ANY (VALUES (4, 6), (1, 1)), (4, 5) > ALL (VALUES (4, 4), (3, 9)) -- rare

-- Single rows
SELECT (SELECT 8), (SELECT 8 WHERE false), (SELECT max(n) FROM generate_series(1, 3) n) + 1
SELECT * FROM (VALUES (1, 30), (1, 50), (2, NULL), (4, 20)) o(id, amt) WHERE amt > (SELECT avg(amt) FROM (VALUES (1, 30), (1, 50), (2, NULL), (4, 20)) o(id, amt))
SELECT name, (SELECT sum(amt) FROM (VALUES (1, 30), (1, 50), (2, NULL), (4, 20)) o(id, amt) WHERE o.id = c.id) FROM (VALUES (1, 'Ana'), (2, 'Bo'), (3, 'Cy')) c(id, name)
SELECT name, (SELECT count(*) FROM (VALUES (1, 30), (1, 50), (2, NULL), (4, 20)) o(id, amt) WHERE o.id = c.id) FROM (VALUES (1, 'Ana'), (2, 'Bo'), (3, 'Cy')) c(id, name)
SELECT name FROM (VALUES (1, 'Ana'), (2, 'Bo'), (3, 'Cy')) c(id, name) WHERE (SELECT count(*) FROM (VALUES (1, 30), (1, 50), (2, NULL), (4, 20)) o(id, amt) WHERE o.id = c.id) = 0
SELECT name, (SELECT sum(amt) FROM (VALUES (1, 30), (1, 50), (2, NULL), (4, 20)) o(id, amt) WHERE o.id <= c.id) FROM (VALUES (1, 'Ana'), (2, 'Bo'), (3, 'Cy')) c(id, name)
SELECT amt, (SELECT name FROM (VALUES (1, 'Ana'), (2, 'Bo'), (3, 'Cy')) c(id, name) WHERE c.id = o.id) FROM (VALUES (1, 30), (1, 50), (2, NULL), (4, 20)) o(id, amt)
SELECT name, (SELECT amt FROM (VALUES (1, 30), (1, 50), (2, NULL), (4, 20)) o(id, amt) WHERE o.id = c.id ORDER BY amt DESC LIMIT 1) FROM (VALUES (1, 'Ana'), (2, 'Bo'), (3, 'Cy')) c(id, name)
SELECT name, (SELECT string_agg(amt::text, '+' ORDER BY amt) FROM (VALUES (1, 30), (1, 50), (2, NULL), (4, 20)) o(id, amt) WHERE o.id = c.id) FROM (VALUES (1, 'Ana'), (2, 'Bo'), (3, 'Cy')) c(id, name)
SELECT name FROM (VALUES (1, 'Ana'), (2, 'Bo'), (3, 'Cy')) c(id, name) ORDER BY (SELECT count(*) FROM (VALUES (1, 30), (1, 50), (2, NULL), (4, 20)) o(id, amt) WHERE o.id = c.id), name
SELECT id FROM (VALUES (1, 30), (1, 50), (2, NULL), (4, 20)) o(id, amt) GROUP BY id HAVING sum(amt) > (SELECT 25)
SELECT x, (SELECT x + 1) FROM (VALUES (4), (6), (NULL)) t(x) -- rare
SELECT name FROM (VALUES (1, 'Ana'), (2, 'Bo'), (3, 'Cy')) c(id, name) WHERE EXISTS (SELECT 1 FROM (VALUES (1, 30), (1, 50), (2, NULL), (4, 20)) o(id, amt) WHERE o.id = c.id AND EXISTS (SELECT 1 FROM generate_series(1, 3) n WHERE n * 30 = amt AND n = c.id)) -- rare
SELECT (4, 'p') = (SELECT 4, 'p'), (4, 5) < (SELECT 4, 6 WHERE false) -- rare
