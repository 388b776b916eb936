// Command weir is the rate limiter as a plain server, and its tools.
package main

import (
	"fmt"
	"os"
	"runtime/debug"
	"strings"

	"github.com/alecthomas/kong"

	"github.com/weir-limiter/weir/functions/internal/app"
)

// version is set by the linker.
var version string

type commands struct {
	Serve      serveCommand      `cmd:"" help:"Run the HTTP service."`
	Validate   validateCommand   `cmd:"" help:"Check a rule file, and list every fault."`
	Rules      rulesCommand      `cmd:"" help:"Read and change the rules of a running service."`
	Usage      usageCommand      `cmd:"" help:"Print what each key has used under a rule, as CSV or JSON Lines."`
	Accounts   accountsCommand   `cmd:"" help:"Read and change the accounts of a running service."`
	Regions    regionsCommand    `cmd:"" help:"Show the regions of a running service, or retire a lost one."`
	AcceptLoss acceptLossCommand `cmd:"" help:"Let exports work again after the store has lost its data."`
	Replay     replayCommand     `cmd:"" help:"Run a traffic log through rules, to see what they would refuse or to find a limit."`
	Import     importCommand     `cmd:"" help:"Turn another limiter's config into a rule file."`
	Version    versionCommand    `cmd:"" help:"Print the version."`
}

func main() {
	if len(os.Args) == 1 {
		os.Args = append(os.Args, "--help")
	}
	parser := kong.Must(&commands{}, kong.Name("weir"), kong.Description("A distributed rate limiter."), kong.ShortUsageOnError())
	command, err := parser.Parse(os.Args[1:])
	if err != nil {
		parser.FatalIfErrorf(usageError{err})
	}
	if err := command.Run(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func redact(err error) error { return app.Redact(err, os.Args[1:], os.Environ()) }

// usageError is kong's error, without the secrets that it would repeat.
type usageError struct{ cause error }

func (e usageError) Unwrap() error { return e.cause }

func (e usageError) Error() string {
	text := redact(e.cause).Error()
	if strings.HasPrefix(text, "unexpected argument <") {
		text += "; put commas between the items of a list, and no spaces"
	}
	return text
}

type versionCommand struct{}

func (versionCommand) Run() error {
	_, err := fmt.Println("weir", buildVersion())
	return err
}

func buildVersion() string {
	if info, ok := debug.ReadBuildInfo(); ok && version == "" {
		return info.Main.Version // go install records it
	}
	return version
}
