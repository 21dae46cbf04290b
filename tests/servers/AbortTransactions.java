import java.util.List;
import java.util.Map;
import org.apache.kafka.clients.admin.AbortTransactionSpec;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.common.TopicPartition;

/** Aborts each open transaction of a topic, as `kafka-transactions.sh abort` does for one. */
public class AbortTransactions {
  public static void main(String[] arguments) throws Exception {
    String topic = arguments[1];
    try (Admin admin = Admin.create(Map.of("bootstrap.servers", arguments[0]))) {
      var partitions = admin.describeTopics(List.of(topic)).allTopicNames().get().get(topic).partitions();
      var asked = partitions.stream().map(one -> new TopicPartition(topic, one.partition())).toList();
      for (var partition : admin.describeProducers(asked).all().get().entrySet()) {
        for (var producer : partition.getValue().activeProducers()) {
          if (producer.currentTransactionStartOffset().isPresent()) {
            short epoch = (short) producer.producerEpoch();
            int coordinator = Math.max(producer.coordinatorEpoch().orElse(0), 0);
            var spec = new AbortTransactionSpec(partition.getKey(), producer.producerId(), epoch, coordinator);
            admin.abortTransaction(spec).all().get();
            System.out.println(partition.getKey());
          }
        }
      }
    }
  }
}
