import com.fasterxml.jackson.core.JsonFactory;
import com.fasterxml.jackson.core.JsonToken;
import java.io.IOException;
import java.io.PrintWriter;
import java.io.UncheckedIOException;
import java.nio.ByteBuffer;
import java.util.Properties;
import java.util.UUID;
import java.util.concurrent.atomic.AtomicLong;
import java.util.concurrent.atomic.LongAdder;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.KeyValue;
import org.apache.kafka.streams.StoreQueryParameters;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.kstream.Consumed;
import org.apache.kafka.streams.kstream.Grouped;
import org.apache.kafka.streams.kstream.Materialized;
import org.apache.kafka.streams.state.QueryableStoreTypes;
import org.apache.kafka.streams.state.Stores;

/**
 * Keeps the view `delays`. The arguments are the number of timed passes, the threads, the broker, the topic, its number
 * of records, and a prefix for the application's own topics.
 */
public class StreamsView {
  static final JsonFactory JSON = new JsonFactory();
  // A group's state is six ints, at these offsets.
  static final int FLIGHTS = 0, ARRIVED = 4, DELAY = 8, WORST = 12, MILES = 16, BEST = 20, SIZE = 24;

  public static void main(String[] arguments) throws Exception {
    pass(arguments);
    try (var file = new PrintWriter("seconds")) {
      for (int run = 0; run < Integer.parseInt(arguments[0]); run++) {
        System.gc();
        file.println(pass(arguments));
      }
    }
  }

  /** The time from the first record that is read until the last is in the store, without joining the group. */
  static double pass(String[] arguments) throws Exception {
    var settings = new Properties();
    settings.put("application.id", arguments[5] + "-" + UUID.randomUUID());
    settings.put("bootstrap.servers", arguments[2]);
    settings.put("num.stream.threads", arguments[1]);
    settings.put("processing.guarantee", "exactly_once_v2");
    settings.put("commit.interval.ms", "1000");
    settings.put("producer.transaction.timeout.ms", "60000");
    settings.put("statestore.cache.max.bytes", "268435456");
    settings.put("producer.batch.size", "262144");
    settings.put("producer.compression.type", "lz4");
    settings.put("consumer.max.poll.records", "10000");
    settings.put("consumer.receive.buffer.bytes", "-1");

    var first = new AtomicLong();
    var folded = new LongAdder();
    var topology = new StreamsBuilder();
    topology.stream(arguments[3], Consumed.with(Serdes.ByteArray(), Serdes.ByteArray()))
        .map((key, value) -> {
          if (first.get() == 0) {
            first.compareAndSet(0, System.nanoTime());
          }
          return parse(value);
        })
        .groupByKey(Grouped.with(Serdes.String(), Serdes.ByteArray()))
        .aggregate(() -> empty().array(), (key, flight, group) -> {
          folded.increment();
          return merge(ByteBuffer.wrap(group), ByteBuffer.wrap(flight));
        }, Materialized.<String, byte[]>as(Stores.inMemoryKeyValueStore("delays"))
            .withKeySerde(Serdes.String())
            .withValueSerde(Serdes.ByteArray()));

    try (var streams = new KafkaStreams(topology.build(), settings)) {
      streams.start();
      while (folded.sum() < Long.parseLong(arguments[4])) {
        if (streams.state().hasStartedOrFinishedShuttingDown()) {
          throw new IllegalStateException("the application stopped");
        }
        Thread.sleep(10);
      }
      double seconds = (System.nanoTime() - first.get()) / 1e9;
      write(streams);
      return seconds;
    }
  }

  static ByteBuffer empty() {
    return ByteBuffer.allocate(SIZE).putInt(WORST, Integer.MIN_VALUE).putInt(BEST, Integer.MAX_VALUE);
  }

  static KeyValue<String, byte[]> parse(byte[] record) {
    String carrier = null, origin = null, date = null;
    var state = empty().putInt(FLIGHTS, 1);
    try (var parser = JSON.createParser(record)) {
      parser.nextToken();
      for (String field; (field = parser.nextFieldName()) != null; ) {
        if (parser.nextToken() == JsonToken.VALUE_NULL) {
          continue;
        }
        switch (field) {
          case "carrier" -> carrier = parser.getText();
          case "origin" -> origin = parser.getText();
          case "time_hour" -> date = parser.getText().substring(0, 10);
          case "dep_delay" -> state.putInt(WORST, parser.getIntValue());
          case "distance" -> state.putInt(MILES, parser.getIntValue());
          case "arr_delay" ->
              state.putInt(ARRIVED, 1).putInt(DELAY, parser.getIntValue()).putInt(BEST, parser.getIntValue());
          default -> {}
        }
      }
    } catch (IOException error) {
      throw new UncheckedIOException(error);
    }
    return KeyValue.pair(carrier + "," + origin + "," + date, state.array());
  }

  static byte[] merge(ByteBuffer one, ByteBuffer other) {
    var both = ByteBuffer.allocate(SIZE);
    for (int sum : new int[] {FLIGHTS, ARRIVED, DELAY, MILES}) {
      both.putInt(sum, one.getInt(sum) + other.getInt(sum));
    }
    both.putInt(WORST, Math.max(one.getInt(WORST), other.getInt(WORST)));
    return both.putInt(BEST, Math.min(one.getInt(BEST), other.getInt(BEST))).array();
  }

  static void write(KafkaStreams streams) throws Exception {
    // The last record is counted just before it is stored.
    Thread.sleep(500);
    var query = StoreQueryParameters.fromNameAndType("delays", QueryableStoreTypes.<String, byte[]>keyValueStore());
    try (var file = new PrintWriter("delays.csv"); var rows = streams.store(query).all()) {
      file.println("header");
      rows.forEachRemaining(row -> {
        var state = ByteBuffer.wrap(row.value);
        int arrived = state.getInt(ARRIVED), worst = state.getInt(WORST);
        file.printf("%s,%s,%s,%s,%s,%s%n", row.key, state.getInt(FLIGHTS),
            arrived == 0 ? "" : (double) state.getInt(DELAY) / arrived, worst == Integer.MIN_VALUE ? "" : worst,
            state.getInt(MILES), arrived == 0 ? "" : state.getInt(BEST));
      });
    }
  }
}
