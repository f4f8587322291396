package password

import (
	"strings"
	"testing"
)

func TestAPasswordIsTextOfAnyLengthThatMQAllows(t *testing.T) {
	long := strings.Repeat("ö", MaxLength-1)
	hash, err := Hash(long + "1")
	decomposed := strings.Repeat("o\u0308", MaxLength-1) + "1"
	if err != nil || !Matches(string(hash), decomposed, "") || Matches(string(hash), long+"2", long+"2") {
		t.Error("a long password is not told from one that differs at its end:", err)
	}
	if _, err := Hash(long + "12"); err == nil {
		t.Error("one that is too long was taken")
	}
}
