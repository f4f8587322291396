package mqtls

import (
	"crypto/tls"
	"fmt"
	"strings"
	"testing"
)

func TestRestrict(t *testing.T) {
	for list, want := range map[string]string{
		"":                                "0 0 ANY_TLS12_OR_HIGHER without",
		"tls_rsa_with_aes_128_cbc_sha256": "0 303 TLS_RSA_WITH_AES_128_CBC_SHA256",
		"SSL_RSA_WITH_AES_256_GCM_SHA384": "0 303 TLS_RSA_WITH_AES_256_GCM_SHA384",
		"TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256 TLS_AES_128_GCM_SHA256": "0 0 ECDHE_RSA_AES_128_GCM_SHA256, TLS_AES_128_GCM_SHA256",
		"ANY_TLS13":                    "304 0 TLS_AES_128_GCM_SHA256, TLS_AES_256_GCM_SHA384, TLS_CHACHA20",
		"TLS_AES_128_CCM_SHA256":       "Go's TLS does not have",
		"TLS_RSA_WITH_AES_128_CBC_SHA": `"TLS_RSA_WITH_AES_128_CBC_SHA" is not a CipherSpec`,
	} {
		var config tls.Config
		got := fmt.Sprint(Restrict(&config, list))
		if got == "<nil>" {
			got = fmt.Sprintf("%x %x %s", config.MinVersion, config.MaxVersion, describe(&config))
		}
		if !strings.HasPrefix(got, want) {
			t.Errorf("%q gives %s", list, got)
		}
	}
}

func TestAliasesLeaveOutTheOlderSuites(t *testing.T) {
	for alias := range aliases {
		if names := Names(suitesNamed(alias)...); strings.Contains(names, "TLS_RSA") || strings.Contains(names, "CBC_SHA256") {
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
