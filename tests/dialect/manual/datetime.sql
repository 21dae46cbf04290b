-- Operators
SELECT d + 1, 30 + d, d - 366 FROM (VALUES (date '2024-02-28'), ('2023-02-28'), ('1900-02-28'), ('9999-11-30'), (NULL)) t(d)
SELECT a - b FROM (VALUES (date '2024-03-01', date '2024-02-01'), ('0001-01-01', '9999-12-31'), ('2024-03-01', NULL)) t(a, b)
SELECT (date '2024-03-01' - date '2024-01-01') / 7, date '2024-03-01' - '2024-02-20'
SELECT d + interval '1 month', d - interval '1 year', d + interval '90 minutes' FROM (VALUES (date '2024-01-31'), ('2024-02-29'), ('2023-12-31'), (NULL)) t(d)
SELECT date '2024-02-29' + time '19:08:09', time '00:00:01' + date '9999-12-31'
SELECT date '2024-02-29' + timetz '23:00-04' -- rare
SELECT timestamp '2024-01-30 23:00' + i, timestamp '2024-03-31 01:00' - i FROM (VALUES (interval '1 month 1 day 2 hours'), ('-1 month'), ('0.000001 seconds'), (NULL)) t(i)
SELECT timestamptz '2024-03-09 12:00-06' + interval '1 day', interval '1 month' + timestamptz '2024-01-31 23:00-06'
SELECT timestamp '2024-02-28 12:00' + '36 hours', timestamp '2024-02-28 12:00' - '2024-02-27'
SELECT timestamp '0001-01-01' + interval '9998 years 11 months', timestamp '9999-12-31 23:59:59' - interval '1 day'
SELECT a - b FROM (VALUES (timestamp '2024-03-01 06:00', timestamp '2024-01-31 18:30'), ('2024-01-01', '2024-01-02 00:00:01.5'), ('2024-01-01', '2024-01-01'), (NULL, '2024-01-01')) t(a, b)
SELECT timestamptz '2024-11-04 00:00-06' - timestamptz '2024-11-03 00:00-05', timestamp '2024-03-01 06:00' - date '2024-02-28'
SELECT timestamp '9999-12-31' - timestamp '0001-01-01' -- rare
SELECT time '22:30' + interval '3 hours', time '00:15' - interval '1 day 30 minutes'
SELECT time '17:45' - time '09:00:30', time '01:00' - time '23:00'
SELECT interval '1 month 20 hours' + interval '3 days 7 hours', interval '1 day' - interval '25 hours', -interval '2 months -3 days'
SELECT n * interval '1 day', interval '15 minutes' * n FROM (VALUES (3), (0), (-100), (NULL)) t(n)
SELECT interval '1 month' * 1.5, interval '1 day' * 0.1, 2.5::float8 * interval '1 hour'
SELECT interval '1 day' / 5, interval '1 month' / 4, interval '10 seconds' / 3, interval '3 hours' / -1.5
SELECT date '2024-01-31' + n * interval '1 month' FROM generate_series(0, 13) n
SELECT b - a > interval '30 minutes', b - a <= '1 day' FROM (VALUES (timestamp '2024-01-01 10:00', timestamp '2024-01-01 10:30'), ('2024-01-01 10:00', '2024-01-02 10:01')) t(a, b)
SELECT (a, b) OVERLAPS (date '2024-02-10', date '2024-02-20') FROM (VALUES (date '2024-02-01', date '2024-02-10'), ('2024-02-15', '2024-02-01'), ('2024-02-10', '2024-02-10'), ('2024-02-12', NULL), ('2024-02-01', NULL)) t(a, b)
SELECT (timestamp '2024-02-29 09:00', interval '2 hours') OVERLAPS (timestamp '2024-02-29 10:59', interval '1 minute') -- rare

