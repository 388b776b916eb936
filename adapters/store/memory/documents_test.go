package memory

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir-limiter/weir/core/store"
	"github.com/weir-limiter/weir/tests/storetest"
)

func TestDocumentsConform(t *testing.T) {
	storetest.RunDocuments(t, NewDocuments(t.TempDir()))
}

func put(t *testing.T, d *Documents, name string, ttl time.Duration) {
	t.Helper()
	if _, err := d.Put(t.Context(), name, store.Document{Body: []byte(name)}, ttl); err != nil {
		t.Fatal(err)
	}
}

func expectHeld(t *testing.T, d *Documents, name string, held bool) {
	t.Helper()
	doc, err := d.Get(t.Context(), name, "")
	if err != nil || (doc.Version != "") != held || (string(doc.Body) == name) != held {
		t.Errorf("%s: got %+v, %v; want it held: %v", name, doc, err, held)
	}
}

func TestOnlyLastingDocumentsSurviveARestart(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "not", "yet")
	put(t, NewDocuments(dir), "rules", 0)
	put(t, NewDocuments(dir), "statistics", time.Hour)
	expectHeld(t, NewDocuments(dir), "rules", true)
	expectHeld(t, NewDocuments(dir), "statistics", false)
}

func TestADocumentEndsWithItsTTL(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := NewDocuments("")
		put(t, d, "brief", time.Minute)
		time.Sleep(time.Minute - time.Nanosecond)
		expectHeld(t, d, "brief", true)
		time.Sleep(time.Nanosecond)
		expectHeld(t, d, "brief", false)
		put(t, d, "brief", time.Minute)
	})
}

func TestAWriteThatCannotBeSavedIsNotHeld(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "data")
	if err := os.Symlink("missing/folder", dir); err != nil {
		t.Fatal(err)
	}
	d := NewDocuments(dir)
	if _, err := d.Put(t.Context(), "rules", store.Document{Body: []byte("rules")}, 0); err == nil {
		t.Error("the write was reported as saved")
	}
	expectHeld(t, d, "rules", false)
}

func TestFailedSaveLeavesNoDraft(t *testing.T) {
	dir := t.TempDir()
	d, file := NewDocuments(dir), filepath.Join(dir, "rules")
	put(t, d, "rules", 0)
	// A file cannot be renamed onto a folder.
	if err := errors.Join(os.Remove(file), os.Mkdir(file, 0o700)); err != nil {
		t.Fatal(err)
	}
	doc, _ := d.Get(t.Context(), "rules", "")
	if _, err := d.Put(t.Context(), "rules", doc, 0); err == nil {
		t.Fatal("the save passed")
	}
	if left, _ := os.ReadDir(dir); len(left) != 1 {
		t.Errorf("the folder holds %v", left)
	}
}
