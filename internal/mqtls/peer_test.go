package mqtls

import (
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"math/big"
	"testing"
)

func TestPeer(t *testing.T) {
	attribute := func(id int, value string) pkix.AttributeTypeAndValue {
		return pkix.AttributeTypeAndValue{Type: asn1.ObjectIdentifier{2, 5, 4, id}, Value: value}
	}
	cert := &x509.Certificate{SerialNumber: big.NewInt(1), Subject: pkix.Name{Names: []pkix.AttributeTypeAndValue{
		attribute(10, "Bank, Ltd"), attribute(11, "Retail"), attribute(11, "Tills"), attribute(3, "teller7"),
	}}}
	for pattern, want := range map[string]bool{
		"CN=teller7": true, `cn=TELLER*, O="Bank, Ltd"`: true, "CN=*7;OU=Retail": true, "OU=*,OU=Tills": true,
		"CN=teller": false, "OU=Tills": false, "CN=*,C=GB": false,
	} {
		if peer, err := ParsePeer(pattern); err != nil || peer.Matches(cert) != want {
			t.Errorf("%s: want %t: %v", pattern, want, err)
		}
	}
}

func FuzzPeer(f *testing.F) {
	f.Add(`CN=a\*, O="b, c"`)
	f.Fuzz(func(t *testing.T, pattern string) {
		if peer, err := ParsePeer(pattern); err == nil && len(peer) == 0 {
			t.Error("a pattern that would match anyone was accepted")
		} else if err == nil {
			peer.Matches(&x509.Certificate{SerialNumber: big.NewInt(1)})
		}
	})
}
