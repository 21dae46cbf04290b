-- Queries in the shape of faults reported in DataFusion's tracker. Each must give PostgreSQL's
-- answer or be refused. A number names an issue or a pull request. One query a line.

-- apache/datafusion#24246: simplification forgets that an operand may be null
SELECT id, k IN (0, 3) AND k IN (2, 4) AS neither, k NOT IN (0, 3) OR k NOT IN (2, 4) AS either FROM a
SELECT id FROM a WHERE k NOT IN (0, 1, 5, 6) OR k NOT IN (2, 3, 7, 8)
SELECT id, k IN (0, 1, 2, NULL) AND k IN (2, 3, 4, 5) AS common, k IN (0, 1, 2, 3) AND k NOT IN (3, 4, 5, NULL) AS rest FROM a
SELECT id, power(k::float8, 0) AS one, k # k AS zero, (k # id) # k AS same FROM a
SELECT id, log((k + 2)::numeric, 1) = 0 AS zero FROM a
-- apache/datafusion#24379: a pattern that matches everything is false for null
SELECT id, s ~ '.*' AS hit FROM a
SELECT id FROM a WHERE NOT (s ~ '.*')
-- apache/datafusion#24665: a minus sign is simplified as if it flipped the bits
SELECT id, id & (-id) AS low, (-id) | id AS high, -(id & 6) AS masked FROM a
-- apache/datafusion#25143: a boolean CASE becomes AND and OR, so a guarded branch runs
SELECT id, CASE WHEN k <> 0 THEN 12 / k > 3 ELSE false END AS large FROM a
SELECT id FROM a WHERE CASE WHEN k = 0 THEN true WHEN 12 / k > 3 THEN false ELSE true END
-- apache/datafusion#25477: COALESCE draws a volatile operand twice
SELECT count(coalesce(CASE WHEN random() < 0.5 THEN i END, i)) AS filled FROM generate_series(1, 400) AS g(i)
-- apache/datafusion#23095: a rounding cast is taken off a column that is compared with a constant
SELECT v FROM (VALUES (7.126::numeric(9,3)), (7.134::numeric(9,3)), (7.2::numeric(9,3))) AS t(v) WHERE v::numeric(9,2) = 7.13::numeric(9,2)
SELECT id, d::numeric(12,0) = 1::numeric(12,0) AS one, d::bigint > 0 AS positive FROM a
-- apache/datafusion#25095: unwrapping a cast to a zoned time loses the offset
SELECT t FROM (VALUES (TIMESTAMP '2031-05-04 09:00:00'), (TIMESTAMP '2031-05-04 00:00:00')) AS v(t) WHERE t AT TIME ZONE 'Asia/Tokyo' = TIMESTAMPTZ '2031-05-04 00:00:00+00'
SELECT id, ts AT TIME ZONE 'Asia/Tokyo' >= day AS later FROM a
-- apache/datafusion#25135: comparing a year with a distant one gives null
SELECT count(*) AS c FROM (VALUES (TIMESTAMP '2011-02-03 04:05:06'), (TIMESTAMP '1987-11-12 00:00:00')) AS v(t) WHERE extract(year FROM t) <= 5000
SELECT id, extract(year FROM ts AT TIME ZONE 'Asia/Tokyo') > 1200 AS modern FROM a
-- apache/datafusion#4072: a literal with a point is a float, and misses an equal decimal
SELECT v FROM (VALUES ('8.2'::numeric(30,15)), ('16.4'::numeric(30,15)), ('4.1'::numeric(30,15))) AS t(v) WHERE v = 16.4 OR v = 4.1
-- apache/datafusion#3480: a decimal times a literal with a point becomes a float
SELECT id, d * 1.1 AS raised, d * 0.1 * 3 = d * 0.3 AS same FROM a
-- apache/datafusion#16406: decimal products overflow without an error
SELECT sum(p * q) AS total FROM (VALUES ('4000000000000000'::numeric(38,10), '3'::numeric(38,10)), ('900000000000000000'::numeric(38,10), '1'::numeric(38,10)), ('900000000000000000'::numeric(38,10), '1'::numeric(38,10))) AS t(p, q)
-- apache/datafusion#19921: rounding a decimal loses the carried digit
SELECT round(v) AS whole, round(v, 1) AS tenth FROM (VALUES (99.96::numeric(4,2)), (-99.96::numeric(4,2))) AS t(v)
-- apache/datafusion#20640: floor and ceil of a decimal have no room for a carry
SELECT floor(v) AS down, ceil(v) AS up FROM (VALUES (99.5::numeric(3,1)), (-99.5::numeric(3,1))) AS t(v)
-- apache/datafusion#22826: the two zeros of a float count as different values
SELECT count(DISTINCT v) AS kinds, count(*) AS c FROM (VALUES ('-0'::float8), ('0'::float8), (2::float8)) AS t(v)
SELECT i, rank() OVER (ORDER BY v) AS place, count(*) OVER (PARTITION BY v) AS peers FROM (VALUES (1, '0'::float8), (2, '-0'::float8), (3, 2::float8)) AS t(i, v)
SELECT i FROM (VALUES (1, '0'::float8), (2, '-0'::float8), (3, '0'::float8)) AS t(i, v) ORDER BY v, i
SELECT count(*) AS c FROM (VALUES (1, '0'::float8), (1, '-0'::float8)) AS t(i, v) GROUP BY i, ARRAY[v]
-- apache/datafusion#25186: a long IN list tells the two zeros apart
SELECT i, v IN (0, 11, 12, 13, 14) AS listed, v NOT IN (0, 11, 12, 13, 14) AS absent FROM (VALUES (1, '-0'::float8), (2, '0'::float8), (3, 5::float8)) AS t(i, v)
-- apache/datafusion#8468: intervals are compared field by field
SELECT i, v > INTERVAL '1 month' AS longer, v = INTERVAL '2 days' AS two FROM (VALUES (1, INTERVAL '45 days'), (2, INTERVAL '48 hours')) AS t(i, v)
SELECT i FROM (VALUES (1, INTERVAL '1 month'), (2, INTERVAL '45 days'), (3, INTERVAL '2000 hours')) AS t(i, v) ORDER BY v
-- apache/datafusion#25165: AT TIME ZONE leaves a zoned time zoned
SELECT (TIMESTAMPTZ '2031-08-09 22:30:00+00' AT TIME ZONE 'Asia/Tokyo')::timestamp AS clock
SELECT id, (ts AT TIME ZONE 'America/Lima')::timestamp AS clock FROM a
-- apache/datafusion#25175: an offset written as a zone name has the opposite sign
SELECT extract(epoch FROM TIMESTAMP '2031-01-02 03:00:00' AT TIME ZONE '+02:00')::bigint AS seconds
-- apache/datafusion#12226: times after 2262 do not fit in nanoseconds
SELECT date_trunc('month', t) AS month, t > DATE '2500-01-01' AS later FROM (VALUES (TIMESTAMP '8888-07-06 05:04:03')) AS v(t)
-- apache/datafusion#24632: to_timestamp of text fails on its own result type
SELECT to_timestamp(v, 'YYYY-MM-DD') AS parsed FROM (VALUES ('2031-04-05'), (NULL)) AS t(v)
-- apache/datafusion#23692: IS DISTINCT FROM takes the following AND into its operand
SELECT id FROM a WHERE flag IS DISTINCT FROM true AND k > 1
SELECT a.id AS l, b.id AS r FROM a JOIN b ON a.k IS NOT DISTINCT FROM b.k AND a.flag IS NOT DISTINCT FROM b.flag
-- apache/datafusion#21054: a null field of a row in an IN list counts as a mismatch
SELECT id, (id, k) IN ((id, 2), (0, 0)) AS listed, (k, 1) = (2, 1) AS same FROM a
-- apache/datafusion#22102: ANY over an array ignores its null elements
SELECT id, k = ANY (ARRAY[1, NULL]) AS listed, k <> ALL (ARRAY[1, NULL]) AS absent FROM a
SELECT id, k = ANY (pair) AS listed FROM (SELECT id, k, ARRAY[1, nullif(id, id)] AS pair FROM a WHERE id > 0 OFFSET 0) AS t
-- apache/datafusion#24152: a null argument of regexp_count is taken for a default
SELECT id, regexp_count(s, 'e') AS hits, regexp_count('geese', 'e', k + 1) AS later FROM a
-- apache/datafusion#24987: regexp_replace rejects empty flags
SELECT id, regexp_replace(s, 'e', '#', '') AS changed FROM a
-- apache/datafusion#25189: an alternation takes its first branch, not its longest
SELECT regexp_replace('sunset', 'sun|suns', '-') AS changed
-- apache/datafusion#22881: the merged key of an outer join is read from the left side only
SELECT id FROM (SELECT id FROM a WHERE id % 2 = 0) AS l FULL JOIN (SELECT id FROM b) AS r USING (id)
SELECT k, count(*) AS c FROM (SELECT k FROM a WHERE k < 2) AS l NATURAL RIGHT JOIN (SELECT k FROM b) AS r GROUP BY k
-- apache/datafusion#12955: INTERSECT ALL does not count copies
SELECT k FROM a INTERSECT ALL SELECT k FROM b
-- apache/datafusion#12956: EXCEPT ALL does not count copies
SELECT k FROM a EXCEPT ALL SELECT k FROM b

