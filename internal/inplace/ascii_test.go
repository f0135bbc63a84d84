package inplace

import "testing"

func TestAlphanumericsAreTheLettersAndDigits(t *testing.T) {
	for c := range 256 {
		if want := IsLetter(byte(c)) || IsDigit(byte(c)); IsAlphanumeric(byte(c)) != want {
			t.Errorf("%q: want %v", byte(c), want)
		}
	}
}
