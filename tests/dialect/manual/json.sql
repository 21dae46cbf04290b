-- Extraction
SELECT j -> 'k' FROM (VALUES ('{"k": {"m": [4]}}'::jsonb), ('{"k": "ñ"}'), ('{"k": null}'), ('{}'), ('[4]'), (NULL)) t(j)
SELECT (j -> 'k')::text FROM (VALUES ('{"k": {"z":1,  "b":2}}'::json), ('{"k": 1, "k": 2}'), ('{"k": "ñ"}'), ('{}')) t(j)
SELECT n, '[4, "p", null]'::jsonb -> n, '[4, "p", null]'::json -> n FROM (VALUES (0), (1), (-1), (3), (-4)) t(n)
SELECT j ->> 'k' FROM (VALUES ('{"k": "a\"b\u00f1"}'::jsonb), ('{"k": 4.50}'), ('{"k": true}'), ('{"k": null}'), ('{"k": {"zz":1,"b":[1,2]}}'), ('{}'), ('7'), (NULL)) t(j)
SELECT j ->> 'k' FROM (VALUES ('{"k": "a\nb"}'::json), ('{"k": 1e2}'), ('{"k": [1,  2]}'), ('{"k": null}')) t(j)
SELECT j ->> 0, j ->> -1, j ->> 5, j ->> '0' FROM (VALUES ('["p", 8]'::jsonb), ('{"0": "zero"}'), ('[]')) t(j)
SELECT '{"o": {"items": [{"sku": "K9"}]}}'::jsonb -> 'o' -> 'items' -> 0 ->> 'sku'
SELECT k, '{"a.b": 1, "": 2, "ñ": 3}'::jsonb ->> k FROM (VALUES ('a.b'), (''), ('ñ'), ('Ñ'), (NULL)) t(k)
SELECT (j ->> 'n')::int + 1, (j ->> 'p')::numeric * 2, (j ->> 'ok')::boolean, (j ->> 'd')::date FROM (VALUES ('{"n": 4, "p": "2.25", "ok": true, "d": "2024-02-29"}'::jsonb), ('{}')) t(j)
SELECT j -> 'k' IS NULL, j ->> 'k' IS NULL, j -> 'k' = 'null' FROM (VALUES ('{"k": null}'::jsonb), ('{}')) t(j)
SELECT j #> '{k,1}', j #> '{k,-1,m}', j #> '{x,y}', j #> '{}' FROM (VALUES ('{"k": [4, {"m": "p"}]}'::jsonb)) t(j)
SELECT j #>> '{k,1,m}', j #>> ARRAY['k', '0'], j::jsonb #>> '{k}', '"p"'::jsonb #>> '{}' FROM (VALUES ('{"k": [4,{"m": "p"}]}'::json)) t(j)
SELECT j['k'], j['k'][0], j['none'] FROM (VALUES ('{"k": [4, 5]}'::jsonb)) t(j)
SELECT json_extract_path('{"k": {"m": [4]}}', 'k', 'm'), json_extract_path('{"k": 1}', 'x')
SELECT jsonb_extract_path('{"k": {"m": [4]}}', 'k', 'm', '0'), jsonb_extract_path('{"k": 1}', 'k', 'x')
SELECT json_extract_path_text('{"k": {"m": "ñ"}}', 'k', 'm'), json_extract_path_text('{"k": null}', 'k')
SELECT jsonb_extract_path_text('{"k": ["p", "q"]}', 'k', '1'), jsonb_extract_path_text('{"k": ["p","q"]}', 'k')

