package orvanta;

import java.lang.reflect.*;
import java.math.*;
import java.util.*;

/** Reads the runner's own compact JSON. The JDK has no parser, and a script should need no download. */
final class JsonReader {
    private final String text;
    private int at;

    private JsonReader(String text) {
        this.text = text;
    }

    static Object parse(String text) {
        return new JsonReader(text).value();
    }

    private boolean take(String word) {
        boolean there = text.startsWith(word, at);
        if (there) at += word.length();
        return there;
    }

    private Object value() {
        if (take("null")) return null;
        if (take("true")) return true;
        if (take("false")) return false;
        if (take("\"")) return string();
        if (take("[")) {
            var items = new ArrayList<Object>();
            for (; !take("]"); take(",")) items.add(value());
            return items;
        }
        if (take("{")) {
            var items = new LinkedHashMap<Object, Object>();
            for (; !take("}"); take(",")) {
                Object key = value();
                take(":");
                items.put(key, value());
            }
            return items;
        }
        int start = at;
        while (",]}".indexOf(text.charAt(at)) < 0) at++;
        String number = text.substring(start, at);
        if (number.contains(".") || number.contains("e")) return Double.valueOf(number);
        var whole = new BigInteger(number);
        if (whole.bitLength() < 32) return whole.intValue();
        return whole.bitLength() < 64 ? (Object) whole.longValue() : whole;
    }

    private String string() {
        var out = new StringBuilder();
        for (char c; (c = text.charAt(at++)) != '"'; ) {
            if (c != '\\') out.append(c);
            else if (take("u")) out.append((char) Integer.parseInt(text, at, at += 4, 16));
            else out.append("\"\\/\b\f\n\r\t".charAt("\"\\/bfnrt".indexOf(text.charAt(at++))));
        }
        return out.toString();
    }

    private static Class<?> raw(Type type) {
        if (type instanceof ParameterizedType generic) return raw(generic.getRawType());
        if (type instanceof WildcardType wildcard) return raw(wildcard.getUpperBounds()[0]);
        return type instanceof Class<?> plain ? plain : Object.class;
    }

    private static Type argument(Type type, int index) {
        if (type instanceof WildcardType wildcard) return argument(wildcard.getUpperBounds()[0], index);
        return type instanceof ParameterizedType generic ? generic.getActualTypeArguments()[index] : Object.class;
    }

    /** Converts a parsed value to a declared type, and refuses where that would change it. */
    static Object bind(Object value, Type type) throws ReflectiveOperationException {
        Class<?> raw = raw(type);
        if (raw == Object.class) return value;
        if (raw == Optional.class) return Optional.ofNullable(bind(value, argument(type, 0)));
        if (value == null && !raw.isPrimitive()) return null;
        Class<?> kind = java.lang.invoke.MethodType.methodType(raw).wrap().returnType();
        if (value instanceof List<?> items) {
            Type element = kind.isArray() ? kind.getComponentType() : argument(type, 0);
            var bound = new ArrayList<Object>();
            for (Object item : items) bound.add(bind(item, element));
            if (kind.isInstance(bound)) return bound;
            if (kind.isAssignableFrom(LinkedHashSet.class)) return new LinkedHashSet<>(bound);
            if (kind.isArray()) {
                Object array = Array.newInstance(kind.getComponentType(), bound.size());
                for (int i = 0; i < bound.size(); i++) Array.set(array, i, bound.get(i));
                return array;
            }
        } else if (value instanceof Map<?, ?> items) {
            if (!kind.isInstance(items) && !kind.getName().startsWith("java.")) return object(items, kind);
            var bound = new LinkedHashMap<Object, Object>();
            for (var item : items.entrySet()) {
                bound.put(bind(item.getKey(), argument(type, 0)), bind(item.getValue(), argument(type, 1)));
            }
            if (kind.isInstance(bound)) return bound;
        } else if (kind.isInstance(value)) {
            return value;
        } else if (value instanceof Number || value instanceof String && Number.class.isAssignableFrom(kind)) {
            var number = new BigDecimal(value.toString());
            if (kind == BigDecimal.class) return number;
            if (kind == Double.class) return number.doubleValue();
            if (kind == Float.class) return number.floatValue();
            try {
                if (kind == Integer.class) return number.intValueExact();
                if (kind == Long.class) return number.longValueExact();
                if (kind == Short.class) return number.shortValueExact();
                if (kind == Byte.class) return number.byteValueExact();
                if (kind == BigInteger.class) return number.toBigIntegerExact();
            } catch (ArithmeticException inexact) {
                throw new IllegalArgumentException(value + " does not fit " + raw.getSimpleName());
            }
        } else if (value instanceof String word) {
            if (kind == UUID.class) return UUID.fromString(word);
            if (kind == byte[].class) return Base64.getDecoder().decode(word);
            if (kind == Character.class && word.length() == 1) return word.charAt(0);
            if (kind.getName().startsWith("java.time.") && !kind.isEnum()) {
                return kind.getMethod("parse", CharSequence.class).invoke(null, word);
            }
            for (Object constant : kind.isEnum() ? kind.getEnumConstants() : new Object[0]) {
                if (((Enum<?>) constant).name().equals(word)) return constant;
            }
        }
        String found = value == null ? "null" : value.getClass().getSimpleName();
        throw new IllegalArgumentException("expected " + raw.getSimpleName() + ", found " + found);
    }

    /** Builds a record or data class through its constructor, and any other class field by field. */
    private static Object object(Map<?, ?> items, Class<?> kind) throws ReflectiveOperationException {
        Constructor<?> constructor = Arrays.stream(kind.getDeclaredConstructors())
                .filter(c -> !c.isSynthetic())
                .max(Comparator.comparing((Constructor<?> c) ->
                        c.getParameterCount() == 0 ? Integer.MAX_VALUE : c.getParameterCount()))
                .orElseThrow();
        var arguments = new ArrayList<Object>();
        for (Parameter parameter : constructor.getParameters()) {
            arguments.add(bind(items.get(parameter.getName()), parameter.getParameterizedType()));
        }
        constructor.setAccessible(true);
        Object made = constructor.newInstance(arguments.toArray());
        for (Field field : arguments.isEmpty() ? JsonWriter.fields(kind) : List.<Field>of()) {
            if (items.containsKey(field.getName())) {
                field.set(made, bind(items.get(field.getName()), field.getGenericType()));
            }
        }
        return made;
    }
}
