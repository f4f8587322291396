package mqtls

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
)

// alsoVerify adds a check to those that end a handshake.
func alsoVerify(config *tls.Config, check func(tls.ConnectionState) error) {
	earlier := config.VerifyConnection
	config.VerifyConnection = func(state tls.ConnectionState) error {
		if earlier != nil {
			if err := earlier(state); err != nil {
				return err
			}
		}
		return check(state)
	}
}

// verifyChain replaces Go's own check of a server's certificate, which always wants the name that
// the handshake sent. An empty host checks no name.
func verifyChain(config *tls.Config, host string) {
	config.InsecureSkipVerify = true
	roots := config.RootCAs
	alsoVerify(config, func(state tls.ConnectionState) error {
		check := x509.VerifyOptions{DNSName: host, Roots: roots, Intermediates: x509.NewCertPool()}
		for _, cert := range state.PeerCertificates[1:] {
			check.Intermediates.AddCert(cert)
		}
		_, err := state.PeerCertificates[0].Verify(check)
		if _, wrongName := errors.AsType[x509.HostnameError](err); wrongName {
			return fmt.Errorf("%w; to know it by its subject, %s, use tls.peer", err, state.PeerCertificates[0].Subject)
		}
		return err
	})
}

// RequireSubject makes a handshake fail unless the other side has a certificate whose subject matches.
func (p Peer) RequireSubject(config *tls.Config) {
	alsoVerify(config, func(state tls.ConnectionState) error {
		switch certs := state.PeerCertificates; {
		case len(certs) == 0:
			return errors.New("tls.peer is set, and the other side has no certificate")
		case !p.Matches(certs[0]):
			return fmt.Errorf("the certificate's subject, %s, does not match tls.peer", certs[0].Subject)
		}
		return nil
	})
}

// IdentifyServer makes a client know its server by subject. A host name is then checked only if
// config already has one.
func (p Peer) IdentifyServer(config *tls.Config) {
	verifyChain(config, config.ServerName)
	p.RequireSubject(config)
}

// NameChannel sends the channel as the server name, and still checks the certificate as before.
func NameChannel(config *tls.Config, channel string) {
	if !config.InsecureSkipVerify {
		verifyChain(config, config.ServerName)
	}
	config.ServerName = channelSNI(channel)
}

// Server makes the handshake with a client.
func Server(ctx context.Context, socket net.Conn, config *tls.Config) (*tls.Conn, error) {
	var offered []uint16
	config = config.Clone()
	config.GetConfigForClient = func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
		offered = hello.CipherSuites
		return nil, nil
	}
	secure := tls.Server(socket, config)
	switch err := secure.HandshakeContext(ctx); {
	case err == nil:
		return secure, nil
	case offered == nil:
		return nil, fmt.Errorf("TLS handshake: %w", err)
	default:
		return nil, fmt.Errorf("TLS handshake: %w; the client offered %s; inbound.tls.cipher_spec allows %s", err, Names(offered...), describe(config))
	}
}

// Client makes the handshake with a server, and closes socket if that fails.
// again opens another socket to the same server, to learn which suite it would take.
func Client(ctx context.Context, socket net.Conn, config *tls.Config, again func() (net.Conn, error)) (net.Conn, error) {
	secure := tls.Client(socket, config)
	err := secure.HandshakeContext(ctx)
	if err == nil {
		return secure, nil
	}
	_ = socket.Close()
	if secure.ConnectionState().CipherSuite != 0 || ctx.Err() != nil {
		return nil, fmt.Errorf("TLS handshake: %w", err) // the suites were not the trouble
	}
	theirs := "none of the suites that Go has, or does not speak TLS"
	if suite := probe(ctx, config.ServerName, again); suite != 0 {
		theirs = Names(suite) + "; name that in tls.cipher_spec"
	}
	return nil, fmt.Errorf("TLS handshake: %w; we offered %s; the target takes %s", err, describe(config), theirs)
}

// probe returns the suite that a server picks when it is offered all, or 0. A server never lists its own.
// The handshake is broken off at the server's choice, so nothing is trusted and nothing is sent.
func probe(ctx context.Context, serverName string, open func() (net.Conn, error)) (suite uint16) {
	socket, err := open()
	if err != nil {
		return 0
	}
	defer socket.Close()
	_ = tls.Client(socket, &tls.Config{
		ServerName: serverName, CipherSuites: slices.Collect(maps.Values(suites)), InsecureSkipVerify: true,
		VerifyConnection: func(state tls.ConnectionState) error {
			suite = state.CipherSuite
			return errors.New("the suite is known")
		},
	}).HandshakeContext(ctx)
	return suite
}
