-- Standard functions and operators
SELECT a || b FROM (VALUES ('tide', 'pool'), ('', ''), ('añ', '東'), ('tide', NULL)) t(a, b)
SELECT 'n' || 8, 8 || 'n', 'p' || 2.50, 'f' || 2::float8, 'b' || true, 'sum ' || 3 + 4
SELECT 'on ' || date '2024-02-29', 'at ' || timestamp '2024-02-29 07:08:09.5', 'at ' || timestamptz '2024-02-29 07:08+01', 'for ' || interval '36 hours'
SELECT U&'n\0303' IS NORMALIZED, U&'n\0303' IS NFD NORMALIZED, 'ñ' IS NOT NFKC NORMALIZED -- rare
SELECT normalize(U&'n\0303'), length(normalize('ñ', NFD)), normalize('ﬁ', NFKC) -- rare
SELECT bit_length('tide'), bit_length('ñ'), bit_length('') -- rare
SELECT char_length(s), character_length(s) FROM (VALUES ('tide '), (''), ('東京😀'), (NULL)) t(s)
SELECT octet_length(s) FROM (VALUES ('tide '), (''), ('東京😀'), (NULL)) t(s)
SELECT lower(s) FROM (VALUES ('Tide POOL 9'), (''), ('ÑANDÚ'), ('ЁЖ'), (NULL)) t(s)
SELECT upper(s) FROM (VALUES ('Tide pool 9'), (''), ('ñandú'), ('ёж'), (NULL)) t(s)
SELECT upper('straße'), lower('ΟΔΟΣ'), lower('İZMİR'), upper('ﬁn')
SELECT overlay('harbour' PLACING '**' FROM 3), overlay('harbour' PLACING 'ñ' FROM 2 FOR 4), overlay('harbour' PLACING '-' FROM 4 FOR 0), overlay('ab' PLACING 'z' FROM 9) -- rare
SELECT position(p IN s) FROM (VALUES ('an', 'banana'), ('x', 'banana'), ('', 'banana'), ('京', '東京'), (NULL, 'a')) t(p, s)
SELECT substring('estuary' FROM a FOR b) FROM (VALUES (2, 3), (0, 3), (-2, 5), (6, 9), (12, 1), (2, 0), (NULL, 1)) t(a, b)
SELECT substring('ñandú' FROM 3), substring('ñandú' FROM -3), substring('ñandú' FOR 2)
SELECT substring('estuary', 2, 3), substring('estuary', 5), substring('', 1, 1)
SELECT trim(s) FROM (VALUES ('  reef  '), (E'\treef\n'), ('   '), (NULL)) t(s)
SELECT trim(BOTH '-_' FROM '_-re-ef-_'), trim(LEADING '0' FROM '00700'), trim(TRAILING 'ñ' FROM 'ñaññ'), trim('*' FROM '*a*')
SELECT trim(LEADING FROM '  reef '), trim(TRAILING FROM '  reef '), trim(BOTH FROM '  reef ')
SELECT trim(BOTH FROM '#reef#', '#'), trim('#reef#', '#') -- rare

