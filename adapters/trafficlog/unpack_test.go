package trafficlog

import (
	"archive/tar"
	"bytes"
	"fmt"
	"slices"
	"strings"
	"testing"
)

func accessLines(from, count int) string {
	var lines strings.Builder
	for i := range count {
		fmt.Fprintf(&lines, `10.0.%d.%d - - [04/Jan/2027:10:00:00 +0000] "GET /a HTTP/1.1" 200 12 "-" "curl/8"`+"\n", (from+i)/256, (from+i)%256)
	}
	return lines.String()
}

// tarred takes names and contents by turns.
func tarred(files ...string) string {
	var b bytes.Buffer
	w := tar.NewWriter(&b)
	_ = w.WriteHeader(&tar.Header{Name: "./logs/", Typeflag: tar.TypeDir})
	for file := range slices.Chunk(files, 2) {
		_ = w.WriteHeader(&tar.Header{Name: "./logs/" + file[0], Size: int64(len(file[1]))})
		_, _ = w.Write([]byte(file[1]))
	}
	w.Close()
	return b.String()
}

var clients = Options{Attributes: []string{"client"}}

func TestAnArchiveIsReadAsItsFiles(t *testing.T) {
	archive := tarred("access.log", accessLines(0, 20000), "._access.log", "\x00\x05", "access.log.2.gz", gzipped(accessLines(20000, 5)))
	for _, saved := range []string{archive, gzipped(archive)} {
		log := mustRead(t, clients, saved)
		wantNotes(t, log)
		if !slices.Equal(rows(log), rows(mustRead(t, clients, accessLines(0, 20005)))) || log.Skipped > 0 || len(log.Files) != 2 {
			t.Errorf("read %v, and skipped %v", log.Files, log.Problems)
		}
	}
	_, err := read(clients, tarred("inner.tar", archive))
	wantError(t, err, "inner.tar: this is an archive within an archive")
}

func TestAFileThatIsCutShortGivesItsWholeLinesAndANote(t *testing.T) {
	csv, array := "time,client\n", "[\n"
	for i := range 200 {
		csv += fmt.Sprintf("2027-01-04T10:00:00Z,client-%d-of-many\n", i)
		array += fmt.Sprintf(`{"time":"2027-01-04T10:00:00Z","client":"%d"},`+"\n", i)
	}
	array = strings.TrimSuffix(array, ",\n") + "]"
	for _, whole := range []string{gzipped(csv), gzipped(array), gzipped(tarred("a.csv", csv, "b.gz", gzipped(accessLines(0, 200))))} {
		all, most := rows(mustRead(t, clients, accessLines(999, 1), whole)), 0
		for size := 2; size < len(whole); size += len(whole) / 23 {
			log := mustRead(t, clients, accessLines(999, 1), whole[:size])
			if got := rows(log); !slices.Equal(got, all[:len(got)]) || !strings.Contains(strings.Join(log.Notes, ""), "is cut short") {
				t.Fatalf("%d of %d bytes end in %q, with the notes %q", size, len(whole), got[len(got)-1], log.Notes)
			}
			most = log.Len()
		}
		if most < len(all)/2 {
			t.Errorf("nearly all of the file gave %d of %d requests", most, len(all))
		}
	}
}

func TestALineIsTakenOutOfItsWrapper(t *testing.T) {
	for _, wrapper := range []string{
		`{"log": %q, "stream": "stdout", "time": "2027-01-05T10:00:00.1Z"}`, `{"time":"2027-01-05T10:00:00Z","stream":"stdout","log":%q}`, `{"log":%q}`,
		`{"__REALTIME_TIMESTAMP":"1799056800000000","MESSAGE":%q,"_PID":"1"}`,
	} {
		text := fmt.Sprintf(wrapper+"\n"+wrapper, accessLines(1, 1), accessLines(2, 1))
		wantRows(t, mustRead(t, clients, text), "2027-01-04T10:00:00|10.0.0.1", "2027-01-04T10:00:00|10.0.0.2")
	}
	wantRows(t, mustRead(t, clients, `{"log":"api","time":"2027-01-04T10:00:00Z","client":"a"}`), "2027-01-04T10:00:00|a")
}
