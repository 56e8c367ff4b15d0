package a2a

import "testing"

func TestFilesOverTheOldRESTBinding(t *testing.T) {
	const (
		once  = `{"file":{"fileWithBytes":"JVBERi0xLjQ="},"text":"\"fileWithBytes\":\"JVBE\""}`
		twice = `{"file":{"fileWithBytes":"SlZCRVJpMHhMalE9"},"text":"\"fileWithBytes\":\"JVBE\""}`
	)
	if got := filesInBase64Once([]byte(twice)); string(got) != once {
		t.Errorf("the agent gets %s", got)
	}
	for _, reply := range []string{once, twice} {
		if got := filesInBase64Twice([]byte(reply)); string(got) != twice {
			t.Errorf("%s is read as %s", reply, got)
		}
	}
}
