package vault

import (
	"bytes"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/dgraph-io/badger/v4"
	"golang.org/x/sync/errgroup"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/zmqdr/zmqdr/xmitq/internal/disk"
	"github.com/zmqdr/zmqdr/xmitq/internal/seam"
)

// Where it can, a test shows both what Badger does alone and what the vault makes of it.
// If the first half fails after an upgrade of Badger, that workaround may no longer be needed.

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func same[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty(), cmpopts.EquateErrors()); diff != "" {
		t.Fatalf("%s (-want +got):\n%s", what, diff)
	}
}

const chunkSize = 200_000

func chunk(id uint64) []byte {
	value := make([]byte, chunkSize)
	_, _ = rand.NewChaCha8([32]byte{byte(id)}).Read(value)
	return value
}

func open(t *testing.T, dir string) *Vault {
	t.Helper()
	v := New(dir)
	if !IsUnused(dir) {
		var findings []error
		v, findings = Inspect(dir, Expectation{Digest: true}, false)
		must(t, errors.Join(findings...))
	}
	space, err := disk.NewSpace(dir, 1)
	must(t, err)
	must(t, v.Open(space, slog.New(slog.DiscardHandler), func(uint64) error { return nil }))
	t.Cleanup(func() { must(t, v.Close()) })
	return v
}

// withBlobs writes blobs from 1 to last, each with a record.
func withBlobs(t *testing.T, last uint64) *Vault {
	v := open(t, t.TempDir())
	for id := uint64(1); id <= last; id++ {
		must(t, v.Write(seam.Change{Key: seam.ChunkKey(id, 0), Value: chunk(id)}, seam.Change{Key: []byte{'r', byte(id)}, Value: []byte{1}}))
	}
	return v
}

// killed copies the files as they are.
func killed(t *testing.T, v *Vault) string {
	dir := t.TempDir()
	must(t, os.CopyFS(dir, os.DirFS(v.dir)))
	return dir
}

func alone(t *testing.T, dir string) *Vault {
	db, err := badger.Open(badgerOptions(dir).WithLogger(nil))
	must(t, err)
	t.Cleanup(func() { must(t, db.Close()) })
	return &Vault{dir: dir, db: db, logger: &badgerLogger{}}
}

func isWhole(v *Vault, id uint64) bool {
	value, _ := v.Get(seam.ChunkKey(id, 0))
	return bytes.Equal(value, chunk(id))
}

func flip(t *testing.T, dir, pattern string, part []byte) {
	paths, _ := filepath.Glob(filepath.Join(dir, pattern))
	content, err := os.ReadFile(paths[0])
	must(t, err)
	at := bytes.Index(content, part)
	f, err := os.OpenFile(paths[0], os.O_WRONLY, 0)
	must(t, err)
	_, err = f.WriteAt([]byte{content[at] ^ 1}, int64(at))
	must(t, errors.Join(err, f.Close()))
}

func valueLogs(v *Vault) []uint32 { files, _ := numbered(v.dir, ".vlog"); return files }

func through(first, last uint64) (ids []uint64) {
	for id := first; id <= last; id++ {
		ids = append(ids, id)
	}
	return ids
}

func always(share float64) func() float64 { return func() float64 { return share } }

func TestTheSurveyReadsWhatBadgerDoes(t *testing.T) {
	v := withBlobs(t, 5)
	must(t, v.compact()) // so that there are tables, and then a memtable too
	must(t, v.Write(seam.Change{Key: []byte{'r', 1}}, seam.Change{Key: []byte{'r', 2}, Value: chunk(9)}, seam.Change{Key: []byte{'r', 3}, Value: []byte{}}))
	_, err := v.DeleteBlobs([]uint64{4})
	must(t, err)
	surveyed, findings := Inspect(killed(t, v), Expectation{Digest: true, Revision: v.digest.revision}, false)
	must(t, errors.Join(findings...))
	records := func(v *Vault) (all []string) {
		must(t, v.Records([]byte{'r'}, func(key, value []byte) error {
			all = append(all, fmt.Sprintf("%x %d", key, hashOf(key, append([]byte{}, value...))))
			return nil
		}))
		return all
	}
	same(t, "records", []any{len(records(surveyed)), records(surveyed)}, []any{4, records(v)})
	same(t, "a blob, and a deleted one", []any{isWhole(surveyed, 5), surveyed.Reach(5), surveyed.Reach(4) != nil}, []any{true, nil, true})
}

func TestADamagedMemtableIsFound(t *testing.T) {
	v := withBlobs(t, 5)
	dir := killed(t, v)
	flip(t, dir, "*.mem", seam.ChunkKey(3, 0))
	_, findings := Inspect(dir, Expectation{Digest: true, Revision: v.digest.revision}, false)
	same(t, "the finding", strings.Contains(fmt.Sprint(findings), "lost its last 3 writes"), true)
	same(t, "Badger alone opens, and has the later blobs", isWhole(alone(t, dir), 5), false)
}

func TestADamagedValueCostsNoLaterOnes(t *testing.T) {
	dir := killed(t, withBlobs(t, 3))
	flip(t, dir, "*.vlog", chunk(1)[50:80])
	same(t, "Badger alone has the last", isWhole(alone(t, killed(t, &Vault{dir: dir})), 3), false)
	v := open(t, dir)
	damaged, err := v.Get(seam.ChunkKey(1, 0))
	same(t, "the vault has it, and gives the damaged one to be judged", []any{isWhole(v, 3), len(damaged), err}, []any{true, chunkSize, nil})
}

