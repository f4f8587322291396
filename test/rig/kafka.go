package rig

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// KafkaVersion is the release that is fetched with Maven into the user's cache.
const KafkaVersion = "4.1.2"

// KafkaUser logs in at a broker's SASL listener. It has only the rights that [Kafka.Allow] gives it.
const KafkaUser = "alice"

// Kafka is a cluster on loopback. It creates no topic by itself, and keeps its data across restarts.
type Kafka struct {
	Brokers []*Broker
	*kafkaClient
}

// KafkaOptions set a cluster up.
type KafkaOptions struct {
	Brokers int // without it, one
	// With these three, a broker has its TLS and SASL listeners too.
	Certificate, Authority string // PEM files, of which the first holds its key as well
	Password               string // of KafkaUser
}

// Broker is one node, which is a controller too. A client that comes in by one of its addresses is
// told of the same kind of address for every broker.
type Broker struct {
	*Process
	Address string
	Proxy   *Proxy
	TLS     string // demands a client certificate, and gives CN=teller,O=Bank every right
	SASL    string // PLAIN, SCRAM-SHA-256 and SCRAM-SHA-512, over TLS

	t                 T
	controller        string
	classpath, config string
}

// NewKafka starts a cluster and waits until it is ready.
func NewKafka(t T, o KafkaOptions) *Kafka {
	t.Helper()
	source, _ := javaSources.ReadFile("java/kafka/KafkaClient.java") // embedded
	artifacts := []string{"org.apache.kafka:kafka_2.13:" + KafkaVersion, "org.slf4j:slf4j-simple:1.7.36"}
	classpath, err := prepare("kafka-"+KafkaVersion, artifacts, map[string]string{"KafkaClient.java": string(source)})
	Must(t, err)
	k := &Kafka{}
	for range cmp.Or(o.Brokers, 1) {
		k.Brokers = append(k.Brokers, &Broker{
			Address: FreeAddress(), Proxy: newProxy(t, FreeAddress(), kafkaFraming), TLS: FreeAddress(), SASL: FreeAddress(),
			t: t, controller: FreeAddress(), classpath: classpath,
		})
	}
	for id, b := range k.Brokers {
		dir := t.TempDir()
		b.config = filepath.Join(dir, "server.properties")
		Must(t, os.WriteFile(b.config, []byte(k.properties(id, dir)+b.listeners(o)), 0o600))
		b.format(o)
		b.Launch()
	}
	for _, b := range k.Brokers {
		b.AwaitReady()
	}
	k.kafkaClient = startKafkaClient(t, classpath, k.Conname())
	return k
}

// Conname lists the brokers' plain addresses.
func (k *Kafka) Conname() string { return k.each(func(_ int, b *Broker) string { return b.Address }) }

// ProxiedConname lists the brokers' proxies.
func (k *Kafka) ProxiedConname() string {
	return k.each(func(_ int, b *Broker) string { return b.Proxy.Address })
}

func (k *Kafka) each(describe func(id int, b *Broker) string) string {
	var all []string
	for id, b := range k.Brokers {
		all = append(all, describe(id, b))
	}
	return strings.Join(all, ",")
}

// properties keep a broker small, and quick to come back after a kill.
func (k *Kafka) properties(id int, dir string) string {
	voters := k.each(func(id int, b *Broker) string { return fmt.Sprint(id, "@", b.controller) })
	return fmt.Sprintf(`node.id=%d
log.dirs=%s/data
controller.quorum.voters=%s
process.roles=broker,controller
auto.create.topics.enable=false
default.replication.factor=%d
offsets.topic.replication.factor=%[4]d
transaction.state.log.replication.factor=%[4]d
min.insync.replicas=%d
transaction.state.log.min.isr=%[5]d
transaction.state.log.num.partitions=3
transaction.abort.timed.out.transaction.cleanup.interval.ms=500
broker.heartbeat.interval.ms=250
broker.session.timeout.ms=3000
log.cleaner.dedupe.buffer.size=4194304
num.network.threads=1
`, id, dir, voters, len(k.Brokers), len(k.Brokers)/2+1)
}

func (b *Broker) listeners(o KafkaOptions) string {
	secure, security := "", ""
	if o.Certificate != "" {
		secure = fmt.Sprintf(",SSL://%s,SASL_SSL://%s", b.TLS, b.SASL)
		security = fmt.Sprintf(`ssl.keystore.type=PEM
ssl.keystore.location=%s
ssl.truststore.type=PEM
ssl.truststore.location=%s
listener.name.ssl.ssl.client.auth=required
sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256,SCRAM-SHA-512
listener.name.sasl_ssl.plain.sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule required user_%s=%q;
listener.name.sasl_ssl.scram-sha-256.sasl.jaas.config=%s
listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config=%[5]s
authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer
super.users=User:ANONYMOUS;User:CN=teller,O=Bank
`, o.Certificate, o.Authority, KafkaUser, o.Password, "org.apache.kafka.common.security.scram.ScramLoginModule required;")
	}
	return fmt.Sprintf(`listeners=PLAINTEXT://%s,CONTROLLER://%s,PROXIED://%s%s
advertised.listeners=PLAINTEXT://%[1]s,CONTROLLER://%[2]s,PROXIED://%[5]s%[4]s
controller.listener.names=CONTROLLER
listener.security.protocol.map=PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,PROXIED:PLAINTEXT,SSL:SSL,SASL_SSL:SASL_SSL
`, b.Address, b.controller, b.Proxy.server, secure, b.Proxy.Address) + security
}

func (b *Broker) format(o KafkaOptions) {
	b.t.Helper()
	cmd := kafkaJava(b.classpath, "kafka.tools.StorageTool", "format", "-t", "zmqdrTestClusterAAAAAA", "-c", b.config)
	if o.Password != "" {
		for _, mechanism := range []string{"SCRAM-SHA-256", "SCRAM-SHA-512"} {
			cmd.Args = append(cmd.Args, "--add-scram", fmt.Sprintf("%s=[name=%s,password=%s]", mechanism, KafkaUser, o.Password))
		}
	}
	if out, err := cmd.CombinedOutput(); err != nil {
		b.t.Fatalf("format Kafka's storage: %v\n%s", err, out)
	}
}

// kafkaJava leaves out the optimizing compiler, which costs a short run more than it gains.
func kafkaJava(classpath string, args ...string) *exec.Cmd {
	return exec.Command("java", append([]string{
		"-Xmx512m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-cp", classpath,
		"-Dorg.slf4j.simpleLogger.defaultLogLevel=warn", "-Dorg.slf4j.simpleLogger.log.kafka.server.KafkaRaftServer=info",
	}, args...)...)
}

// Launch starts a broker that was killed, and does not wait for it.
func (b *Broker) Launch() *Broker {
	b.t.Helper()
	b.Process = Start(b.t, "Kafka", kafkaJava(b.classpath, "kafka.Kafka", b.config))
	return b
}

// AwaitReady waits until the broker serves.
func (b *Broker) AwaitReady() {
	b.t.Helper()
	b.AwaitOutput(b.t, "Kafka Server started")
}
