package orvanta;

import java.lang.reflect.*;
import java.util.*;

/** Java has no default values, so a parameter of type Optional is the one that may be omitted. */
public final class JavaRunner extends Runner {
    private Method main;
    private Object owner;

    public static void main(String[] arguments) throws Exception {
        new JavaRunner().serve(arguments[0]);
    }

    @Override
    List<Declared> load(String className) throws Exception {
        main = onlyMain(Class.forName(className));
        if (!Modifier.isStatic(main.getModifiers())) {
            Constructor<?> constructor = main.getDeclaringClass().getDeclaredConstructor();
            constructor.setAccessible(true);
            owner = constructor.newInstance();
        }
        return Arrays.stream(main.getParameters())
                .map(p -> new Declared(p.getName(), p.getType() != Optional.class, p.getParameterizedType()))
                .toList();
    }

    @Override
    Object call(Map<String, Object> given) throws Exception {
        return main.invoke(owner, Arrays.stream(main.getParameters())
                .map(p -> given.getOrDefault(p.getName(), Optional.empty()))
                .toArray());
    }
}
