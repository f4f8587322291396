//go:build !linux

package admin

import "net"

func userAt(net.Conn) string { return "unknown" }
