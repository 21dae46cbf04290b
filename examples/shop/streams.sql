-- Each event is one version of a row. `seq` orders a row's versions, so they may arrive in any order.
CREATE STREAM customers (
  id      BIGINT PRIMARY KEY,
  name    TEXT,
  country TEXT,
  seq     BIGINT
) WITH (version = 'seq');

CREATE STREAM orders (
  id       BIGINT PRIMARY KEY,
  customer BIGINT,
  status   TEXT,
  total    DECIMAL(12,2),
  seq      BIGINT,
  gone     BOOLEAN
) WITH (version = 'seq', deleted = 'gone');

CREATE STREAM refunds (
  id       BIGINT PRIMARY KEY,
  order_id BIGINT,
  amount   DECIMAL(12,2),
  seq      BIGINT,
  gone     BOOLEAN
) WITH (version = 'seq', deleted = 'gone');
