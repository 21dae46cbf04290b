-- Literals
SELECT 0, -17, +17, 007, 2147483648, -9223372036854775808
SELECT 9223372036854775808, 123456789012345678901234567890 + 1
SELECT 8.25, .75, 6., 0.000000000000000000125
SELECT 7e3, 2.5E-4, 1e+2 / 8
SELECT 'o''clock', '', 'back\slash', 'naïve 東京 😀'
SELECT E'tab\there', E'one\ntwo', E'it\'s', E'a\\b'
SELECT E'\x4b\113\u00f1\U0001F600' -- rare
SELECT U&'\00F1and\00FA', U&'*00E5r' UESCAPE '*' -- rare
SELECT $$can't \n$$, $q$has $$ inside$q$
SELECT B'0110'::text, X'2c'::text -- rare
SELECT TRUE, False, NULL
SELECT int '41', bigint '-41', numeric '4.10', double precision '4.5', text 'four', boolean 'on'
SELECT 3 /* outer /* inner */ outer */ + 4
SELECT CAST('58' AS integer), CAST(58 AS text), CAST(NULL AS date), CAST(5.8 AS double precision)
SELECT int4('58'), float8(58), text(58) -- rare
SELECT date(timestamp '2024-02-29 23:59:59'), date('2024-03-01'), date(timestamptz '2024-03-01 01:00+05')
SELECT 6::int2, 6::int4, 6::int8, 6.5::float4, 6.5::float8, 6.5::float, 6.55::decimal(3, 1), 't'::bool, 6::character varying
SELECT 0.1::float(24)::float8, 0.1::float(25) -- rare
SELECT pg_typeof(8)::text, pg_typeof(8000000000)::text, pg_typeof(8.5)::text, pg_typeof(8::real + 1)::text -- rare

-- Numbers
SELECT x::smallint, x::bigint, x::numeric, x::real, x::float8 FROM (VALUES (-32768), (0), (32767), (NULL)) t(x)
SELECT x::int FROM (VALUES (2147483647::bigint), (-2147483648), (NULL)) t(x)
SELECT 9007199254740993::float8, 16777217::real::float8, 9223372036854775807::numeric
SELECT x, x::int, x::bigint, x::smallint FROM (VALUES (0.5), (1.5), (2.5), (-2.5), (2.49), (NULL)) t(x)
SELECT x, x::int, x::bigint, x::smallint FROM (VALUES (0.5::float8), (1.5), (2.5), (-2.5), (2.7), (NULL)) t(x)
SELECT 2.5::real::int, 3.5::real::bigint, (-0.6)::real::smallint
SELECT x::numeric(6, 2), x::numeric(6) FROM (VALUES (1.005), (-1.005), (9999.994), (0.5), (NULL)) t(x)
SELECT 7351::numeric(4, -2), 0.00456::numeric(2, 4) -- rare
SELECT x::numeric FROM (VALUES (0.1::float8), (0.1::float8 + 0.2::float8), (1e15), (-2.5e-7), (NULL)) t(x)
SELECT x::numeric(10, 2) FROM (VALUES (2.675::float8), (1.005), (-0.125)) t(x)
SELECT 0.1::real::numeric, 1234567.9::real::numeric
SELECT 0.1::real::float8, 0.1::float8::real, 1.23456789::real, 1.234567890123456789::float8
SELECT x::text FROM (VALUES (-9223372036854775807), (0), (NULL)) t(x)
SELECT 4.50::text, (-0.05)::text, 1e3::text, 4::numeric(6, 2)::text, (1.5 * 2.50)::text, (1.5 + 2.50)::text
SELECT x::text FROM (VALUES (4.5), (4.500), (4)) t(x) -- differs
SELECT x::text FROM (VALUES (4::float8), (0.1), (1e14), (1e15), (0.0001), (0.00001), (-1.5e300)) t(x)
SELECT x::text FROM (VALUES (4::real), (0.1), (100000), (1000000), (1.5e-7)) t(x)
SELECT s::int, s::bigint, s::smallint FROM (VALUES ('64'), (' -64 '), ('+064'), (NULL)) t(s)
SELECT s::numeric FROM (VALUES ('6.40'), (' -.125 '), ('6e3'), ('0.123456789012'), (NULL)) t(s)
SELECT s::numeric(8, 2) FROM (VALUES ('6.405'), ('-6.405'), ('1e2')) t(s)
SELECT s::float8, s::real FROM (VALUES ('6.5'), (' -1E3 '), ('.25'), (NULL)) t(s)
SELECT s::float8::text FROM (VALUES ('nan'), ('inf'), ('-Infinity')) t(s) -- rare
SELECT 'NaN'::numeric::text, 'Infinity'::numeric::text -- rare
SELECT (10::numeric ^ 45 + 1)::text -- rare
SELECT 1234.5::money::numeric -- rare

