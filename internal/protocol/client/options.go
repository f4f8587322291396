// Package client is the client side of MQ's protocol. It says only what IBM's Java client says.
//
// An error that holds an [mq.Reason] is the queue manager's refusal. After any
// other, the connection is closed and the outcome of the call is unknown.
package client

import (
	"context"
	"crypto/tls"
	"net"
	"time"

	"github.com/zmqdr/zmqdr/internal/descriptors"
	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/internal/mqtls"
	"github.com/zmqdr/zmqdr/internal/protocol/link"
	"github.com/zmqdr/zmqdr/internal/protocol/wire"
)

// socketTimeout bounds the TCP connect. It is short, so that a host which is gone does not hide the
// next address.
const socketTimeout = 3 * time.Second

// Options say where and how to connect. Only Address and Channel are required.
type Options struct {
	Address, Channel  string
	QMgr, Application string
	User, Password    string
	// PasswordWithoutTLS allows the password to go out in the clear.
	PasswordWithoutTLS bool
	TLS                *tls.Config
	ChannelAsSNI       bool // the handshake names the channel, and not the host
	Compression        byte
	Timeout            time.Duration // of silence
	Meter              *link.Meter
	ConnectOptions     int32 // MQCNO's, which the client only passes on
	// EndOnConnectionFault makes a reason code such as 2161 or 2203 end the connection, as a break does.
	EndOnConnectionFault bool
	// Guard, if set, counts refused logins and holds further ones back.
	Guard func(ctx context.Context, logIn func() error) error
	// Agreed, if set, is told the terms of the channel before the login.
	Agreed func(wire.Header, wire.Initial)
	// Network, if set, replaces TCP.
	Network Network
}

// Network opens a socket.
type Network func(ctx context.Context, address string) (net.Conn, error)

// Open uses TCP if n is nil.
func (n Network) Open(ctx context.Context, address string) (net.Conn, error) {
	if n != nil {
		return n(ctx, address)
	}
	if !descriptors.Remain(descriptors.ForOutbound) {
		return nil, descriptors.ErrNone
	}
	return (&net.Dialer{Timeout: socketTimeout}).DialContext(ctx, "tcp", address)
}

// LogIn makes a login, if the guard allows one.
func (o *Options) LogIn(ctx context.Context, logIn func() error) error {
	if o.Guard == nil {
		return logIn()
	}
	return o.Guard(ctx, logIn)
}

// OpenSocket connects, with TLS if the options have it.
func (o *Options) OpenSocket(ctx context.Context) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, o.Timeout)
	defer cancel()
	open := func() (net.Conn, error) { return o.Network.Open(ctx, o.Address) }
	socket, err := open()
	if err != nil {
		return nil, mq.HostNotAvailable.Because("%w", err)
	}
	if o.TLS == nil {
		return socket, nil
	}
	if socket, err = mqtls.Client(ctx, socket, o.TLS, open); err != nil {
		return nil, mq.SSLInitializationError.Because("%w", err)
	}
	return socket, nil
}