func TestAValueThatIsOutOfReachIsAnError(t *testing.T) {
	v := withBlobs(t, 3)
	must(t, v.Close())
	must(t, os.Truncate(filepath.Join(v.dir, valueLogName(1)), chunkSize+1000))
	surveyed, _ := Inspect(v.dir, Expectation{}, false)
	same(t, "the survey reaches the first and the last", []bool{surveyed.Reach(1) == nil, surveyed.Reach(3) == nil}, []bool{true, false})
	value, err := alone(t, killed(t, v)).Get(seam.ChunkKey(3, 0))
	same(t, "Badger alone", []any{len(value), err}, []any{0, nil})
	_, err = open(t, v.dir).Get(seam.ChunkKey(3, 0))
	same(t, "the vault", errors.Is(err, seam.ErrUnreadable), true)
}

func TestTheNumberOfAMissingFileIsNotUsedAgain(t *testing.T) {
	dir := killed(t, withBlobs(t, 3))
	must(t, os.Remove(filepath.Join(dir, valueLogName(1))))
	same(t, "Badger alone starts with", valueLogs(alone(t, killed(t, &Vault{dir: dir}))), []uint32{1})
	same(t, "the vault uses that number", slices.Contains(valueLogs(open(t, dir)), 1), false)
}

func TestSpaceComesBack(t *testing.T) {
	v := withBlobs(t, 100)
	_, err := v.DeleteBlobs(through(1, 30))
	must(t, err)
	same(t, "Badger alone", v.db.RunValueLogGC(0.01), badger.ErrNoRewrite)
	must(t, v.Reclaim(t.Context(), always(0.5)))
	same(t, "the first file stays while under half is garbage", valueLogs(v)[0], 1)

	// The counts of garbage are worked out again after a crash.
	v = open(t, killed(t, v))
	must(t, v.Reclaim(t.Context(), always(0.25)))
	same(t, "it has gone, and its live blobs have not", []bool{valueLogs(v)[0] > 1, isWhole(v, 31)}, []bool{true, true})
}

func TestGarbageInTheNewestFileHidesNoOther(t *testing.T) {
	v := withBlobs(t, 140)
	_, err := v.DeleteBlobs(append(through(1, 25), through(90, 140)...))
	must(t, errors.Join(err, v.compact()))
	same(t, "Badger alone", v.db.RunValueLogGC(0.04), badger.ErrNoRewrite)
	must(t, v.Reclaim(t.Context(), always(0.04)))
	same(t, "the first file has gone, and its live blobs have not", []bool{valueLogs(v)[0] > 1, isWhole(v, 26)}, []bool{true, true})
}

func TestADamagedFileIsNotCollected(t *testing.T) {
	v := withBlobs(t, 100)
	_, err := v.DeleteBlobs(through(1, 60))
	must(t, errors.Join(err, v.compact()))
	flip(t, v.dir, "*.vlog", chunk(61)[50:80])
	must(t, v.Reclaim(t.Context(), always(0.25)))
	same(t, "a blob after the damage", isWhole(v, 70), true)

	unguarded := open(t, killed(t, v))
	must(t, unguarded.db.RunValueLogGC(0.25))
	same(t, "after Badger's own collection", isWhole(unguarded, 70), false)
}

func TestUnknownBlobsAreDeleted(t *testing.T) {
	v := withBlobs(t, 3)
	must(t, v.DeleteUnknownBlobs(func(id uint64) bool { return id == 2 }))
	same(t, "left", []bool{isWhole(v, 1), isWhole(v, 2), isWhole(v, 3)}, []bool{false, true, false})
}

func TestWhatACrashLeavesOfBadgersOwnFilesDoesNotBarAStart(t *testing.T) {
	dir := killed(t, withBlobs(t, 3))
	for name, content := range map[string]string{"00009.mem": "", badger.KeyRegistryFileName: "torn", discardName: ""} {
		must(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600))
	}
	_, err := badger.Open(badgerOptions(killed(t, &Vault{dir: dir})).WithLogger(nil))
	same(t, "Badger alone opens", err == nil, false)
	same(t, "the vault has its blobs", isWhole(open(t, dir), 3), true)
}

func TestASyncFailureThatBadgerOnlyLogsFailsTheWrite(t *testing.T) {
	source, err := exec.Command("go", "list", "-m", "-f", "{{.Dir}}", "github.com/dgraph-io/badger/v4").Output()
	must(t, err)
	code, err := os.ReadFile(filepath.Join(strings.TrimSpace(string(source)), "value.go"))
	must(t, err)
	line := regexp.MustCompile(`Errorf\("(Error while curlf sync[^"]*)"`).FindSubmatch(code)
	same(t, "Badger still has that line", line != nil, true)
	v := withBlobs(t, 1)
	v.logger.Errorf(string(line[1]), syscall.EIO)
	same(t, "the next write fails", v.Write(seam.Change{Key: []byte{'r'}, Value: []byte{1}}) != nil, true)
}

func TestWritesThatWaitShareATransaction(t *testing.T) {
	v := open(t, t.TempDir())
	const writers = 30
	before := v.digest.revision
	v.waiting.turn <- struct{}{}
	var group errgroup.Group
	for id := range uint64(writers) {
		group.Go(func() error {
			key := seam.ChunkKey(id, 0)
			err := v.Write(seam.Change{Key: key, Value: chunk(id)})
			if got, _ := v.Get(key); err == nil && !bytes.Equal(got, chunk(id)) {
				err = fmt.Errorf("write %d returned before it was made", id)
			}
			return err
		})
	}
	for waiting := 0; waiting < writers; runtime.Gosched() {
		v.waiting.mu.Lock()
		waiting = len(v.waiting.writes)
		v.waiting.mu.Unlock()
	}
	<-v.waiting.turn
	must(t, group.Wait())
	same(t, "transactions for 6 MB", v.digest.revision-before, 2)
}
