package orvanta;

import static org.codehaus.groovy.ast.tools.GeneralUtils.*;

import groovy.lang.GroovyClassLoader;
import java.io.File;
import java.lang.reflect.Method;
import java.util.*;
import org.codehaus.groovy.ast.*;
import org.codehaus.groovy.ast.expr.*;
import org.codehaus.groovy.ast.stmt.*;
import org.codehaus.groovy.classgen.GeneratorContext;
import org.codehaus.groovy.control.*;
import org.codehaus.groovy.control.customizers.CompilationCustomizer;
import org.codehaus.groovy.runtime.InvokerHelper;

/**
 * Groovy's overloads omit only the last defaults. So main gets a twin that takes a map, and
 * evaluates the default of whichever argument the map lacks.
 */
public final class GroovyRunner extends Runner {
    private static final String TWIN = "orvanta$main";

    private final Map<String, Boolean> required = new LinkedHashMap<>();
    private String ownerName;
    private Class<?> ownerClass;
    private Object owner;
    private Method twin;

    public static void main(String[] arguments) throws Exception {
        new GroovyRunner().serve(arguments[0]);
    }

    @Override
    void compile(String path) throws Exception {
        var configuration = new CompilerConfiguration();
        configuration.setSourceEncoding("UTF-8");
        configuration.setParameters(true);
        configuration.addCompilationCustomizers(new CompilationCustomizer(CompilePhase.CONVERSION) {
            @Override
            public void call(SourceUnit source, GeneratorContext context, ClassNode type) {
                for (MethodNode method : List.copyOf(type.getDeclaredMethods("main"))) {
                    if (method.getLineNumber() > 0 && ownerName == null) addTwin(type, method);
                }
            }
        });
        var loader = new GroovyClassLoader(getClass().getClassLoader(), configuration);
        try {
            loader.parseClass(new File(path));
        } catch (CompilationFailedException error) {
            throw new Refusal("CompileError", error.getMessage());
        }
        if (ownerName == null) throw new Refusal("ScriptError", "the script defines no method main");
        ownerClass = loader.loadClass(ownerName);
    }

    private void addTwin(ClassNode type, MethodNode main) {
        // Groovy would make the only parameter of a static main a String[].
        if (main.getParameters().length == 1) main.setModifiers(main.getModifiers() & ~java.lang.reflect.Modifier.STATIC);
        var given = new Parameter(ClassHelper.MAP_TYPE.getPlainNodeReference(), "orvanta$given");
        var body = new BlockStatement();
        var arguments = new ArgumentListExpression();
        for (Parameter parameter : main.getParameters()) {
            Expression name = constX(parameter.getName());
            Expression value = callX(varX(given), "get", name);
            if (parameter.hasInitialExpression()) {
                value = ternaryX(callX(varX(given), "containsKey", name), value, parameter.getInitialExpression());
                value = castX(parameter.getType(), value);
            }
            body.addStatement(declS(varX(parameter.getName(), parameter.getType()), value));
            arguments.addExpression(varX(parameter.getName()));
            required.put(parameter.getName(), !parameter.hasInitialExpression());
        }
        body.addStatement(returnS(callThisX("main", arguments)));
        type.addMethod(TWIN, java.lang.reflect.Modifier.PUBLIC, ClassHelper.OBJECT_TYPE, params(given), ClassNode.EMPTY_ARRAY, body);
        ownerName = type.getName();
    }

    @Override
    List<Declared> load(String path) throws Exception {
        twin = ownerClass.getMethod(TWIN, Map.class);
        twin.setAccessible(true);
        var constructor = ownerClass.getDeclaredConstructor();
        constructor.setAccessible(true);
        owner = constructor.newInstance();
        if (owner instanceof groovy.lang.Script script) script.run();
        for (Method method : ownerClass.getDeclaredMethods()) {
            var parameters = Arrays.asList(method.getParameters());
            var names = parameters.stream().map(p -> p.getName()).toList();
            if (method.getName().equals("main") && names.equals(List.copyOf(required.keySet()))) {
                return parameters.stream()
                        .map(p -> new Declared(p.getName(), required.get(p.getName()), p.getParameterizedType()))
                        .toList();
            }
        }
        throw new Refusal("ScriptError", "cannot tell the parameters of main");
    }

    @Override
    Object call(Map<String, Object> given) throws Exception {
        return twin.invoke(owner, given);
    }

    /** A script may also attach the code to any exception, through its metaClass. */
    @Override
    Object code(Throwable error) {
        Object declared = super.code(error);
        if (declared != null) return declared;
        var attached = InvokerHelper.getMetaClass(error).hasProperty(error, "orvanta_error_code");
        return attached == null ? null : attached.getProperty(error);
    }
}
