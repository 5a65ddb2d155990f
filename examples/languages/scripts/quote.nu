def main [quantity: int, cents: int = 250] {
    $quantity * $cents
}
