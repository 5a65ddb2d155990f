export async function main(quantity, cents = 250) {
  if (quantity > 100) throwBusinessError("OUT_OF_STOCK", "only 100 are left");
  const quote = { quantity, total: quantity * cents };
  await db.collection("quotes").insertOne(quote);
  return quote.total;
}
