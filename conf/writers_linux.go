package conf

import (
	"bytes"
	"encoding/binary"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// writers knows whether a file has been written to and not yet closed. fsnotify does not tell of a close.
type writers struct {
	path    string
	inotify int // -1 if the system has none to spare, and then no writer is ever seen
	open    bool
}

func watchWriters(path string) *writers {
	w := &writers{path: path}
	w.inotify, _ = unix.InotifyInit1(unix.IN_NONBLOCK | unix.IN_CLOEXEC)
	w.any()
	return w
}

func (w *writers) close() { _ = unix.Close(w.inotify) }

// any reports whether the last event on the file was a write with no close. It watches the
// directory, so as to see a file that has only just been made.
func (w *writers) any() bool {
	target, err := filepath.EvalSymlinks(w.path)
	if err != nil {
		target = w.path
	}
	_, _ = unix.InotifyAddWatch(w.inotify, filepath.Dir(target), unix.IN_MODIFY|unix.IN_CLOSE_WRITE|unix.IN_MOVED_TO|unix.IN_DELETE)
	buffer := make([]byte, 16<<10)
	for range 100 { // a busy neighbour could go on for ever
		n, _ := unix.Read(w.inotify, buffer)
		if n <= 0 {
			break
		}
		// An event is four 32-bit words (watch, mask, cookie, length) and a padded name: inotify(7).
		for events := buffer[:n]; len(events) > 0; {
			mask := binary.NativeEndian.Uint32(events[4:])
			end := unix.SizeofInotifyEvent + binary.NativeEndian.Uint32(events[12:])
			if mask&unix.IN_Q_OVERFLOW != 0 || string(bytes.TrimRight(events[unix.SizeofInotifyEvent:end], "\x00")) == filepath.Base(target) {
				w.open = mask&unix.IN_MODIFY != 0
			}
			events = events[end:]
		}
	}
	return w.open
}
