class OutOfStock extends Exception {
    String orvanta_error_code = "OUT_OF_STOCK"
    String message = "only 100 are left"
}

def main(quantity, cents = 250) {
    if (quantity > 100) throw new OutOfStock()
    quantity * cents
}
