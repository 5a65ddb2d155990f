class OutOfStock : Exception("only 100 are left") {
    val orvantaErrorCode = "OUT_OF_STOCK"
}

fun main(quantity: Int, cents: Int = 250): Int {
    if (quantity > 100) throw OutOfStock()
    return quantity * cents
}
