package rfh2

import (
	"cmp"
	"regexp"
	"strings"
)

// JMS writes a map or a stream message's body in the XML of a folder: <map><elt name="a"
// dt='i4'>1</elt></map>.
// IBM's client does not escape a name, so one may hold a quote or a bracket. With
// MAPNAMESTYLE(COMPATIBLE), the tag is the name.
var element = regexp.MustCompile(`^(?s)<([^ />]+)(?: name="(.*?)")?((?: [\w:]+=(?:'[^']*'|"[^"]*"))*)(?:/>|>([^<]*)</[^>]+>)`)

// Element is one value of such a body. In a stream its name means nothing.
type Element struct {
	Name  string
	Value any
}

// Elements reads a body whose outer element is kind: map or stream.
func Elements(kind, body string) (elements []Element, readable bool) {
	body, opens := strings.CutPrefix(body, "<"+kind+">")
	for opens && body != "</"+kind+">" {
		parts := element.FindStringSubmatch(body)
		if parts == nil {
			return nil, false
		}
		elements = append(elements, Element{cmp.Or(parts[2], parts[1]), valueOf(parts[4], parts[3])})
		body = body[len(parts[0]):]
	}
	return elements, opens
}
