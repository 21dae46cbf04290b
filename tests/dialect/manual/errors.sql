-- PostgreSQL rejects each of these for its values, so any answer is wrong.

-- Arithmetic
SELECT 8 / x FROM (VALUES (2), (0)) t(x)
SELECT 8.5 / x FROM (VALUES (2.0), (0.0)) t(x)
SELECT 8 / x FROM (VALUES (2::float8), (0)) t(x) -- differs
SELECT 0::float8 / 0 -- differs
SELECT 8 % x FROM (VALUES (0)) t(x)
SELECT mod(8.5, 0)
SELECT div(8, 0)
SELECT sum(x) / count(*) FILTER (WHERE x > 9) FROM (VALUES (4)) t(x)
SELECT x + 1 FROM (VALUES (2147483647)) t(x) -- differs
SELECT x * x FROM (VALUES (50000)) t(x) -- differs
SELECT x + x FROM (VALUES (20000::smallint)) t(x)
SELECT x + 1 FROM (VALUES (9223372036854775807)) t(x)
SELECT x - 2 FROM (VALUES (-9223372036854775807)) t(x)
SELECT x * x FROM (VALUES (4000000000)) t(x)
SELECT -x FROM (VALUES (-2147483648)) t(x) -- differs
SELECT abs(x) FROM (VALUES (-2147483648)) t(x) -- differs
SELECT x / -1 FROM (VALUES (-2147483648)) t(x) -- differs
SELECT x * 100 FROM (VALUES (1e307::float8)) t(x) -- differs
SELECT x * x FROM (VALUES (1e-200::float8)) t(x) -- differs
SELECT sum(x) FROM (VALUES (1e308::float8), (1e308)) t(x) -- differs
SELECT sqrt(x) FROM (VALUES (-4)) t(x)
SELECT ln(x) FROM (VALUES (0)) t(x)
SELECT ln(x) FROM (VALUES (-2.5)) t(x)
SELECT log(x) FROM (VALUES (0)) t(x)
SELECT log(1, 8)
SELECT power(x, -1) FROM (VALUES (0)) t(x)
SELECT power(x, 0.5) FROM (VALUES (-4::float8)) t(x)
SELECT power(x, 400) FROM (VALUES (10)) t(x)
SELECT exp(x) FROM (VALUES (800)) t(x)
SELECT acos(x) FROM (VALUES (1.0000001::float8)) t(x)
SELECT asin(-2)
SELECT factorial(-3) -- rare
SELECT width_bucket(4, 0, 10, 0)
SELECT width_bucket(4, 5, 5, 3)

-- Casts
SELECT s::int FROM (VALUES ('8'), ('eight')) t(s)
SELECT s::int FROM (VALUES ('')) t(s)
SELECT s::int FROM (VALUES ('8.0')) t(s)
SELECT '8e2'::bigint
SELECT '2147483648'::int
SELECT x::int FROM (VALUES (3000000000)) t(x)
SELECT x::smallint FROM (VALUES (32768)) t(x)
SELECT 2147483647.5::int
SELECT x::bigint FROM (VALUES (1e19::float8)) t(x)
SELECT 'NaN'::float8::int
SELECT x::numeric(4, 2) FROM (VALUES (99.995)) t(x)
SELECT s::numeric FROM (VALUES ('1,200.50')) t(s)
SELECT s::numeric FROM (VALUES ('')) t(s)
SELECT s::float8 FROM (VALUES ('4.5kg')) t(s)
SELECT s::float8 FROM (VALUES ('1e400')) t(s)
SELECT x::real FROM (VALUES (1e50::float8)) t(x)
SELECT s::boolean FROM (VALUES ('maybe')) t(s)
SELECT 'o'::boolean
SELECT x = 'four' FROM (VALUES (4)) t(x)
SELECT x > '4.5' FROM (VALUES (4)) t(x)
SELECT coalesce(x, 'none') FROM (VALUES (4)) t(x)
SELECT '{4,p}'::int[]
SELECT '{4,5'::int[]
SELECT 'not-a-uuid'::uuid

