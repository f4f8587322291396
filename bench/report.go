package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"
	"time"
)

type report struct {
	Cores   int      `json:"cores"`
	Rates   []rate   `json:"rates"`
	Figures []figure `json:"figures"`
	NotRun  []string `json:"not_run"`
}

// rate is one contender's turns at one kind of work.
type rate struct {
	Work      string  `json:"work"`
	Contender string  `json:"contender"`
	Median    float64 `json:"median_per_second"`
	Lowest    float64 `json:"lowest_per_second"`
	Highest   float64 `json:"highest_per_second"`
	P50       float64 `json:"p50_ms"`
	P99       float64 `json:"p99_ms"`
}

// figure is a ratio or an amount, with its target if it has one.
type figure struct {
	Scenario string  `json:"scenario"`
	Name     string  `json:"name"`
	Value    float64 `json:"value"`
	Target   string  `json:"target,omitempty"`
	Met      *bool   `json:"met,omitempty"`
}

func quantile[T float64 | time.Duration](values []T, q float64) T {
	slices.Sort(values)
	return values[int(q*float64(len(values)-1)+0.5)]
}

func milliseconds(d time.Duration) float64 { return d.Seconds() * 1000 }

func either[T any](condition bool, yes, no T) T {
	if condition {
		return yes
	}
	return no
}

func (s *scenario) rate(work, contender string, turns []sample) rate {
	var rates []float64
	var latencies []time.Duration
	for _, t := range turns {
		rates = append(rates, t.perSecond)
		latencies = append(latencies, t.latencies...)
	}
	r := rate{work, contender, quantile(rates, 0.5), slices.Min(rates), slices.Max(rates), milliseconds(quantile(latencies, 0.5)), milliseconds(quantile(latencies, 0.99))}
	s.report.Rates = append(s.report.Rates, r)
	s.Logf("%-22s %-20s %7.0f/s  (%6.0f to %6.0f)  p50 %6.2f ms  p99 %7.2f ms", work, contender, r.Median, r.Lowest, r.Highest, r.P50, r.P99)
	return r
}

func (s *scenario) record(f figure) {
	f.Scenario = s.name
	s.report.Figures = append(s.report.Figures, f)
	verdict := ""
	if f.Met != nil {
		verdict = either(*f.Met, "met", "MISSED")
	}
	s.Logf("%s", strings.TrimRight(fmt.Sprintf("%-68s %9.2f  %-13s %s", f.Name, f.Value, f.Target, verdict), " "))
}

func (s *scenario) figure(name string, value float64) { s.record(figure{Name: name, Value: value}) }

func (s *scenario) atLeast(name string, value, target float64) {
	s.record(figure{Name: name, Value: value, Target: fmt.Sprintf("at least %.3g", target), Met: new(value >= target)})
}

func (s *scenario) atMost(name string, value, target float64) {
	s.record(figure{Name: name, Value: value, Target: fmt.Sprintf("at most %.3g", target), Met: new(value <= target)})
}

func (s *scenario) notRun(what, why string) {
	s.report.NotRun = append(s.report.NotRun, what+": "+why)
	s.Logf("%s: not run: %s", what, why)
}

func (r *report) save(prefix string) error {
	r.Cores = runtime.NumCPU()
	content, err := json.MarshalIndent(r, "", " ")
	return errors.Join(err, os.WriteFile(prefix+".json", append(content, '\n'), 0o600), os.WriteFile(prefix+".svg", r.chart(), 0o600))
}

// chart draws the contenders' put rates, each number of producers to its own scale.
func (r *report) chart() []byte {
	const barsAt, barsWidth, row = 150, 440, 22
	rates := slices.DeleteFunc(slices.Clone(r.Rates), func(x rate) bool { return !strings.HasPrefix(x.Work, putsWork) })
	longest := map[string]float64{}
	for _, x := range rates {
		longest[x.Work] = max(longest[x.Work], x.Median)
	}
	var body []byte
	y := 4
	for i, x := range rates {
		if i == 0 || x.Work != rates[i-1].Work {
			y += row + 10
			body = fmt.Appendf(body, `<text x="12" y="%d" font-weight="bold">%s</text>`+"\n", y-8, x.Work)
		}
		width := barsWidth * x.Median / longest[x.Work]
		colour := either(x.Contender == "zmqdr", "#2563c9", "#a9b1bd")
		body = fmt.Appendf(body, `<text x="%d" y="%d" text-anchor="end">%s</text><rect x="%d" y="%d" width="%.0f" height="16" fill="%s"/><text x="%.0f" y="%[2]d">%.0[9]f a second</text>`+"\n",
			barsAt-8, y+13, x.Contender, barsAt, y, width, colour, barsAt+width+6, x.Median)
		y += row
	}
	return fmt.Appendf(nil, `<svg xmlns="http://www.w3.org/2000/svg" width="720" height="%d" font-family="sans-serif" font-size="13" fill="#1c2330">`+
		"\n<rect width=\"100%%\" height=\"100%%\" fill=\"white\"/>\n%s</svg>\n", y+10, body)
}
