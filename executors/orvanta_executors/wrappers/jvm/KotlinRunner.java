package orvanta;

import java.util.*;
import kotlin.coroutines.EmptyCoroutineContext;
import kotlin.reflect.*;
import kotlin.reflect.full.KCallables;
import kotlin.reflect.jvm.*;
import kotlinx.coroutines.BuildersKt;

/** Only Kotlin's own reflection knows which parameters have defaults, and how to use them. */
public final class KotlinRunner extends Runner {
    private KFunction<?> main;

    public static void main(String[] arguments) throws Exception {
        new KotlinRunner().serve(arguments[0]);
    }

    @Override
    void compile(String className) throws Exception {
        main = ReflectJvmMapping.getKotlinFunction(onlyMain(Class.forName(className, false, getClass().getClassLoader())));
        KCallablesJvm.setAccessible(main, true);
    }

    @Override
    List<Declared> load(String className) throws Exception {
        Class.forName(className);
        return main.getParameters().stream()
                .map(p -> new Declared(p.getName(), !p.isOptional(), ReflectJvmMapping.getJavaType(p.getType())))
                .toList();
    }

    @Override
    Object call(Map<String, Object> given) throws Exception {
        var arguments = new HashMap<KParameter, Object>();
        for (KParameter parameter : main.getParameters()) {
            if (given.containsKey(parameter.getName())) arguments.put(parameter, given.get(parameter.getName()));
        }
        if (!main.isSuspend()) return main.callBy(arguments);
        return BuildersKt.<Object>runBlocking(
                EmptyCoroutineContext.INSTANCE, (scope, next) -> KCallables.callSuspendBy(main, arguments, next));
    }
}
