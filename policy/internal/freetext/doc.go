// Package freetext compares what agents write in prose, in two ways that
// deserve very different trust.
//
// [Templates] are exact. A sentence that fits one pattern in one way becomes a
// name and slot values, which are safe to put in a fingerprint.
//
// [Read] and [Compare] are a guess. They find texts that may be rewordings of
// each other, with no model and no corpus, and they are sometimes wrong in both
// directions. Only texts with equal [Reading.Anchors] can resemble each other,
// so a caller can file texts by their anchors and compare few.
//
// Everything here is pure, and takes time in proportion to the text. The word
// lists are the closed classes of English and Korean grammar, with common units
// and opposites. Other languages are compared by spelling alone.
package freetext
