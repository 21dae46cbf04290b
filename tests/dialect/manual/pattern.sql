-- LIKE
SELECT s, s LIKE 'ke%', s LIKE '%lp', s LIKE '%el%', s LIKE 'kelp', s LIKE '%', s LIKE '' FROM (VALUES ('kelp'), ('Kelp'), ('kelp '), (''), (NULL)) t(s)
SELECT s, s LIKE '_u', s LIKE '__%', s LIKE 'a_b' FROM (VALUES ('ñu'), ('😀'), (E'a\nb'), ('')) t(s)
SELECT s, s NOT LIKE '%test%' FROM (VALUES ('a test'), ('TEST'), (NULL)) t(s)
SELECT s, s LIKE '%\%', s LIKE 'a\_b', s LIKE '%\\%' FROM (VALUES ('15%'), ('a_b'), ('axb'), ('a\b')) t(s)
SELECT s, s LIKE 'a!_%' ESCAPE '!', s LIKE 'a\%' ESCAPE '!', s LIKE '%!!' ESCAPE '!' FROM (VALUES ('a_b'), ('axb'), ('a\b'), ('a!')) t(s)
SELECT 'a\b' LIKE 'a\b' ESCAPE '', 'ab' LIKE 'a\b' -- rare
SELECT 'a.c' LIKE 'a.c', 'abc' LIKE 'a.c', 'b' LIKE '[abc]', 'a+(' LIKE 'a+%'
SELECT p, 'harbour' LIKE p, 'harbour' LIKE '%' || p || '%' FROM (VALUES ('har%'), ('rb'), ('_'), (NULL)) t(p)
SELECT s, s ILIKE 'KE%', s ILIKE 'Ñ_', s NOT ILIKE '%L%' FROM (VALUES ('kelp'), ('ñu'), (''), (NULL)) t(s)
SELECT 'A_b' ILIKE 'a#_B' ESCAPE '#', 'Axb' ILIKE 'a#_B' ESCAPE '#'
SELECT 'kelp' ~~ 'k%', 'kelp' !~~ 'k%', 'kelp' ~~* 'K%', 'kelp' !~~* 'K%' -- rare
SELECT s, s LIKE ANY (ARRAY['ke%', '%ef']), s ILIKE ANY (ARRAY['KE%', NULL]) FROM (VALUES ('kelp'), ('reef'), ('sand'), (NULL)) t(s)
SELECT s, s NOT LIKE ALL (ARRAY['ke%', '%ef']), s LIKE ALL (ARRAY['%e%', 'r%']) FROM (VALUES ('kelp'), ('reef'), ('sand'), (NULL)) t(s)

-- SIMILAR TO
SELECT s, s SIMILAR TO '(kelp|reef)%', s SIMILAR TO 'ee', s SIMILAR TO '_e__' FROM (VALUES ('kelp bed'), ('reef'), (''), (NULL)) t(s)
SELECT s, s SIMILAR TO '[A-Z]{2}[0-9]+', s SIMILAR TO 'P?T*[0-9]{1,2}' FROM (VALUES ('PT12'), ('pt12'), ('7'), ('PT123')) t(s)
SELECT s, s NOT SIMILAR TO 'a.c|x', s SIMILAR TO 'a\_c', s SIMILAR TO 'a[_%]c' FROM (VALUES ('a.c'), ('abc'), ('a_c'), ('ax')) t(s)
SELECT '9%' SIMILAR TO '[0-9]!%' ESCAPE '!', '99' SIMILAR TO '[0-9]!%' ESCAPE '!' -- rare
SELECT substring('ref-4821-x' SIMILAR '%-@"[0-9]+@"-%' ESCAPE '@') -- rare
SELECT substring('ref-4821-x' FROM '%-@"[0-9]+@"-%' FOR '@'), substring('ref' FROM '@"[0-9]@"' FOR '@') -- rare

