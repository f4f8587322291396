package mq

import (
	"bytes"
	"fmt"
	"os/exec"
	"testing"
)

func TestEBCDICAgreesWithIconv(t *testing.T) {
	var all [256]byte
	for i := range all {
		all[i] = byte(i)
	}
	for _, ccsid := range []int32{37, 500, 1047} {
		iconv := exec.Command("iconv", "-f", fmt.Sprintf("IBM%03d", ccsid), "-t", "ISO-8859-1")
		iconv.Stdin = bytes.NewReader(all[:])
		want, err := iconv.Output()
		if err != nil {
			t.Skip("install glibc's iconv")
		}
		if !bytes.Equal(EBCDIC(ccsid).ToLatin1[:], want) {
			t.Errorf("CCSID %d differs", ccsid)
		}
	}
}
