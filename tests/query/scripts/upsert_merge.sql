CREATE TABLE stock (item VARCHAR PRIMARY KEY, qty INTEGER DEFAULT 0, note VARCHAR);
INSERT INTO stock VALUES ('tea', 1, 'green'), ('jam', 2, NULL);
-- fails: 23505
INSERT INTO stock VALUES ('oil', 1, NULL), ('tea', 5, NULL);
-- fails: 23505
INSERT INTO stock VALUES ('oil', 1, NULL), ('oil', 5, NULL);
-- fails: 23502
INSERT INTO stock (qty) VALUES (1);
-- fails: 23505
UPDATE stock SET item = 'same';

INSERT INTO stock VALUES ('tea', 9, 'x'), ('oil', 3, 'first'), ('oil', 4, 'second') ON CONFLICT DO NOTHING;
INSERT INTO stock VALUES ('tea', 10, 'x'), ('rye', 4, NULL)
  ON CONFLICT (item) DO UPDATE SET qty = qty + excluded.qty RETURNING *;
INSERT INTO stock AS s SELECT item, 5, 'topped' FROM stock
  ON CONFLICT DO UPDATE SET note = EXCLUDED.note, qty = s.qty + 1 WHERE s.qty < excluded.qty;
INSERT OR REPLACE INTO stock (item, qty) VALUES ('tea', 0), ('egg', 6), ('egg', 7);
INSERT OR IGNORE INTO stock (item) VALUES ('tea'), ('fig');
SELECT * FROM stock;

-- NULL conflicts with nothing.
CREATE TABLE pairs (a INTEGER, b DOUBLE, c INTEGER UNIQUE, UNIQUE (a, b));
INSERT INTO pairs VALUES (1, 1, 1), (1, NULL, NULL), (1, NULL, NULL), (2, 'nan', 2);
INSERT INTO pairs VALUES (1, 1, 7), (1, NULL, 8), (3, 3, 1), (2, 'nan', 9), (4, 4, 4) ON CONFLICT DO NOTHING;
INSERT INTO pairs VALUES (1, 1, 50) ON CONFLICT (b, a) DO UPDATE SET c = excluded.c;
-- fails: 42P10
INSERT INTO pairs VALUES (1, 1, 1) ON CONFLICT (a) DO NOTHING;
SELECT * FROM pairs;

CREATE TABLE moves (item VARCHAR, qty INTEGER, note VARCHAR);
INSERT INTO moves VALUES ('tea', 5, 'in'), ('jam', -3, 'out'), ('nut', 8, 'new'), ('ash', -1, 'bad');
MERGE INTO stock s USING moves m ON s.item = m.item
  WHEN MATCHED AND s.qty + m.qty <= 0 THEN DELETE
  WHEN MATCHED THEN UPDATE SET qty = s.qty + m.qty
  WHEN NOT MATCHED AND qty < 0 THEN DO NOTHING
  WHEN NOT MATCHED THEN INSERT (item, qty) VALUES (item, qty)
  RETURNING merge_action, *;
SELECT * FROM stock;
MERGE INTO stock USING moves USING (item)
  WHEN MATCHED THEN UPDATE WHEN NOT MATCHED THEN INSERT
  WHEN NOT MATCHED BY SOURCE AND stock.qty > 4 THEN UPDATE SET note = 'unmoved'
  WHEN NOT MATCHED BY SOURCE THEN DELETE;
SELECT * FROM stock;
MERGE INTO stock USING (SELECT 'new' AS note, 'yam' AS item) ON false WHEN NOT MATCHED THEN INSERT BY NAME;
WITH one AS (SELECT 'yam' AS k) MERGE INTO stock USING (FROM one) AS o(key) ON item = o.key
  WHEN MATCHED THEN UPDATE SET qty = DEFAULT, note = o.key;
-- fails: 22000
MERGE INTO stock USING moves USING (item) WHEN MATCHED THEN ERROR 'already there';
-- fails: 23505
MERGE INTO stock USING moves ON false WHEN NOT MATCHED THEN INSERT;
SELECT * FROM stock;
