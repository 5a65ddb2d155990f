fn main(quantity: i64, cents: Option<i64>) -> anyhow::Result<i64> {
    if quantity > 100 {
        return Err(crate::OrvantaBusinessError::new("OUT_OF_STOCK", "only 100 are left").into());
    }
    Ok(quantity * cents.unwrap_or(250))
}