-- POSIX operators and functions
SELECT s, s ~ 'el', s ~ '^k.*p$', s ~ '' FROM (VALUES ('kelp'), ('KELP'), (''), (NULL)) t(s)
SELECT s, s ~* '^ke|Ñ' FROM (VALUES ('KELP'), ('ñu'), ('reef'), (NULL)) t(s)
SELECT s, s !~ 'el', s !~* 'el' FROM (VALUES ('kelp'), ('KELP'), ('reef'), (NULL)) t(s)
SELECT p, 'dock 14' ~ p FROM (VALUES ('\d+$'), ('^\d'), (NULL)) t(p)
SELECT s, s ~ ANY (ARRAY['^k', 'f$']) FROM (VALUES ('kelp'), ('reef'), ('sand')) t(s)
SELECT substring(s FROM '[0-9]+') FROM (VALUES ('dock 14, bay 3'), ('none'), (''), (NULL)) t(s)
SELECT substring('ana@sea.example' FROM '@(.*)$'), substring('p7q8', '([a-z])(\d)'), substring('pq' FROM 'p(x)?q')
SELECT regexp_count('banana', 'an'), regexp_count('banana', 'ana'), regexp_count('', 'a'), regexp_count(NULL, 'a'), regexp_count('ab', 'x*')
SELECT regexp_count('ñAñaña', 'a', 3), regexp_count('ñAñaña', 'a', 1, 'i'), regexp_count('a', 'a', 9)
SELECT regexp_instr('ñu 14 y 300', '\d+'), regexp_instr('ñu', '\d'), regexp_instr('ñu 14 y 300', '\d+', 1, 2)
SELECT regexp_instr('ñu 14 y 300', '\d+', 1, 1, 1), regexp_instr('Bay-42', '(b..)-(\d+)', 1, 1, 0, 'i', 2) -- rare
SELECT regexp_like('Kelp', '^k'), regexp_like('Kelp', '^k', 'i'), regexp_like(NULL, 'k')
SELECT regexp_match(s, '\d+') FROM (VALUES ('dock 14, bay 3'), ('none'), (NULL)) t(s)
SELECT regexp_match('Size=14', '(size)=(\d+)', 'i'), regexp_match('q', '(p)?(q)'), regexp_match('q', '(p*)(q)')
SELECT (regexp_match(s, 'src=([^&]*)'))[1] FROM (VALUES ('/?src=mail&x=1'), ('/?src='), ('/')) t(s)
SELECT s, regexp_matches(s, '([a-z])(\d)') FROM (VALUES ('p7q8'), ('none'), (NULL)) t(s)
SELECT regexp_matches('p7 Q8 r9', '([a-z])(\d)', 'gi')
SELECT m[1] FROM regexp_matches('#sea and #sky', '#(\w+)', 'g') AS t(m)
SELECT regexp_replace(s, '\d', '#') FROM (VALUES ('bay 314'), ('none'), (''), (NULL)) t(s)
SELECT regexp_replace('+1 (555) 0199', '[^0-9]', '', 'g'), regexp_replace(E'a \t b\n', '\s+', ' ', 'g'), regexp_replace('Aa', 'a', '-', 'gi'), regexp_replace('a', 'a', NULL)
SELECT regexp_replace('Silva, Inés', '(.*), (.*)', '\2 \1'), regexp_replace('p7', '(\d)', '\1st'), regexp_replace('p7', '(\d)', '\10')
SELECT regexp_replace('p7q8', '\d', '<\&>', 'g'), regexp_replace('p7', '(\d)', '$1'), regexp_replace('a/b', '/', '\\')
SELECT regexp_replace('ñu', '', '-', 'g'), regexp_replace('baac', 'a*', '-', 'g'), regexp_replace('ab', '$', '!')
SELECT regexp_replace(s, p, r, 'g') FROM (VALUES ('banana', 'a', 'o'), ('reef', '(e+)', '[\1]')) t(s, p, r)
SELECT regexp_replace('banana', 'a', '*', 3), regexp_replace('banana', 'a', '*', 1, 3), regexp_replace('banana', 'A', '*', 3, 0, 'i') -- rare
SELECT regexp_split_to_array(s, '\s*[,;]\s*') FROM (VALUES ('p , q;r'), (',p,'), (''), (NULL)) t(s)
SELECT regexp_split_to_array('ñu7', ''), regexp_split_to_array('pXqxr', 'x', 'i'), regexp_split_to_array('p q', ' *')
SELECT regexp_split_to_table(' low  tide today', '\s+')
SELECT w, count(*) FROM regexp_split_to_table('ebb AND flow and ebb', ' and ', 'i') w GROUP BY w
SELECT regexp_substr('ñu 14 y 300', '\d+'), regexp_substr('ñu', '\d+'), regexp_substr('p7', '([a-z])\d'), regexp_substr(NULL, 'a')
SELECT regexp_substr('ñu 14 y 300', '\d+', 5), regexp_substr('ñu 14 y 300', '\d+', 1, 2), regexp_substr('Bay-42', '(b..)-(\d+)', 1, 1, 'i', 2)

