main <- function(quantity, cents = 250) {
  if (quantity > 100) stop(errorCondition("only 100 are left", orvanta_error_code = "OUT_OF_STOCK"))
  quantity * cents
}