-- apache/datafusion#25336: NOT IN overlooks a correlation that is not an equality
SELECT id FROM a WHERE k NOT IN (SELECT b.k FROM b WHERE b.id > a.id + 3)
SELECT id FROM a WHERE k NOT IN (SELECT b.k FROM b WHERE b.id < a.id) OR id = 2
-- apache/datafusion#25347: a correlated NOT IN overlooks nulls in the subquery
SELECT id FROM a WHERE 9 NOT IN (SELECT b.k FROM b WHERE b.id = a.id)
SELECT id FROM a WHERE id NOT IN (SELECT b.k FROM b WHERE b.flag = a.flag)
-- apache/datafusion#25340: a constant is NOT IN a subquery that holds a null
SELECT id FROM a WHERE 9 NOT IN (SELECT k FROM a)
-- apache/datafusion#25473: a null constant is NOT IN a subquery that holds no null
SELECT id FROM a WHERE NULL::bigint NOT IN (SELECT i FROM generate_series(4, 6) AS g(i))
-- apache/datafusion#21309: a mark join has no unknown
SELECT id FROM a WHERE (k IN (SELECT k FROM b WHERE k > 2)) IS NULL
SELECT id FROM a WHERE id = 1 OR id NOT IN (SELECT k FROM a)
-- apache/datafusion#10583: NOT IN becomes a plain anti join
SELECT id FROM a WHERE (k NOT IN (SELECT k FROM b WHERE k < 2)) = true
-- apache/datafusion#24960: a correlated aggregate over no rows gives no row
SELECT id FROM a WHERE EXISTS (SELECT max(b.id) FROM b WHERE b.id = a.id)
SELECT id FROM a WHERE 0 IN (SELECT count(*) FROM b WHERE b.id = a.id)
-- apache/datafusion#25519: a correlated ROLLUP loses its total
SELECT id FROM a WHERE EXISTS (SELECT 1 FROM b WHERE b.id = a.id GROUP BY ROLLUP (b.k))
-- apache/datafusion#25507: a correlation is lifted out of the nullable side of a join
SELECT id FROM a WHERE EXISTS (SELECT 1 FROM b LEFT JOIN (SELECT * FROM b AS c WHERE c.k = a.k) AS r ON r.id = b.id WHERE r.id IS NULL)
-- apache/datafusion#25283: a correlated EXISTS loses its OFFSET
SELECT id FROM a WHERE EXISTS (SELECT 1 FROM b WHERE b.k = a.k OFFSET 2)
-- apache/datafusion#25284: a correlated EXISTS loses the LIMIT of an uncorrelated part
SELECT id FROM a WHERE EXISTS (SELECT 1 FROM (SELECT id FROM b WHERE b.k = a.k) AS l JOIN (SELECT id FROM b ORDER BY id LIMIT 2 OFFSET 1) AS r ON l.id = r.id)
-- apache/datafusion#25258: ANY and ALL over the outer table compare a column with itself
SELECT id FROM a WHERE id > ALL (SELECT id FROM a WHERE id < 9)
SELECT id FROM a WHERE id = ANY (SELECT id FROM a WHERE k = 2)
-- apache/datafusion#24513: a scalar subquery without rows is believed not to be null
SELECT (SELECT 7 FROM b WHERE k = 99) IS NULL AS missing
-- apache/datafusion#16134: a scalar subquery of several rows multiplies the outer ones
SELECT id, CASE WHEN id < -100000 THEN (SELECT id FROM b) END AS never FROM a

