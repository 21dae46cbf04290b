-- to_char of dates and times
SELECT to_char(ts, 'HH'), to_char(ts, 'HH12') FROM (VALUES (timestamp '2024-02-29 00:07:09.012345'), ('2021-01-03 12:00'), ('2024-12-30 23:59:59.999999'), ('0001-01-01 13:05'), ('9999-12-31 09:30'), (NULL)) t(ts)
SELECT to_char(ts, 'HH24') FROM (VALUES (timestamp '2024-02-29 00:07:09.012345'), ('2021-01-03 12:00'), ('2024-12-30 23:59:59.999999'), ('0001-01-01 13:05'), ('9999-12-31 09:30'), (NULL)) t(ts)
SELECT to_char(ts, 'MI') FROM (VALUES (timestamp '2024-02-29 00:07:09.012345'), ('2021-01-03 12:00'), ('2024-12-30 23:59:59.999999'), ('0001-01-01 13:05'), ('9999-12-31 09:30'), (NULL)) t(ts)
SELECT to_char(ts, 'SS') FROM (VALUES (timestamp '2024-02-29 00:07:09.012345'), ('2021-01-03 12:00'), ('2024-12-30 23:59:59.999999'), ('0001-01-01 13:05'), ('9999-12-31 09:30'), (NULL)) t(ts)
SELECT to_char(ts, 'MS') FROM (VALUES (timestamp '2024-02-29 00:07:09.012345'), ('2021-01-03 12:00'), ('2024-12-30 23:59:59.999999'), ('0001-01-01 13:05'), ('9999-12-31 09:30'), (NULL)) t(ts)
SELECT to_char(ts, 'US') FROM (VALUES (timestamp '2024-02-29 00:07:09.012345'), ('2021-01-03 12:00'), ('2024-12-30 23:59:59.999999'), ('0001-01-01 13:05'), ('9999-12-31 09:30'), (NULL)) t(ts)
SELECT to_char(ts, 'FF1'), to_char(ts, 'FF2'), to_char(ts, 'FF3'), to_char(ts, 'FF4'), to_char(ts, 'FF5'), to_char(ts, 'FF6') FROM (VALUES (timestamp '2024-02-29 00:07:09.012345'), ('2021-01-03 12:00'), ('2024-12-30 23:59:59.999999'), ('0001-01-01 13:05'), ('9999-12-31 09:30'), (NULL)) t(ts) -- rare
SELECT to_char(ts, 'SSSS'), to_char(ts, 'SSSSS') FROM (VALUES (timestamp '2024-02-29 00:07:09.012345'), ('2021-01-03 12:00'), ('2024-12-30 23:59:59.999999'), ('0001-01-01 13:05'), ('9999-12-31 09:30'), (NULL)) t(ts) -- rare
SELECT to_char(ts, 'AM'), to_char(ts, 'PM'), to_char(ts, 'am'), to_char(ts, 'pm') FROM (VALUES (timestamp '2024-02-29 00:07:09.012345'), ('2021-01-03 12:00'), ('2024-12-30 23:59:59.999999'), ('0001-01-01 13:05'), ('9999-12-31 09:30'), (NULL)) t(ts)
SELECT to_char(ts, 'A.M.'), to_char(ts, 'P.M.'), to_char(ts, 'a.m.'), to_char(ts, 'p.m.') FROM (VALUES (timestamp '2024-02-29 00:07:09.012345'), ('2021-01-03 12:00'), ('2024-12-30 23:59:59.999999'), ('0001-01-01 13:05'), ('9999-12-31 09:30'), (NULL)) t(ts) -- rare
SELECT to_char(ts, 'YYYY'), to_char(ts, 'YY') FROM (VALUES (timestamp '2024-02-29 00:07:09.012345'), ('2021-01-03 12:00'), ('2024-12-30 23:59:59.999999'), ('0001-01-01 13:05'), ('9999-12-31 09:30'), (NULL)) t(ts)
SELECT to_char(ts, 'Y,YYY'), to_char(ts, 'YYY'), to_char(ts, 'Y') FROM (VALUES (timestamp '2024-02-29 00:07:09.012345'), ('2021-01-03 12:00'), ('2024-12-30 23:59:59.999999'), ('0001-01-01 13:05'), ('9999-12-31 09:30'), (NULL)) t(ts) -- rare
SELECT to_char(ts, 'IYYY') FROM (VALUES (timestamp '2024-02-29 00:07:09.012345'), ('2021-01-03 12:00'), ('2024-12-30 23:59:59.999999'), ('0001-01-01 13:05'), ('9999-12-31 09:30'), (NULL)) t(ts)
SELECT to_char(ts, 'IYY'), to_char(ts, 'IY'), to_char(ts, 'I') FROM (VALUES (timestamp '2024-02-29 00:07:09.012345'), ('2021-01-03 12:00'), ('2024-12-30 23:59:59.999999'), ('0001-01-01 13:05'), ('9999-12-31 09:30'), (NULL)) t(ts) -- rare
SELECT to_char(ts, 'BC'), to_char(ts, 'AD'), to_char(ts, 'bc'), to_char(ts, 'ad'), to_char(ts, 'B.C.'), to_char(ts, 'A.D.'), to_char(ts, 'b.c.'), to_char(ts, 'a.d.') FROM (VALUES (timestamp '2024-02-29 00:07:09.012345'), ('2021-01-03 12:00'), ('2024-12-30 23:59:59.999999'), ('0001-01-01 13:05'), ('9999-12-31 09:30'), (NULL)) t(ts) -- rare
SELECT to_char(ts, 'MONTH'), to_char(ts, 'Month'), to_char(ts, 'month') FROM (VALUES (timestamp '2024-02-29 00:07:09.012345'), ('2021-01-03 12:00'), ('2024-12-30 23:59:59.999999'), ('0001-01-01 13:05'), ('9999-12-31 09:30'), (NULL)) t(ts)
SELECT to_char(ts, 'MON'), to_char(ts, 'Mon'), to_char(ts, 'mon') FROM (VALUES (timestamp '2024-02-29 00:07:09.012345'), ('2021-01-03 12:00'), ('2024-12-30 23:59:59.999999'), ('0001-01-01 13:05'), ('9999-12-31 09:30'), (NULL)) t(ts)
SELECT to_char(ts, 'MM') FROM (VALUES (timestamp '2024-02-29 00:07:09.012345'), ('2021-01-03 12:00'), ('2024-12-30 23:59:59.999999'), ('0001-01-01 13:05'), ('9999-12-31 09:30'), (NULL)) t(ts)
SELECT to_char(ts, 'DAY'), to_char(ts, 'Day'), to_char(ts, 'day') FROM (VALUES (timestamp '2024-02-29 00:07:09.012345'), ('2021-01-03 12:00'), ('2024-12-30 23:59:59.999999'), ('0001-01-01 13:05'), ('9999-12-31 09:30'), (NULL)) t(ts)
SELECT to_char(ts, 'DY'), to_char(ts, 'Dy'), to_char(ts, 'dy') FROM (VALUES (timestamp '2024-02-29 00:07:09.012345'), ('2021-01-03 12:00'), ('2024-12-30 23:59:59.999999'), ('0001-01-01 13:05'), ('9999-12-31 09:30'), (NULL)) t(ts)
SELECT to_char(ts, 'DDD') FROM (VALUES (timestamp '2024-02-29 00:07:09.012345'), ('2021-01-03 12:00'), ('2024-12-30 23:59:59.999999'), ('0001-01-01 13:05'), ('9999-12-31 09:30'), (NULL)) t(ts)
SELECT to_char(ts, 'IDDD') FROM (VALUES (timestamp '2024-02-29 00:07:09.012345'), ('2021-01-03 12:00'), ('2024-12-30 23:59:59.999999'), ('0001-01-01 13:05'), ('9999-12-31 09:30'), (NULL)) t(ts) -- rare
SELECT to_char(ts, 'DD') FROM (VALUES (timestamp '2024-02-29 00:07:09.012345'), ('2021-01-03 12:00'), ('2024-12-30 23:59:59.999999'), ('0001-01-01 13:05'), ('9999-12-31 09:30'), (NULL)) t(ts)
SELECT to_char(ts, 'D') FROM (VALUES (timestamp '2024-02-29 00:07:09.012345'), ('2021-01-03 12:00'), ('2024-12-30 23:59:59.999999'), ('0001-01-01 13:05'), ('9999-12-31 09:30'), (NULL)) t(ts)
SELECT to_char(ts, 'ID') FROM (VALUES (timestamp '2024-02-29 00:07:09.012345'), ('2021-01-03 12:00'), ('2024-12-30 23:59:59.999999'), ('0001-01-01 13:05'), ('9999-12-31 09:30'), (NULL)) t(ts)
SELECT to_char(ts, 'W') FROM (VALUES (timestamp '2024-02-29 00:07:09.012345'), ('2021-01-03 12:00'), ('2024-12-30 23:59:59.999999'), ('0001-01-01 13:05'), ('9999-12-31 09:30'), (NULL)) t(ts)
SELECT to_char(ts, 'WW') FROM (VALUES (timestamp '2024-02-29 00:07:09.012345'), ('2021-01-03 12:00'), ('2024-12-30 23:59:59.999999'), ('0001-01-01 13:05'), ('9999-12-31 09:30'), (NULL)) t(ts)
SELECT to_char(ts, 'IW') FROM (VALUES (timestamp '2024-02-29 00:07:09.012345'), ('2021-01-03 12:00'), ('2024-12-30 23:59:59.999999'), ('0001-01-01 13:05'), ('9999-12-31 09:30'), (NULL)) t(ts)
SELECT to_char(ts, 'CC') FROM (VALUES (timestamp '2024-02-29 00:07:09.012345'), ('2021-01-03 12:00'), ('2024-12-30 23:59:59.999999'), ('0001-01-01 13:05'), ('9999-12-31 09:30'), (NULL)) t(ts) -- rare
SELECT to_char(ts, 'J') FROM (VALUES (timestamp '2024-02-29 00:07:09.012345'), ('2021-01-03 12:00'), ('2024-12-30 23:59:59.999999'), ('0001-01-01 13:05'), ('9999-12-31 09:30'), (NULL)) t(ts) -- rare
SELECT to_char(ts, 'Q') FROM (VALUES (timestamp '2024-02-29 00:07:09.012345'), ('2021-01-03 12:00'), ('2024-12-30 23:59:59.999999'), ('0001-01-01 13:05'), ('9999-12-31 09:30'), (NULL)) t(ts)
SELECT to_char(ts, 'RM'), to_char(ts, 'rm') FROM (VALUES (timestamp '2024-02-29 00:07:09.012345'), ('2021-01-03 12:00'), ('2024-12-30 23:59:59.999999'), ('0001-01-01 13:05'), ('9999-12-31 09:30'), (NULL)) t(ts) -- rare
SELECT to_char(ts, 'FMMonth FMDD, YYYY'), to_char(ts, 'FMDay'), to_char(ts, 'FMMM/DD'), to_char(ts, 'FMHH12:MI'), to_char(ts, 'FMYYYY') FROM (VALUES (timestamp '2024-02-29 00:07:09.012345'), ('2021-01-03 12:00'), ('2024-12-30 23:59:59.999999'), ('0001-01-01 13:05'), ('9999-12-31 09:30'), (NULL)) t(ts)
SELECT to_char(ts, 'DDth'), to_char(ts, 'DDTH'), to_char(ts, 'FMDDth') FROM (VALUES (timestamp '2024-02-29 00:07:09.012345'), ('2021-01-03 12:00'), ('2024-12-30 23:59:59.999999'), ('0001-01-01 13:05'), ('9999-12-31 09:30'), (NULL)) t(ts)
SELECT to_char(ts, 'TMMonth'), to_char(ts, 'TMDay'), to_char(ts, 'TMMon'), to_char(ts, 'TMDy') FROM (VALUES (timestamp '2024-02-29 00:07:09.012345'), ('2021-01-03 12:00'), ('2024-12-30 23:59:59.999999'), ('0001-01-01 13:05'), ('9999-12-31 09:30'), (NULL)) t(ts) -- rare
SELECT to_char(ts, 'FXYYYY-MM-DD'), to_char(ts, 'DDSP') FROM (VALUES (timestamp '2024-02-29 00:07:09.012345'), ('2021-01-03 12:00'), ('2024-12-30 23:59:59.999999'), ('0001-01-01 13:05'), ('9999-12-31 09:30'), (NULL)) t(ts) -- rare
SELECT to_char(ts, 'YYYY-MM-DD HH24:MI:SS'), to_char(ts, 'YYYYMMDD'), to_char(ts, 'DD/MM/YY'), to_char(ts, 'YYYY-MM') FROM (VALUES (timestamp '2024-02-29 00:07:09.012345'), ('2021-01-03 12:00'), ('2024-12-30 23:59:59.999999'), ('0001-01-01 13:05'), ('9999-12-31 09:30'), (NULL)) t(ts)
SELECT to_char(ts, 'yyyy-mm-dd hh24:mi:ss'), to_char(ts, 'dd.mm.yyyy') FROM (VALUES (timestamp '2024-02-29 00:07:09.012345'), ('2021-01-03 12:00'), ('2024-12-30 23:59:59.999999'), ('0001-01-01 13:05'), ('9999-12-31 09:30'), (NULL)) t(ts)
SELECT to_char(ts, 'YYYY-"Q"Q'), to_char(ts, 'IYYY-"W"IW'), to_char(ts, 'YYYY-MM-DD"T"HH24:MI:SS.MS"Z"'), to_char(ts, 'YYYY年MM月') FROM (VALUES (timestamp '2024-02-29 00:07:09.012345'), ('2021-01-03 12:00'), ('2024-12-30 23:59:59.999999'), ('0001-01-01 13:05'), ('9999-12-31 09:30'), (NULL)) t(ts)
SELECT to_char(ts, 'YYYY-MM-DDTHH24'), to_char(ts, 'Today is Day'), to_char(ts, '\"YY\"') FROM (VALUES (timestamp '2024-02-29 00:07:09.012345'), ('2021-01-03 12:00'), ('2024-12-30 23:59:59.999999'), ('0001-01-01 13:05'), ('9999-12-31 09:30'), (NULL)) t(ts) -- rare
SELECT to_char(ts, 'YYYY-MM-DD HH24:MI TZ'), to_char(ts, 'tz') FROM (VALUES (timestamptz '2024-03-10 01:30-06'), ('2024-12-31 22:00-05:30'), (NULL)) t(ts)
SELECT to_char(ts, 'OF') FROM (VALUES (timestamptz '2024-03-10 01:30-06'), ('2024-12-31 22:00-05:30'), (NULL)) t(ts)
SELECT to_char(ts, 'TZH:TZM') FROM (VALUES (timestamptz '2024-03-10 01:30-06'), ('2024-12-31 22:00-05:30'), (NULL)) t(ts) -- rare
SELECT to_char(d, 'Dy DD Mon YYYY HH24:MI') FROM (VALUES (date '2024-02-29'), ('1900-03-01'), (NULL)) t(d)
SELECT to_char(time '19:08:09', 'HH24:MI'), to_char(time '00:08:09', 'HH12:MI:SS AM')
SELECT to_char(timestamp '2024-02-29 07:08', f) FROM (VALUES ('YYYY'), ('Mon DD'), (NULL)) t(f)
SELECT to_char(timestamp '2024-02-29 07:08', ''), to_char(timestamp '2024-02-29 07:08', 'HH24 TZ') -- rare
SELECT to_char(date '2024-01-01' + n, 'FMDDth') FROM generate_series(0, 30) n
SELECT to_char(ts AT TIME ZONE 'America/Chicago', 'YYYY-MM-DD HH24:MI') FROM (VALUES (timestamptz '2024-03-10 07:59Z'), ('2024-03-10 08:00Z'), ('2024-11-03 07:00Z')) t(ts)

