<?php

class OutOfStock extends Exception
{
    public string $orvanta_error_code = "OUT_OF_STOCK";
}

function main(int $quantity, int $cents = 250): int
{
    if ($quantity > 100) {
        throw new OutOfStock("only 100 are left");
    }
    return $quantity * $cents;
}
