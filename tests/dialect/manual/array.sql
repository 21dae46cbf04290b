-- Constructors and subscripts
SELECT ARRAY[8, NULL, -3], ARRAY['p', '', 'ñ'], ARRAY[1, 2.5], ARRAY[]::text[]
SELECT ARRAY[a, b, a + b] FROM (VALUES (4, 5), (4, NULL)) t(a, b)
SELECT ARRAY(SELECT n * n FROM generate_series(1, 4) n ORDER BY n DESC), ARRAY(SELECT 1 WHERE false)
SELECT n, (ARRAY['p', 'q', 'r'])[n] FROM (VALUES (1), (3), (4), (0), (-1), (NULL)) t(n)
SELECT a[1], a[cardinality(a)] FROM (VALUES (ARRAY[8, 9]), ('{}'), (NULL)) t(a)
SELECT a[2:3], a[3:9], a[3:2], a[0:1], a[-2:2], a[NULL:2] FROM (VALUES (ARRAY[6, 7, 8, 9])) t(a)
SELECT a[:2], a[3:], a[:] FROM (VALUES (ARRAY[6, 7, 8, 9]), ('{}'), (NULL)) t(a)
SELECT a[2][1], a[2], a[1:2][2:2]::text FROM (VALUES (ARRAY[[6, 7], [8, 9]])) t(a) -- rare
SELECT ('[0:1]={8,9}'::int[])[0] -- rare

-- Operators
SELECT a = b, a <> b FROM (VALUES (ARRAY[8, 9], ARRAY[8, 9]), ('{8,9}', '{9,8}'), ('{8,NULL}', '{8,NULL}'), ('{}', NULL)) t(a, b)
SELECT a = '{}' FROM (VALUES (ARRAY['p']), ('{}'), (NULL)) t(a)
SELECT ARRAY[8, 9] < ARRAY[9], ARRAY[8] < ARRAY[8, 0], ARRAY[8, NULL] > ARRAY[8, 99] -- rare
SELECT a FROM (VALUES (ARRAY[1, 10]), ('{1,2}'), ('{1}'), ('{}'), (NULL), ('{1,NULL}')) t(a) ORDER BY a
SELECT a, count(*) FROM (VALUES (ARRAY['p', 'q']), ('{p,q}'), ('{q,p}'), (NULL)) t(a) GROUP BY a
SELECT a @> b FROM (VALUES (ARRAY[7, 8, 9], ARRAY[9, 7, 7]), ('{7}', '{}'), ('{7}', '{8}'), ('{7,NULL}', '{NULL}'), (NULL, '{7}')) t(a, b)
SELECT a <@ ARRAY['p', 'q'] FROM (VALUES (ARRAY['q']), ('{}'), ('{p,z}'), ('{NULL}'), (NULL)) t(a)
SELECT a && b FROM (VALUES (ARRAY[7, 8], ARRAY[8, 9]), ('{7}', '{}'), ('{7,NULL}', '{NULL}'), (NULL, '{7}')) t(a, b)
SELECT a || b FROM (VALUES (ARRAY[7], ARRAY[8, 9]), ('{}', '{8}'), (NULL, '{8}'), (NULL, NULL)) t(a, b)
SELECT a || 9, 0 || a, a || NULL::int, a || '{5,6}' FROM (VALUES (ARRAY[7]), ('{}'), (NULL)) t(a)
SELECT (ARRAY[[6, 7]] || ARRAY[8, 9])::text -- rare
SELECT 'q' = ANY (tags), 'q' <> ALL (tags) FROM (VALUES (ARRAY['p', 'q']), ('{p}'), ('{p,NULL}'), ('{}'), (NULL)) t(tags)

