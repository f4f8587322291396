package rig

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

// Volume is a small ext4 file system in an image file, mounted at Dir.
type Volume struct{ image, Dir string }

// NewVolume mounts an empty volume of a size such as "200M", or skips a test that cannot.
func NewVolume(t *testing.T, size string) Volume {
	t.Helper()
	if os.Geteuid() != 0 || !Have("mkfs.ext4", "e2fsck") {
		t.Skip("this needs root and e2fsprogs")
	}
	image := filepath.Join(t.TempDir(), "image")
	Must(t, exec.Command("mkfs.ext4", "-q", "-m0", "-b4096", "-E", "lazy_itable_init=0,lazy_journal_init=0", image, size).Run())
	return mount(t, image)
}

// AfterPowerCut mounts a copy of what has reached the device, which leaves out all that is only in
// the file system's cache.
func (v Volume) AfterPowerCut(t *testing.T) Volume {
	t.Helper()
	image := filepath.Join(t.TempDir(), "image")
	Must(t, exec.Command("cp", "--sparse=always", v.image, image).Run())
	_ = exec.Command("e2fsck", "-fy", image).Run() // its status tells that it mended something
	return mount(t, image)
}

func mount(t *testing.T, image string) Volume {
	t.Helper()
	v := Volume{image, t.TempDir()}
	if out, err := exec.Command("mount", "-o", "loop", image, v.Dir).CombinedOutput(); err != nil {
		t.Skipf("this needs root and loop devices: %s", out)
	}
	t.Cleanup(func() { _ = exec.Command("umount", v.Dir).Run() })
	return v
}
