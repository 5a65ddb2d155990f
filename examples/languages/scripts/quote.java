import java.util.Optional;

public class Main {
    static class OutOfStock extends Exception {
        public final String orvanta_error_code = "OUT_OF_STOCK";

        OutOfStock() { super("only 100 are left"); }
    }

    public static int main(int quantity, Optional<Integer> cents) throws OutOfStock {
        if (quantity > 100) throw new OutOfStock();
        return quantity * cents.orElse(250);
    }
}
