package agent

import (
	"encoding/json"
	"fmt"
	"net/http"
)

type object = map[string]any

// lastWord is the text with which the model ends a turn.
const lastWord = "done"

// toolOutputs returns the tool results in a conversation of either API.
func toolOutputs(conversation object) []string {
	var outputs []string
	walk(conversation, func(value any) {
		switch item, _ := value.(object); item["type"] {
		case "tool_result":
			outputs = append(outputs, text(item["content"]))
		case "function_call_output":
			outputs = append(outputs, text(item["output"]))
		}
	})
	return outputs
}

// messagesEvents is an answer in the Messages API: the call, or the last word if there is none.
func messagesEvents(id string, c *request) []object {
	block := object{"type": "text", "text": ""}
	delta := object{"type": "text_delta", "text": lastWord}
	stop := "end_turn"
	if c != nil {
		block = object{"type": "tool_use", "id": id, "name": c.name, "input": object{}}
		delta = object{"type": "input_json_delta", "partial_json": c.input()}
		stop = "tool_use"
	}
	usage := object{"input_tokens": 1, "output_tokens": 1}
	return []object{
		{"type": "message_start", "message": object{
			"id": "msg_" + id, "type": "message", "role": "assistant", "model": "mock", "content": []any{}, "usage": usage,
		}},
		{"type": "content_block_start", "index": 0, "content_block": block},
		{"type": "content_block_delta", "index": 0, "delta": delta},
		{"type": "content_block_stop", "index": 0},
		{"type": "message_delta", "delta": object{"stop_reason": stop}, "usage": usage},
		{"type": "message_stop"},
	}
}

// responsesEvents is the same in the Responses API.
func responsesEvents(id string, c *request) []object {
	itemID := "item_" + id
	item := object{
		"type": "message", "id": itemID, "role": "assistant",
		"content": []object{{"type": "output_text", "text": lastWord, "annotations": []any{}}},
	}
	delta := object{"type": "response.output_text.delta", "item_id": itemID, "output_index": 0, "delta": lastWord}
	if c != nil {
		item = object{
			"type": "function_call", "id": itemID, "status": "completed",
			"call_id": id, "name": c.name, "arguments": c.input(),
		}
		delta["type"], delta["delta"] = "response.function_call_arguments.delta", c.input()
	}
	response := object{
		"id": "resp_" + id, "created_at": 1, "model": "mock",
		"usage": object{"input_tokens": 1, "output_tokens": 1, "total_tokens": 2},
	}
	return []object{
		{"type": "response.created", "response": response},
		{"type": "response.output_item.added", "output_index": 0, "item": item},
		delta,
		{"type": "response.output_item.done", "output_index": 0, "item": item},
		{"type": "response.completed", "response": response},
	}
}

// stream writes server-sent events, each named for its type.
func stream(w http.ResponseWriter, events []object) {
	w.Header().Set("Content-Type", "text/event-stream")
	for _, event := range events {
		data, _ := json.Marshal(event)
		_, _ = fmt.Fprintf(w, "event: %s\ndata: %s\n\n", event["type"], data)
	}
}
