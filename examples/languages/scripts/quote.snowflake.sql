-- ? quantity
-- ? cents = 250
SELECT CAST(? AS INT) * CAST(? AS INT) AS "total"
