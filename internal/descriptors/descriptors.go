// Package descriptors shares out the process's open files, so that sockets can never take the last
// ones from the store.
//
// The system always gives out the lowest free number. So a use that is kept to the numbers
// below some mark leaves the rest for others, and nothing needs to be counted.
package descriptors

import (
	"errors"
	"math"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// Use is what a descriptor is for. Each leaves a part of the limit to those after it.
type Use int

// The uses, with how many eighths of the kept descriptors each must leave.
const (
	forInbound  Use = 8
	ForOutbound Use = 4
	ForBacklog  Use = 2 // the last ones are for draining the store, and for operators' commands
)

// mark is the lowest descriptor number that the use may not keep.
func (u Use) mark() uint64 {
	var limit unix.Rlimit
	if unix.Getrlimit(unix.RLIMIT_NOFILE, &limit) != nil {
		return math.MaxUint64
	}
	kept := min(max(limit.Cur/4, 48), 1024, limit.Cur*3/4)
	return limit.Cur - kept*uint64(u)/8
}

// allows reports whether a use may keep a socket or file that it has just opened.
func (u Use) allows(opened any) bool {
	allowed := true
	if conn, has := opened.(syscall.Conn); has {
		if raw, err := conn.SyscallConn(); err == nil {
			_ = raw.Control(func(fd uintptr) { allowed = uint64(fd) < u.mark() })
		}
	}
	return allowed
}

// Remain reports whether a use may open one more.
func Remain(u Use) bool {
	f, err := os.Open(os.DevNull)
	if err != nil {
		return !errors.Is(err, syscall.EMFILE) && !errors.Is(err, syscall.ENFILE)
	}
	defer f.Close()
	return u.allows(f)
}

// ErrNone is why a socket was given up.
var ErrNone = errors.New("the open file limit is nearly reached, and the rest is kept for the store; raise ulimit -n")