-- to_char of intervals
SELECT to_char(i, 'HH24:MI:SS') FROM (VALUES (interval '3 hours 4 minutes 5.25 seconds'), ('50 hours'), ('1 year 3 months 9 days 14:00'), ('-90 minutes'), (NULL)) t(i)
SELECT to_char(i, 'DD HH24:MI'), to_char(i, 'FMDD "days"') FROM (VALUES (interval '3 hours 4 minutes 5.25 seconds'), ('50 hours'), ('1 year 3 months 9 days 14:00'), ('-90 minutes'), (NULL)) t(i)
SELECT to_char(i, 'MI:SS.MS') FROM (VALUES (interval '3 hours 4 minutes 5.25 seconds'), ('50 hours'), ('1 year 3 months 9 days 14:00'), ('-90 minutes'), (NULL)) t(i)
SELECT to_char(i, 'YYYY MM DD') FROM (VALUES (interval '3 hours 4 minutes 5.25 seconds'), ('50 hours'), ('1 year 3 months 9 days 14:00'), ('-90 minutes'), (NULL)) t(i) -- rare
SELECT to_char(i, 'HH12'), to_char(i, 'SSSS'), to_char(i, 'US'), to_char(i, 'DDD') FROM (VALUES (interval '3 hours 4 minutes 5.25 seconds'), ('50 hours'), ('1 year 3 months 9 days 14:00'), ('-90 minutes'), (NULL)) t(i) -- rare

