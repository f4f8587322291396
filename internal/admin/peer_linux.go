package admin

import (
	"fmt"
	"net"
	"os"
	"os/user"
	"syscall"
)

// userAt asks the kernel who is at the other end of the control socket. After sudo, it also names
// who logged in.
func userAt(conn net.Conn) string {
	var peer *syscall.Ucred
	if raw, err := conn.(syscall.Conn).SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { peer, _ = syscall.GetsockoptUcred(int(fd), syscall.SOL_SOCKET, syscall.SO_PEERCRED) })
	}
	if peer == nil {
		return "unknown"
	}
	const noLogin = "4294967295"
	uid := fmt.Sprint(peer.Uid)
	if login, err := os.ReadFile(fmt.Sprintf("/proc/%d/loginuid", peer.Pid)); err == nil && string(login) != noLogin && string(login) != uid {
		return nameOf(uid) + ", logged in as " + nameOf(string(login))
	}
	return nameOf(uid)
}

func nameOf(uid string) string {
	if found, err := user.LookupId(uid); err == nil {
		return found.Username
	}
	return "uid " + uid
}
