export async function main(quantity: number, cents = 250) {
  if (quantity > 100) throwBusinessError("OUT_OF_STOCK", "only 100 are left");
  return quantity * cents;
}
