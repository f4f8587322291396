import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.FileOutputStream;
import java.io.OutputStream;
import java.time.Duration;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Scanner;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.admin.NewTopic;
import org.apache.kafka.clients.admin.OffsetSpec;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.acl.AccessControlEntry;
import org.apache.kafka.common.acl.AclBinding;
import org.apache.kafka.common.acl.AclOperation;
import org.apache.kafka.common.acl.AclPermissionType;
import org.apache.kafka.common.resource.PatternType;
import org.apache.kafka.common.resource.ResourcePattern;
import org.apache.kafka.common.resource.ResourceType;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;

/** Kafka's own clients. A request is a JSON array on standard input, and its answer goes to descriptor 3. */
class KafkaClient {
    record Read(int partition, long millis, byte[] key, byte[] value, Map<String, byte[]> headers) {}

    record Answer(Object result, String failure) {}

    static String servers;
    static Admin admin;

    public static void main(String[] args) throws Exception {
        servers = args[0];
        admin = Admin.create(Map.of("bootstrap.servers", servers));
        ObjectMapper json = new ObjectMapper();
        try (OutputStream answers = new FileOutputStream("/dev/fd/3")) {
            for (var lines = new Scanner(System.in, "UTF-8"); lines.hasNextLine(); ) {
                answers.write(json.writeValueAsBytes(answer(json.readTree(lines.nextLine()))));
            }
        }
    }

    static Answer answer(JsonNode request) {
        String name = request.path(1).asText();
        try {
            return new Answer(switch (request.get(0).asText()) {
                case "create" -> create(name, request.get(2).asInt(), request.get(3));
                case "allow" -> allow(name, request.get(2).asText(), request.get(3).asText(), request.get(4));
                case "read" -> read(name, request.get(2).asText());
                case "produce" -> produce(name, request.get(2));
                case "abandon" -> abandon(name, request.get(2).asInt());
                case "leader" -> admin.describeTopics(List.of(name)).allTopicNames().get().get(name).partitions().get(0).leader().id();
                case "coordinators" -> coordinators();
                default -> throw new IllegalArgumentException("no such request");
            }, "");
        } catch (Exception e) {
            return new Answer(null, e.toString());
        }
    }

    static Void create(String topic, int partitions, JsonNode settings) throws Exception {
        Map<String, String> configs = new HashMap<>();
        for (JsonNode setting : settings) {
            String[] pair = setting.asText().split("=", 2);
            configs.put(pair[0], pair[1]);
        }
        return admin.createTopics(List.of(new NewTopic(topic, Optional.of(partitions), Optional.empty()).configs(configs))).all().get();
    }

    static Void allow(String user, String kind, String prefix, JsonNode operations) throws Exception {
        ResourcePattern resources = new ResourcePattern(ResourceType.valueOf(kind), prefix, PatternType.PREFIXED);
        List<AclBinding> rights = new ArrayList<>();
        for (JsonNode operation : operations) {
            rights.add(new AclBinding(resources, new AccessControlEntry("User:" + user, "*", AclOperation.valueOf(operation.asText()), AclPermissionType.ALLOW)));
        }
        return admin.createAcls(rights).all().get();
    }

    /** Reads up to the high watermarks, which Admin gives whatever the consumer's isolation. */
    static List<Read> read(String topic, String isolation) throws Exception {
        Map<String, Object> config = Map.of("bootstrap.servers", servers, "isolation.level", isolation, "auto.offset.reset", "earliest", "fetch.max.wait.ms", 20);
        List<Read> records = new ArrayList<>();
        try (var consumer = new KafkaConsumer<>(config, new ByteArrayDeserializer(), new ByteArrayDeserializer())) {
            Map<TopicPartition, OffsetSpec> partitions = new HashMap<>();
            consumer.partitionsFor(topic).forEach(p -> partitions.put(new TopicPartition(topic, p.partition()), OffsetSpec.latest()));
            if (partitions.isEmpty()) {
                throw new IllegalArgumentException("no such topic");
            }
            var ends = admin.listOffsets(partitions).all().get();
            consumer.assign(partitions.keySet());
            while (ends.keySet().stream().anyMatch(p -> consumer.position(p) < ends.get(p).offset())) {
                for (var record : consumer.poll(Duration.ofMillis(20))) {
                    Map<String, byte[]> headers = new HashMap<>();
                    record.headers().forEach(header -> headers.put(header.key(), header.value()));
                    records.add(new Read(record.partition(), record.timestamp(), record.key(), record.value(), headers));
                }
            }
        }
        return records;
    }

    static Void produce(String topic, JsonNode keys) throws Exception {
        try (var producer = new KafkaProducer<>(Map.<String, Object>of("bootstrap.servers", servers, "linger.ms", 0), new StringSerializer(), new StringSerializer())) {
            for (JsonNode key : keys) {
                producer.send(new ProducerRecord<>(topic, key.asText(), "")).get();
            }
        }
        return null;
    }

    /** A close with no time to wait leaves the transaction open. */
    static Void abandon(String topic, int millis) {
        Map<String, Object> config = Map.of("bootstrap.servers", servers, "transactional.id", "abandoned", "transaction.timeout.ms", millis, "retry.backoff.ms", 20);
        var producer = new KafkaProducer<>(config, new StringSerializer(), new StringSerializer());
        producer.initTransactions();
        producer.beginTransaction();
        producer.partitionsFor(topic).forEach(p -> producer.send(new ProducerRecord<>(topic, p.partition(), "abandoned", "")));
        producer.flush();
        producer.close(Duration.ZERO);
        return null;
    }

    static Map<String, Integer> coordinators() throws Exception {
        Map<String, Integer> brokers = new HashMap<>();
        admin.listTransactions().allByBrokerId().get().forEach((broker, transactions) -> transactions.forEach(t -> brokers.put(t.transactionalId(), broker)));
        return brokers;
    }
}
