// Package local keeps a store in a directory: the recovery log is its journal, Badger its vault,
// and file locks its lease.
package local

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/zmqdr/zmqdr/xmitq/internal/disk"
	"github.com/zmqdr/zmqdr/xmitq/internal/local/recoverylog"
	"github.com/zmqdr/zmqdr/xmitq/internal/local/vault"
	"github.com/zmqdr/zmqdr/xmitq/internal/seam"
)

// Options say how a directory is opened. Log and LogSize are required.
type Options struct {
	Log     *slog.Logger
	MinFree int64
	LogSize int64 // of a new store
	// Inherit, if set, gives a new store another's id and time of creation.
	Inherit seam.Identity
	// TakeOverFor is the id of the store that means to take this one over.
	TakeOverFor string
	// Salvaging opens only an existing store, never to be claimed, and reads past damage as far as
	// it can.
	Salvaging bool
}

// Dir is a [seam.Backend].
type Dir struct {
	*disk.Space
	path     string
	options  Options
	lock     *disk.Lock
	manifest manifest
	fresh    bool
	findings []error
	witness  witness
	files    [2]logFile
	log      recoverylog.Log
	vault    *vault.Vault
}

// Open takes the lease of a directory and checks its files. It changes none of a store that is there.
func Open(path string, o Options) (_ *Dir, err error) {
	d := &Dir{path: path, options: o, files: [2]logFile{{path: logPath(path, 0)}, {path: logPath(path, 1)}}}
	if !o.Salvaging && o.TakeOverFor == "" {
		if err := os.MkdirAll(path, 0o700); err != nil {
			return nil, fmt.Errorf("create the data directory: %w", err)
		}
	}
	// Also before the lock, so that a standby does not wait for a store that it could never open.
	if err := d.identify(); err != nil {
		return nil, err
	}
	if d.lock, err = disk.TakeLock(path, d.vaultPath()); err != nil {
		return nil, err
	}
	if err := d.inspect(); err != nil {
		return nil, errors.Join(err, d.Release())
	}
	return d, nil
}

func (d *Dir) vaultPath() string { return filepath.Join(d.path, "badger") }

// identify reads the manifest. Where that is missing or damaged, the log may still give the salt,
// which is all that a salvage needs.
func (d *Dir) identify() (err error) {
	d.fresh, d.findings = false, nil
	d.manifest, err = readManifest(d.path)
	switch {
	case err == nil && d.options.Salvaging && d.manifest.TakenOverBy == "":
		return nil
	case err == nil:
		return d.manifest.opensFor(d.path, d.options.TakeOverFor)
	case errors.Is(err, fs.ErrNotExist):
		err = errors.New(manifestName + " is missing")
		d.fresh = true
	case !errors.Is(err, errBadManifest):
		return err
	}
	d.manifest, d.findings = newManifest(d.options), []error{err}
	for i := range d.files {
		content, _ := d.files[i].ReadAll() // inspect reports a failure
		if salt, written := recoverylog.SaltOf(content); written {
			d.manifest.Salt, d.manifest.LogSize, d.fresh = salt, 0, false
		}
	}
	if d.fresh && (d.options.Salvaging || d.options.TakeOverFor != "") && vault.IsUnused(d.vaultPath()) {
		return fmt.Errorf("%s holds no store; name the directory that holds %s", d.path, manifestName)
	}
	return nil
}

func (d *Dir) inspect() (err error) {
	if err := d.identify(); err != nil {
		return err
	}
	if d.Space, err = disk.NewSpace(d.path, d.options.MinFree); err != nil {
		return err
	}
	d.witness.salt = d.manifest.Salt
	d.fresh = d.fresh && vault.IsUnused(d.vaultPath())
	if d.fresh {
		d.findings, d.vault = nil, vault.New(d.vaultPath())
	} else {
		d.inspectExisting()
	}
	d.log = recoverylog.Log{
		Files: [2]recoverylog.File{&d.files[0], &d.files[1]}, Size: d.manifest.LogSize, Salt: d.manifest.Salt,
		Reached: d.witness.log, Synced: d.witness.sawLog,
	}
	return nil
}

