-- Operators
SELECT a + b, a - b FROM (VALUES (14, 5), (-14, 5), (2147483646, 1), (NULL, 1)) t(a, b)
SELECT 0.1 + 0.2, 1.005 - 2, 99999999999999999999.99 + 0.01, 2147483647 + 1::bigint, 32767::smallint + 1
SELECT -x, +x, - -x FROM (VALUES (6), (-6), (0), (NULL)) t(x)
SELECT a * b FROM (VALUES (14, -5), (0, 9), (46340, 46340), (NULL, 1)) t(a, b)
SELECT 19.99 * 3, 0.001 * 0.001, 1.0825 * 1.0825 * 1.0825 * 1.0825, 123456789012.34 * 98765432109.87
SELECT a / b FROM (VALUES (14, 5), (-14, 5), (14, -5), (3, 4), (NULL, 0)) t(a, b)
SELECT 14 / 5.0, 14.0 / 8, 14::numeric / 16, -1 / 4000.0
SELECT 1.0 / 3, 200.0 / 7, 1 / 30000.0
SELECT round(100.0 * a / b, 2) FROM (VALUES (1, 3), (2, 3), (1, 800), (-1, 800)) t(a, b)
SELECT 14::float8 / 3, 14 / 4::real, 1::real / 3::real, 1.5 * 2::float8
SELECT a % b FROM (VALUES (14, 5), (-14, 5), (14, -5), (-2147483648, -1), (NULL, 2)) t(a, b)
SELECT 14.75 % 4, -14.75 % 0.5, 14 % 2.5
SELECT 3 ^ 4, 3 ^ -1, 0 ^ 0, (-3) ^ 3, 16 ^ 0.5::float8
SELECT 1.05 ^ 3, 2.5 ^ 2, 16 ^ 0.5
SELECT -3 ^ 2, 3 ^ 2 ^ 2, 2 * 3 ^ 2, 7 - 2 - 1, 48 / 4 / 2, 7 + 9 % 4 * 2
SELECT 6 + '4', '1.5' * 2.0, 6 + NULL
SELECT |/ 81 -- rare
SELECT ||/ -125 -- rare
SELECT @ -8.5, @ 8 -- rare
SELECT 44 & 12, -1 & 255 -- rare
SELECT 44 | 3, -8 | 1 -- rare
SELECT 44 # 12, -1 # 1 -- rare
SELECT ~44, ~(-1) -- rare
SELECT 3 << 5, 1 << 31, 1 << 33, 1::bigint << 33 -- rare
SELECT 200 >> 3, -200 >> 3 -- rare

