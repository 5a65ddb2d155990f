class OutOfStock < StandardError
  def orvanta_error_code = "OUT_OF_STOCK"
end

def main(quantity, cents = 250)
  raise OutOfStock, "only 100 are left" if quantity > 100

  quantity * cents
end
