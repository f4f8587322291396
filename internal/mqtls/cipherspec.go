// Package mqtls is TLS as queue managers use it: CipherSpecs by MQ's names, peers by distinguished
// name, and the channel's SNI.
package mqtls

import (
	"cmp"
	"crypto/tls"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// suites are the CipherSpecs that Go has.
var suites = map[string]uint16{
	"TLS_AES_128_GCM_SHA256":       tls.TLS_AES_128_GCM_SHA256,
	"TLS_AES_256_GCM_SHA384":       tls.TLS_AES_256_GCM_SHA384,
	"TLS_CHACHA20_POLY1305_SHA256": tls.TLS_CHACHA20_POLY1305_SHA256,

	"ECDHE_ECDSA_AES_128_GCM_SHA256": tls.TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256,
	"ECDHE_ECDSA_AES_256_GCM_SHA384": tls.TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384,
	"ECDHE_RSA_AES_128_GCM_SHA256":   tls.TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256,
	"ECDHE_RSA_AES_256_GCM_SHA384":   tls.TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384,

	// These lack forward secrecy or use CBC, so Go offers them only when they are named.
	"ECDHE_ECDSA_AES_128_CBC_SHA256":  tls.TLS_ECDHE_ECDSA_WITH_AES_128_CBC_SHA256,
	"ECDHE_RSA_AES_128_CBC_SHA256":    tls.TLS_ECDHE_RSA_WITH_AES_128_CBC_SHA256,
	"TLS_RSA_WITH_AES_128_CBC_SHA256": tls.TLS_RSA_WITH_AES_128_CBC_SHA256,
	"TLS_RSA_WITH_AES_128_GCM_SHA256": tls.TLS_RSA_WITH_AES_128_GCM_SHA256,
	"TLS_RSA_WITH_AES_256_GCM_SHA384": tls.TLS_RSA_WITH_AES_256_GCM_SHA384,
}

// lacking are the CipherSpecs that MQ enables by default and Go does not have.
var lacking = map[string]uint16{
	"TLS_RSA_WITH_AES_256_CBC_SHA256": 0x003D, "ECDHE_ECDSA_AES_256_CBC_SHA384": 0xC024, "ECDHE_RSA_AES_256_CBC_SHA384": 0xC028,
	"TLS_AES_128_CCM_SHA256": 0x1304, "TLS_AES_128_CCM_8_SHA256": 0x1305,
}

// aliases stand for Go's default suites of some versions.
var aliases = map[string][]uint16{
	"ANY": {tls.VersionTLS12, tls.VersionTLS13}, "ANY_TLS12_OR_HIGHER": {tls.VersionTLS12, tls.VersionTLS13},
	"ANY_TLS12": {tls.VersionTLS12}, "ANY_TLS13": {tls.VersionTLS13}, "ANY_TLS13_OR_HIGHER": {tls.VersionTLS13},
}

func isTLS13(suite uint16) bool { return suite>>8 == 0x13 }

// parseCipherSpecs reads names with commas or spaces between them. Java's names for the suites do as well.
func parseCipherSpecs(list string) (allowed []uint16, err error) {
	for _, name := range strings.Fields(strings.ToUpper(strings.ReplaceAll(list, ",", " "))) {
		named := suitesNamed(strings.Replace(name, "SSL_", "TLS_", 1))
		switch {
		case lacking[name] != 0:
			return nil, fmt.Errorf("Go's TLS does not have %s; change the channel's SSLCIPH to one of %s", name, choices()) //nolint:staticcheck // a proper name
		case len(named) == 0:
			return nil, fmt.Errorf("%q is not a CipherSpec of TLS 1.2 or 1.3; write one of %s", name, choices())
		}
		allowed = append(allowed, named...)
	}
	return allowed, nil
}

func choices() string {
	return "ANY_TLS12_OR_HIGHER, " + strings.Join(slices.Sorted(maps.Keys(suites)), ", ")
}

func suitesNamed(name string) (named []uint16) {
	for _, suite := range tls.CipherSuites() {
		if slices.ContainsFunc(aliases[name], func(version uint16) bool { return slices.Contains(suite.SupportedVersions, version) }) {
			named = append(named, suite.ID)
		}
	}
	for ours, id := range suites {
		if name == ours || name == tls.CipherSuiteName(id) {
			named = append(named, id)
		}
	}
	return named
}

// Restrict lets config use only the CipherSpecs in list. An empty list leaves Go's defaults.
func Restrict(config *tls.Config, list string) error {
	allowed, err := parseCipherSpecs(list)
	if len(allowed) == 0 {
		return err
	}
	config.CipherSuites = allowed
	switch modern := slices.ContainsFunc(allowed, isTLS13); {
	case !modern:
		config.MaxVersion = tls.VersionTLS12
	case !slices.ContainsFunc(allowed, func(suite uint16) bool { return !isTLS13(suite) }):
		config.MinVersion = tls.VersionTLS13
	}
	// Go offers all of its TLS 1.3 suites whatever is configured, so those can only be checked afterwards.
	alsoVerify(config, func(state tls.ConnectionState) error {
		if !slices.Contains(allowed, state.CipherSuite) {
			return fmt.Errorf("the handshake settled on %s, which cipher_spec does not name", Names(state.CipherSuite))
		}
		return nil
	})
	return nil
}

// Names lists suites by MQ's names, or else by the standard ones.
func Names(ids ...uint16) string {
	const most = 40 // a peer may offer thousands
	known := map[uint16]string{}
	for _, table := range []map[string]uint16{suites, lacking} {
		for name, id := range table {
			known[id] = name
		}
	}
	var names []string
	for _, id := range ids[:min(len(ids), most)] {
		names = append(names, cmp.Or(known[id], tls.CipherSuiteName(id)))
	}
	return strings.Join(names, ", ")
}

// describe names the suites that config allows.
func describe(config *tls.Config) string {
	if config.CipherSuites == nil {
		return "ANY_TLS12_OR_HIGHER without TLS_RSA and CBC_SHA256 suites"
	}
	return Names(config.CipherSuites...)
}