-- Functions
SELECT abs(-12), abs(-1.25), abs(-1.25::float8), abs(0), abs(-9223372036854775807), abs(NULL::int)
SELECT cbrt(125), cbrt(-0.125), cbrt(0) -- rare
SELECT ceil(x), ceil(x::float8) FROM (VALUES (6.01), (-6.99), (-0.2), (6), (NULL)) t(x)
SELECT ceiling(6.01), ceiling(-6.01), ceiling(13 / 4), ceiling(13) / 4
SELECT floor(x), floor(x::float8) FROM (VALUES (6.99), (-6.01), (0.2), (6), (NULL)) t(x)
SELECT floor(x / 10) * 10, floor(x) / 10, floor(x / 10.0) FROM (VALUES (37), (-37)) t(x)
SELECT degrees(pi() / 4), degrees(-3), degrees(0)
SELECT radians(90), radians(-30.5), radians(0)
SELECT div(17, 5), div(-17, 5), div(7.5, 0.4), div(NULL, 2)
SELECT exp(0), exp(2), exp(-1.5::float8), exp(NULL::float8)
SELECT exp(2.0), exp(-0.5)
SELECT factorial(0), factorial(7), factorial(22) -- rare
SELECT gcd(84, 36), gcd(-84, 36), gcd(0, 0), gcd(1.5, 0.6) -- rare
SELECT lcm(14, 21), lcm(-14, 21), lcm(0, 3) -- rare
SELECT ln(1), ln(20), ln(0.25::float8), ln(NULL::float8)
SELECT ln(20.0), ln(0.25)
SELECT log(10000), log(0.001), log(50::float8), log(NULL::float8)
SELECT log10(10000), log10(0.01), log10(1)
SELECT log(3, 81), log(2, 0.125), round(log(2, 1000), 6)
SELECT min_scale(7.2500), min_scale(700), min_scale(0.00) -- rare
SELECT mod(17, 5), mod(-17, 5), mod(17, -5), mod(17.5, 4), mod(NULL, 5)
SELECT pi(), 2 * pi()
SELECT power(3, 5), power(2, -3), power(-2, 3), power(0, 0), power(2, 62), power(NULL::float8, 0)
SELECT power(1.1, 2), power(6.25, 0.5), round(power(1.5, 1.0 / 3), 6)
SELECT pow(5, 3), pow(2.5::float8, 2)
SELECT round(x) FROM (VALUES (0.5), (1.5), (2.5), (-2.5), (2.499), (NULL)) t(x)
SELECT round(x) FROM (VALUES (0.5::float8), (1.5), (2.5), (-2.5), (2.501), (NULL)) t(x)
SELECT round(x, 2), round(x, 0), round(x, -2) FROM (VALUES (2.675), (-2.675), (150), (999.995), (NULL)) t(x)
SELECT round(1250, -2), round(7, 2), round(7) / 2
SELECT round(7.65432, n) FROM (VALUES (-1), (0), (3), (8), (NULL)) t(n)
SELECT round(7.5, 3)::text, round(7.456, 1)::text, round(7.5)::text, round(-0.001, 2)::text
SELECT round(x::numeric, 2) FROM (VALUES (2.675::float8), (1.005), (-0.125), (123456789.555)) t(x)
SELECT scale(7.2500), scale(7), scale(NULL) -- rare
SELECT sign(-12), sign(0), sign(0.004), sign(-2.5::float8), sign(NULL::numeric), sign(9) / 2
SELECT sqrt(144), sqrt(0), sqrt(7), sqrt(NULL::float8)
SELECT sqrt(6.25), sqrt(7.0)
SELECT trim_scale(7.2500)::text, trim_scale(700.0)::text -- rare
SELECT trunc(x), trunc(x::float8) FROM (VALUES (6.99), (-6.99), (0.4), (NULL)) t(x)
SELECT trunc(x, 2), trunc(x, -1) FROM (VALUES (16.999), (-16.999), (0.29), (NULL)) t(x)
SELECT x, width_bucket(x, 0, 100, 4) FROM (VALUES (-1), (0), (25), (99), (100), (NULL)) t(x)
SELECT x, width_bucket(x, 0, 1, 10), width_bucket(x, 1, 0, 10) FROM (VALUES (0.0), (0.3), (0.7), (1.0)) t(x)
SELECT x, width_bucket(x, ARRAY[18, 35, 65]) FROM (VALUES (3), (18), (64), (90), (NULL)) t(x) -- rare
SELECT bool_and(r >= 0 AND r < 1), count(DISTINCT r) > 1 FROM (SELECT random() AS r FROM generate_series(1, 50)) t
SELECT setseed(0.25)::text -- rare

-- Trigonometry
SELECT sin(0), sin(0.75), sin(-pi() / 2), sin(NULL)
SELECT cos(0), cos(0.75), cos(pi())
SELECT tan(0), tan(0.75), tan(-0.75)
SELECT cot(0.75), cot(-2) -- rare
SELECT asin(0), asin(-1), asin(0.3)
SELECT acos(-1), acos(0), acos(0.3)
SELECT atan(0), atan(-4), atan(0.3)
SELECT atan2(3, 4), atan2(0, -2), atan2(-3, 0), atan2(0, 0)
SELECT sind(150), sind(-90), sind(180) -- rare
SELECT cosd(120), cosd(90), cosd(360) -- rare
SELECT tand(135), tand(0) -- rare
SELECT cotd(135), cotd(90) -- rare
SELECT asind(-0.5), asind(1) -- rare
SELECT acosd(-0.5), acosd(-1) -- rare
SELECT atand(-1), atand(0) -- rare
SELECT atan2d(-2, -2), atan2d(0, -2) -- rare
SELECT sinh(0.75), sinh(-2) -- rare
SELECT cosh(0.75), cosh(-2) -- rare
SELECT tanh(0.75), tanh(-40) -- rare
SELECT asinh(0.75), asinh(-2) -- rare
SELECT acosh(1.25), acosh(3) -- rare
SELECT atanh(0.75), atanh(0) -- rare
SELECT 5#3, id #1 FROM a -- rare
