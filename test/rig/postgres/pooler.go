package postgres

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

// Pooler starts a PgBouncer before the server, and returns the database's URL there. It drops a
// login's synchronous_commit, as those do that are set up to let any client in.
func (s *Server) Pooler(t *testing.T, address, mode string) string {
	t.Helper()
	program, err := exec.LookPath("pgbouncer")
	need(t, err == nil, "PgBouncer, with pgbouncer on the PATH")
	pooler := newServer(t, address)
	host, port, _ := net.SplitHostPort(s.Address)
	_, ownPort, _ := net.SplitHostPort(address)
	file := filepath.Join(pooler.dir, "pgbouncer.ini")
	must(t, os.WriteFile(file, fmt.Appendf(nil, `[databases]
postgres = host=%[1]s port=%[2]s user=postgres
%[3]s = host=%[1]s port=%[2]s user=zmqdr password=%[4]s
[pgbouncer]
listen_addr = %[1]s
listen_port = %[5]s
unix_socket_dir =
auth_type = any
pool_mode = %[6]s
server_round_robin = 1
ignore_startup_parameters = synchronous_commit, default_transaction_isolation, client_min_messages, statement_timeout, lock_timeout
`, host, port, s.database, Password, ownPort, mode), 0o644))
	pooler.cmd = exec.Command(program, file)
	if os.Geteuid() == 0 { // it changes user itself, since nobody may be unable to reach the program
		pooler.cmd.Args = append(pooler.cmd.Args, "--user=nobody")
	}
	must(t, pooler.cmd.Start())
	t.Cleanup(func() { _ = pooler.cmd.Process.Kill() })
	pooler.Await("true")
	return s.URL(address)
}
