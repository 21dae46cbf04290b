import io.debezium.engine.DebeziumEngine;
import io.debezium.engine.format.Json;
import java.io.FileReader;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Properties;
import java.util.concurrent.CountDownLatch;

/**
 * Debezium's embedded engine alone: it turns each change into JSON without a schema, which is then dropped. Each pass
 * reads the same changes from a slot of its own, and is timed from the first change to the last.
 */
public class Follow {
  public static void main(String[] arguments) throws Exception {
    int runs = Integer.parseInt(arguments[0]);
    int changes = Integer.parseInt(arguments[2]);
    StringBuilder seconds = new StringBuilder();
    for (int pass = 0; pass <= runs; pass++) {
      Properties properties = new Properties();
      properties.load(new FileReader("engine.properties"));
      properties.setProperty("slot.name", "debezium_" + pass);
      properties.setProperty("offset.storage.file.filename", "offsets-" + pass);
      CountDownLatch first = new CountDownLatch(1);
      CountDownLatch all = new CountDownLatch(changes);
      var engine = DebeziumEngine.create(Json.class)
          .using(properties)
          .notifying(change -> {
            first.countDown();
            all.countDown();
          })
          .using((isSuccess, message, error) -> {
            if (!isSuccess) {
              System.err.println(message + ": " + error);
              System.exit(1);
            }
          })
          .build();
      new Thread(engine).start();
      first.await();
      long started = System.nanoTime();
      all.await();
      if (pass > 0) {
        seconds.append((System.nanoTime() - started) / 1e9).append('\n');
      }
      engine.close();
    }
    Files.writeString(Path.of("seconds"), seconds);
    Files.write(Path.of("status"), Files.readAllLines(Path.of("/proc/self/status")));
    System.exit(0);
  }
}
