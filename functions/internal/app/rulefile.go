package app

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"time"

	"github.com/weir-limiter/weir/adapters/rulefile"
	"github.com/weir-limiter/weir/core/audit"
	"github.com/weir-limiter/weir/core/documents"
	"github.com/weir-limiter/weir/core/rules"
	"github.com/weir-limiter/weir/core/store"
	"github.com/weir-limiter/weir/core/upkeep"
)

// loadedFile is the document by which a start tells that the file changed while no instance ran.
type loadedFile struct {
	Checksum uint32            `json:"checksum"`
	Lasting  map[string]string `json:"lasting,omitempty"` // see rules.Set.Lasting
}

// followRuleFile puts the file's changes in force, and in the audit trail. Each instance has its own file.
func (a *App) followRuleFile(watcher *rulefile.Watcher) {
	noted := 0 // the version that the store has been told of
	a.tasks = append(a.tasks, upkeep.Task{Every: 250 * time.Millisecond, Run: func(context.Context) {
		if set, text, changed, err := watcher.Poll(); changed || err != nil {
			if changed && a.vetRules != nil {
				err = a.vetRules(set)
			}
			before := a.Book.Current()
			if a.Book.FileChanged(text, set, err); a.Book.Current().Version != before.Version {
				a.logRestarts(set.RestartsFrom(before.Set))
				a.auditRuleFile("Load the changed rule file")
			}
		}
	}}, upkeep.Task{Every: time.Second, Run: func(ctx context.Context) {
		if e := a.Book.Current(); e.Version != noted && a.Outage() == nil {
			file := &loadedFile{e.Checksum, e.Set.Lasting()}
			last, err := a.noteRuleFile(ctx, file)
			if err == nil {
				noted = e.Version
			}
			if err == nil && last != nil && last.Checksum != file.Checksum && e.Version == 1 {
				a.logRestarts(file.restartsFrom(last))
				a.auditRuleFile("Start with a changed rule file")
			}
		}
	}})
}

// logRestarts is all that can be done for a file, which nobody can be asked about.
func (a *App) logRestarts(restarts []rules.Restart) {
	for _, r := range restarts {
		if !r.Removed || len(r.Families) > 0 { // those may hold credit
			a.log.Warn("counters restarted; undoing the edit brings them back", "rule", r.Rule, "cause", r.Message)
		}
	}
}

func (f *loadedFile) restartsFrom(last *loadedFile) (list []rules.Restart) {
	for name, sum := range last.Lasting {
		if f.Lasting[name] != sum {
			list = append(list, rules.Restart{Rule: name, Message: "since the last start it was removed, renamed without renamed_from, " +
				"or given another key, period, algorithm or ignore_case, so its counters and any credit are left behind"})
		}
	}
	return list
}

// noteRuleFile returns the last file that an instance loaded, if it replaces one.
func (a *App) noteRuleFile(ctx context.Context, file *loadedFile) (before *loadedFile, err error) {
	last := documents.Open[loadedFile](a.Documents, documents.Kind{Format: 1}, "rule-file")
	if _, err := last.Read(ctx); err != nil || last.Unreadable != nil || last.Value != nil && last.Value.Checksum == file.Checksum && maps.Equal(last.Value.Lasting, file.Lasting) {
		return nil, err
	}
	before = last.Value
	if err = last.Write(ctx, file); errors.Is(err, store.ErrConflict) {
		return a.noteRuleFile(ctx, file)
	}
	return before, err
}

func (a *App) auditRuleFile(what string) {
	e := a.Book.Current()
	host, _ := os.Hostname()
	a.Audit.Record(audit.Entry{Author: a.Book.File(), Action: audit.File, Version: e.Version, What: fmt.Sprintf("%s on %s, with the checksum %d", what, host, e.Checksum)})
}
