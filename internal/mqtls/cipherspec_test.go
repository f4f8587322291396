package mqtls

import (
	"crypto/tls"
	"strings"
	"testing"
)

func TestRestrict(t *testing.T) {
	for list, want := range map[string]struct {
		least, most     uint16
		suites, problem string // how each starts
	}{
		"":                                {suites: "ANY_TLS12_OR_HIGHER without"},
		"tls_rsa_with_aes_128_cbc_sha256": {most: tls.VersionTLS12, suites: "TLS_RSA_WITH_AES_128_CBC_SHA256"},
		"SSL_RSA_WITH_AES_256_GCM_SHA384": {most: tls.VersionTLS12, suites: "TLS_RSA_WITH_AES_256_GCM_SHA384"},
		"TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256 TLS_AES_128_GCM_SHA256": {suites: "ECDHE_RSA_AES_128_GCM_SHA256, TLS_AES_128_GCM_SHA256"},
		"ANY_TLS13":                    {least: tls.VersionTLS13, suites: "TLS_AES_128_GCM_SHA256, TLS_AES_256_GCM_SHA384, TLS_CHACHA20"},
		"TLS_AES_128_CCM_SHA256":       {problem: "Go's TLS does not have"},
		"TLS_RSA_WITH_AES_128_CBC_SHA": {problem: `"TLS_RSA_WITH_AES_128_CBC_SHA" is not a CipherSpec`},
	} {
		var config tls.Config
		if err := Restrict(&config, list); (err == nil) != (want.problem == "") || err != nil && !strings.HasPrefix(err.Error(), want.problem) {
			t.Errorf("%q gives %v, want %q", list, err, want.problem)
		}
		if config.MinVersion != want.least || config.MaxVersion != want.most || !strings.HasPrefix(describe(&config), want.suites) {
			t.Errorf("%q gives versions %x to %x, and %s", list, config.MinVersion, config.MaxVersion, describe(&config))
		}
	}
}

func TestAliasesLeaveOutTheOlderSuites(t *testing.T) {
	for alias := range aliases {
		if names := Names(suitesNamed(alias)...); names == "" || strings.Contains(names, "TLS_RSA") || strings.Contains(names, "CBC_SHA256") {
			t.Error(alias, "holds", names)
		}
	}
}

func TestANamedTLS13SuiteIsCheckedAfterTheHandshake(t *testing.T) {
	var config tls.Config
	_ = Restrict(&config, "TLS_AES_256_GCM_SHA384")
	for suite, allowed := range map[uint16]bool{tls.TLS_AES_256_GCM_SHA384: true, tls.TLS_AES_128_GCM_SHA256: false} {
		if err := config.VerifyConnection(tls.ConnectionState{CipherSuite: suite}); (err == nil) != allowed {
			t.Error(Names(suite), err)
		}
	}
}