-- to_char of numbers
SELECT to_char(x, '9999') FROM (VALUES (0), (0.125), (-0.5), (7.5), (-62.005), (3141.5), (NULL)) t(x)
SELECT to_char(x, '0000'), to_char(x, '0999') FROM (VALUES (0), (0.125), (-0.5), (7.5), (-62.005), (3141.5), (NULL)) t(x)
SELECT to_char(x, '9999.99') FROM (VALUES (0), (0.125), (-0.5), (7.5), (-62.005), (3141.5), (NULL)) t(x)
SELECT to_char(x, '9990.00') FROM (VALUES (0), (0.125), (-0.5), (7.5), (-62.005), (3141.5), (NULL)) t(x)
SELECT to_char(x, '9,999.99'), to_char(x, '999,999,990') FROM (VALUES (0), (0.125), (-0.5), (7.5), (-62.005), (3141.5), (NULL)) t(x)
SELECT to_char(x, '9G999D99') FROM (VALUES (0), (0.125), (-0.5), (7.5), (-62.005), (3141.5), (NULL)) t(x)
SELECT to_char(x, 'FM9999'), to_char(x, 'FM0000') FROM (VALUES (0), (0.125), (-0.5), (7.5), (-62.005), (3141.5), (NULL)) t(x)
SELECT to_char(x, 'FM9999.99'), to_char(x, 'FM9990.00'), to_char(x, 'FM9990.09') FROM (VALUES (0), (0.125), (-0.5), (7.5), (-62.005), (3141.5), (NULL)) t(x)
SELECT to_char(x, 'FM999,999,990.00') FROM (VALUES (0), (0.125), (-0.5), (7.5), (-62.005), (3141.5), (NULL)) t(x)
SELECT to_char(x, '99'), to_char(x, '9.9') FROM (VALUES (0), (0.125), (-0.5), (7.5), (-62.005), (3141.5), (NULL)) t(x)
SELECT to_char(x, '.99'), to_char(x, 'FM.999') FROM (VALUES (0), (0.125), (-0.5), (7.5), (-62.005), (3141.5), (NULL)) t(x) -- rare
SELECT to_char(x, '9999PR'), to_char(x, 'FM9999.9PR') FROM (VALUES (0), (0.125), (-0.5), (7.5), (-62.005), (3141.5), (NULL)) t(x) -- rare
SELECT to_char(x, 'S9999'), to_char(x, '9999S'), to_char(x, 'FMS9990.0') FROM (VALUES (0), (0.125), (-0.5), (7.5), (-62.005), (3141.5), (NULL)) t(x)
SELECT to_char(x, 'MI9999'), to_char(x, '9999MI'), to_char(x, 'FM9999MI') FROM (VALUES (0), (0.125), (-0.5), (7.5), (-62.005), (3141.5), (NULL)) t(x) -- rare
SELECT to_char(x, 'PL9999'), to_char(x, '9999PL') FROM (VALUES (0), (0.125), (-0.5), (7.5), (-62.005), (3141.5), (NULL)) t(x) -- rare
SELECT to_char(x, 'SG9999'), to_char(x, '9999SG') FROM (VALUES (0), (0.125), (-0.5), (7.5), (-62.005), (3141.5), (NULL)) t(x) -- rare
SELECT to_char(x, 'L9999') FROM (VALUES (0), (0.125), (-0.5), (7.5), (-62.005), (3141.5), (NULL)) t(x) -- rare
SELECT to_char(x, 'FM$9,990.00'), to_char(x, '$9,999') FROM (VALUES (0), (0.125), (-0.5), (7.5), (-62.005), (3141.5), (NULL)) t(x)
SELECT to_char(x, 'FM9990.0%'), to_char(x, '9990.0"%"'), to_char(x, '9999" units"') FROM (VALUES (0), (0.125), (-0.5), (7.5), (-62.005), (3141.5), (NULL)) t(x)
SELECT to_char(x, '9999V99') FROM (VALUES (0), (0.125), (-0.5), (7.5), (-62.005), (3141.5), (NULL)) t(x) -- rare
SELECT to_char(x, '9.99EEEE') FROM (VALUES (0), (0.125), (-0.5), (7.5), (-62.005), (3141.5), (NULL)) t(x) -- rare
SELECT to_char(x, 'RN'), to_char(x, 'FMRN'), to_char(x, 'FMrn') FROM (VALUES (4), (1994), (0), (4000)) t(x) -- rare
SELECT to_char(x, 'FM999th'), to_char(x, '999TH') FROM (VALUES (1), (12), (23), (111)) t(x) -- rare
SELECT to_char(x, '000'), to_char(x, 'FM999,999'), to_char(x, '99999.00') FROM (VALUES (7), (-7), (0), (65000)) t(x)
SELECT to_char(9223372036854775807, 'FM9,999,999,999,999,999,999')
SELECT to_char(x, 'FM990.00'), to_char(x, '999') FROM (VALUES (2.675::float8), (0.125), (2.5), (-0.001)) t(x)
SELECT to_char(12.3::real, '99.99'), to_char(12345.678::real, '99999.999') -- rare

