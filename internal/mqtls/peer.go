package mqtls

import (
	"crypto/x509"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// peerAttributes are the object identifiers of the attributes that SSLPEER knows.
var peerAttributes = map[string]string{
	"CN": "2.5.4.3", "C": "2.5.4.6", "L": "2.5.4.7", "ST": "2.5.4.8", "SP": "2.5.4.8", "S": "2.5.4.8",
	"STREET": "2.5.4.9", "O": "2.5.4.10", "OU": "2.5.4.11", "T": "2.5.4.12", "PC": "2.5.4.17", "DNQ": "2.5.4.46",
	"DC": "0.9.2342.19200300.100.1.25", "UID": "0.9.2342.19200300.100.1.1", "USERID": "0.9.2342.19200300.100.1.1",
	"E": "1.2.840.113549.1.9.1", "MAIL": "1.2.840.113549.1.9.1", "SERIALNUMBER": serialNumber,
}

const serialNumber = "serial" // of the certificate, not an attribute of its subject

var peerPart = regexp.MustCompile(`^\s*(\w+)\s*=\s*(?:"([^"]*)"|((?:\\.|[^,;"\\])+?))\s*(?:[,;]|$)`)

// Peer is an SSLPEER pattern: for each attribute, the values that a subject must have, in order.
type Peer map[string][]string

// ParsePeer reads a pattern such as "CN=app*, O=Bank".
func ParsePeer(pattern string) (Peer, error) {
	peer := Peer{}
	for rest := pattern; rest != "" || len(peer) == 0; {
		part := peerPart.FindStringSubmatch(rest)
		if part == nil || peerAttributes[strings.ToUpper(part[1])] == "" {
			return nil, fmt.Errorf("%q is not part of a distinguished name; write attributes such as CN=app*, OU=Payments, O=Bank", rest)
		}
		id := peerAttributes[strings.ToUpper(part[1])]
		peer[id] = append(peer[id], part[2]+part[3])
		rest = strings.TrimSpace(rest[len(part[0]):])
	}
	return peer, nil
}

// Matches ignores case and the attributes that the pattern leaves out.
// Repeated ones, such as OU, match from the top of the hierarchy down.
func (p Peer) Matches(cert *x509.Certificate) bool {
	subject := map[string][]string{serialNumber: {strings.ReplaceAll(fmt.Sprintf("% x", cert.SerialNumber.Bytes()), " ", ":")}}
	for _, attribute := range cert.Subject.Names {
		id := attribute.Type.String()
		subject[id] = append(subject[id], fmt.Sprint(attribute.Value))
	}
	for id, patterns := range p {
		if values := subject[id]; len(values) < len(patterns) || !slices.EqualFunc(patterns, values[:len(patterns)], matchesWildcard) {
			return false
		}
	}
	return true
}

var escaped = regexp.MustCompile(`\\(.)`)

// matchesWildcard allows * at either end of pattern.
func matchesWildcard(pattern, value string) bool {
	pattern, anyStart := strings.CutPrefix(strings.ToLower(pattern), "*")
	anyEnd := strings.HasSuffix(pattern, "*") && !strings.HasSuffix(pattern, `\*`)
	if anyEnd {
		pattern = pattern[:len(pattern)-1]
	}
	pattern = escaped.ReplaceAllString(pattern, "$1")
	value = strings.ToLower(value)
	switch {
	case anyStart && anyEnd:
		return strings.Contains(value, pattern)
	case anyStart:
		return strings.HasSuffix(value, pattern)
	case anyEnd:
		return strings.HasPrefix(value, pattern)
	default:
		return value == pattern
	}
}

// channelSNI is the server name by which a TLS client tells a queue manager its channel.
func channelSNI(channel string) string {
	var name strings.Builder
	for _, c := range []byte(channel) {
		if c >= 'A' && c <= 'Z' || c >= '0' && c <= '9' {
			name.WriteString(strings.ToLower(string(c)))
		} else {
			fmt.Fprintf(&name, "%02x-", c)
		}
	}
	return name.String() + ".chl.mq.ibm.com"
}