-- Dates and times
SELECT date '2023-02-29'
SELECT s::date FROM (VALUES ('2024-04-31')) t(s)
SELECT s::date FROM (VALUES ('29/02/2024')) t(s)
SELECT s::date FROM (VALUES ('')) t(s)
SELECT date '0000-06-01'
SELECT s::timestamp FROM (VALUES ('2024-02-29 25:00')) t(s)
SELECT s::timestamptz FROM (VALUES ('1709190489')) t(s)
SELECT time '07:61'
SELECT interval '3 fortnights'
SELECT date '2024-02-29' + 2147483647
SELECT timestamp '2024-02-29' + interval '300000 years'
SELECT interval '1 day' / 0
SELECT interval '2000000000 days' * 2 -- rare
SELECT make_date(2023, 2, d) FROM (VALUES (29)) t(d)
SELECT make_date(0, 1, 1)
SELECT make_time(7, 60, 0)
SELECT make_timestamp(2024, 13, 1, 0, 0, 0)
SELECT to_timestamp(1e16)
SELECT to_date('2023-02-29', 'YYYY-MM-DD')
SELECT to_date('13/13/2024', 'MM/DD/YYYY')
SELECT to_date('9 Sxp 2023', 'DD Mon YYYY')
SELECT to_timestamp('2024-02-29 19:08', 'YYYY-MM-DD HH:MI')
SELECT to_number('none', '9999')
SELECT to_char(interval '3 days', 'Day') -- rare
SELECT date_trunc('fortnight', timestamp '2024-02-29')
SELECT extract(hour FROM date '2024-02-29')
SELECT extract(dow FROM interval '3 days')
SELECT date_bin('1 month', timestamp '2024-02-29', timestamp '2024-01-01') -- differs
SELECT date_bin('0 minutes', timestamp '2024-02-29', timestamp '2024-01-01')
SELECT (timestamptz '2024-02-29 07:00Z' AT TIME ZONE 'Europe/Atlantis')::text

-- Text
SELECT substring('kelp' FROM 2 FOR n) FROM (VALUES (-1)) t(n)
SELECT substr('kelp', 2, -1)
SELECT split_part('p,q', ',', 0)
SELECT chr(0)
SELECT chr(1114112) -- rare
SELECT format('%s and %s', 'p')
SELECT format('%d', 4)
SELECT 'kelp' LIKE 'ke\'
SELECT 'kelp' ~ '(ke'
SELECT 'kelp' ~ '\p{L}' -- differs
SELECT regexp_replace('kelp', 'e', 'a', 'z')
SELECT regexp_match('kelp', 'e', 'g')
SELECT regexp_count('kelp', 'e', 0)
SELECT decode('xyz', 'hex') -- rare

-- JSON and arrays
SELECT s::jsonb FROM (VALUES ('{k: 4}')) t(s)
SELECT s::json ->> 'k' FROM (VALUES ('{"k": 4,}')) t(s)
SELECT ('{"k": "p"}'::jsonb ->> 'k')::int
SELECT ('{"k": "4"}'::jsonb -> 'k')::int
SELECT jsonb_array_length('{"k": 4}')
SELECT jsonb_array_elements('4')
SELECT * FROM jsonb_each('[4]')
SELECT jsonb_object_keys('[4]')
SELECT jsonb_build_object(k, 4) FROM (VALUES (NULL::text)) t(k)
SELECT jsonb_object_agg(k, 4) FROM (VALUES ('p'), (NULL)) t(k)
SELECT '4'::jsonb - 'k'
SELECT ARRAY[ARRAY[4], ARRAY[5, 6]] -- differs
SELECT trim_array(ARRAY[4], 2) -- rare

-- Queries
SELECT (SELECT n FROM generate_series(1, 2) n)
SELECT (SELECT amt FROM (VALUES (1, 30), (1, 50)) o(id, amt) WHERE o.id = c.id) FROM (VALUES (1), (2)) c(id)
SELECT x FROM (VALUES (4)) t(x) WHERE x = (SELECT 4 UNION ALL SELECT 4)
SELECT 4 LIMIT -1
SELECT 4 OFFSET -1
SELECT * FROM generate_series(1, 5, 0)
SELECT * FROM generate_series(timestamp '2024-01-01', timestamp '2024-01-02', interval '0')
SELECT ntile(0) OVER (ORDER BY n) FROM generate_series(1, 2) n
SELECT nth_value(n, 0) OVER (ORDER BY n) FROM generate_series(1, 2) n
SELECT sum(n) OVER (ORDER BY n ROWS -1 PRECEDING) FROM generate_series(1, 2) n
SELECT percentile_cont(50) WITHIN GROUP (ORDER BY n) FROM generate_series(1, 2) n
SELECT percentile_disc(-0.1) WITHIN GROUP (ORDER BY n) FROM generate_series(1, 2) n
