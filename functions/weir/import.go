package main

import (
	"os"

	"github.com/weir-limiter/weir/adapters/envoyconfig"
)

type importCommand struct {
	Envoy importEnvoyCommand `cmd:"" help:"Print Envoy ratelimit's configs as a rule file that gives the same answers."`
}

type importEnvoyCommand struct {
	Paths []string `arg:"" name:"path" help:"Config files, Kubernetes manifests that hold them in ConfigMaps, folders of either, or - for standard input."`
}

func (importEnvoyCommand) Help() string {
	return `Each limit becomes one rule, or an override if it only changes its default's number. Files of the same domain are joined. In a folder, hidden files, backups, notes and other files that are no config, such as OWNERS, are left out.

Nothing is printed if something cannot be carried over: quota_mode, metadata, a wildcard in a key, or a key that cannot be an attribute's name. Each is named, with its line.

detailed_metric and value_to_metric are dropped, since Weir's statistics show keys anyway. So is a limit that an earlier wildcard leaves no value.

A week, a month and a year stay 7, 30 and 365 days from the Unix epoch. Write them as week, month or year to follow the calendar. A secret, and a value that Weir would read as something else than text, such as a network, are written as digests.

Envoy ratelimit's environment, such as SHADOW_MODE, is not read.`
}

func (c *importEnvoyCommand) Run() error {
	text, err := envoyconfig.Import(c.Paths...)
	if err == nil {
		_, err = os.Stdout.Write(text)
	}
	return err
}
