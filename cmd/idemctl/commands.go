package main

import (
	"context"
	"flag"
	"fmt"
	"strings"
)

type command struct {
	name, synopsis, summary string
	keyed                   bool // whether it acts on one key
	define                  func(*flags, *flag.FlagSet)
	run                     func(*tool, context.Context) error
}

var commands = []command{
	{"get", "KEY [--result]", "show a key's state, attempt, lease and life left", true, (*flags).defineGet, (*tool).get},
	{"list", "[--state STATE] [--operation NAME]", "list records as they are found", false, (*flags).defineList, (*tool).list},
	{"resolve", "KEY --as done|failed|safe-to-run", "settle an unknown outcome", true, (*flags).defineResolve, (*tool).resolve},
	{"delete", "KEY", "remove a record, so that its key runs again as new", true, (*flags).defineDelete, (*tool).delete},
	{"doctor", "", "check how the store is set up", false, (*flags).defineDoctor, (*tool).doctor},
}

const keyHelp = "KEY is a store key, as logs and list print it. Or give --kind, --operation, --scope and --key.\n"

// help describes cmd, or the whole tool if that is nil.
func help(cmd *command) string {
	var b strings.Builder
	if cmd != nil {
		fmt.Fprintf(&b, "Usage: idemctl %s %s\n\nIt will %s.\n", cmd.name, cmd.synopsis, cmd.summary)
		if cmd.keyed {
			b.WriteString(keyHelp)
		}
	} else {
		b.WriteString("Usage: idemctl COMMAND [flags]\n\n")
		for _, c := range commands {
			fmt.Fprintf(&b, "  %-42s%s\n", c.name+" "+c.synopsis, c.summary)
		}
		fmt.Fprintf(&b, "  %-42s%s\n\n%s\nExit codes:\n", "help COMMAND", "show a command's flags", keyHelp)
		for code, meaning := range exitMeanings {
			fmt.Fprintf(&b, "  %d  %s\n", code, meaning)
		}
	}
	b.WriteString("\nFlags, with one dash or two, before or after the arguments:\n")
	set := new(flags).newSet(cmd)
	set.SetOutput(&b)
	set.PrintDefaults()
	return b.String()
}
