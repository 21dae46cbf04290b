-- Generates the posts from $1 until $2 (Unix milliseconds), five a second. The sentences were made up for this example.
WITH rolls AS (
  SELECT tick, CAST(floor(random() * 100) AS BIGINT) AS voice, CAST(floor(random() * 4) AS BIGINT) + 1 AS subject, random() AS luck
  FROM (SELECT unnest(range(($1 + 199) / 200 * 200, $2, 200)) AS tick)
)
SELECT tick / 200 AS id,
       to_timestamp_millis(tick) AS at,
       language || '_user' || CAST(voice AS TEXT) AS author,
       language,
       ['weather', 'food', 'sport', 'work'][subject] AS topic,
       sentences[subject] AS text,
       -- Some topics are liked more, which the model has to find out.
       CAST(-ln(1 - luck) * [10, 35, 22, 6][subject] AS INT) AS likes
FROM rolls
JOIN (VALUES
  ('en', 0, 40, ['Rain again, and my umbrella is at home.', 'The bread came out perfectly today!', 'What a goal in the last minute!', 'This meeting could have been an email.']),
  ('es', 40, 58, ['Hoy hace un sol estupendo.', 'La tortilla, siempre con cebolla.', '¡Qué partidazo el de anoche!', 'Por fin terminé el informe.']),
  ('fr', 58, 70, ['Il pleut depuis ce matin.', 'Ces croissants sont encore chauds !', 'Dix kilomètres avant le petit déjeuner.', 'Encore une réunion cet après-midi.']),
  ('de', 70, 80, ['Draußen liegt der erste Schnee.', 'Heute gibt es Käsespätzle.', 'Was für ein Spiel!', 'Endlich Feierabend.']),
  ('ja', 80, 92, ['今日はいい天気ですね。', 'このラーメン、最高！', '朝から五キロ走りました。', 'やっと仕事が終わった。']),
  ('ar', 92, 100, ['الجو جميل اليوم.', 'القهوة هنا رائعة!', 'يا لها من مباراة!', 'انتهى العمل أخيرًا.'])
) AS voices (language, low, high, sentences) ON voice >= low AND voice < high