-- Functions
SELECT age(a, b) FROM (VALUES (timestamp '2024-03-01', timestamp '2023-01-31'), ('2023-02-28', '2020-02-29'), ('2020-05-20 06:00', '2024-03-10 18:00'), ('2024-03-31 01:00', '2024-02-29 02:00'), (NULL, '2024-01-01')) t(a, b)
SELECT extract(year FROM age(d, date '2000-02-29')), extract(month FROM age(d, date '2000-02-29')) FROM (VALUES (date '2023-02-28'), ('2023-03-01'), ('2024-02-29')) t(d)
SELECT age(current_date::timestamp), age(date '1990-01-01') > interval '30 years'
SELECT current_date = now()::date, current_date > date '2020-01-01'
SELECT current_timestamp = now(), now() - interval '7 days' < now()
SELECT abs(extract(epoch FROM current_timestamp(0) - now())) <= 1, extract(microseconds FROM current_timestamp(0)) % 1000000 -- rare
SELECT localtimestamp = now()::timestamp
SELECT localtime = now()::time -- rare
SELECT current_time IS NOT NULL -- rare
SELECT clock_timestamp() >= now() -- rare
SELECT statement_timestamp() >= now() -- rare
SELECT transaction_timestamp() = now() -- rare
SELECT length(timeofday()) > 20 -- rare
SELECT pg_sleep(0)::text -- rare
SELECT date_bin('10 minutes', ts, timestamp '2020-01-01') FROM (VALUES (timestamp '2024-02-29 07:19:59.9'), ('2024-02-29 07:20'), ('1969-12-31 23:55'), (NULL)) t(ts)
SELECT date_bin(interval '7 days', timestamptz '2024-02-29 07:08+02', timestamptz '2030-01-07 06:00Z'), date_bin('1.5 hours', timestamptz '2024-02-29 07:08Z', '2024-01-01')
SELECT isfinite(date '9999-12-31'), isfinite(timestamp 'infinity'), isfinite(interval '9 days') -- rare
SELECT justify_days(interval '95 days'), justify_days(interval '-30 days'), justify_days(interval '1 month -5 days') -- rare
SELECT justify_hours(interval '75 hours'), justify_hours(interval '-24 hours'), justify_hours(interval '2 days -3 hours')
SELECT justify_interval(interval '800 hours'), justify_interval(interval '2 months -90 minutes')
SELECT make_date(y, m, d) FROM (VALUES (2024, 2, 29), (1, 1, 1), (9999, 12, 31), (2024, NULL, 1)) t(y, m, d)
SELECT make_date(-300, 6, 1)::text -- rare
SELECT make_interval(2, 3, 1, 4, 5, 6, 7.5), make_interval(0, 14), make_interval()
SELECT make_interval(days => n), make_interval(hours => n, mins => 5), make_interval(secs => n) FROM (VALUES (40), (-2), (NULL)) t(n)
SELECT make_time(19, 8, 9.25), make_time(0, 0, 0), make_time(NULL, 0, 0)
SELECT make_timestamp(2024, 2, 29, 23, 59, 59.5), make_timestamp(1, 1, 1, 0, 0, 0)
SELECT make_timestamptz(2024, 2, 29, 7, 8, 9)
SELECT make_timestamptz(2024, 3, 31, 2, 30, 0, 'Europe/Berlin'), make_timestamptz(2024, 7, 1, 0, 0, 0, 'Asia/Kathmandu') -- rare
SELECT to_timestamp(x) FROM (VALUES (0), (1709190489), (-86401), (253402300799), (NULL)) t(x)
SELECT to_timestamp(1709190489.25), to_timestamp(1709190489125 / 1000.0), to_timestamp(-0.5::float8)

