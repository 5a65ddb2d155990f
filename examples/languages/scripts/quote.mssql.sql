-- @P1 quantity
-- @P2 cents = 250
SELECT CAST(@P1 AS INT) * CAST(@P2 AS INT) AS total
