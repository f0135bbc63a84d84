package main

import (
	"fmt"
	"strings"
	"time"
)

// table prints the title and head of a Markdown table.
func table(title string, columns ...any) {
	fmt.Printf("\n### %s\n\n", title)
	row(columns...)
	fmt.Println(strings.Repeat("|---", len(columns)) + "|")
}

// row prints a line of the table. A duration is in milliseconds, and zero
// stands for a peer that is absent.
func row(cells ...any) {
	for _, cell := range cells {
		switch value := cell.(type) {
		case time.Duration:
			cell = number(value.Seconds() * 1000)
		case float64:
			cell = number(value)
		}
		fmt.Printf("| %v ", cell)
	}
	fmt.Println("|")
}

func number(value float64) string {
	switch {
	case value == 0:
		return "–"
	case value < 0.1:
		return fmt.Sprintf("%.3f", value)
	case value < 2:
		return fmt.Sprintf("%.2f", value)
	case value < 100:
		return fmt.Sprintf("%.1f", value)
	}
	return fmt.Sprintf("%.0f", value)
}

func ratio(a, b time.Duration) string {
	if a == 0 {
		return "–"
	}
	return number(a.Seconds()/b.Seconds()) + "×"
}

// against shows how many times faster we are than a peer, beside the target if there is one.
func against(peer, ours time.Duration, target float64) string {
	if peer == 0 || target == 0 {
		return ratio(peer, ours)
	}
	return ratio(peer, ours) + verdict(peer.Seconds() >= target*ours.Seconds(), fmt.Sprintf("%g×", target))
}

func verdict(met bool, target string) string {
	if met {
		return " (target " + target + ")"
	}
	return " (target " + target + ", **missed**)"
}