-- Other functions
SELECT 'estuary' ^@ 'est', 'estuary' ^@ 'Est', 'estuary' ^@ '' -- rare
SELECT ascii('Kelp'), ascii(''), ascii('ñ'), ascii('😀'), ascii(NULL)
SELECT btrim('  reef '), btrim('[[reef]', '[]'), btrim('reef', ''), btrim('reef', NULL)
SELECT chr(75), chr(10), chr(241), chr(128512), chr(NULL)
SELECT concat(a, '-', b) FROM (VALUES ('tide', 4), (NULL, 4), (NULL, NULL)) t(a, b)
SELECT concat(true, 2.50, 3::float8, date '2024-02-29', timestamp '2024-02-29 07:08'), concat(NULL, NULL)
SELECT concat(VARIADIC ARRAY['p', NULL, 'q']) -- rare
SELECT concat_ws(sep, 'tide', NULL, '', 4, false) FROM (VALUES (', '), (''), (NULL)) t(sep)
SELECT format('%s has %s items, 5%%', a, b) FROM (VALUES ('Inés', 4), (NULL, NULL)) t(a, b)
SELECT format('%s %s %s', true, 2.50, date '2024-02-29'), format(NULL, 1)
SELECT format('%2$s/%1$s/%s', 'p', 'q') -- rare
SELECT format('[%6s][%-6s][%*s][%2s]', 'ñu', 'ñu', 4, 'p', 'long') -- rare
SELECT format('%I %I %I %L %L', 'plain', 'Two Words', 'select', 'o''clock', NULL) -- rare
SELECT initcap(s) FROM (VALUES ('the NORTH sea'), ('o''neil-smith_jr'), ('3rd éTAGE'), (''), (NULL)) t(s)
SELECT n, left('ñandúes', n) FROM (VALUES (3), (0), (-2), (20), (-20), (NULL)) t(n)
SELECT n, right('ñandúes', n) FROM (VALUES (3), (0), (-2), (20), (-20), (NULL)) t(n)
SELECT length(s) FROM (VALUES ('tide '), (''), ('東京😀'), (U&'n\0303'), (NULL)) t(s)
SELECT n, lpad('ñu7', n), lpad('ñu7', n, '0'), lpad('ñu7', n, 'é.'), lpad('ñu7', n, '') FROM (VALUES (6), (2), (0), (-1), (NULL)) t(n)
SELECT n, rpad('ñu7', n), rpad('ñu7', n, '0'), rpad('ñu7', n, 'é.'), rpad('ñu7', n, '') FROM (VALUES (6), (2), (0), (-1), (NULL)) t(n)
SELECT lpad(U&'n\0303u', 4, '.'), rpad(U&'n\0303u', 1), reverse(U&'n\0303u') -- rare
SELECT ltrim('  reef '), ltrim('0010', '0'), ltrim('ñéña', 'éñ'), ltrim(NULL)
SELECT rtrim('  reef '), rtrim('4.500', '0.'), rtrim('añéñ', 'éñ'), rtrim(NULL)
SELECT md5(s) FROM (VALUES ('kelp'), (''), ('東京'), (NULL)) t(s)
SELECT parse_ident('Sales."Q1 Totals"') -- rare
SELECT length(pg_client_encoding()) > 0 -- rare
SELECT quote_ident('plain'), quote_ident('Mixed'), quote_ident('order'), quote_ident('a"b') -- rare
SELECT quote_literal('o''clock'), quote_literal('a\b'), quote_literal(8.5), quote_literal(NULL) -- rare
SELECT quote_nullable('reef'), quote_nullable(8), quote_nullable(NULL) -- rare
SELECT repeat('ñ-', n) FROM (VALUES (3), (0), (-1), (NULL)) t(n)
SELECT replace(s, a, b) FROM (VALUES ('banana', 'an', 'ñ'), ('aaaaa', 'aa', 'a'), ('reef', '', 'x'), ('a.b', '.', ''), ('reef', 'z', NULL)) t(s, a, b)
SELECT reverse(s) FROM (VALUES ('kelp'), (''), ('東京😀'), (NULL)) t(s)
SELECT n, split_part('eu/pt//lisboa', '/', n) FROM (VALUES (1), (3), (4), (5), (NULL)) t(n)
SELECT split_part('eu/pt/lisboa', '/', -1), split_part('eu/pt/lisboa', '/', -3), split_part('eu/pt/lisboa', '/', -4)
SELECT split_part('a→→b', '→→', 2), split_part('reef', '', 1), split_part('reef', '', 2), split_part('', ',', 1)
SELECT starts_with(s, p) FROM (VALUES ('reef', 're'), ('reef', 'Re'), ('reef', ''), ('reef', 'r%'), (NULL, 'r')) t(s, p)
SELECT string_to_array(s, ',') FROM (VALUES ('p,q,,r'), ('p'), (','), (''), (NULL)) t(s)
SELECT string_to_array('añb', NULL), string_to_array('añb', '')
SELECT string_to_array('p;NA;;q', ';', 'NA'), string_to_array('p;;q', ';', '')
SELECT string_to_table('p,q,,r', ',')
SELECT * FROM string_to_table('p;NA;q', ';', 'NA') -- rare
SELECT strpos(s, p) FROM (VALUES ('banana', 'na'), ('banana', 'N'), ('', ''), ('東京都', '都'), ('a', NULL)) t(s, p)
SELECT substr('ñandúes', a), substr('ñandúes', a, 3) FROM (VALUES (1), (5), (0), (-1), (-9), (30), (NULL)) t(a)
SELECT to_hex(48879), to_hex(0), to_hex(-2), to_hex(-2::bigint) -- rare
SELECT translate('(555) 01-99', '() -', ''), translate('ñandú', 'ñú', 'nu'), translate('abca', 'aab', 'xy'), translate('a', 'a', NULL)
SELECT unistr('\00F1u \+01F600 \u00e9') -- rare
SELECT length(gen_random_uuid()::text), gen_random_uuid() <> gen_random_uuid()

-- Binary strings and encodings
SELECT to_ascii('kelp', 'LATIN1') -- rare
SELECT encode('kelp'::bytea, 'hex'), encode(''::bytea, 'hex') -- rare
SELECT encode('kelps'::bytea, 'base64'), encode(repeat('k', 70)::bytea, 'base64') -- rare
SELECT encode('\x6b00ff'::bytea, 'escape') -- rare
SELECT convert_from(decode('w7F1', 'base64'), 'UTF8'), convert_from(decode('6b65', 'hex'), 'UTF8') -- rare
SELECT encode(convert_to('ñu', 'UTF8'), 'hex') -- rare
SELECT encode(convert('\xc3b1'::bytea, 'UTF8', 'LATIN1'), 'hex') -- rare
SELECT encode(sha224('kelp'), 'hex') -- rare
SELECT encode(sha256('kelp'), 'hex'), encode(sha256(convert_to('ñu', 'UTF8')), 'hex')
SELECT encode(sha384('kelp'), 'hex') -- rare
SELECT encode(sha512('kelp'), 'hex') -- rare
SELECT md5('\x6b00'::bytea) -- rare
SELECT encode('\x6b'::bytea || '\x00ff'::bytea, 'hex') -- rare
SELECT length('\x6b00ff'::bytea), octet_length('\x6b00ff'::bytea), bit_length('\x6b00ff'::bytea) -- rare
SELECT encode(substring('\x6b00ff'::bytea FROM 2 FOR 1), 'hex'), position('\xff'::bytea IN '\x6b00ff'::bytea) -- rare
SELECT encode(btrim('\x006b00'::bytea, '\x00'::bytea), 'hex') -- rare
SELECT get_byte('\x6b00ff'::bytea, 2), get_bit('\x6b'::bytea, 1) -- rare
SELECT encode(set_byte('\x6b00'::bytea, 1, 9), 'hex'), encode(set_bit('\x00'::bytea, 3, 1), 'hex') -- rare

-- Bit strings
SELECT (B'1100' & B'0110')::text, (B'1100' | B'0110')::text, (B'1100' # B'0110')::text, (~B'1100')::text -- rare
SELECT (B'1100' << 1)::text, (B'1100' >> 3)::text, (B'11' || B'00')::text -- rare
SELECT bit_count(B'110101'), bit_count('\x0f01'::bytea) -- rare
SELECT 37::bit(8)::text, B'100101'::int, 'x00ff'::bit(16)::int -- rare
