package stdioserver

import (
	"crypto/hmac"
	"crypto/sha256"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
)

// ValidName reports whether a name can stand as the host of a URL.
func ValidName(name string) bool { return name != "" && !strings.ContainsFunc(name, unfit) }

func unfit(c rune) bool {
	return (c < 'a' || c > 'z') && (c < 'A' || c > 'Z') && (c < '0' || c > '9') && !strings.ContainsRune("._-", c)
}

// DefaultName is equal for two runs only if they are the same server, working on
// the same account. It is stored, so it is keyed and shows only the program.
func DefaultName(key []byte, args []string, folder string, environment []string) string {
	settings := slices.DeleteFunc(slices.Clone(environment), func(variable string) bool { return !choosesAccount(variable) })
	slices.Sort(settings)
	mac := hmac.New(sha256.New, key)
	fmt.Fprintf(mac, "stdio\x00%s\x00\x00%s\x00\x00%s", strings.Join(args, "\x00"), folder, strings.Join(settings, "\x00"))
	program := strings.Join(strings.FieldsFunc(strings.ToLower(filepath.Base(args[0])), unfit), "-")
	return fmt.Sprintf("%s-%x", program, mac.Sum(nil)[:8])
}

// choosesAccount reports whether a variable may say whose data a server works on.
// The whole environment would not do, since no two runs have the same.
func choosesAccount(variable string) bool {
	name, _, _ := strings.Cut(strings.ToUpper(variable), "=")
	words := strings.Split(name, "_")
	if len(words) > 1 && (words[0] == "SEMEL" || words[0] == "SSL") {
		return false
	}
	return slices.ContainsFunc(words, func(word string) bool {
		switch word {
		case "KEY", "APIKEY", "TOKEN", "SECRET", "PASSWORD", "CREDENTIALS", "ACCOUNT", "TENANT", "URL", "URI", "DSN", "FILE":
			return true
		default:
			return false
		}
	})
}
