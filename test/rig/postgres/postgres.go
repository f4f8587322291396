// Package postgres runs real PostgreSQL servers for the tests and the benchmark.
package postgres

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/jackc/pgx/v5"
)

// T is the part of testing.TB that a server needs.
type T interface {
	Helper()
	Fatalf(format string, args ...any)
	Cleanup(func())
}

// Install says what to install when [Have] is false.
const Install = "PostgreSQL 15 or later, with initdb on the PATH or in /usr/lib/postgresql"

// Password is that of the user zmqdr, who is no superuser.
const Password = "s3cret-of-the-tests"

var programs = sync.OnceValue(func() string {
	if path, err := exec.LookPath("initdb"); err == nil {
		path, _ = filepath.EvalSymlinks(path) // to where its companions are
		return filepath.Dir(path)
	}
	found, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb")
	return filepath.Dir(slices.Max(append(found, "")))
})

// Have reports whether a server can be started.
func Have() bool { return programs() != "." }

// Server is one PostgreSQL on loopback, in a temporary folder.
type Server struct {
	Address  string
	database string
	t        T
	dir      string
	cmd      *exec.Cmd
}

func must(t T, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}

// nobody runs the server when the tests run as root, which it refuses.
const nobody = 65534

func (s *Server) command(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(filepath.Join(programs(), program), args...)
	cmd.Dir, cmd.SysProcAttr = os.TempDir(), (&syscall.SysProcAttr{})
	if os.Geteuid() == 0 {
		cmd.SysProcAttr.Credential = &syscall.Credential{Uid: nobody, Gid: nobody}
	}
	return cmd
}

func (s *Server) run(program string, args ...string) {
	s.t.Helper()
	if out, err := s.command(program, args...).CombinedOutput(); err != nil {
		s.t.Fatalf("%s: %v\n%s", program, err, out)
	}
}

func newServer(t T, address string) *Server {
	dir, err := os.MkdirTemp("", "zmqdr-postgres-") // a test's own is not for another user to enter
	must(t, err)
	if os.Geteuid() == 0 {
		must(t, os.Chown(dir, nobody, nobody))
	}
	s := &Server{Address: address, database: "zmqdr", t: t, dir: dir}
	t.Cleanup(func() { s.Kill(); _ = os.RemoveAll(dir) })
	return s
}

// Start starts a primary with a database, zmqdr.
func Start(t T, address string) *Server {
	t.Helper()
	s := newServer(t, address)
	s.run("initdb", "--no-sync", "--username=postgres", "--encoding=UTF8", "--locale=C", s.dir)
	must(t, os.WriteFile(filepath.Join(s.dir, "pg_hba.conf"), []byte("host all,replication postgres 127.0.0.1/32 trust\nhost all all 127.0.0.1/32 scram-sha-256\n"), 0o600))
	s.Restart()
	s.Exec("postgres", "CREATE USER zmqdr PASSWORD '"+Password+"'", "CREATE DATABASE zmqdr OWNER zmqdr")
	return s
}

// Restart starts a server that is not running, and waits until it answers.
func (s *Server) Restart() {
	s.t.Helper()
	host, port, _ := net.SplitHostPort(s.Address)
	s.cmd = s.command("postgres", "-D", s.dir, "-h", host, "-p", port, "-k", "", "-c", "max_connections=300", "-c", "wal_keep_size=256MB", "-c", "wal_retrieve_retry_interval=100ms")
	must(s.t, s.cmd.Start())
	s.Await("true")
}

// Kill ends the server with no checkpoint, as a crash does.
func (s *Server) Kill() {
	if s.cmd != nil {
		_ = s.cmd.Process.Signal(syscall.SIGQUIT)
		_, s.cmd = s.cmd.Wait(), nil
	}
}

// Standby starts a replica of the server.
func (s *Server) Standby(address string) *Server {
	s.t.Helper()
	standby := newServer(s.t, address)
	standby.run("pg_basebackup", "--no-sync", "--checkpoint=fast", "--write-recovery-conf", "--dbname=postgres://postgres@"+s.Address, "--pgdata="+standby.dir)
	standby.Restart()
	standby.Await("EXISTS (SELECT FROM pg_stat_wal_receiver WHERE status = 'streaming')")
	return standby
}

