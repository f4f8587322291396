package main

import (
	"context"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/zmqdr/zmqdr/internal/password"
	"github.com/zmqdr/zmqdr/internal/protocol/client"
	"github.com/zmqdr/zmqdr/test/rig"
)

func encryption(s *scenario) {
	plain, sealed := putsTo(storing(s)), storing(s)
	path := filepath.Join(s.TempDir(), "key")
	rig.Must(s, os.WriteFile(path, []byte(sealed.Run("keygen")), 0o600))
	sealed.Stop()
	sealed.Flags = []string{"--key-file", path}
	rates := interleave(s, "puts", entrant{plain, 16}, entrant{contender{"with a key", putsTo(sealed.Start()).connect}, 16})
	s.atLeast("with a key, as a ratio to without", rates[1].Median/rates[0].Median, 0.9)
}

// loginFlood times first logins from 127.0.0.2 while 600 clients at 127.0.0.1 guess, each at a user
// of its own.
func loginFlood(s *scenario) {
	const guessers, users = 600, 5
	file := "users:\n"
	for n := range users {
		hash, err := password.Hash("right")
		rig.Must(s, err)
		file += fmt.Sprintf("  user%d: {password_hash: %q}\n", n, hash)
	}
	gateway := s.node("GW", file)
	ctx, stop := context.WithCancel(context.Background())
	login := func(from string, user int, password string) error {
		dialer := &net.Dialer{LocalAddr: &net.TCPAddr{IP: net.ParseIP(from)}}
		conn, err := client.Dial(ctx, client.Options{
			Address: gateway.Address, Channel: rig.Channel, User: fmt.Sprint("user", user), Password: password, PasswordWithoutTLS: true,
			Network: func(ctx context.Context, address string) (net.Conn, error) {
				return dialer.DialContext(ctx, "tcp", address)
			},
		})
		if err == nil {
			conn.Close()
		}
		return err
	}
	var flood sync.WaitGroup
	defer flood.Wait()
	defer stop()
	for n := range guessers {
		flood.Go(func() {
			for ctx.Err() == nil {
				_ = login("127.0.0.1", n, "wrong")
			}
		})
	}
	var longest time.Duration
	for n := range users {
		time.Sleep(time.Second)
		began := time.Now()
		rig.Must(s, login("127.0.0.2", n, "right"))
		longest = max(longest, time.Since(began))
	}
	s.atMost("seconds for the slowest right first login from another address", longest.Seconds(), 1)
}
