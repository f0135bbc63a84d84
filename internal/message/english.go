package message

import (
	"fmt"
	"strings"
)

// Count returns "1 skill" or "2 skills".
func Count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}

// All lists every item, for a list in which the one that matters could be put behind many others.
func All[T fmt.Stringer](items []T) string {
	var texts []string
	for _, item := range items {
		texts = append(texts, item.String())
	}
	return strings.Join(texts, ", ")
}

// Some lists the first few of many items, in a line or two.
func Some[T any](items []T) string {
	const shown, maxLength = 12, 120
	var texts []string
	for _, item := range items[:min(len(items), shown)] {
		texts = append(texts, fmt.Sprintf("%.*s", maxLength, fmt.Sprint(item)))
	}
	list := strings.Join(texts, ", ")
	if len(items) > shown {
		list += fmt.Sprintf(" and %d more", len(items)-shown)
	}
	return list
}