-- apache/datafusion#23626: DISTINCT trusts a key that is no longer unique
SELECT DISTINCT g.k FROM (SELECT k FROM a GROUP BY k) AS g LEFT JOIN b ON b.k = g.k
SELECT DISTINCT k FROM (SELECT k, unnest(ids) AS member FROM (SELECT k, array_agg(id) AS ids FROM a GROUP BY k) AS g) AS u
-- apache/datafusion#24686: of two equal projections in a row, one is dropped
WITH p AS (SELECT id * 2 AS id FROM a), q AS (SELECT id * 2 AS id FROM p), r AS (SELECT id * 2 AS id FROM q) SELECT id * 2 AS id FROM r
SELECT id - 3 AS id FROM (SELECT id - 3 AS id FROM (SELECT id - 3 AS id FROM (SELECT id - 3 AS id FROM a) AS t) AS t) AS t
-- apache/datafusion#25414: moving a field access down drops a column computed under its old name
SELECT id, doc ->> 'name' AS name, tags[1] AS tag FROM (SELECT -id AS id, doc, tags FROM a WHERE k > 0) AS t
-- apache/datafusion#24678: moving a field access down draws a volatile value again
SELECT count(*) AS c FROM (SELECT ARRAY[random()] AS r FROM a) AS t WHERE r[1] <> r[1]
-- apache/datafusion#25415: a filter on a volatile group key draws it again
SELECT heads FROM (SELECT random() < 0.5 AS heads, count(*) AS c FROM generate_series(1, 400) AS g(i) GROUP BY 1) AS t WHERE heads
-- apache/datafusion#15734: grouping no rows by a constant gives a row
SELECT 'all' AS label, count(*) AS c FROM a WHERE k = 99 GROUP BY 1
-- apache/datafusion#21570: a ROLLUP of no rows has no total
SELECT k, count(*) AS c FROM a WHERE k = 99 GROUP BY ROLLUP (k)
SELECT k, flag, sum(id) AS total FROM a WHERE false GROUP BY CUBE (k, flag)
-- apache/datafusion#5672: repeated grouping sets are merged
SELECT k, count(*) AS c FROM a GROUP BY GROUPING SETS ((k), (), (k), ())
SELECT k, count(*) AS c FROM a GROUP BY ROLLUP (k, k)
-- apache/datafusion#11275: the rows of a nested loop join depend on the columns selected
SELECT c.flag AS l, b.flag AS r FROM a, b, b AS c WHERE c.flag IS DISTINCT FROM a.flag
-- apache/datafusion#4844: reordering joins loses a condition
SELECT count(*) AS c FROM a JOIN b ON a.k = b.k AND a.id > b.id CROSS JOIN b AS c WHERE c.id = a.id

