package test

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/zmqdr/zmqdr/internal/mq/selector"
	"github.com/zmqdr/zmqdr/test/rig"
)

func TestIBMCamelRequestsAndReplies(t *testing.T) {
	const queues = "local_queues: {REQUESTS: , OTHER: }\n"
	for _, where := range []string{"here", "at home"} {
		t.Run(where, func(t *testing.T) {
			needsJava(t)
			file := queues
			if where == "at home" {
				file = homeAt(node(t, "HOME", queues).Start(), "")
			}
			g := node(t, "GW", file).Start()
			launch(t, rig.Jakarta, "Selectors.camel", at(g)).passes()
		})
	}
}

func TestIBMPropertiesChooseRoutesAndGets(t *testing.T) {
	needsJava(t)
	targets, addresses := rig.Targets(t, binary, 2)
	file := strings.Replace(rig.Routes{Addresses: addresses, Rest: withLocalQueue}.String(), "qmgr: T1", `qmgr: T1, when: "city LIKE 'Zü%' OR seats = 3"`, 1)
	gateway := node(t, "GW", file).Start()
	launch(t, rig.Jakarta, "Selectors.properties", at(gateway)).passes()
	got := delivered(t, gateway, targets...)
	same(t, "on each target", []any{len(got[0]), len(got[1]), strings.Contains(got[1][0], "Boston")}, []any{2, 1, true})
	contains(t, gateway.Run("explain", "RQ", "--property", "seats=3"), "Such a message on RQ gets X1")
}

// grammar makes selectors whose types agree, of values that may be missing. It avoids the two places where Artemis
// departs from JMS: it divides whole numbers in floating point, and gives an answer for = and <> with NULL on the right.
var grammar = map[string][]string{
	"C": {
		"yes", "no", "yes = TRUE", "no <> yes", "none IS NULL", "s IS NOT NULL", "N = K", "N <> K", "N < N", "N <= N", "N > N", "N >= N", "N BETWEEN N AND N", "N NOT BETWEEN N AND N",
		"S = L", "S <> L", "S = t", "S IN ( L , L )", "S NOT IN ( L )", "S LIKE P", "S NOT LIKE P", "NOT ( C )", "( C )", "C AND C", "C OR C", "C AND C OR C",
	},
	"N": {"i", "j", "f", "none", "7", "0", "2.5", "1e1", "0x7", "010", "3L", "( N )", "N + N", "N - N", "N * N", "N / 2.0", "- i"},
	"K": {"i", "f", "7", "K * K", "K + K"},
	"S": {"s", "t", "none"},
	"L": {"'a%b_c'", "''", "'it''s'", "'A%B_C'"},
	"P": {"'%'", "'_'", "'a%'", "'%c'", "'a_b_c'", "'a!%b!_c' ESCAPE '!'", "'%!%%' ESCAPE '!'", "'a.b.c'", "'%b%b%'", "''"},
}

func generate(random *rand.Rand, symbol string, depth int) string {
	options := grammar[symbol]
	if options == nil {
		return symbol
	} else if depth > 4 {
		options = options[:3]
	}
	words := strings.Fields(options[random.IntN(len(options))])
	for i, word := range words {
		words[i] = generate(random, word, depth+1)
	}
	return strings.Join(words, " ")
}

type sample map[string]any

func (s sample) Value(name string) any { return s[name] }

func TestSelectorsAgreeWithArtemis(t *testing.T) {
	needsJava(t)
	var sources []string
	for random := rand.New(rand.NewPCG(1, 2)); len(sources) < 10_000; {
		source := generate(random, "C", 0)
		sources = append(sources, source, "NOT ("+source+")") // the two together tell false from unknown
	}
	path := filepath.Join(t.TempDir(), "selectors")
	rig.Must(t, os.WriteFile(path, []byte(strings.Join(sources, "\n")), 0o600))
	artemis := launch(t, rig.Jakarta, "Selectors.artemis", "selectors="+path)
	artemis.passes()
	theirs := regexp.MustCompile(`matches (\w+)`).FindAllStringSubmatch(artemis.Output(), -1)
	same(t, "answers", len(theirs), len(sources))
	for i, source := range sources {
		ours, err := selector.Parse(source)
		rig.Must(t, err)
		if got := ours.Matches(sample{"i": int64(7), "j": int64(-2), "f": 2.5, "s": "a%b_c", "t": "", "yes": true, "no": false}); fmt.Sprint(got) != theirs[i][1] {
			t.Errorf("%s: ours is %t", source, got)
		}
	}
}
