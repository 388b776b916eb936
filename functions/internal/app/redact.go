package app

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

var (
	flagName   = regexp.MustCompile(`^--[a-z][a-z-]*$`)
	secretFlag = regexp.MustCompile(`key|token|webhook|^--store$|^--regions$`)
	fileOrHost = regexp.MustCompile(`^([A-Z]:)?[\w ./\\~-]+\.[a-zA-Z]{2,5}(:\d+)?$`)
	wordBreak  = regexp.MustCompile(`[\s,;:=@]+`)
)

// Redact takes out of a start's error whatever the arguments or the WEIR_ variables hold that may be a secret,
// and says where that was given. Libraries repeat what they cannot use, and a secret can be in the wrong place.
func Redact(err error, arguments, environment []string) error {
	if err == nil {
		return nil
	}
	var swaps [][2]string
	hide := func(value, place string, certain bool) {
		if place = "<" + place + ">"; certain && value != "" { // it may be too short to look for on its own
			swaps = append(swaps, [2]string{strconv.Quote(value), place}, [2]string{"argument " + value, "argument " + place})
		}
		if !mayBeSecret(value) {
			return
		}
		for _, part := range append(wordBreak.Split(value, -1), value) {
			if quoted := strconv.Quote(part); mayBeSecret(part) {
				swaps = append(swaps, [2]string{part, place}, [2]string{quoted[1 : len(quoted)-1], place})
			}
		}
	}
	flag := ""
	for i, argument := range arguments {
		if name, value, _ := strings.Cut(argument, "="); flagName.MatchString(name) {
			flag, argument = name, value
		}
		place := fmt.Sprint("word ", i+1, " of the command")
		if flag != "" {
			place += ", after " + flag
		}
		hide(argument, place, secretFlag.MatchString(flag))
	}
	for _, variable := range environment {
		if name, value, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "WEIR_") {
			hide(value, "the value of "+name, false)
		}
	}
	slices.SortStableFunc(swaps, func(a, b [2]string) int { return cmp.Compare(len(b[0]), len(a[0])) })
	var pairs []string
	for _, swap := range swaps {
		pairs = append(pairs, swap[:]...)
	}
	if text := strings.NewReplacer(pairs...).Replace(err.Error()); text != err.Error() {
		return errors.New(text)
	}
	return err
}

// mayBeSecret holds for text as long as a key, unless it is plainly a file's name or an address.
func mayBeSecret(text string) bool {
	if len(text) < minKeyLength {
		return false
	}
	_, notFile := os.Stat(text)
	_, notFolder := os.Stat(filepath.Dir(text))
	_, notEndpoint := netip.ParseAddrPort(text)
	address, _, _ := strings.Cut(text, "/")
	_, notAddress := netip.ParseAddr(address)
	inFolder := notFolder == nil && len(filepath.Dir(text)) > 1
	return notFile != nil && !inFolder && notEndpoint != nil && notAddress != nil && !fileOrHost.MatchString(text)
}
