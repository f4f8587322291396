// Package mqclient is the client side of MQ's protocol. It says only what IBM's Java client says.
//
// An error that holds an [mq.Reason] is the queue manager's refusal. After any
// other, the connection is closed and the outcome of the call is unknown.
package mqclient

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net"
	"time"

	"github.com/zmqdr/zmqdr/conf"
	"github.com/zmqdr/zmqdr/internal/link"
	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/internal/wire"
)

// greetingTimeout is short, so that a silent address does not hide one that has come back.
const greetingTimeout = 3 * time.Second

// Options say where and how to connect. Only Address and Channel are required.
type Options struct {
	Address, Channel  string
	QMgr, Application string
	User, Password    string
	// PasswordWithoutTLS allows the password to go out in the clear.
	PasswordWithoutTLS bool
	TLS                *tls.Config
	Compression        byte
	Timeout            time.Duration // of silence
	Meter              *link.Meter
	ConnectOptions     int32 // MQCNO's, which the client only passes on
}

// OptionsFor reads the secrets that a definition names.
func OptionsFor(c *conf.Connection, address conf.Address) (o Options, err error) {
	o = Options{
		Address: string(address), Channel: c.Svrconn, QMgr: c.QMgr, User: c.User, PasswordWithoutTLS: c.PasswordWithoutTLS,
		Timeout: c.Timeout, Compression: map[string]byte{"zlibfast": wire.CompressFast, "zlibhigh": wire.CompressHigh}[c.Compression],
	}
	if o.Password, err = c.Password(); err != nil || c.TLS == nil {
		return o, err
	}
	if o.TLS, err = c.TLS.Load(); err != nil {
		return o, err
	}
	host, _, _ := net.SplitHostPort(o.Address)
	if o.TLS.ServerName = cmp.Or(o.TLS.ServerName, host); c.TLS.SNI == "channel" {
		nameChannel(o.TLS, c.Svrconn)
	}
	return o, nil
}

// nameChannel sends the channel as the server name. Go would check the certificate
// against that name, so the same check is made here against the host's.
func nameChannel(config *tls.Config, channel string) {
	host := config.ServerName
	config.ServerName, config.InsecureSkipVerify = mq.ChannelSNI(channel), true
	config.VerifyConnection = func(state tls.ConnectionState) error {
		check := x509.VerifyOptions{DNSName: host, Roots: config.RootCAs, Intermediates: x509.NewCertPool()}
		for _, cert := range state.PeerCertificates[1:] {
			check.Intermediates.AddCert(cert)
		}
		_, err := state.PeerCertificates[0].Verify(check)
		return err
	}
}

func (o *Options) openSocket(ctx context.Context) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, min(o.Timeout, greetingTimeout))
	defer cancel()
	socket, err := new(net.Dialer).DialContext(ctx, "tcp", o.Address)
	if err != nil {
		return nil, mq.HostNotAvailable.Because("%w", err)
	}
	if o.TLS == nil {
		return socket, nil
	}
	secure := tls.Client(socket, o.TLS)
	if err := secure.HandshakeContext(ctx); err != nil {
		_ = socket.Close()
		return nil, fmt.Errorf("%w: TLS handshake: %w", mq.SSLInitializationError, err)
	}
	return secure, nil
}
