package replay

import "testing"

func TestARequestSendsEachDescriptorThatItHasValuesFor(t *testing.T) {
	const ruleFile = `
- {name: team, descriptor: [team], match: {domain: edge}, key: [team], algorithm: fixed_window, rate: 3/h}
- {name: job, descriptor: [team, job], match: {domain: edge}, key: [team, job], algorithm: fixed_window, rate: 1/h}`
	got, notes := newTrial(t).outcomes(t, "time_ms,team,job\n1,a,x\n2,a,x\n3,a,\n4,a,\n5,a,\n6,b,x\n", ruleFile)
	if got != "+-++-+" || len(notes) != 1 {
		t.Errorf("got %s, with the notes %q", got, notes)
	}
}