-- apache/datafusion#25232: a filter on an integer quotient makes its column look constant
SELECT id FROM a WHERE id / 4::int = 2::int ORDER BY id DESC
SELECT id FROM a WHERE id / 4::int = 2::int ORDER BY id
SELECT count(*) AS c FROM a WHERE id / 4::int = 2::int GROUP BY id
-- apache/datafusion#25523: a filter on a lossy cast makes its column look constant
SELECT v FROM (VALUES (6.1::float8), (6.3::float8), (6.2::float8), (9::float8)) AS t(v) WHERE v::int = 6::int ORDER BY v DESC
-- apache/datafusion#25506: the time of day is believed to rise with the timestamp
SELECT t::time AS clock FROM (SELECT t FROM (VALUES (TIMESTAMP '2031-03-04 21:00:00'), (TIMESTAMP '2031-03-05 02:00:00'), (TIMESTAMP '2031-03-06 11:00:00')) AS v(t) ORDER BY t LIMIT 9) AS u ORDER BY clock
-- apache/datafusion#25353: date_trunc is believed to keep order where clocks go back
SELECT date_trunc('day', t AT TIME ZONE 'America/St_Johns')::timestamp AS local FROM (SELECT t FROM (VALUES (TIMESTAMPTZ '2005-10-30 02:30:30+00'), (TIMESTAMPTZ '2005-10-30 02:45:00+00')) AS v(t) ORDER BY t LIMIT 9) AS u ORDER BY local
-- apache/datafusion#9832: a cast is believed to keep order
SELECT id::text AS label FROM (SELECT id FROM a ORDER BY id LIMIT 20) AS t ORDER BY label
-- apache/datafusion#24683: negation is believed to reverse every order
SELECT -v AS negated FROM (SELECT v FROM (VALUES ('NaN'::float8), (3::float8), (-8::float8)) AS t(v) ORDER BY v DESC LIMIT 9) AS u ORDER BY negated
SELECT -k AS negated FROM (SELECT k FROM a ORDER BY k DESC LIMIT 99) AS t ORDER BY negated
-- apache/datafusion#24208: AND and OR of sorted inputs are believed sorted, despite nulls
SELECT k > 2 OR j > 3 AS either FROM (SELECT k, row_number() OVER (ORDER BY k NULLS FIRST) AS j FROM a) AS t ORDER BY either NULLS FIRST
SELECT v > 5 OR j > 3 AS either FROM (SELECT v, row_number() OVER (ORDER BY v) AS j FROM (VALUES (1), (7), (NULL), (NULL)) AS w(v)) AS t ORDER BY either
-- apache/datafusion#11596: the order of an expression ignores where its inputs keep nulls
SELECT k + j AS total FROM (SELECT k, row_number() OVER (ORDER BY k NULLS FIRST) AS j FROM a) AS t ORDER BY total
-- apache/datafusion#25052: a join claims the order of both its inputs
SELECT l.k, r.id FROM (SELECT k FROM a ORDER BY k LIMIT 25) AS l JOIN (SELECT k, id FROM b ORDER BY id LIMIT 10) AS r ON l.k = r.k ORDER BY l.k, r.id
SELECT l.k, r.id FROM (SELECT k, id FROM b ORDER BY id LIMIT 10) AS r JOIN (SELECT k FROM a ORDER BY k LIMIT 25) AS l ON l.k = r.k ORDER BY l.k, r.id
-- apache/datafusion#24958: a sort moved below an OFFSET keeps too few rows
SELECT k * 0 AS zero FROM (SELECT k FROM a WHERE k IS NOT NULL LIMIT 6 OFFSET 4) AS t ORDER BY k
SELECT id, k FROM (SELECT id, k FROM a ORDER BY id LIMIT 6 OFFSET 4) AS t ORDER BY id, k
-- apache/datafusion#25408: a sort moved below a limit changes the rows that pass it
SELECT id FROM (SELECT id FROM a ORDER BY id OFFSET 20) AS t ORDER BY id DESC LIMIT 4
-- apache/datafusion#24927: a limit is applied before the last stage of DISTINCT
WITH few AS (SELECT id FROM b ORDER BY id LIMIT 4) SELECT DISTINCT id FROM (SELECT id FROM few UNION ALL SELECT id FROM few UNION ALL SELECT id FROM few UNION ALL SELECT id FROM few UNION ALL SELECT id FROM few) AS t ORDER BY id LIMIT 4
-- apache/datafusion#23799: a limit on each partition is taken for the limit of all
SELECT count(k) AS c FROM (SELECT k FROM (SELECT k FROM a WHERE k >= 0 UNION ALL SELECT k FROM b WHERE k >= 0) AS u LIMIT 3) AS t
SELECT count(k) AS c FROM (SELECT k FROM (SELECT k FROM a WHERE k >= 0 UNION ALL SELECT k FROM b WHERE k >= 0) AS u OFFSET 3) AS t
-- apache/datafusion#24807: redistributing rows loses a limit
SELECT l.id, count(*) AS c FROM (SELECT id FROM (SELECT id FROM a UNION ALL SELECT id + 1000 FROM b) AS u ORDER BY id LIMIT 5) AS l JOIN a ON a.id >= l.id GROUP BY l.id
-- apache/datafusion#12423: an OFFSET above a grouped sort is lost
SELECT k, max(id) AS top FROM a GROUP BY k ORDER BY k DESC OFFSET 2 LIMIT 3
-- apache/datafusion#23744: the sort under an OFFSET is removed when its key is not selected
SELECT k FROM (SELECT k FROM a ORDER BY id DESC OFFSET 25) AS t
-- apache/datafusion#25066: a top-k aggregate drops groups that a window needs
SELECT k, count(*) OVER () AS groups FROM a GROUP BY k ORDER BY k LIMIT 2
SELECT k, max(id) AS top, sum(max(id)) OVER () AS total FROM (SELECT coalesce(k, 9) AS k, id FROM a) AS t GROUP BY k ORDER BY top DESC NULLS LAST LIMIT 2
-- apache/datafusion#25349: DISTINCT with a limit above a window picks the top-k stream and fails
SELECT DISTINCT k, flag, count(*) OVER (PARTITION BY k, day) AS c FROM a LIMIT 99
-- apache/datafusion#25296: the bound of a top-k goes to another column of the same name
SELECT a.id AS l, b.id AS r FROM a JOIN b ON a.k = b.k JOIN b AS c ON c.id = b.id ORDER BY b.id DESC, a.id LIMIT 2
-- apache/datafusion#25244: the keys of a join filter another column of the same name
SELECT c.id AS l, t.m, t.r FROM b AS c JOIN (SELECT a.id AS m, b.id AS r FROM a JOIN b ON a.k = b.k) AS t ON c.id = t.r WHERE c.id > 6
-- apache/datafusion#24816: bounds from plain min and max hide rows from a min of an expression
SELECT min(id) AS low, max(id) AS high, min((id - 9) * (id - 9)) AS nearest FROM a WHERE id > 0
-- apache/datafusion#25221: min and max of a cast are answered from the bounds of its input
SELECT min(v::int) AS low, max(v::int) AS high FROM (VALUES ('30'), ('4'), ('250')) AS t(v)
SELECT min(id::text) AS low, max(id::text) AS high FROM a