-- Text and boolean
SELECT s::varchar(4), s::varchar FROM (VALUES ('harbour'), ('ñandúes'), ('ab  '), (''), (NULL)) t(s)
SELECT 987654::varchar(3), date '2024-02-29'::varchar(7), true::varchar(2)
SELECT s::boolean FROM (VALUES ('t'), ('TRUE'), ('yes'), ('y'), ('on'), ('1'), (' f '), ('No'), ('off'), ('0'), ('fal'), (NULL)) t(s)
SELECT b::text FROM (VALUES (true), (false), (NULL)) t(b)
SELECT b::int FROM (VALUES (true), (false), (NULL)) t(b)
SELECT x::boolean FROM (VALUES (0), (1), (-8), (NULL)) t(x)
SELECT '{3F2504E0-4F89-41D3-9A0C-0305E82C3301}'::uuid::text -- rare
SELECT 'ké'::bytea::text -- rare

-- Dates and times
SELECT s::date FROM (VALUES ('2024-02-29'), ('0001-01-01'), ('9999-12-31'), (' 2024-3-5 '), (NULL)) t(s)
SELECT s::date FROM (VALUES ('2024-02-29 23:30:00'), ('2024-02-29T23:30:00-08:00')) t(s)
SELECT date '20240229', date '2024/02/29'
SELECT date '03/04/2024', date '3-4-24'
SELECT date 'March 4, 2024', date '4 Mar 2024', date '04-MAR-2024'
SELECT s::date FROM (VALUES ('20240229'), ('03/04/2024'), ('Mar 4 2024')) t(s)
SELECT date '2024.060', date 'J2460370' -- rare
SELECT date '0044-03-15 BC'::text, date '12000-01-01'::text -- rare
SELECT date 'epoch', timestamp 'epoch'
SELECT date 'infinity' > date '9999-12-31', timestamp '-infinity'::text -- rare
SELECT date 'today' = current_date, date 'tomorrow' - date 'yesterday', timestamptz 'now' = now()
SELECT d::text FROM (VALUES (date '2024-02-29'), ('0001-01-01'), ('9999-12-31'), (NULL)) t(d)
SELECT d::timestamp, d::timestamptz FROM (VALUES (date '2024-02-29'), ('0001-01-01'), ('9999-12-31'), (NULL)) t(d)
SELECT s::time FROM (VALUES ('07:08'), ('7:08:09'), ('23:59:59.999999'), (NULL)) t(s)
SELECT time '7:08 PM', time '12:00 am', time '190809'
SELECT time '24:00'::text, time 'allballs', time '07:08:09+02' -- rare
SELECT x::text FROM (VALUES (time '07:08'), ('07:08:09.120')) t(x)
SELECT time '07:08:09.5'::time(0), time '07:08:09.1256'::time(3) -- rare
SELECT time '07:08:09'::interval, interval '31 hours 5 minutes'::time -- rare
SELECT timetz '07:08:09+05:30'::text, timetz '07:08:09-03'::time -- rare
SELECT s::timestamp FROM (VALUES ('2024-02-29'), ('2024-02-29 07:08'), ('2024-02-29T07:08:09.123456'), ('0001-01-01 00:00:00'), ('9999-12-31 23:59:59'), (NULL)) t(s)
SELECT s::timestamp FROM (VALUES ('2024-02-29 07:08:09+05'), ('2024-02-29T07:08:09Z')) t(s)
SELECT timestamp '2024-02-29 24:00:00', timestamp '2016-12-31 23:59:60', timestamp '2024-02-29 07:08:09.1234567' -- rare
SELECT timestamp 'Feb 29 2024 7:08 PM', timestamp '20240229T190809' -- rare
SELECT timestamp without time zone '2024-02-29 07:08', timestamp with time zone '2024-02-29 07:08-04'
SELECT s::timestamptz FROM (VALUES ('2024-02-29'), ('2024-02-29 07:08:09+05:30'), ('2024-02-29T07:08:09.5Z'), ('2024-02-29 22:00 -0800'), ('2024-02-29 07:08 UTC'), (NULL)) t(s)
SELECT timestamptz '2024-07-01 12:00 Europe/Lisbon', timestamptz '2024-03-10 02:30 America/Chicago', timestamptz '2024-11-03 01:30 America/Chicago'
SELECT timestamptz '2024-07-01 12:00 EST', timestamptz '2024-07-01 12:00 CEST'
SELECT ts::text FROM (VALUES (timestamp '2024-02-29 07:08'), ('2024-02-29 07:08:09.250'), ('0001-01-01'), (NULL)) t(ts)
SELECT ts::text FROM (VALUES (timestamptz '2024-02-29 07:08+09'), ('2024-02-29 07:08:09.000025Z'), (NULL)) t(ts)
SELECT ts::date, ts::time, ts::timestamptz FROM (VALUES (timestamp '2024-02-29 23:59:59.999'), ('1969-12-31 18:00'), (NULL)) t(ts)
SELECT ts::date, ts::time, ts::timestamp FROM (VALUES (timestamptz '2024-03-01 01:00+09'), ('1969-12-31 18:00Z'), (NULL)) t(ts)
SELECT ts::timestamp(0), ts::timestamp(2), ts::timestamptz(3) FROM (VALUES (timestamp '2024-12-31 23:59:59.5'), ('2024-06-01 01:02:03.4567'), ('1999-06-01 01:02:03.5')) t(ts)

