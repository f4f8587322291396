package command

import "fmt"

// Part is one store's part in a command that covers a pool.
type Part struct {
	Store   string `json:"store"`
	Owner   string `json:"owner"`
	Summary string `json:"summary,omitempty"`
	// Problem is why the store is missing from the result: it did not answer, or the command failed there.
	Problem string `json:"problem,omitempty"`
}

// Answer is a store's part, with its result if it has one.
type Answer[T any] struct {
	Part
	Result *T
}

// Absent is the error of a store that lacks a queue, or the message that was asked for on it.
// In a pool that is a failure only if every store lacks it.
type Absent struct {
	Name  string
	Cause error
}

func (e Absent) Error() string { return e.Cause.Error() }

// Incomplete is an error that comes with a result, from which it names the stores that are missing.
type Incomplete string

func (e Incomplete) Error() string { return string(e) }

// Total returns what adds up the outcomes of a command that does something to each of a noun.
func Total(noun, done string) func(Request, []Answer[Outcome]) Outcome {
	return combining(noun, done, func(a, b int) int { return a + b })
}

// Alike is [Total] for things of which every store has the same, so that they count once.
func Alike(noun, done string) func(Request, []Answer[Outcome]) Outcome {
	return combining(noun, done, func(a, b int) int { return max(a, b) })
}

func combining(noun, done string, combine func(a, b int) int) func(Request, []Answer[Outcome]) Outcome {
	return func(r Request, answers []Answer[Outcome]) Outcome {
		total := Outcome{Command: r.Command, Name: r.Name, DryRun: r.DryRun}
		moved, stayed := map[Flow]int{}, map[Flow]int{}
		answered := 0
		for _, a := range answers {
			if a.Problem == "" {
				answered++
			}
			if a.Result != nil {
				a.Summary = a.Result.Summary
				total.Count = combine(total.Count, a.Result.Count)
				addFlows(moved, a.Result.Moved)
				addFlows(stayed, a.Result.Stayed)
			}
			total.Stores = append(total.Stores, a.Part)
		}
		total.Moved, total.Stayed = Flows(moved), Flows(stayed)
		verb := done
		if r.DryRun {
			verb = "would be " + done
		}
		total.Summary = fmt.Sprintf("%s %s, in %d of %s", Counted(total.Count, noun), verb, answered, Counted(len(answers), "store"))
		return total
	}
}

func addFlows(counts map[Flow]int, flows []Flow) {
	for _, flow := range flows {
		messages := flow.Messages
		flow.Messages = 0
		counts[flow] += messages
	}
}