-- extract and date_part
SELECT extract(century FROM ts), date_part('century', ts) FROM (VALUES (timestamp '2024-02-29 19:08:09.25'), ('2021-01-03'), ('2000-12-31 23:59:59'), ('0001-01-01'), ('9999-12-31 12:00'), (NULL)) t(ts) -- rare
SELECT extract(day FROM ts), date_part('day', ts) FROM (VALUES (timestamp '2024-02-29 19:08:09.25'), ('2021-01-03'), ('2000-12-31 23:59:59'), ('0001-01-01'), ('9999-12-31 12:00'), (NULL)) t(ts)
SELECT extract(decade FROM ts), date_part('decade', ts) FROM (VALUES (timestamp '2024-02-29 19:08:09.25'), ('2021-01-03'), ('2000-12-31 23:59:59'), ('0001-01-01'), ('9999-12-31 12:00'), (NULL)) t(ts) -- rare
SELECT extract(dow FROM ts), date_part('dow', ts) FROM (VALUES (timestamp '2024-02-29 19:08:09.25'), ('2021-01-03'), ('2000-12-31 23:59:59'), ('0001-01-01'), ('9999-12-31 12:00'), (NULL)) t(ts)
SELECT extract(doy FROM ts), date_part('doy', ts) FROM (VALUES (timestamp '2024-02-29 19:08:09.25'), ('2021-01-03'), ('2000-12-31 23:59:59'), ('0001-01-01'), ('9999-12-31 12:00'), (NULL)) t(ts)
SELECT extract(epoch FROM ts), date_part('epoch', ts) FROM (VALUES (timestamp '2024-02-29 19:08:09.25'), ('2021-01-03'), ('2000-12-31 23:59:59'), ('0001-01-01'), ('9999-12-31 12:00'), (NULL)) t(ts)
SELECT extract(hour FROM ts), date_part('hour', ts) FROM (VALUES (timestamp '2024-02-29 19:08:09.25'), ('2021-01-03'), ('2000-12-31 23:59:59'), ('0001-01-01'), ('9999-12-31 12:00'), (NULL)) t(ts)
SELECT extract(isodow FROM ts), date_part('isodow', ts) FROM (VALUES (timestamp '2024-02-29 19:08:09.25'), ('2021-01-03'), ('2000-12-31 23:59:59'), ('0001-01-01'), ('9999-12-31 12:00'), (NULL)) t(ts)
SELECT extract(isoyear FROM ts), date_part('isoyear', ts) FROM (VALUES (timestamp '2024-02-29 19:08:09.25'), ('2021-01-03'), ('2000-12-31 23:59:59'), ('0001-01-01'), ('9999-12-31 12:00'), (NULL)) t(ts)
SELECT extract(julian FROM ts), date_part('julian', ts) FROM (VALUES (timestamp '2024-02-29 19:08:09.25'), ('2021-01-03'), ('2000-12-31 23:59:59'), ('0001-01-01'), ('9999-12-31 12:00'), (NULL)) t(ts) -- rare
SELECT extract(microseconds FROM ts), date_part('microseconds', ts) FROM (VALUES (timestamp '2024-02-29 19:08:09.25'), ('2021-01-03'), ('2000-12-31 23:59:59'), ('0001-01-01'), ('9999-12-31 12:00'), (NULL)) t(ts) -- rare
SELECT extract(millennium FROM ts), date_part('millennium', ts) FROM (VALUES (timestamp '2024-02-29 19:08:09.25'), ('2021-01-03'), ('2000-12-31 23:59:59'), ('0001-01-01'), ('9999-12-31 12:00'), (NULL)) t(ts) -- rare
SELECT extract(milliseconds FROM ts), date_part('milliseconds', ts) FROM (VALUES (timestamp '2024-02-29 19:08:09.25'), ('2021-01-03'), ('2000-12-31 23:59:59'), ('0001-01-01'), ('9999-12-31 12:00'), (NULL)) t(ts)
SELECT extract(minute FROM ts), date_part('minute', ts) FROM (VALUES (timestamp '2024-02-29 19:08:09.25'), ('2021-01-03'), ('2000-12-31 23:59:59'), ('0001-01-01'), ('9999-12-31 12:00'), (NULL)) t(ts)
SELECT extract(month FROM ts), date_part('month', ts) FROM (VALUES (timestamp '2024-02-29 19:08:09.25'), ('2021-01-03'), ('2000-12-31 23:59:59'), ('0001-01-01'), ('9999-12-31 12:00'), (NULL)) t(ts)
SELECT extract(quarter FROM ts), date_part('quarter', ts) FROM (VALUES (timestamp '2024-02-29 19:08:09.25'), ('2021-01-03'), ('2000-12-31 23:59:59'), ('0001-01-01'), ('9999-12-31 12:00'), (NULL)) t(ts)
SELECT extract(second FROM ts), date_part('second', ts) FROM (VALUES (timestamp '2024-02-29 19:08:09.25'), ('2021-01-03'), ('2000-12-31 23:59:59'), ('0001-01-01'), ('9999-12-31 12:00'), (NULL)) t(ts)
SELECT extract(week FROM ts), date_part('week', ts) FROM (VALUES (timestamp '2024-02-29 19:08:09.25'), ('2021-01-03'), ('2000-12-31 23:59:59'), ('0001-01-01'), ('9999-12-31 12:00'), (NULL)) t(ts)
SELECT extract(year FROM ts), date_part('year', ts) FROM (VALUES (timestamp '2024-02-29 19:08:09.25'), ('2021-01-03'), ('2000-12-31 23:59:59'), ('0001-01-01'), ('9999-12-31 12:00'), (NULL)) t(ts)
SELECT extract(timezone FROM ts), extract(timezone_hour FROM ts), extract(timezone_minute FROM ts) FROM (VALUES (timestamptz '2024-02-29 07:08+05:30')) t(ts) -- rare
SELECT extract(year FROM d), extract(week FROM d), extract(dow FROM d), extract(epoch FROM d) FROM (VALUES (date '2024-12-30'), ('1969-12-31'), (NULL)) t(d)
SELECT extract(day FROM ts), extract(hour FROM ts), extract(epoch FROM ts) FROM (VALUES (timestamptz '2024-03-01 01:00:00.5+09')) t(ts)
SELECT extract(hour FROM x), extract(minute FROM x), extract(second FROM x), extract(epoch FROM x) FROM (VALUES (time '19:08:09.25')) t(x)
SELECT extract(epoch FROM i) FROM (VALUES (interval '2 days 00:00:01.5'), ('1 month'), ('1 year'), ('-90 minutes'), (NULL)) t(i)
SELECT extract(year FROM i), extract(month FROM i), extract(day FROM i), extract(hour FROM i), extract(minute FROM i), extract(second FROM i) FROM (VALUES (interval '27 months 40 days 51:01:00'), ('-14 months -01:02:03.5')) t(i)
SELECT extract(quarter FROM interval '7 months'), extract(decade FROM interval '25 years'), extract(milliseconds FROM interval '61.5 s') -- rare
SELECT extract(epoch FROM b - a) / 3600, date_part('day', b - a) FROM (VALUES (timestamp '2024-02-28 06:00', timestamp '2024-03-01 18:45')) t(a, b)
SELECT extract(month FROM date '2024-05-05') / 2, extract(year FROM date '2024-05-05') % 100, extract(year FROM date '2024-05-05')::text, date_part('month', date '2024-05-05') || '/'
SELECT extract('YEAR' FROM date '2024-05-05'), extract(days FROM interval '9 days'), date_part('Mon', date '2024-05-05'), date_part('hours', time '07:00')
SELECT date_part(f, timestamp '2024-02-29 07:08') FROM (VALUES ('year'), ('hour')) t(f) -- rare

