-- The chance that a page view is of the sign-up form, by what brought the visitor.
CREATE MODEL signs_up WITH (label = 'is_signup') AS
SELECT url = '/signup' AS is_signup, channel FROM pageviews;

-- A filter, which delivers each finished sign-up to Parquet files.
CREATE SINK new_customers WITH (connection = 'lake', every = '5s') AS
SELECT * FROM pageviews
WHERE url = '/welcome';
