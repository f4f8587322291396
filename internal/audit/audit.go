// Package audit is the log of who did what, as lines of JSON. Nothing that is written to it may
// hold a body or a secret.
package audit

import (
	"fmt"
	"log/slog"
	"os"
	"unicode"
	"unicode/utf8"
)

// None is the log of a gateway that keeps none.
var None = slog.New(slog.DiscardHandler)

// Open returns a log that appends to a file, or for "-" to standard error. A line that cannot be
// written is reported to failures.
func Open(path string, failures *slog.Logger) (log *slog.Logger, closeLog func(), err error) {
	out := &lines{File: os.Stderr, failures: failures}
	closeLog = func() {}
	switch path {
	case "":
		return None, closeLog, nil
	case "-":
	default:
		if out.File, err = os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600); err != nil {
			return nil, nil, fmt.Errorf("--audit-log: %w", err)
		}
		closeLog = func() { _ = out.Close() }
	}
	return slog.New(slog.NewJSONHandler(out, &slog.HandlerOptions{ReplaceAttr: func(_ []string, a slog.Attr) slog.Attr {
		switch a.Key {
		case slog.LevelKey:
			return slog.Attr{}
		case slog.MessageKey:
			a.Key = "event"
		}
		return a
	}})), closeLog, nil
}

// lines is the log's file. Each write to it is one whole line.
type lines struct {
	*os.File
	failures *slog.Logger
	failing  bool
}

// Write also escapes what JSON allows and a terminal would act on, such as U+009B.
func (l *lines) Write(line []byte) (int, error) {
	var safe []byte
	for _, r := range string(line) {
		if r > unicode.MaxASCII-1 && r <= 0xFFFF && !unicode.IsPrint(r) {
			safe = fmt.Appendf(safe, `\u%04x`, r)
		} else {
			safe = utf8.AppendRune(safe, r)
		}
	}
	_, err := l.File.Write(safe)
	if err != nil && !l.failing {
		l.failures.Error("the audit log cannot be written, so events are missing from it", "error", err)
	}
	l.failing = err != nil
	return len(line), err
}
