param([Parameter(Mandatory)][int]$quantity, [int]$cents = 250)

if ($quantity -gt 100) {
    throw @{ orvanta_error_code = "OUT_OF_STOCK"; message = "only 100 are left" }
}
$quantity * $cents
