class OutOfStock implements Exception {
  final orvanta_error_code = 'OUT_OF_STOCK';
  final message = 'only 100 are left';
}

int main(int quantity, {int cents = 250}) {
  if (quantity > 100) throw OutOfStock();
  return quantity * cents;
}
