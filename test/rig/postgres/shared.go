package postgres

import (
	"fmt"
	"os"
	"sync"
	"testing"
)

// shared is the server on which the tests of one process each get a database.
var shared struct {
	sync.Mutex
	server    *Server
	databases int
	cleanups  []func()
}

// outliving keeps the cleanups of a test for [StopShared].
type outliving struct{ T }

func (outliving) Cleanup(f func()) { shared.cleanups = append(shared.cleanups, f) }

// Need skips a test if no server can be started, or in CI fails it.
func Need(t *testing.T) {
	t.Helper()
	need(t, Have(), Install)
}

func need(t *testing.T, have bool, what string) {
	t.Helper()
	if have {
		return
	}
	if os.Getenv("CI") == "true" {
		t.Fatal("install " + what)
	}
	t.Skip("install " + what)
}

// Shared returns an empty database on a server that other tests use too, so it must not be killed
// or set. The first call starts that server at an address. TestMain must call [StopShared].
func Shared(t *testing.T, address string) *Server {
	t.Helper()
	Need(t)
	shared.Lock()
	defer shared.Unlock()
	if shared.server == nil {
		shared.server = Start(outliving{t}, address)
	}
	shared.databases++
	s := &Server{Address: shared.server.Address, database: fmt.Sprint("zmqdr", shared.databases), t: t}
	s.Exec("postgres", "CREATE DATABASE "+s.database+" OWNER zmqdr")
	return s
}

// StopShared stops the server of [Shared], if there is one.
func StopShared() {
	for _, cleanup := range shared.cleanups {
		cleanup()
	}
}