-- to_date
SELECT to_date(s, 'YYYY-MM-DD') FROM (VALUES ('2024-02-29'), ('2024-3-5'), ('0001-01-01'), ('9999-12-31'), (NULL)) t(s)
SELECT to_date('29/02/2024', 'DD/MM/YYYY'), to_date('3/4/2024', 'MM/DD/YYYY'), to_date('29.02.2024', 'dd.mm.yyyy')
SELECT to_date('20240229', 'YYYYMMDD'), to_date('202402', 'YYYYMM')
SELECT to_date('2024-07', 'YYYY-MM'), to_date('2024', 'YYYY')
SELECT to_date(s, 'DD Mon YYYY') FROM (VALUES ('09 Sep 2023'), ('9 SEP 2023'), ('09 sep 2023')) t(s)
SELECT to_date('September 9, 2023', 'Month DD, YYYY'), to_date('May 9, 2023', 'FMMonth FMDD, YYYY')
SELECT to_date(s, 'MM/DD/YY') FROM (VALUES ('01/02/69'), ('01/02/70'), ('01/02/00')) t(s)
SELECT to_date('2024/02/29', 'YYYY-MM-DD'), to_date('  2024  02 29', 'YYYY MM DD'), to_date('2024-02-29 07:08:09', 'YYYY-MM-DD')
SELECT to_date('2024-366', 'YYYY-DDD'), to_date('2023-060', 'YYYY-DDD') -- rare
SELECT to_date('2020-53-7', 'IYYY-IW-ID'), to_date('2025-01', 'IYYY-IW')
SELECT to_date('2024 10', 'YYYY WW'), to_date('2025-003', 'IYYY-IDDD') -- rare
SELECT to_date('Thu, 29th Feb 2024', 'Dy, DDth Mon YYYY') -- rare
SELECT to_date('2460370', 'J'), to_date('9 XI 2023', 'DD RM YYYY'), to_date('20 45', 'CC YY') -- rare
SELECT to_date('2024-3', 'YYYY-Q'), to_date('07-04', 'MM-DD')::text, to_date('0300 BC', 'YYYY BC')::text -- rare
SELECT to_date(s, f) FROM (VALUES ('2024-02-29', 'YYYY-MM-DD'), ('29/02/2024', 'DD/MM/YYYY')) t(s, f) -- rare