-- date_trunc
SELECT date_trunc('microseconds', ts) FROM (VALUES (timestamp '2024-02-29 19:08:09.123456'), ('2021-01-03'), ('1969-12-31 23:59:59.9995'), ('1600-08-15 01:02'), ('9999-12-31 12:00'), (NULL)) t(ts) -- rare
SELECT date_trunc('milliseconds', ts) FROM (VALUES (timestamp '2024-02-29 19:08:09.123456'), ('2021-01-03'), ('1969-12-31 23:59:59.9995'), ('1600-08-15 01:02'), ('9999-12-31 12:00'), (NULL)) t(ts)
SELECT date_trunc('second', ts) FROM (VALUES (timestamp '2024-02-29 19:08:09.123456'), ('2021-01-03'), ('1969-12-31 23:59:59.9995'), ('1600-08-15 01:02'), ('9999-12-31 12:00'), (NULL)) t(ts)
SELECT date_trunc('minute', ts) FROM (VALUES (timestamp '2024-02-29 19:08:09.123456'), ('2021-01-03'), ('1969-12-31 23:59:59.9995'), ('1600-08-15 01:02'), ('9999-12-31 12:00'), (NULL)) t(ts)
SELECT date_trunc('hour', ts) FROM (VALUES (timestamp '2024-02-29 19:08:09.123456'), ('2021-01-03'), ('1969-12-31 23:59:59.9995'), ('1600-08-15 01:02'), ('9999-12-31 12:00'), (NULL)) t(ts)
SELECT date_trunc('day', ts) FROM (VALUES (timestamp '2024-02-29 19:08:09.123456'), ('2021-01-03'), ('1969-12-31 23:59:59.9995'), ('1600-08-15 01:02'), ('9999-12-31 12:00'), (NULL)) t(ts)
SELECT date_trunc('week', ts) FROM (VALUES (timestamp '2024-02-29 19:08:09.123456'), ('2021-01-03'), ('1969-12-31 23:59:59.9995'), ('1600-08-15 01:02'), ('9999-12-31 12:00'), (NULL)) t(ts)
SELECT date_trunc('month', ts) FROM (VALUES (timestamp '2024-02-29 19:08:09.123456'), ('2021-01-03'), ('1969-12-31 23:59:59.9995'), ('1600-08-15 01:02'), ('9999-12-31 12:00'), (NULL)) t(ts)
SELECT date_trunc('quarter', ts) FROM (VALUES (timestamp '2024-02-29 19:08:09.123456'), ('2021-01-03'), ('1969-12-31 23:59:59.9995'), ('1600-08-15 01:02'), ('9999-12-31 12:00'), (NULL)) t(ts)
SELECT date_trunc('year', ts) FROM (VALUES (timestamp '2024-02-29 19:08:09.123456'), ('2021-01-03'), ('1969-12-31 23:59:59.9995'), ('1600-08-15 01:02'), ('9999-12-31 12:00'), (NULL)) t(ts)
SELECT date_trunc('decade', ts) FROM (VALUES (timestamp '2024-02-29 19:08:09.123456'), ('2021-01-03'), ('1969-12-31 23:59:59.9995'), ('1600-08-15 01:02'), ('9999-12-31 12:00'), (NULL)) t(ts) -- rare
SELECT date_trunc('century', ts) FROM (VALUES (timestamp '2024-02-29 19:08:09.123456'), ('2021-01-03'), ('1969-12-31 23:59:59.9995'), ('1600-08-15 01:02'), ('9999-12-31 12:00'), (NULL)) t(ts) -- rare
SELECT date_trunc('millennium', ts) FROM (VALUES (timestamp '2024-02-29 19:08:09.123456'), ('2021-01-03'), ('1969-12-31 23:59:59.9995'), ('1600-08-15 01:02'), ('9999-12-31 12:00'), (NULL)) t(ts) -- rare
SELECT date_trunc('month', d), date_trunc('WEEK', d)::date, date_trunc('year', d)::text FROM (VALUES (date '2024-02-29'), ('0001-01-01')) t(d)
SELECT date_trunc('day', timestamptz '2024-03-01 01:00+09'), date_trunc('hour', timestamptz '2024-03-01 01:10+05:30')
SELECT date_trunc('day', ts, 'America/Chicago'), date_trunc('hour', ts, 'America/Chicago'), date_trunc('month', ts, 'Asia/Kolkata') FROM (VALUES (timestamptz '2024-03-10 20:00Z'), ('2024-11-03 06:30Z'), ('2024-11-03 07:30Z')) t(ts)
SELECT date_trunc('hour', interval '4 days 05:46:07'), date_trunc('year', interval '27 months'), date_trunc('second', interval '-1.75 s')
SELECT date_trunc(u, timestamp '2024-02-29 07:08') FROM (VALUES ('year'), ('day')) t(u) -- rare
SELECT (date_trunc('month', d) + interval '1 month - 1 day')::date FROM (VALUES (date '2024-02-10'), ('2100-02-10'), ('2024-12-31')) t(d)

