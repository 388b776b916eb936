// Package traffic makes up a shop's traffic, for the sample log and for benchmarks:
// visitors who load pages in small bursts, a steady partner, and now and then a scraper.
package traffic

import (
	"bufio"
	"fmt"
	"io"
	"math/rand/v2"
	"time"
)

// Format spells one request as a line.
type Format struct {
	Header, Between, Footer string
	Line                    func(w io.Writer, r Request)
}

// Request is one made-up request.
type Request struct {
	At                  time.Time
	Client, Method, URL string
}

// Formats are those that Write can spell, by name.
var Formats = map[string]Format{
	"access": {Line: func(w io.Writer, r Request) {
		fmt.Fprintf(w, "%s - - [%s] \"%s %s HTTP/1.1\" 200 512 \"-\" \"-\"\n", r.Client, r.At.Format("02/Jan/2006:15:04:05 -0700"), r.Method, r.URL)
	}},
	"csv": {Header: "time,client,method,path,status\n", Line: func(w io.Writer, r Request) {
		fmt.Fprintf(w, "%s,%s,%s,%s,200\n", r.At.Format(time.RFC3339Nano), r.Client, r.Method, r.URL)
	}},
	"jsonl": {Line: func(w io.Writer, r Request) {
		fmt.Fprintf(w, `{"time":%q,"client":%q,"method":%q,"path":%q,"status":200}`+"\n", r.At.Format(time.RFC3339Nano), r.Client, r.Method, r.URL)
	}},
	"apim-csv":   {Header: apimHeader, Line: apimRow},
	"apim-jsonl": {Line: apimRecord},
}

// Write writes the same lines each time, from up to that many visitors. Like a
// real log, they are only nearly in order.
func Write(out io.Writer, format Format, lines, visitors int) error {
	w := bufio.NewWriter(out)
	fmt.Fprint(w, format.Header)
	random := rand.New(rand.NewPCG(1, 2))
	now := time.Date(2026, time.March, 16, 9, 0, 0, 0, time.UTC)
	burst := func(count int, gap time.Duration, client, method, folder string) {
		for i := 0; i < count && lines > 0; i, lines = i+1, lines-1 {
			format.Line(w, Request{now.Add(time.Duration(i) * gap), client, method, fmt.Sprint(folder, random.IntN(100*visitors))})
			if lines > 1 {
				fmt.Fprint(w, format.Between)
			}
		}
	}
	for visit := 1; lines > 0; visit++ {
		now = now.Add(time.Duration(random.IntN(1+400_000/visitors)) * time.Millisecond)
		visitor := random.IntN(visitors)
		address := fmt.Sprintf("10.%d.%d.%d", visitor>>16&255, visitor>>8&255, visitor&255)
		switch {
		case visit%250 == 0:
			burst(120, 80*time.Millisecond, "203.0.113.9", "GET", "/product/")
		case visit%40 == 0:
			burst(20, 400*time.Millisecond, "198.51.100.7", "POST", "/order/")
		default:
			burst(1+random.IntN(1+random.IntN(9)), 150*time.Millisecond, address, "GET", "/product/")
		}
	}
	fmt.Fprint(w, format.Footer)
	return w.Flush()
}
