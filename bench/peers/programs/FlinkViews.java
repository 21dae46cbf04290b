import java.io.PrintWriter;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import org.apache.flink.api.connector.sink2.Sink;
import org.apache.flink.api.connector.sink2.SinkWriter;
import org.apache.flink.api.connector.sink2.WriterInitContext;
import org.apache.flink.configuration.ConfigOption;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.table.api.EnvironmentSettings;
import org.apache.flink.table.api.TableDescriptor;
import org.apache.flink.table.api.TableEnvironment;
import org.apache.flink.table.connector.ChangelogMode;
import org.apache.flink.table.connector.sink.DynamicTableSink;
import org.apache.flink.table.connector.sink.SinkV2Provider;
import org.apache.flink.table.data.RowData;
import org.apache.flink.table.factories.DynamicTableSinkFactory;
import org.apache.flink.table.types.logical.LogicalType;
import org.apache.flink.types.RowKind;

/**
 * Keeps views of a Kafka topic in one job. The arguments are the number of timed passes, the parallelism, any "SET KEY
 * VALUE", some CREATE statements, and then "NAME KEYS QUERY" for each view, whose first KEYS columns are its key.
 * $PASS in a statement is "latest" in the pass that is checked, and "blackhole" in those that are timed.
 */
public class FlinkViews {
  static final Map<String, Map<List<String>, String>> VIEWS = new ConcurrentHashMap<>();

  public static void main(String[] arguments) throws Exception {
    var statements = Arrays.asList(arguments).subList(2, arguments.length);
    pass(arguments[1], statements, "latest");
    for (var view : VIEWS.entrySet()) {
      try (var file = new PrintWriter(view.getKey() + ".csv")) {
        file.println("header");
        view.getValue().values().forEach(file::println);
      }
    }
    VIEWS.clear();
    try (var file = new PrintWriter("seconds")) {
      for (int run = 0; run < Integer.parseInt(arguments[0]); run++) {
        System.gc();
        file.println(pass(arguments[1], statements, "blackhole"));
      }
    }
    System.exit(0);
  }

  /** The job's own time, without planning it or starting its cluster. */
  static double pass(String parallelism, List<String> statements, String connector) throws Exception {
    var settings = Configuration.fromMap(Map.of(
        "parallelism.default", parallelism,
        "pipeline.object-reuse", "true",
        "restart-strategy.type", "none",
        "rest.bind-address", "127.0.0.1",
        "jobmanager.bind-host", "127.0.0.1",
        "taskmanager.bind-host", "127.0.0.1",
        "table.exec.mini-batch.enabled", "true",
        "table.exec.mini-batch.allow-latency", "100 ms",
        "table.exec.mini-batch.size", "100000",
        "table.optimizer.agg-phase-strategy", "TWO_PHASE"));
    var tables = TableEnvironment.create(EnvironmentSettings.newInstance().withConfiguration(settings).build());
    var job = tables.createStatementSet();
    for (var given : statements) {
      var statement = given.replace("$PASS", connector);
      var parts = statement.split(" ", 3);
      switch (parts[0]) {
        case "SET" -> tables.getConfig().set(parts[1], parts[2]);
        case "CREATE" -> tables.executeSql(statement);
        default -> {
          var sink = TableDescriptor.forConnector(connector);
          if (connector.equals("latest")) {
            sink.option("view", parts[0]).option("keys", parts[1]);
          }
          job.addInsert(sink.build(), tables.sqlQuery(parts[2]));
        }
      }
    }
    return job.execute().getJobClient().orElseThrow().getJobExecutionResult().get().getNetRuntime() / 1000.0;
  }

  /** The connector that keeps the latest row of each key, so that the answers can be checked. */
  public static class Latest implements DynamicTableSinkFactory {
    public String factoryIdentifier() {
      return "latest";
    }

    public Set<ConfigOption<?>> requiredOptions() {
      return Set.of();
    }

    public Set<ConfigOption<?>> optionalOptions() {
      return Set.of();
    }

    public DynamicTableSink createDynamicTableSink(Context context) {
      var options = context.getCatalogTable().getOptions();
      var types = context.getPhysicalRowDataType().getLogicalType().getChildren().toArray(LogicalType[]::new);
      return new Rows(options.get("view"), Integer.parseInt(options.get("keys")), types);
    }
  }

  record Rows(String view, int keys, LogicalType[] types) implements DynamicTableSink {
    public ChangelogMode getChangelogMode(ChangelogMode offered) {
      return ChangelogMode.newBuilder()
          .addContainedKind(RowKind.INSERT)
          .addContainedKind(RowKind.UPDATE_AFTER)
          .addContainedKind(RowKind.DELETE)
          .build();
    }

    public SinkRuntimeProvider getSinkRuntimeProvider(Context context) {
      return SinkV2Provider.of(new Keeper(view, keys, types));
    }

    public DynamicTableSink copy() {
      return this;
    }

    public String asSummaryString() {
      return view;
    }
  }

  record Keeper(String view, int keys, LogicalType[] types) implements Sink<RowData>, SinkWriter<RowData> {
    public SinkWriter<RowData> createWriter(WriterInitContext context) {
      return this;
    }

    public void write(RowData row, Context context) {
      var cells = new String[types.length];
      Arrays.setAll(cells, at -> Objects.toString(RowData.createFieldGetter(types[at], at).getFieldOrNull(row), ""));
      var rows = VIEWS.computeIfAbsent(view, name -> new ConcurrentHashMap<>());
      var line = row.getRowKind() == RowKind.DELETE ? null : String.join(",", cells);
      rows.compute(List.of(Arrays.copyOf(cells, keys)), (key, old) -> line);
    }

    public void flush(boolean isLast) {}

    public void close() {}
  }
}