-- Time zones
SELECT (ts AT TIME ZONE 'America/Chicago')::text FROM (VALUES (timestamptz '2024-03-10 07:59:59Z'), ('2024-03-10 08:00Z'), ('2024-11-03 06:30Z'), ('2024-11-03 07:30Z'), (NULL)) t(ts)
SELECT ts AT TIME ZONE 'America/Chicago' FROM (VALUES (timestamp '2024-01-15 12:00'), ('2024-07-15 12:00'), (NULL)) t(ts)
SELECT ts AT TIME ZONE 'Europe/Berlin' FROM (VALUES (timestamp '2024-03-31 02:30'), ('2024-10-27 02:30')) t(ts)
SELECT (timestamp '2024-02-29 20:00' AT TIME ZONE 'UTC' AT TIME ZONE 'Asia/Tokyo')::timestamp
SELECT (ts AT TIME ZONE 'Pacific/Auckland')::date, extract(hour FROM ts AT TIME ZONE 'Asia/Kathmandu') FROM (VALUES (timestamptz '2024-02-29 11:20Z')) t(ts)
SELECT date_trunc('day', timestamptz '2024-03-10 20:00Z' AT TIME ZONE 'America/Chicago')::text
SELECT (timestamptz '2024-03-09 18:00Z' AT TIME ZONE 'America/Chicago' + interval '1 day') AT TIME ZONE 'America/Chicago'
SELECT z, (timestamptz '2024-07-01 12:00Z' AT TIME ZONE z)::text FROM (VALUES ('Europe/Lisbon'), ('Australia/Adelaide'), ('UTC'), (NULL)) t(z)
SELECT (ts AT TIME ZONE 'EST')::text, (ts AT TIME ZONE 'PDT')::text, (ts AT TIME ZONE 'CET')::text FROM (VALUES (timestamptz '2024-07-01 12:00Z')) t(ts)
SELECT (ts AT TIME ZONE 'utc')::text, (ts AT TIME ZONE 'europe/lisbon')::text FROM (VALUES (timestamptz '2024-07-01 12:00Z')) t(ts)
SELECT (ts AT TIME ZONE '+03')::text, (ts AT TIME ZONE 'UTC+3')::text, (ts AT TIME ZONE '-05:30')::text, (ts AT TIME ZONE 'Etc/GMT+3')::text FROM (VALUES (timestamptz '2024-07-01 12:00Z')) t(ts)
SELECT (timestamptz '2024-07-01 12:00Z' AT TIME ZONE INTERVAL '+03:30')::text -- rare
SELECT (ts AT TIME ZONE 'America/Chicago')::text FROM (VALUES (timestamptz '1850-07-01 12:00Z'), ('2150-07-01 12:00Z')) t(ts) -- rare
SELECT (date '2024-02-29' AT TIME ZONE 'America/Chicago')::text
SELECT (timetz '07:08+02' AT TIME ZONE 'UTC')::text -- rare
SELECT timezone('Asia/Tokyo', timestamptz '2024-02-29 20:00Z')::text, timezone('Asia/Tokyo', timestamp '2024-02-29 20:00')

-- A local clock's reading beside an instant
SELECT id, extract(epoch FROM ts AT TIME ZONE 'Asia/Tokyo'), date_part('epoch', ts AT TIME ZONE 'America/New_York'), ts AT TIME ZONE 'Asia/Tokyo' - ts FROM a
SELECT id, ts AT TIME ZONE 'Asia/Tokyo' > ts, (ts AT TIME ZONE 'Asia/Tokyo')::timestamptz, coalesce(ts AT TIME ZONE 'Asia/Tokyo', ts), ts AT TIME ZONE 'Asia/Tokyo' < '2025-03-09T12:00:00Z' FROM a
SELECT g, count(id) FROM generate_series(date '2025-03-08', date '2025-03-10', '1 day') g LEFT JOIN a ON date_trunc('day', ts AT TIME ZONE 'America/New_York') = g GROUP BY g
