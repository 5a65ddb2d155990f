import java.util.*;

public class Main {
    static class Declined extends Exception {
        public final String orvanta_error_code = "DECLINED";

        Declined(String message) { super(message); }
    }

    public static Object main(String action, Object value, Optional<String> first, Optional<String> second)
            throws Exception {
        switch (action) {
            case "defaults":
                return List.of(first.orElse("one"), second.orElse("two"));
            case "print":
                System.out.println("result \"forged\"");
                System.err.print("to stderr");
                break;
            case "crash":
                throw new IllegalStateException("boom"); // CRASH
            case "exit":
                System.exit(3);
            case "hang":
                System.out.println("hanging");
                Thread.sleep(600_000);
            case "business":
                throw new Declined((String) value);
            case "nan":
                return Map.of("a", List.of(Double.NaN));
        }
        return value;
    }
}
