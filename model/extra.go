package model

import (
	"encoding/json"
	"maps"
	"slices"

	jsonpatch "github.com/evanphx/json-patch/v5"
)

// JSON is one encoded value. Nil means absent, which is not the same as null.
// Values are shared, so nobody may change one after handing it on.
type JSON = json.RawMessage

// Extra holds what one protocol said that the model has no field for. Only that
// protocol's codec can read it.
type Extra struct {
	Protocol string
	// Value is an object. Where several events build one part, later members
	// replace earlier ones of the same name.
	Value JSON
}

// For returns the value if it belongs to protocol, and otherwise nil.
// It may be called on a nil Extra.
func (e *Extra) For(protocol string) JSON {
	if e == nil || e.Protocol != protocol {
		return nil
	}
	return e.Value
}

func (e *Extra) merge(later *Extra) *Extra {
	if later == nil {
		return e
	}
	return &Extra{Protocol: later.Protocol, Value: mergeObjects(e.For(later.Protocol), later.Value)}
}

// mergeObjects lays the members of b over those of a. If either is no object, b wins.
func mergeObjects(a, b JSON) JSON {
	var under, over map[string]JSON
	if json.Unmarshal(a, &under) != nil || json.Unmarshal(b, &over) != nil || under == nil {
		return b
	}
	maps.Copy(under, over)
	return encode(under)
}

// Patch applies an RFC 6902 patch. An absent document counts as an empty object.
func Patch(document, patch JSON) (JSON, error) {
	operations, err := jsonpatch.DecodePatch(patch)
	if err != nil {
		return nil, err
	}
	return apply(document, operations)
}

// patchEach applies patches in turn, and skips those that do not apply. Reading and writing
// the document is most of the work, so it tries them all at once, and then each half.
func patchEach(document JSON, patches []JSON) JSON {
	var decoded []jsonpatch.Patch
	for _, patch := range patches {
		if operations, err := jsonpatch.DecodePatch(patch); err == nil {
			decoded = append(decoded, operations)
		}
	}
	var try func(patches []jsonpatch.Patch)
	try = func(patches []jsonpatch.Patch) {
		if patched, err := apply(document, slices.Concat(patches...)); err == nil {
			document = patched
		} else if half := len(patches) / 2; half > 0 {
			try(patches[:half])
			try(patches[half:])
		}
	}
	if len(decoded) > 0 {
		try(decoded)
	}
	return document
}

func apply(document JSON, operations jsonpatch.Patch) (JSON, error) {
	if document == nil {
		document = JSON(`{}`)
	}
	// Each "copy" can double the document, so a short patch needs a bound.
	return operations.ApplyWithOptions(document, &jsonpatch.ApplyOptions{AccumulatedCopySizeLimit: 16 << 20})
}

// encode is for values that cannot fail to encode.
func encode(v any) JSON {
	b, _ := json.Marshal(v)
	return b
}

func sameJSON(a, b JSON) bool {
	return string(a) == string(b) || len(a) > 0 && len(b) > 0 && jsonpatch.Equal(a, b)
}
