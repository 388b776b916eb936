package regions

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

var namePattern = regexp.MustCompile(`^[a-z][a-z0-9-]{0,31}$`)

// CheckNames returns what is wrong with a list of regions, and the name of the own one. It repeats
// no name that is not valid, since that may be a store's URL with its password.
func CheckNames(names []string, own string) error {
	if len(names) > maxActive {
		return fmt.Errorf("there are %d regions, and the most is %d", len(names), maxActive)
	}
	for i, name := range names {
		if !namePattern.MatchString(name) {
			return fmt.Errorf("the name of region %d must be 1 to 32 small letters, digits or dashes, and start with a letter", i+1)
		} else if slices.Index(names, name) < i {
			return fmt.Errorf("the region %s is listed twice", name)
		}
	}
	if !slices.Contains(names, own) {
		return errors.New("this instance's own region must be one of " + strings.Join(names, ", "))
	}
	return nil
}
