package orvanta;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.*;
import java.lang.reflect.*;
import java.util.*;
import java.util.concurrent.*;

/** Serves a script in any JVM language. A subclass knows how its language declares main. */
public abstract class Runner {
    /** A failure that has a name of ours, and no stack worth showing. */
    static final class Refusal extends RuntimeException {
        final String name;

        Refusal(String name, String message) {
            super(message);
            this.name = name;
        }
    }

    record Declared(String name, boolean required, Type type) {}

    private OutputStream replies;

    /** Does what takes long and runs none of the script's code. */
    void compile(String script) throws Exception {}

    abstract List<Declared> load(String script) throws Exception;

    /** Calls main. Omitted arguments are absent from the map. */
    abstract Object call(Map<String, Object> arguments) throws Exception;

    static Method onlyMain(Class<?> owner) {
        List<Method> found = Arrays.stream(owner.getDeclaredMethods())
                .filter(method -> method.getName().equals("main") && !method.isSynthetic())
                .toList();
        if (found.size() != 1) {
            throw new Refusal("ScriptError", "the script needs one main, and has " + found.size());
        }
        found.get(0).setAccessible(true);
        return found.get(0);
    }

    final void serve(String script) throws IOException {
        replies = new FileOutputStream("/dev/fd/4");
        List<Declared> declared;
        try {
            compile(script);
            send("up", null);
            declared = load(script);
        } catch (Throwable error) {
            fail(error);
            return;
        }
        send("loaded", Map.of("parameters",
                declared.stream().map(p -> Map.of("name", p.name, "required", p.required)).toList()));

        var requests = new BufferedReader(new InputStreamReader(new FileInputStream("/dev/fd/3"), UTF_8));
        for (String request; (request = requests.readLine()) != null; ) {
            Object result;
            try {
                result = call(bind(declared, (Map<?, ?>) JsonReader.parse(request)));
                if (result instanceof Future<?> future) result = future.get();
            } catch (Throwable error) {
                fail(error);
                continue;
            }
            try {
                send("result", result);
            } catch (RuntimeException | StackOverflowError error) {
                fail(new Refusal("ResultError", "the result is not JSON: " + error));
            }
        }
    }

    private static Map<String, Object> bind(List<Declared> declared, Map<?, ?> given) {
        var arguments = new HashMap<String, Object>();
        for (Declared parameter : declared) {
            try {
                if (given.containsKey(parameter.name)) {
                    arguments.put(parameter.name, JsonReader.bind(given.get(parameter.name), parameter.type));
                }
            } catch (ReflectiveOperationException | RuntimeException error) {
                Throwable cause = unwrap(error);
                throw new Refusal("ArgumentError", "parameter \"" + parameter.name + "\": " + cause.getMessage());
            }
        }
        return arguments;
    }

    private void send(String kind, Object body) throws IOException {
        String line = kind + " " + JsonWriter.write(body) + "\n";
        System.out.flush();
        replies.write(line.getBytes(UTF_8));
    }

    private static Throwable unwrap(Throwable error) {
        boolean wrapper = error instanceof InvocationTargetException || error instanceof ExecutionException
                || error instanceof ExceptionInInitializerError;
        return wrapper && error.getCause() != null ? unwrap(error.getCause()) : error;
    }

    private void fail(Throwable thrown) throws IOException {
        Throwable error = unwrap(thrown);
        if (error instanceof Refusal refusal) {
            send("error", Map.of("name", refusal.name, "message", refusal.getMessage()));
            return;
        }
        var classes = new ArrayList<String>();
        for (Class<?> type = error.getClass(); type != Object.class; type = type.getSuperclass()) {
            classes.add(type.getName());
        }
        var trace = new StringWriter();
        error.printStackTrace(new PrintWriter(trace));
        String plumbing = "(?m)^\tat (orvanta\\.|java.base/\\S*\\.reflect\\.|kotlin.reflect|org.codehaus.groovy).*\n";
        send("error", Map.of(
                "name", error.getClass().getSimpleName(),
                "message", Objects.toString(error.getMessage(), ""),
                "stack", trace.toString().replaceAll(plumbing, ""),
                "code", Objects.toString(code(error), ""),
                "classes", classes));
    }

    Object code(Throwable error) {
        for (Class<?> type = error.getClass(); type != Throwable.class; type = type.getSuperclass()) {
            try {
                for (Method method : type.getDeclaredMethods()) {
                    boolean getter = method.getName().equals("getOrvantaErrorCode") && method.getParameterCount() == 0;
                    if (getter && method.trySetAccessible()) return method.invoke(error);
                }
                for (Field field : type.getDeclaredFields()) {
                    if (field.getName().equals("orvanta_error_code") && field.trySetAccessible()) return field.get(error);
                }
            } catch (ReflectiveOperationException unreadable) {
                return null;
            }
        }
        return null;
    }
}
