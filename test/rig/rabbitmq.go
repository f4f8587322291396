package rig

import (
	"cmp"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// RabbitMQ is a broker on loopback whose user is guest. It keeps its data across restarts.
type RabbitMQ struct {
	*Process
	Address string
	t       T
	env     []string
}

// HaveRabbitMQ reports whether RabbitMQ is on the PATH.
func HaveRabbitMQ() bool { return Have("rabbitmq-server", "epmd") }

// RabbitOptions set a broker up.
type RabbitOptions struct {
	Queues     []string // quorum queues
	VHost      string   // of the queues; without it, the default
	Writable   string   // a pattern for the exchanges that guest may write to; without it, all
	Config     string   // more lines of rabbitmq.conf
	ShovelFrom string   // a queue to forward to the same name at ShovelTo
	ShovelTo   string
}

// NewRabbitMQ starts a broker.
func NewRabbitMQ(t T, o RabbitOptions) *RabbitMQ {
	t.Helper()
	return newRabbitMQ(t, o, "rig", startPortMapper(t)).Start()
}

// NewRabbitMQCluster starts brokers that have joined each other, and returns the first.
func NewRabbitMQCluster(t T, size int) *RabbitMQ {
	t.Helper()
	config, mapper := "cluster_formation.peer_discovery_backend = classic_config\n", startPortMapper(t)
	var brokers []*RabbitMQ
	for n := range size {
		// A broker waits for every peer that it is told of, so each is told only of those that run already.
		config += fmt.Sprintf("cluster_formation.classic_config.nodes.%d = rig%d@localhost\n", n+1, n)
		brokers = append(brokers, newRabbitMQ(t, RabbitOptions{Config: config}, fmt.Sprint("rig", n), mapper).Start())
		if n > 0 {
			brokers[0].AwaitOutput(t, fmt.Sprintf("rabbit on node rig%d@localhost up", n))
		}
	}
	return brokers[0]
}

// startPortMapper returns the variables by which brokers find it.
func startPortMapper(t T) []string {
	address, epmd := FreeAddress(), exec.Command("epmd")
	epmd.Env = append(os.Environ(), "ERL_EPMD_ADDRESS=127.0.0.1", "ERL_EPMD_PORT="+Port(address))
	Start(t, "epmd", epmd)
	AwaitListener(t, address)
	return epmd.Env
}

func newRabbitMQ(t T, o RabbitOptions, name string, env []string) *RabbitMQ {
	dir, r := t.TempDir(), &RabbitMQ{Address: FreeAddress(), t: t}
	write := func(name, content string) string {
		Must(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600))
		return filepath.Join(dir, name)
	}
	config := fmt.Sprintf("listeners.tcp.1 = %s\ndistribution.listener.interface = 127.0.0.1\nlog.console = true\nlog.file = false\n"+
		"definitions.import_backend = local_filesystem\ndefinitions.local.path = %s\n%s", r.Address, write("definitions.json", o.definitions()), o.Config)
	write(".erlang.cookie", "rig")
	r.env = append(slices.Clip(env), "HOME="+dir, "LANG=C.UTF-8",
		"RABBITMQ_DIST_PORT="+Port(FreeAddress()), "RABBITMQ_NODENAME="+name+"@localhost", "RABBITMQ_CONFIG_FILE="+write("rabbitmq.conf", config),
		"RABBITMQ_MNESIA_BASE="+filepath.Join(dir, "data"), "RABBITMQ_LOG_BASE="+filepath.Join(dir, "log"),
		"RABBITMQ_ENABLED_PLUGINS_FILE="+write("plugins", "[rabbitmq_shovel]."),
		"RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS=-kernel inet_dist_use_interface {127,0,0,1}",
		"RUNNING_UNDER_SYSTEMD=true") // the script then becomes the broker, so that a signal reaches it
	return r
}

func (o RabbitOptions) definitions() string {
	var queues []string
	vhost := cmp.Or(o.VHost, "/")
	for _, name := range o.Queues {
		queues = append(queues, fmt.Sprintf(`{"name": %q, "vhost": %q, "durable": true, "auto_delete": false, "arguments": {"x-queue-type": "quorum"}}`, name, vhost))
	}
	shovel := ""
	if o.ShovelTo != "" {
		shovel = fmt.Sprintf(`{"component": "shovel", "vhost": "/", "name": "forward", "value": {"src-uri": "amqp://", "src-queue": %q,
			"dest-uri": "amqp://guest:guest@%s", "dest-queue": %[1]q, "ack-mode": "on-confirm"}}`, o.ShovelFrom, o.ShovelTo)
	}
	return fmt.Sprintf(`{"vhosts": [{"name": %q}], "users": [{"name": "guest", "password": "guest", "tags": []}],
		"permissions": [{"user": "guest", "vhost": %[1]q, "configure": ".*", "write": %q, "read": ".*"}],
		"queues": [%s], "parameters": [%s]}`, vhost, cmp.Or(o.Writable, ".*"), strings.Join(queues, ","), shovel)
}

// Start starts the broker and waits until it is ready.
func (r *RabbitMQ) Start() *RabbitMQ {
	r.t.Helper()
	cmd := exec.Command("rabbitmq-server")
	cmd.Env = r.env
	r.Process = Start(r.t, "RabbitMQ", cmd)
	r.AwaitOutput(r.t, "Server startup complete")
	return r
}

// Control runs rabbitmqctl.
func (r *RabbitMQ) Control(args ...string) {
	r.t.Helper()
	cmd := exec.Command("rabbitmqctl", args...)
	cmd.Env = r.env
	if out, err := cmd.CombinedOutput(); err != nil {
		r.t.Fatalf("rabbitmqctl %s: %v\n%s", args, err, out)
	}
}

// AwaitListener waits until something accepts connections at address.
func AwaitListener(t T, address string) {
	t.Helper()
	Await(t, "a listener at "+address, func() bool {
		conn, err := net.DialTimeout("tcp", address, time.Second)
		return err == nil && conn.Close() == nil
	})
}
