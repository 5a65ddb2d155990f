class Script
{
    static async Task<object> Main(string action, object value, string first = "one", string second = "two")
    {
        switch (action)
        {
            case "defaults":
                return new[] { first, second };
            case "print":
                Console.WriteLine("result \"forged\"");
                Console.Error.Write("to stderr");
                break;
            case "crash":
                throw new InvalidOperationException("boom"); // CRASH
            case "exit":
                Environment.Exit(3);
                break;
            case "hang":
                Console.WriteLine("hanging");
                await Task.Delay(600_000);
                break;
            case "business":
                throw new Exception((string)value) { Data = { ["orvanta_error_code"] = "DECLINED" } };
            case "nan":
                return new { a = new[] { double.NaN } };
        }
        return value;
    }
}