-- apache/datafusion#24432: grouped min and max of floats depend on the order of rows
SELECT g, min(v) AS low, max(v) AS high FROM (VALUES (1, 'NaN'::float8), (1, 4::float8), (2, 4::float8), (2, 'NaN'::float8), (3, 'Infinity'::float8), (4, '-Infinity'::float8)) AS t(g, v) GROUP BY g
-- apache/datafusion#24443: a grouped aggregate computes its argument for rows that FILTER rejects
SELECT flag, sum(24 / k) FILTER (WHERE k > 0) AS total FROM a GROUP BY flag
-- apache/datafusion#24953: grouped corr loses its digits when values share a large offset
SELECT g, round(corr(v, w)::numeric, 4) AS r FROM (VALUES (1, 3000000001::float8, 2::float8), (1, 3000000004::float8, 3::float8), (1, 3000000011::float8, 9::float8)) AS t(g, v, w) GROUP BY g
-- apache/datafusion#13247: a variance comes out as NaN
SELECT k, round(var_pop(id::float8)::numeric, 4) AS spread, round(stddev_samp((id::float8)) FILTER (WHERE id > 25)::numeric, 4) AS late FROM a GROUP BY k
-- apache/datafusion#25288: some aggregates accept DISTINCT and ignore it
SELECT regr_count(DISTINCT v, w) AS pairs, round(covar_pop(DISTINCT v, w)::numeric, 4) AS c, round(corr(DISTINCT v, w)::numeric, 4) AS r FROM (VALUES (1::float8, 5::float8), (1::float8, 5::float8), (2::float8, 3::float8), (6::float8, 4::float8)) AS t(v, w)
-- apache/datafusion#2406: DISTINCT in some aggregates works only when it stands alone
SELECT round(stddev(DISTINCT k)::numeric, 4) AS spread, avg(k) > 0 AS positive FROM a
-- apache/datafusion#24989: grouped bit_xor of distinct values uses the wrong state
SELECT flag, bit_xor(DISTINCT k) AS bits, count(id) AS c FROM a GROUP BY flag
-- apache/datafusion#24576: percentile_cont interpolates in coarse steps
SELECT round((percentile_cont(0.0000007) WITHIN GROUP (ORDER BY v))::numeric, 2) AS p FROM (VALUES (0::float8), (800000000::float8)) AS t(v)
-- apache/datafusion#24938: arrays with null elements have no single order
SELECT min(v) AS low, max(v) AS high FROM (VALUES (ARRAY[3, NULL]), (ARRAY[3, 8]), (ARRAY[3, 1])) AS t(v)
SELECT i, v < ARRAY[3, 5] AS less FROM (VALUES (1, ARRAY[3, NULL]), (2, ARRAY[3, 8]), (3, ARRAY[3, 1])) AS t(i, v) ORDER BY v DESC NULLS LAST
-- apache/datafusion#19612: a running aggregate uses up its state at each row
SELECT id, string_agg(k::text, '/') OVER w AS joined, array_agg(k) OVER w AS listed FROM b WINDOW w AS (ORDER BY id ROWS UNBOUNDED PRECEDING)
-- apache/datafusion#24184: rows of an earlier frame survive an empty one
SELECT p, sum(v) OVER (ORDER BY p RANGE BETWEEN 4 PRECEDING AND 2 PRECEDING) AS total FROM (VALUES (1, 500), (4, 30), (20, 7), (23, 1)) AS t(p, v)
-- apache/datafusion#25471: a limit below a window cuts off rows that lead and lag look at
SELECT id, lag(k, -3) OVER (ORDER BY id ROWS UNBOUNDED PRECEDING) AS ahead FROM a ORDER BY id LIMIT 2
SELECT id, lead(k, 2) OVER (ORDER BY id ROWS BETWEEN CURRENT ROW AND 1 FOLLOWING) AS ahead FROM a ORDER BY id LIMIT 2