-- jsonb operators
SELECT '{"p": 1, "q": 2}'::jsonb = '{"q":2.0,"p":1}', '[1, 2]'::jsonb <> '[2, 1]'
SELECT j FROM (VALUES ('{"k": 1}'::jsonb), ('[1]'), ('true'), ('10'), ('9'), ('"z"'), ('null')) t(j) ORDER BY j -- rare
SELECT j -> 'k', count(*) FROM (VALUES ('{"k": {"p":1,"q":2}}'::jsonb), ('{"k": {"q":2, "p":1}}'), ('{"k": 3}')) t(j) GROUP BY 1
SELECT j @> '{"k": 4}', j @> '{"t": ["q"]}', j @> '{}' FROM (VALUES ('{"k": 4.0, "t": ["p", "q"]}'::jsonb), ('{"k": "4", "t": "q"}'), ('[]'), (NULL)) t(j)
SELECT '[4, 5, [6]]'::jsonb @> '[5, 4, 4]', '[4, [6]]'::jsonb @> '[6]', '["p"]'::jsonb @> '"p"', '[{"k": 1, "m": 2}]'::jsonb @> '[{"m": 2}]'
SELECT '{"k": 4}'::jsonb <@ '{"k": 4, "m": 5}', '[4, 9]'::jsonb <@ '[4]'
SELECT j ? 'k' FROM (VALUES ('{"k": null}'::jsonb), ('{"m": {"k": 1}}'), ('["k"]'), ('"k"'), (NULL)) t(j)
SELECT j ?| ARRAY['k', 'm'] FROM (VALUES ('{"m": 1}'::jsonb), ('{"z": 1}'), ('["k"]')) t(j)
SELECT j ?& ARRAY['k', 'm'] FROM (VALUES ('{"m": 1}'::jsonb), ('{"k": 1, "m": 2}'), ('["m", "k"]')) t(j)
SELECT a || b FROM (VALUES ('{"k": {"p": 1}, "m": 2}'::jsonb, '{"k": {"q": 3}}'::jsonb), ('[4]', '[4, 5]'), ('[4]', '"p"'), ('{"k": 1}', '7'), ('{}', NULL)) t(a, b)
SELECT '{"k": 1, "m": 2}'::jsonb - 'k', '{"k": 1}'::jsonb - 'z', '["p", "q", "p"]'::jsonb - 'p'
SELECT '{"k": 1, "m": 2, "n": 3}'::jsonb - ARRAY['k', 'n']
SELECT '[4, 5, 6]'::jsonb - 0, '[4, 5, 6]'::jsonb - -1, '[4]'::jsonb - 7 -- rare
SELECT '{"k": [4, {"m": 5}]}'::jsonb #- '{k,1,m}', '{"k": 1}'::jsonb #- '{z}' -- rare

-- Construction
SELECT to_json('a"ñ'::text)::text, to_json(4.50)::text, to_json(true)::text, to_json(ARRAY[4, NULL])::text, to_json(NULL::int)
SELECT to_jsonb('p'::text), to_jsonb(4), to_jsonb(0.5::float8), to_jsonb(ARRAY['p', 'q'])
SELECT to_jsonb(date '2024-02-29'), to_jsonb(timestamp '2024-02-29 07:08:09.5'), to_jsonb(timestamptz '2024-02-29 07:08+01'), to_jsonb(interval '36 hours')
SELECT to_jsonb(t) FROM (VALUES (4, 'p'), (5, NULL)) t(id, tag)
SELECT row_to_json(t)::text FROM (VALUES (4, 'p'), (5, NULL)) t(id, tag)
SELECT row_to_json(ROW(4, 'p')), row_to_json(ROW(4, 'p'), true)::text -- rare
SELECT array_to_json(ARRAY['p', NULL])::text, array_to_json('{}'::int[])::text
SELECT json_build_array(4, 'p', NULL, true, ARRAY[5])::text, json_build_array()::text
SELECT jsonb_build_array(4, 'p', NULL, '{"k": 1}'::jsonb), jsonb_build_array()
SELECT json_build_object('z', 4, 'b', NULL, 7, 'ñ')::text, json_build_object()::text
SELECT jsonb_build_object('id', id, 'info', jsonb_build_object('tag', tag), 'id', id + 1) FROM (VALUES (4, 'p'), (5, NULL)) t(id, tag)
SELECT json_object('{k,4,m,p}'), json_object('{k,m}', '{4,NULL}') -- rare
SELECT jsonb_object('{{k,4},{m,p}}'), jsonb_object(ARRAY['k'], ARRAY['4']) -- rare