func (d *Dir) inspectExisting() {
	// Format 1 keeps no witness or digest up to date. Any that are here come from a migration that
	// was cut short.
	current := d.manifest.Format > 1
	if current {
		d.witness.read(d.path)
	}
	for i := range d.files {
		if err := d.files[i].check(d.manifest.LogSize); err != nil {
			d.findings = append(d.findings, err)
		}
	}
	var findings []error
	d.vault, findings = vault.Inspect(d.vaultPath(), vault.Expectation{Digest: current, Revision: d.witness.revision}, d.options.Salvaging)
	d.findings = append(d.findings, findings...)
}

// Claim creates a new store, or migrates one of format 1. Either is complete only with the
// manifest, and until then starts over.
func (d *Dir) Claim() error {
	var logs int64
	if d.fresh {
		logs = 2 * d.manifest.LogSize
	}
	if err := d.Require(logs); err != nil {
		return err
	}
	if d.fresh {
		err := errors.Join(os.RemoveAll(d.vaultPath()), os.Mkdir(d.vaultPath(), 0o700), disk.SyncDir(filepath.Dir(filepath.Clean(d.path))),
			disk.WriteZeros(d.files[0].path, d.manifest.LogSize), disk.WriteZeros(d.files[1].path, d.manifest.LogSize))
		if err != nil {
			return err
		}
	}
	if err := errors.Join(d.lock.Sign(), d.witness.open(d.path)); err != nil {
		return err
	}
	if err := d.vault.Open(d.Space, d.options.Log, d.witness.sawVault); err != nil {
		return err
	}
	for i := range d.files {
		file, err := disk.OpenDirect(d.files[i].path)
		d.files[i].File = file
		if err != nil {
			return err
		}
	}
	if !d.fresh && d.manifest.Format == formatVersion {
		return nil
	}
	d.manifest.Format = formatVersion
	return errors.Join(d.witness.file.Sync(), d.manifest.write(d.path))
}

// Release lets go of the lock last.
func (d *Dir) Release() (err error) {
	if d.vault != nil {
		err = d.vault.Close()
	}
	for _, file := range []*os.File{d.files[0].File, d.files[1].File, d.witness.file} {
		if file != nil {
			err = errors.Join(err, file.Close())
		}
	}
	return errors.Join(err, d.lock.Release())
}

// Journal returns the recovery log.
func (d *Dir) Journal() seam.Journal { return &d.log }

// Vault returns Badger.
func (d *Dir) Vault() seam.Vault { return d.vault }

// Findings are about whole files. Damage inside a message is found when that is read.
func (d *Dir) Findings() []error { return d.findings }

// Identity is what the manifest says.
func (d *Dir) Identity() seam.Identity {
	return seam.Identity{ID: d.manifest.ID, Created: d.manifest.Created, Salt: d.manifest.Salt}
}

// MarkTakenOver writes the mark into the manifest.
func (d *Dir) MarkTakenOver(by string) error {
	if d.manifest.TakenOverBy == by {
		return nil
	}
	d.manifest.TakenOverBy = by
	return d.manifest.write(d.path)
}

// KeepDamaged writes a file in damaged/.
func (d *Dir) KeepDamaged(name string, fill func(io.Writer) error) (string, error) {
	path := filepath.Join(d.path, "damaged", name)
	return path, disk.Replace(path, func(f *os.File) error { return fill(f) })
}

// Unindexed lists the blobs that Badger's files hold and its index has lost.
func (d *Dir) Unindexed() []uint64 { return d.vault.Unindexed() }

// Files leaves out what is sealed in damaged/.
func (d *Dir) Files() (names []string) {
	for _, pattern := range []string{"badger/*.vlog", "badger/*.sst", "badger/*.mem", "damaged/*"} {
		found, _ := fs.Glob(os.DirFS(d.path), pattern) // the patterns are valid
		names = append(names, found...)
	}
	return slices.DeleteFunc(names, func(name string) bool { return strings.HasSuffix(name, ".sealed") })
}
