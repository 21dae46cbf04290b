-- Will a flight arrive more than 15 minutes late? A cancelled flight has no label, and so is not an example.
-- The hour is cast to text, which gives each hour a weight of its own; as a number it would have one slope.
CREATE MODEL late WITH (label = 'is_late') AS
SELECT arr_delay > 15 AS is_late,
       carrier, origin, dest,
       CAST(hour AS TEXT) AS hour,
       to_char(time_hour AT TIME ZONE 'America/New_York', '%a') AS weekday
FROM flights;
