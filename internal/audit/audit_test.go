package audit

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/zmqdr/zmqdr/conf"
)

func TestChangesNameKeysAndNoValues(t *testing.T) {
	before := &conf.File{Digest: "1", Users: map[string]*conf.User{"gone": {}, "kept": {PasswordHash: "old"}, "same": {}}}
	after := &conf.File{Digest: "2", Home: &conf.Home{}, Users: map[string]*conf.User{"kept": {PasswordHash: "new"}, "same": {}}}
	if diff := cmp.Diff([]string{"added home", "removed users.gone", "changed users.kept.password_hash"}, Changes(before, after)); diff != "" {
		t.Error(diff)
	}
}

func TestALineHoldsNothingThatATerminalActsOn(t *testing.T) {
	path := filepath.Join(t.TempDir(), "audit")
	log, closeLog, err := Open(path, None)
	if err != nil {
		t.Fatal(err)
	}
	log.Info("login", "user", "é\u009b\n")
	closeLog()
	if line, err := os.ReadFile(path); !strings.HasSuffix(string(line), `","event":"login","user":"é\u009b\n"}`+"\n") {
		t.Errorf("%s: %v", line, err)
	}
}
