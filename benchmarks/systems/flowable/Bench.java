import com.zaxxer.hikari.HikariDataSource;
import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ArrayBlockingQueue;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.Executors;
import java.util.concurrent.ThreadPoolExecutor;
import java.util.concurrent.TimeUnit;
import java.util.stream.IntStream;
import org.flowable.common.engine.impl.async.AsyncTaskExecutorConfiguration;
import org.flowable.common.engine.impl.async.DefaultAsyncTaskExecutor;
import org.flowable.common.engine.impl.cfg.TransactionState;
import org.flowable.common.engine.impl.context.Context;
import org.flowable.common.engine.impl.history.HistoryLevel;
import org.flowable.common.engine.impl.persistence.StrongUuidGenerator;
import org.flowable.engine.ProcessEngine;
import org.flowable.engine.delegate.DelegateExecution;
import org.flowable.engine.delegate.JavaDelegate;
import org.flowable.engine.impl.cfg.StandaloneProcessEngineConfiguration;
import tools.jackson.databind.JsonNode;
import tools.jackson.databind.ObjectMapper;

/** Takes a JDBC URL and model files, then answers each line of JSON with its time and results. */
public class Bench {
  /** Flowable's own kind of pool, held here so that each request can choose its size. */
  static final ThreadPoolExecutor pool =
      new ThreadPoolExecutor(1, 1, 1, TimeUnit.MINUTES, new ArrayBlockingQueue<>(4096));

  static volatile CountDownLatch unfinished;
  static volatile Object[] results;
  static volatile int branches;

  static void increment(DelegateExecution execution) {
    String target = branches > 0 ? execution.getCurrentActivityId() : "n";
    if (target.equals("each")) {
      target = "step" + execution.getVariable("loopCounter", false);
    }
    // A branch reads one variable rather than all that its siblings have written.
    boolean fetchAll = branches == 0;
    execution.setVariable(target, (int) execution.getVariable("n", fetchAll) + 1, fetchAll);
  }

  /** Hands over the result as soon as the instance's end is committed, with no polling. */
  static void report(DelegateExecution execution) {
    int number = Integer.parseInt(execution.getProcessInstanceBusinessKey());
    Map<String, Object> variables = execution.getVariables();
    Object result =
        branches == 0
            ? variables.get("n")
            : IntStream.range(0, branches).mapToObj(i -> variables.get("step" + i)).toList();
    Context.getTransactionContext()
        .addTransactionListener(
            TransactionState.COMMITTED,
            context -> {
              results[number] = result;
              unfinished.countDown();
            });
  }

  static StandaloneProcessEngineConfiguration configuration(String url) {
    var connections = new HikariDataSource();
    connections.setJdbcUrl(url);
    connections.setMaximumPoolSize(24);
    var configuration = new StandaloneProcessEngineConfiguration();
    configuration.setDataSource(connections);
    configuration.setDatabaseSchemaUpdate("true");
    configuration.setHistoryLevel(HistoryLevel.NONE);
    configuration.setIdGenerator(new StrongUuidGenerator());
    configuration.setDisableIdmEngine(true);
    configuration.setDisableEventRegistry(true);
    configuration.setCreateDiagramOnDeploy(false);
    configuration.setAsyncExecutorActivate(true);
    configuration.setAsyncTaskExecutor(
        new DefaultAsyncTaskExecutor(new AsyncTaskExecutorConfiguration()) {
          {
            executorService = pool;
            threadPoolQueue = pool.getQueue();
          }
        });
    // A job that finds its instance locked waits for the next poll, by default 10 s away.
    configuration.setAsyncExecutorDefaultAsyncJobAcquireWaitTime(50);
    JavaDelegate increment = Bench::increment, report = Bench::report;
    configuration.setBeans(new HashMap<>(Map.of("increment", increment, "report", report)));
    return configuration;
  }

  public static void main(String[] arguments) throws Exception {
    var configuration = configuration(arguments[0]);
    ProcessEngine engine = configuration.buildProcessEngine();
    for (String file : Arrays.copyOfRange(arguments, 1, arguments.length)) {
      String xml = Files.readString(Path.of(file));
      engine.getRepositoryService().createDeployment().addString("model.bpmn", xml).deploy();
    }
    var starters = Executors.newFixedThreadPool(2);
    var json = new ObjectMapper();
    var input = new BufferedReader(new InputStreamReader(System.in));
    System.out.println("\"ready\"");

    for (String line; (line = input.readLine()) != null; ) {
      JsonNode request = json.readTree(line);
      String process = request.get("process").asString();
      pool.setCorePoolSize(1);
      pool.setMaximumPoolSize(request.get("threads").asInt());
      pool.setCorePoolSize(request.get("threads").asInt());
      while (pool.getPoolSize() > pool.getMaximumPoolSize()) {
        Thread.sleep(1);
      }
      branches = request.get("branches").asInt();
      // One query for the whole tree suits a small tree only.
      configuration.setEnableEagerExecutionTreeFetching(branches == 0);
      results = new Object[request.get("instances").asInt()];
      unfinished = new CountDownLatch(results.length);

      long began = System.nanoTime();
      for (int number = 0; number < results.length; number++) {
        String key = Integer.toString(number);
        Map<String, Object> variables = Map.of("n", number);
        starters.execute(
            () -> engine.getRuntimeService().startProcessInstanceByKey(process, key, variables));
      }
      unfinished.await(request.get("timeout").asInt(), TimeUnit.SECONDS);
      double seconds = (System.nanoTime() - began) / 1e9;
      System.out.println(json.writeValueAsString(List.of(seconds, results)));
    }
    System.exit(0);
  }
}
