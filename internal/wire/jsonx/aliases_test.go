package jsonx

import "testing"

func TestSkipAliases(t *testing.T) {
	o := Parse([]byte(`{"resume":1,"r\u0065sume":2,"Resume":3,"reſume":4,"thread_id":5,"THREADıD":6,"to\u212aen":7,"resumes":8,"":9}`))
	if !o.SkipAliases("resume", "threadId", "token") {
		t.Error("it found none")
	}
	if got, want := string(o.Rest()), `{"resume":2,"resumes":8,"":9}`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	if Parse([]byte(`{"resume":1,"Other":2}`)).SkipAliases("resume") {
		t.Error("a name is no alias of itself")
	}
}