-- to_timestamp
SELECT to_timestamp(s, 'YYYY-MM-DD HH24:MI:SS') FROM (VALUES ('2024-02-29 23:59:59'), ('2024-3-5 7:8:9'), ('2024-02-29'), ('9999-12-31 00:00:01'), (NULL)) t(s)
SELECT to_timestamp(s, 'MM/DD/YYYY HH12:MI AM') FROM (VALUES ('02/29/2024 12:05 AM'), ('02/29/2024 12:05 PM'), ('02/29/2024 7:05 pm')) t(s)
SELECT to_timestamp('20240229190809', 'YYYYMMDDHH24MISS'), to_timestamp('29 Feb 2024', 'DD Mon YYYY')
SELECT to_timestamp(s, 'YYYY-MM-DD HH24:MI:SS.MS') FROM (VALUES ('2024-02-29 07:08:09.4'), ('2024-02-29 07:08:09.045')) t(s)
SELECT to_timestamp('2024-02-29T07:08:09.00025Z', 'YYYY-MM-DD"T"HH24:MI:SS.US"Z"')
SELECT to_timestamp('2024-02-29 23:00 -03:30', 'YYYY-MM-DD HH24:MI TZH:TZM'), to_timestamp('2024-02-29 01 +09', 'YYYY-MM-DD HH24 TZH')
SELECT to_timestamp('2024-02-29 3725', 'YYYY-MM-DD SSSS'), to_timestamp('2024-02-29 09.126', 'YYYY-MM-DD SS.FF2') -- rare
SELECT to_timestamp('2024-02-29', 'FXYYYY-MM-DD') -- rare

-- to_number
SELECT to_number(s, '9999') FROM (VALUES ('815'), ('-815'), ('0042'), (NULL)) t(s)
SELECT to_number(s, '999,999.99') FROM (VALUES ('123,456.78'), ('1,234.5'), ('-12.25')) t(s)
SELECT to_number('7,050.25', '9G999D99'), to_number('$7,050.25', 'L9,999.99')
SELECT to_number('81.5-', '99.9S'), to_number('<81>', '99PR'), to_number('81-', '99MI') -- rare
SELECT to_number('81.567', '99.9'), to_number('81567', '999'), to_number('45%', '99%'), to_number('8150', '99V99') -- rare
