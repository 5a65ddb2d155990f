class Quote
{
    public static int Main(int quantity, int cents = 250)
    {
        if (quantity > 100)
            throw new Exception("only 100 are left") { Data = { ["orvanta_error_code"] = "OUT_OF_STOCK" } };
        return quantity * cents;
    }
}