-- No report found: a column fixed on the nullable side of a join is still believed constant above it
SELECT a.id, r.one FROM a LEFT JOIN (SELECT id, 1 AS one FROM b) AS r ON r.id = a.id ORDER BY r.one NULLS FIRST, a.id
SELECT a.id, r.k FROM a LEFT JOIN (SELECT id, k FROM b WHERE k = 2) AS r ON r.id = a.id ORDER BY r.k, a.id
SELECT a.id, r.k FROM (SELECT id, k FROM b WHERE k = 2) AS r FULL JOIN a ON r.id = a.id ORDER BY r.k, a.id
SELECT r.k, count(*) AS c FROM a LEFT JOIN (SELECT id, k FROM b WHERE k = 2) AS r ON r.id = a.id GROUP BY r.k ORDER BY r.k NULLS FIRST
SELECT a.id, b.k FROM a LEFT JOIN b ON b.id = a.id AND b.k = 2 ORDER BY b.k, a.id
-- No report found: a column fixed below a ROLLUP is still believed constant above it
SELECT k, count(*) AS c FROM a WHERE k = 2 GROUP BY ROLLUP (k) ORDER BY k NULLS LAST
-- No report found: a sort that extends the sort of a limited subquery is merged by the shorter key
SELECT k, j FROM (SELECT k, id AS j FROM a ORDER BY k LIMIT 99) AS t ORDER BY k, j DESC
-- No report found: a running max or min is believed sorted though it starts with null
SELECT max(v) OVER (ORDER BY i) AS m FROM (VALUES (1, NULL), (2, 4), (3, 9)) AS t(i, v) ORDER BY m
SELECT min(v) OVER (ORDER BY i) AS m FROM (VALUES (1, NULL), (2, 9), (3, 4)) AS t(i, v) ORDER BY m DESC NULLS LAST
-- No report found: one null-safe join condition changes how the others treat nulls
SELECT a.id AS l, b.id AS m, c.id AS r FROM a JOIN b ON a.k IS NOT DISTINCT FROM b.k JOIN b AS c ON c.flag = b.flag
SELECT a.id AS l, b.id AS m, c.id AS r FROM a JOIN b ON a.k = b.k JOIN b AS c ON c.flag IS NOT DISTINCT FROM b.flag
SELECT a.id AS l, b.id AS r FROM a JOIN b ON a.k IS NOT DISTINCT FROM b.k WHERE a.flag = b.flag
SELECT l.id AS l, r.id AS r FROM (SELECT a.id, a.flag, b.flag AS other FROM a JOIN b ON a.k IS NOT DISTINCT FROM b.k) AS l JOIN b AS r ON r.id = l.id WHERE l.flag = l.other
SELECT a.id AS l, b.id AS r FROM a LEFT JOIN b ON a.k IS NOT DISTINCT FROM b.k WHERE a.flag = b.flag
-- No report found: a group key is still believed unique after unnest
SELECT a.id FROM a LEFT JOIN (SELECT k, unnest(ids) AS m FROM (SELECT k, array_agg(id) AS ids FROM b GROUP BY k) AS g) AS u ON u.k = a.k
SELECT a.id FROM a JOIN (SELECT k, unnest(ids) AS m FROM (SELECT k, array_agg(id) AS ids FROM b GROUP BY k) AS g) AS u ON u.k = a.k
SELECT k, m FROM (SELECT k, unnest(ids) AS m FROM (SELECT k, array_agg(id ORDER BY id) AS ids FROM b GROUP BY k) AS g) AS u ORDER BY k, m DESC
-- No report found: a HAVING that names no column moves below an aggregate that always gives a row
SELECT count(*) AS c FROM a HAVING (SELECT count(*) FROM b) = 0
SELECT count(*) AS c FROM a HAVING random() < 0
SELECT k, count(*) AS c FROM a GROUP BY ROLLUP (k) HAVING random() < 0
-- No report found: a limit below stacked windows allows for the look-ahead of one only
SELECT id, sum(t) OVER (ORDER BY id ROWS BETWEEN CURRENT ROW AND 2 FOLLOWING) AS u FROM (SELECT id, sum(id) OVER (ORDER BY id ROWS BETWEEN CURRENT ROW AND 2 FOLLOWING) AS t FROM a) AS w ORDER BY id LIMIT 2
-- No report found: a window is evaluated backwards, which reverses array_agg and string_agg
SELECT id, array_agg(id) OVER (ORDER BY id ROWS 1 PRECEDING) AS p, array_agg(id) OVER (ORDER BY id DESC ROWS 1 PRECEDING) AS q FROM b
SELECT id, array_agg(id) OVER (ORDER BY id) AS p, string_agg(id::text, ',') OVER (ORDER BY id DESC) AS q FROM b
SELECT id, array_agg(id) OVER (ORDER BY id DESC) AS p FROM (SELECT id FROM b ORDER BY id LIMIT 5) AS t
-- No report found: a window evaluated backwards needs an aggregate that can take rows back
SELECT id, bool_and(flag) OVER (ORDER BY id) AS p, bool_or(flag) OVER (ORDER BY id DESC) AS q FROM b
-- No report found: taking floats back out of a moving frame leaves rounding errors and NaN
SELECT i, sum(v) OVER w AS total, avg(v) OVER w AS mean FROM (VALUES (1, 1e20::float8), (2, 1::float8), (3, 2::float8), (4, 'Infinity'::float8), (5, 3::float8), (6, 4::float8)) AS t(i, v) WINDOW w AS (ORDER BY i ROWS 1 PRECEDING)
SELECT i, var_pop(v) OVER (ORDER BY i ROWS 1 PRECEDING) AS spread FROM (VALUES (1, 1e12::float8), (2, 1::float8), (3, 2::float8), (4, 4::float8)) AS t(i, v)
-- No report found: a moving bit_xor of only nulls is zero
SELECT id, bit_xor(k) OVER (ORDER BY id ROWS CURRENT ROW) AS bits FROM a
-- No report found: a null offset of lag is taken for zero
SELECT id, lag(id, NULL) OVER (ORDER BY id) AS p FROM b
-- No report found: a sum of BIGINT wraps
SELECT sum(v) AS total FROM (VALUES (9000000000000000000), (9000000000000000000)) AS t(v)
-- No report found: a computed NaN sorts below every number
SELECT i, v > 1 AS big FROM (SELECT i, w - w AS v FROM (VALUES (1, 'Infinity'::float8), (2, 3::float8)) AS t(i, w)) AS u
-- No report found: parts of a CASE in a join condition are computed below the join, unguarded
SELECT a.id, b.id AS r FROM a JOIN b ON a.id > b.id AND CASE WHEN b.id = 1 AND a.k <> 0 THEN 12 / a.k ELSE 0 END > b.k
-- No report found: a sort is dropped where its keys are projected away below an OFFSET
SELECT o.id, b.id AS r FROM b RIGHT JOIN (SELECT id, place FROM (SELECT id, 7 * id % 31 AS place FROM a) AS t ORDER BY place, id OFFSET 27) AS o ON b.id > o.id
SELECT id FROM (SELECT id, place FROM (SELECT id, 7 * id % 31 AS place FROM a) AS t ORDER BY place, id OFFSET 25) AS o, unnest(ARRAY[1])
-- No report found: an item of IN that gives one value on no rows is taken for a constant
SELECT id, 5 IN (CASE WHEN false THEN 1 WHEN flag THEN id END, 7) AS is_in FROM a
-- No report found: a join's condition is run on a column that has no type
SELECT id FROM a WHERE x NOT IN (SELECT a.x FROM b WHERE b.ts = a.ts AND date_trunc('minute', a.ts) >= '2025-11-02 01:30')
SELECT a.id, b.id AS r FROM a LEFT JOIN b ON b.ts = a.ts WHERE date_trunc('minute', a.ts) >= '2025-11-02 01:30'
