import com.fasterxml.jackson.databind.ObjectMapper;
import io.apicurio.registry.utils.converter.avro.AvroData;
import io.debezium.embedded.Connect;
import io.debezium.engine.DebeziumEngine;
import java.io.ByteArrayOutputStream;
import java.io.DataOutputStream;
import java.io.FileReader;
import java.net.URI;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpResponse;
import java.util.HashMap;
import java.util.Map;
import java.util.Properties;
import org.apache.avro.generic.GenericDatumWriter;
import org.apache.avro.io.EncoderFactory;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.serialization.ByteArraySerializer;
import org.apache.kafka.connect.data.Schema;
import org.apache.kafka.connect.json.JsonConverter;
import org.apache.kafka.connect.source.SourceRecord;

/**
 * Runs Debezium's engine, and writes each change to three topics: TOPIC.json with Kafka Connect's schema, TOPIC.bare
 * without, and TOPIC.avro. The arguments are the engine's properties, the brokers, and the registry's url.
 */
public class Capture {
  interface Encoder {
    byte[] encode(String subject, Schema schema, Object value) throws Exception;
  }

  public static void main(String[] arguments) throws Exception {
    Properties properties = new Properties();
    properties.load(new FileReader(arguments[0]));
    Map<String, Object> brokers = Map.of("bootstrap.servers", arguments[1]);
    var producer = new KafkaProducer<>(brokers, new ByteArraySerializer(), new ByteArraySerializer());
    Map<String, Encoder> encoders = Map.of("json", json(true), "bare", json(false), "avro", avro(arguments[2]));
    DebeziumEngine.create(Connect.class)
        .using(properties)
        .notifying((changes, committer) -> {
          for (var change : changes) {
            encoders.forEach((format, encoder) -> producer.send(encoded(change.value(), format, encoder)));
            committer.markProcessed(change);
          }
          producer.flush();
          committer.markBatchFinished();
        })
        .build()
        .run();
    System.exit(1);
  }

  static ProducerRecord<byte[], byte[]> encoded(SourceRecord record, String format, Encoder encoder) {
    String topic = record.topic() + "." + format;
    try {
      byte[] key = encoder.encode(topic + "-key", record.keySchema(), record.key());
      byte[] value = record.value() == null ? null : encoder.encode(topic + "-value", record.valueSchema(), record.value());
      return new ProducerRecord<>(topic, key, value);
    } catch (Exception cause) {
      throw new IllegalStateException(cause);
    }
  }

  static Encoder json(boolean hasSchemas) {
    JsonConverter converter = new JsonConverter();
    converter.configure(Map.of("schemas.enable", hasSchemas), false);
    return converter::fromConnectData;
  }

  static Encoder avro(String registry) {
    AvroData mapping = new AvroData(100);
    ObjectMapper json = new ObjectMapper();
    HttpClient client = HttpClient.newBuilder().version(HttpClient.Version.HTTP_1_1).build();
    Map<Schema, Integer> ids = new HashMap<>();
    return (subject, schema, value) -> {
      var avroSchema = mapping.fromConnectSchema(schema);
      if (!ids.containsKey(schema)) {
        var body = HttpRequest.BodyPublishers.ofString(json.writeValueAsString(Map.of("schema", avroSchema.toString())));
        var request = HttpRequest.newBuilder(URI.create(registry + "/subjects/" + subject + "/versions")).POST(body);
        String answer = client.send(request.build(), HttpResponse.BodyHandlers.ofString()).body();
        ids.put(schema, json.readTree(answer).required("id").asInt());
      }
      ByteArrayOutputStream bytes = new ByteArrayOutputStream();
      bytes.write(0);
      new DataOutputStream(bytes).writeInt(ids.get(schema));
      var datum = EncoderFactory.get().directBinaryEncoder(bytes, null);
      new GenericDatumWriter<Object>(avroSchema).write(mapping.fromConnectData(schema, value), datum);
      return bytes.toByteArray();
    };
  }
}
