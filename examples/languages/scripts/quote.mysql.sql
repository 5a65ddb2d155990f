-- :quantity
-- :cents = 250
SELECT :quantity * :cents AS total