-- Functions
SELECT array_append(a, 9), array_append(a, NULL) FROM (VALUES (ARRAY[7, 8]), ('{}'), (NULL)) t(a)
SELECT array_prepend('z', a), array_prepend(NULL, a) FROM (VALUES (ARRAY['p']), ('{}'), (NULL)) t(a)
SELECT array_cat(a, b) FROM (VALUES (ARRAY[7], ARRAY[8, 9]), ('{7}', NULL), (NULL, NULL)) t(a, b)
SELECT array_dims(ARRAY[7, 8]), array_dims(ARRAY[[7], [8]]), array_dims('{}'::int[]) -- rare
SELECT array_fill('p'::text, ARRAY[3]), array_fill(0, ARRAY[0]) -- rare
SELECT array_fill(0, ARRAY[2, 2], ARRAY[0, 5])::text -- rare
SELECT array_length(a, 1), array_length(a, 2) FROM (VALUES (ARRAY[7, NULL, 9]), ('{}'), (NULL)) t(a)
SELECT array_lower(a, 1) FROM (VALUES (ARRAY[7, 8]), ('{}'), (NULL)) t(a) -- rare
SELECT array_upper(a, 1) FROM (VALUES (ARRAY[7, 8]), ('{}'), (NULL)) t(a)
SELECT array_ndims(ARRAY[7]), array_ndims(ARRAY[[7], [8]]), array_ndims('{}'::int[]) -- rare
SELECT x, array_position(ARRAY['p', 'q', NULL, 'p'], x) FROM (VALUES ('p'), ('q'), ('z'), (NULL)) t(x)
SELECT array_position(ARRAY[7, 8, 7], 7, 2), array_position(ARRAY[7, 8, 7], 7, 9) -- rare
SELECT array_positions(ARRAY[7, 8, 7], 7), array_positions(ARRAY[7], 9), array_positions(NULL::int[], 9) -- rare
SELECT array_remove(a, 7), array_remove(a, NULL) FROM (VALUES (ARRAY[7, NULL, 8, 7]), ('{7}'), ('{}'), (NULL)) t(a)
SELECT array_replace(a, 7, 0), array_replace(a, NULL, 0), array_replace(a, 7, NULL) FROM (VALUES (ARRAY[7, NULL, 8, 7]), (NULL)) t(a)
SELECT array_to_string(a, '/'), array_to_string(a, '', '?'), array_to_string(a, NULL) FROM (VALUES (ARRAY['p', NULL, '', 'ñ']), ('{}'), (NULL)) t(a)
SELECT array_to_string(ARRAY[2.50, 3.00], ' '), array_to_string(ARRAY[true, false], ' '), array_to_string(ARRAY[date '2024-02-29'], ' '), array_to_string(ARRAY[2::float8], ' ')
SELECT cardinality(a) FROM (VALUES (ARRAY[7, NULL]), ('{}'), (NULL)) t(a)
SELECT cardinality(ARRAY[[6, 7], [8, 9]]), array_length(ARRAY[[6, 7, 8]], 2) -- rare
SELECT trim_array(ARRAY[7, 8, 9], 1), trim_array(ARRAY[7], 1) -- rare
SELECT id, unnest(a) FROM (VALUES (1, ARRAY['p', NULL]), (2, '{}'), (3, NULL)) t(id, a)
SELECT x FROM unnest(ARRAY[9, 7, 9]) x
SELECT * FROM unnest(ARRAY['r', 'p', 'q']) WITH ORDINALITY AS t(x, n) ORDER BY n
SELECT * FROM unnest(ARRAY[7, 8, 9], ARRAY['p']) AS t(n, s)
SELECT unnest(ARRAY[[6, 7], [8, 9]]) -- differs
SELECT tag, count(*) FROM (VALUES (ARRAY['p', 'q']), ('{q}'), ('{}')) t(tags) CROSS JOIN unnest(tags) AS tag GROUP BY tag
SELECT id, x, n FROM (VALUES (1, ARRAY[9, 7]), (2, '{}'), (3, NULL)) t(id, a) LEFT JOIN LATERAL unnest(a) WITH ORDINALITY u(x, n) ON true
SELECT id, (SELECT sum(x) FROM unnest(a) x) FROM (VALUES (1, ARRAY[9, 7]), (2, '{}')) t(id, a)
SELECT ARRAY(SELECT DISTINCT x FROM unnest(a) x ORDER BY x) FROM (VALUES (ARRAY[9, 7, 9]), ('{}')) t(a)
