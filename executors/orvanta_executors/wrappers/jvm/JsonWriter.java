package orvanta;

import java.lang.reflect.*;
import java.math.BigDecimal;
import java.time.temporal.*;
import java.util.*;

/** Writes any value that has a JSON form. */
final class JsonWriter {
    private final StringBuilder out = new StringBuilder();

    static String write(Object value) {
        var writer = new JsonWriter();
        writer.value(value);
        return writer.out.toString();
    }

    /** The fields that hold an object's data. */
    static List<Field> fields(Class<?> kind) {
        if (kind == Object.class || kind == Record.class) return new ArrayList<>();
        if (kind.getModule().isNamed()) throw new IllegalArgumentException(kind.getName() + " has no JSON form");
        List<Field> found = fields(kind.getSuperclass());
        for (Field field : kind.getDeclaredFields()) {
            if ((field.getModifiers() & (Modifier.STATIC | Modifier.TRANSIENT)) == 0 && !field.isSynthetic()) {
                field.setAccessible(true);
                found.add(field);
            }
        }
        return found;
    }

    private void value(Object value) {
        if (value == null || value.getClass().getName().equals("kotlin.Unit")) out.append("null");
        else if (value instanceof BigDecimal decimal) decimal(decimal);
        else if (value instanceof Double || value instanceof Float) fraction((Number) value);
        else if (value instanceof Number || value instanceof Boolean) out.append(value);
        else if (value instanceof Enum<?> constant) string(constant.name());
        else if (value instanceof byte[] bytes) string(Base64.getEncoder().encodeToString(bytes));
        else if (value instanceof Date date) string(java.time.Instant.ofEpochMilli(date.getTime()).toString());
        else if (isText(value)) string(value.toString());
        else if (value instanceof Optional<?> optional) value(optional.orElse(null));
        else if (value instanceof Map<?, ?> map) object(map);
        else if (value instanceof Iterable<?> items) array(items.iterator());
        else if (value instanceof java.util.stream.BaseStream<?, ?> items) array(items.iterator());
        else if (value.getClass().isArray()) {
            array(java.util.stream.IntStream.range(0, Array.getLength(value))
                    .mapToObj(i -> Array.get(value, i)).iterator());
        } else object(members(value));
    }

    private static boolean isText(Object value) {
        return value instanceof CharSequence || value instanceof Character || value instanceof UUID
                || value instanceof TemporalAccessor || value instanceof TemporalAmount
                || value instanceof java.net.URI || value instanceof java.nio.file.Path;
    }

    private static Map<String, Object> members(Object value) {
        var members = new LinkedHashMap<String, Object>();
        try {
            for (Field field : fields(value.getClass())) members.put(field.getName(), field.get(value));
        } catch (IllegalAccessException error) {
            throw new IllegalArgumentException(error);
        }
        return members;
    }

    private void fraction(Number number) {
        if (!Double.isFinite(number.doubleValue())) throw new IllegalArgumentException(number + " is not a JSON number");
        out.append(number);
    }

    /** A decimal is a number when that keeps its value, and otherwise text. */
    private void decimal(BigDecimal decimal) {
        double rounded = decimal.doubleValue();
        boolean kept = Double.isFinite(rounded) && BigDecimal.valueOf(rounded).compareTo(decimal) == 0;
        if (kept || decimal.scale() <= 0) out.append(decimal.toPlainString());
        else string(decimal.toPlainString());
    }

    private void array(Iterator<?> items) {
        out.append('[');
        while (items.hasNext()) {
            value(items.next());
            if (items.hasNext()) out.append(',');
        }
        out.append(']');
    }

    private void object(Map<?, ?> map) {
        String separator = "";
        out.append('{');
        for (var entry : map.entrySet()) {
            out.append(separator);
            string(String.valueOf(entry.getKey()));
            out.append(':');
            value(entry.getValue());
            separator = ",";
        }
        out.append('}');
    }

    private void string(String text) {
        out.append('"');
        for (char c : text.toCharArray()) {
            if (c == '"' || c == '\\') out.append('\\').append(c);
            // Escaped, a lone surrogate reaches the worker and is refused there instead of becoming "?".
            else if (c < ' ' || Character.isSurrogate(c)) out.append("\\u").append(HexFormat.of().toHexDigits(c));
            else out.append(c);
        }
        out.append('"');
    }
}
