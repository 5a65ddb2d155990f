-- $1 quantity
-- $2 cents = 250
SELECT $1 * $2 AS total