// MoveTo moves the database, but not the WAL, to a folder whose parents any user may enter.
func (s *Server) MoveTo(dir string) {
	s.t.Helper()
	if os.Geteuid() == 0 {
		must(s.t, os.Chown(dir, nobody, nobody))
	}
	s.Exec("postgres", "CREATE TABLESPACE moved LOCATION '"+dir+"'", "ALTER DATABASE "+s.database+" SET TABLESPACE moved")
}

// Promote makes a standby the primary.
func (s *Server) Promote() { s.Exec("postgres", "SELECT pg_promote()") }

// Remove deletes a server's files.
func (s *Server) Remove() { s.Kill(); must(s.t, os.RemoveAll(s.dir)) }

// Set changes a setting, and waits until it is in effect.
func (s *Server) Set(name, value string) {
	s.t.Helper()
	s.Exec("postgres", fmt.Sprintf("ALTER SYSTEM SET %s = '%s'", name, value), "SELECT pg_reload_conf()")
	s.Await(fmt.Sprintf("current_setting('%s') = '%s'", name, value))
}

func (s *Server) connect(ctx context.Context, database string) (*pgx.Conn, error) {
	return pgx.Connect(ctx, "postgres://postgres@"+s.Address+"/"+database+"?sslmode=disable&synchronous_commit=local")
}

func (s *Server) use(database string, use func(context.Context, *pgx.Conn) error) error {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	conn, err := s.connect(ctx, database)
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	return use(ctx, conn)
}

// Exec runs statements as the superuser.
func (s *Server) Exec(database string, statements ...string) {
	s.t.Helper()
	for _, statement := range statements {
		must(s.t, s.use(database, func(ctx context.Context, c *pgx.Conn) error { _, err := c.Exec(ctx, statement); return err }))
	}
}

// Do runs statements in the database, as the superuser.
func (s *Server) Do(statements ...string) {
	s.t.Helper()
	s.Exec(s.database, statements...)
}

// Hold runs a statement in a transaction that stays open until end is called.
func (s *Server) Hold(statement string) (end func()) {
	s.t.Helper()
	conn, err := s.connect(context.Background(), s.database)
	must(s.t, err)
	end = func() { _ = conn.Close(context.Background()) }
	s.t.Cleanup(end)
	_, err = conn.Exec(context.Background(), "BEGIN ISOLATION LEVEL REPEATABLE READ; "+statement)
	must(s.t, err)
	return end
}

// Ask returns the value of an expression in the database, as text.
func (s *Server) Ask(expression string) (value string) {
	s.t.Helper()
	must(s.t, s.use(s.database, func(ctx context.Context, c *pgx.Conn) error {
		return c.QueryRow(ctx, "SELECT ("+expression+")::text").Scan(&value)
	}))
	return value
}

// Dump returns all that the database holds, as SQL.
func (s *Server) Dump() []byte {
	s.t.Helper()
	out, err := s.command("pg_dump", "--inserts", "postgres://postgres@"+s.Address+"/"+s.database).Output()
	must(s.t, err)
	return out
}

// Restore runs what [Server.Dump] returned.
func (s *Server) Restore(dump []byte) {
	s.t.Helper()
	cmd := s.command("psql", "--set=ON_ERROR_STOP=1", "--quiet", "postgres://postgres@"+s.Address+"/"+s.database)
	cmd.Stdin = bytes.NewReader(dump)
	if out, err := cmd.CombinedOutput(); err != nil {
		s.t.Fatalf("psql: %v\n%s", err, out)
	}
}

const patience = 90 * time.Second

// Await polls until a condition is true.
func (s *Server) Await(condition string) {
	s.t.Helper()
	for deadline := time.Now().Add(patience); ; time.Sleep(20 * time.Millisecond) {
		var met bool
		err := s.use("postgres", func(ctx context.Context, c *pgx.Conn) error { return c.QueryRow(ctx, "SELECT "+condition).Scan(&met) })
		if met {
			return
		} else if time.Now().After(deadline) {
			s.t.Fatalf("waited for %s: %v", condition, err)
		}
	}
}

// URL names the database, at the addresses given or else at the server's own.
func (s *Server) URL(addresses ...string) string {
	return url(cmp.Or(strings.Join(addresses, ","), s.Address), s.database)
}

// URL names the database of [Start] at some addresses.
func URL(addresses ...string) string { return url(strings.Join(addresses, ","), "zmqdr") }

func url(hosts, database string) string {
	return "postgres://zmqdr:" + Password + "@" + hosts + "/" + database + "?sslmode=disable"
}