-- Regular expression syntax
SELECT s, s ~ '^a{2}$', s ~ '^a{2,}$', s ~ '^a{1,2}b?$', s ~ '^(?:ab)+$' FROM (VALUES ('aa'), ('aaa'), ('ab'), ('abab')) t(s)
SELECT substring('<p><q>' FROM '<.*>'), substring('<p><q>' FROM '<.*?>'), substring('7777' FROM '7{2,3}?')
SELECT substring('seashore' FROM 'sea|seashore'), regexp_replace('mister', 'mis|mister', '*')
SELECT regexp_match('bay 4821', '(.*?)(\d+)'), regexp_match('bay 4821', '^(.*?)(\d+)$'), regexp_match('bay 4821', '(.*)(\d+)')
SELECT s, s ~ '^[[:alpha:]]+$', s ~ '[[:digit:]]', s ~ '[[:space:]]', s ~ '^[[:upper:]]', s ~ '[[:punct:]]', s ~ '^[[:alnum:]]+$' FROM (VALUES ('Kelp'), ('Ñandú'), ('a 7!')) t(s)
SELECT s, s ~ '^\w+$', s ~ '\W', s ~ '\d', s ~ '\D', s ~ '\s', s ~ '^\S+$' FROM (VALUES ('a_7'), ('ñu'), ('a b'), ('٣'), ('42')) t(s)
SELECT s, s ~ '[]a]', s ~ '^[\w.-]+$', s ~ '[[]', s ~ '[a&&b]', s ~ '[^a-c]' FROM (VALUES (']'), ('a.b-c'), ('['), ('&'), ('b')) t(s)
SELECT 'a.b' ~ 'a\.b', 'axb' ~ 'a\.b', '$5 (x)' ~ '\$\d \(x\)', 'a/b' ~ 'a\/b', 'a{b' ~ 'a{b'
SELECT s, s ~ '\ysea\y', s ~ '\msea', s ~ 'sea\M', s ~ '\Ysea' FROM (VALUES ('the sea'), ('seal'), ('undersea')) t(s)
SELECT 'the sea' ~ '\bsea\b', E'\b' ~ '\b', 'a\c' ~ 'a\Bc'
SELECT 'the sea' ~ '[[:<:]]sea[[:>:]]', 'sea' ~ '\Asea\Z' -- rare
SELECT E'p\nq' ~ 'p.q', E'p\nq' ~ '^q', E'p\n' ~ 'p$', E'p\tq' ~ 'p\tq', E'p\nq' ~ 'p\nq'
SELECT regexp_replace(E'p\nq', '^', '>', 'gn'), regexp_like(E'p\nq', 'p.q', 'n'), regexp_like(E'p\nq', 'p[^x]q', 'p'), regexp_like(E'p\nq', '^q', 'w') -- rare
SELECT 'KELP' ~ '(?i)kelp', 'KELP' ~* '(?c)kelp'
SELECT regexp_like('p7', 'p \d  # digit', 'x'), regexp_like('pxq', 'p.q', 'q'), 'p.q' ~ '***=p.q' -- rare
SELECT 'ñK' ~ '\u00f1\x4b' -- rare
SELECT 'reef' ~ '(.)\1', 'kelp' ~ '(.)\1' -- rare
SELECT substring('8kg 9lb' FROM '\d(?=lb)'), substring('8kg 9lb' FROM '\d(?!kg)') -- rare
SELECT substring('7 $8' FROM '(?<=\$)\d'), substring('$7 8' FROM '(?<!\$)\d') -- rare