-- Processing
SELECT value::text FROM json_array_elements('[4, "p", null, {"k":  1}]')
SELECT jsonb_array_elements('[4, "p", null, [5]]')
SELECT id, e ->> 'sku', (e ->> 'n')::int FROM (VALUES (1, '[{"sku": "K9", "n": 2}, {"sku": "M3"}]'::jsonb), (2, '[]'), (3, NULL)) t(id, j), jsonb_array_elements(j) e
SELECT * FROM jsonb_array_elements('["p", "q"]') WITH ORDINALITY AS t(e, n)
SELECT * FROM json_array_elements_text('["ñ", 4.50, null, [5,6]]')
SELECT id, tag FROM (VALUES (1, '{"t": ["p", null, 4]}'::jsonb), (2, '{}')) t(id, j) LEFT JOIN LATERAL jsonb_array_elements_text(j -> 't') AS e(tag) ON true
SELECT json_array_length(j::json), jsonb_array_length(j::jsonb) FROM (VALUES ('[4, [5, 6], null]'), ('[]'), (NULL)) t(j)
SELECT key, value::text FROM json_each('{"k": "p", "m": [4,5], "k": null}')
SELECT * FROM jsonb_each('{"k": "p", "m": [4,5], "k": null}')
SELECT * FROM json_each_text('{"k": "p", "m": [4,5], "n": null}')
SELECT id, e.key, e.value FROM (VALUES (1, '{"k": "p", "m": [4,5], "n": null}'::jsonb), (2, '{}')) t(id, j), jsonb_each_text(j) e
SELECT json_object_keys('{"z": 1, "b": {"c": 2}, "z": 3}')
SELECT k, count(*) FROM (VALUES ('{"z": 1, "b": 2}'::jsonb), ('{"z": null}'), ('{}')) t(j), jsonb_object_keys(j) k GROUP BY k
SELECT * FROM json_populate_record(NULL::record, '{"id": 4, "x": 1}') AS t(id int, tag text) -- rare
SELECT * FROM jsonb_populate_record(ROW(0, 'none'::text), '{"f1": 4}') AS t(f1 int, f2 text) -- rare
SELECT * FROM json_populate_recordset(NULL::record, '[{"id": 4}, {}]') AS t(id int) -- rare
SELECT * FROM jsonb_populate_recordset(NULL::record, '[{"id": 4}, {}]') AS t(id int) -- rare
SELECT * FROM json_to_record('{"id": 4, "tags": ["p"], "x": 1}') AS t(id int, tags text[], gone text) -- rare
SELECT * FROM jsonb_to_record('{"id": "4", "d": "2024-02-29"}') AS t(id int, d date) -- rare
SELECT * FROM json_to_recordset('[{"id": 4, "tag": "p"}, {"id": 5}]') AS t(id int, tag text) -- rare
SELECT * FROM jsonb_to_recordset('[{"id": 4, "price": 2.25}, {"id": null}]') AS t(id int, price numeric)
SELECT jsonb_set(j, '{k,0}', '"p"'), jsonb_set(j, '{m}', '7'), jsonb_set(j, '{m}', '7', false), jsonb_set(j, '{x,y}', '7'), jsonb_set(j, '{k,9}', '7'), jsonb_set(j, '{k}', NULL) FROM (VALUES ('{"k": [4, 5]}'::jsonb)) t(j)
SELECT jsonb_set_lax('{"k": 4}', '{k}', NULL), jsonb_set_lax('{"k": 4}', '{k}', NULL, true, 'delete_key') -- rare
SELECT jsonb_insert('[4, 5]', '{1}', '9'), jsonb_insert('[4, 5]', '{1}', '9', true), jsonb_insert('{}', '{k}', '9') -- rare
SELECT json_strip_nulls('{"k": null, "m": [null, {"n": null}]}')::text -- rare
SELECT jsonb_strip_nulls('{"k": null, "m": [null, {"n": null, "o": 4}]}')
SELECT jsonb_pretty('{"k": [4, {"m": null}], "e": {}, "f": []}'), jsonb_pretty('4')
SELECT json_typeof(j::json), jsonb_typeof(j::jsonb) FROM (VALUES ('{}'), (' []'), ('"4"'), ('-4.5'), ('false'), ('null'), (NULL)) t(j)

-- SQL/JSON paths
SELECT '{"k": [4, 9]}'::jsonb @? '$.k[*] ? (@ > 8)', '{}'::jsonb @? '$.k' -- rare
SELECT '{"k": 4}'::jsonb @@ '$.k == 4', '{"k": "p"}'::jsonb @@ '$.k > 4' -- rare
SELECT jsonb_path_exists('[4, 9]', '$[*] ? (@ > $n)', '{"n": 8}') -- rare
SELECT jsonb_path_match('{"k": 4}', 'exists($.k) && !($.k < 0)') -- rare
SELECT jsonb_path_query('{"o": [{"n": 4}, {"n": 9}]}', '$.o[*].n') -- rare
SELECT jsonb_path_query_array('[4, 5, 6, 7]', '$[1 to 2, last]') -- rare
SELECT jsonb_path_query_first('{"k": [4, 5]}', '$.k[*]'), jsonb_path_query_first('{}', 'strict $.k', '{}', true) -- rare
SELECT jsonb_path_exists_tz('"2024-02-29"', '$ ? (@.datetime() < "2024-03-01 00:00:00+00".datetime())') -- rare
SELECT jsonb_path_query_array('{"k": {"n": 4}, "m": 5}', '$.*'), jsonb_path_query_array('{"k": {"n": 4}}', 'strict $.**.n') -- rare
SELECT jsonb_path_query('{"n": 9}', '(-$.n * 2 + 1) % 5 - 6 / 4') -- rare
SELECT jsonb_path_query('[4, 5]', '$.size()'), jsonb_path_query('[4, 5]', '$.type()') -- rare
SELECT jsonb_path_query('"-4.5"', '$.double().abs().floor()'), jsonb_path_query('4.5', '$.ceiling()') -- rare
SELECT jsonb_path_query('{"k": 4}', '$.keyvalue().key') -- rare
SELECT jsonb_path_query_array('["Kelp", "reef"]', '$[*] ? (@ like_regex "^k" flag "i" || @ starts with "x")') -- rare
SELECT jsonb_path_query_array('[4, "p"]', '$[*] ? ((@ > 0) is unknown)') -- rare