-- Intervals
SELECT interval '5 days', interval '2 weeks', interval '14 months', interval '90 minutes', interval '1 year 2 mons 3 days 04:05:06.5'
SELECT interval '3h 20m', interval '45 sec', interval '2 hrs', interval '250 ms', interval '4d', interval '6 yr', interval '1day'
SELECT interval '1.5 days', interval '0.5 months', interval '1.25 years', interval '2.5 weeks'
SELECT interval '-2 days +5 hours', interval '3 days 2 hours ago', interval '-01:30', interval '100:00:00', interval '75'
SELECT interval '7' day, interval '3' month, interval '2' year, interval '36' hour, interval '15' minute, interval '2.5' second
SELECT interval '3-7' year to month, interval '2 05:06:07' day to second, interval '2 05:06:07' day to hour, interval '05:06' minute to second -- rare
SELECT interval 'P2Y3M9DT4H30M', interval 'PT45S', interval 'P3W'
SELECT interval '2 decades', interval '1 century', interval '@ 1 millennium', interval '1.2345 s'::interval(2) -- rare
SELECT s::interval FROM (VALUES ('9 days'), ('01:15:00'), ('1 mon -2 days'), (NULL)) t(s)
SELECT (n || ' days')::interval FROM (VALUES (0), (-3), (45), (NULL)) t(n)
SELECT i::text FROM (VALUES (interval '0'), ('1 day'), ('-1 day'), ('26 months'), ('30 hours'), ('-1 mon 2 days -00:00:01.5'), (NULL)) t(i)

-- JSON and arrays
SELECT s::json::text FROM (VALUES ('{"z": 1,  "b":2, "z":3}'), (' [1.50] '), ('null'), (NULL)) t(s)
SELECT s::jsonb::text FROM (VALUES ('{"zz": 1,  "b":2, "zz":3, "aaa":{}}'), (' [1.50,1e2] '), ('"\u00f1"'), ('null'), (NULL)) t(s)
SELECT '{"z":1,"b":2}'::json::jsonb::text, '{"z":1,"b":2}'::jsonb::json::text
SELECT json '{"k": [4]}', jsonb '{"k": [4]}'
SELECT '41'::jsonb::int, '4.5'::jsonb::bigint, '4.25'::jsonb::numeric, '4.25'::jsonb::float8
SELECT 'true'::jsonb::boolean, ('{"k": false}'::jsonb -> 'k')::boolean
SELECT '{8,-9,NULL}'::int[], '{}'::int[], '{ 8 , 9 }'::bigint[]
SELECT '{fig,"two words","",NULL,"NULL","q\"t"}'::text[]
SELECT s::int[] FROM (VALUES ('{8,9}'), ('{}'), (NULL)) t(s)
SELECT ARRAY['8', '9', NULL]::int[], ARRAY[8, 9]::text[], ARRAY[0.5, 2.5]::int[], ARRAY[8, 9]::float8[]
SELECT ARRAY['2024-02-29']::date[], '{t,no}'::boolean[], '{1.25}'::numeric[], ARRAY['harbour']::varchar(3)[]
SELECT ARRAY[8, NULL]::text, ARRAY['a b', '', 'null', 'x,y', 'ñ', NULL]::text, ARRAY[true, false]::text
SELECT CAST('{8}' AS integer ARRAY) -- rare
SELECT ROW(8, 'a b', NULL)::text -- rare
