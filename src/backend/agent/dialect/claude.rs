//! Claude Code: the Messages API towards its model, and `stream-json` towards its user.

use std::path::PathBuf;

use serde_json::{Value, json};

use super::{Call, Dialect, LAST_WORD, Line, PROMPT, items, server_sent, text_of};
use crate::text::random_hex;

pub struct Claude;

impl Dialect for Claude {
    fn opening(&self) -> Value {
        json!({ "type": "user", "message": { "role": "user", "content": PROMPT } })
    }

    fn mode<'a>(&self, line: &'a Value) -> Option<&'a str> {
        line["permissionMode"].as_str()
    }

    fn understand(&self, line: &Value, _workspaces: &[PathBuf]) -> Line {
        match line["type"].as_str() {
            Some("control_request") => {
                let input = &line["request"]["input"];
                Line::Request {
                    about: input.to_string(),
                    yes: decision(line, json!({ "behavior": "allow", "updatedInput": input })),
                    no: decision(line, json!({ "behavior": "deny", "message": "No." })),
                }
            }
            Some("result") => Line::Ended(line["result"].as_str().unwrap_or_default().into()),
            _ => Line::Other,
        }
    }

    fn result(&self, request: &Value, id: &str) -> Option<String> {
        let messages = items(&request["messages"]).iter();
        let blocks = messages.flat_map(|message| items(&message["content"]));
        let mut results = blocks.filter(|block| block["tool_use_id"] == id);
        results.find_map(|block| block.get("content")).map(text_of)
    }

    fn turn(&self, call: Option<Call>) -> String {
        match call {
            Some(Call { id, tool, input }) => message(
                json!({ "type": "tool_use", "id": id, "name": tool, "input": {} }),
                json!({ "type": "input_json_delta", "partial_json": input.to_string() }),
                "tool_use",
            ),
            None => message(
                json!({ "type": "text", "text": "" }),
                json!({ "type": "text_delta", "text": LAST_WORD }),
                "end_turn",
            ),
        }
    }
}

fn decision(request: &Value, decision: Value) -> Value {
    let id = &request["request_id"];
    let response = json!({ "subtype": "success", "request_id": id, "response": decision });
    json!({ "type": "control_response", "response": response })
}

/// A message of one block, which starts empty and is filled by `delta`.
fn message(block: Value, delta: Value, stop_reason: &str) -> String {
    let usage = json!({ "input_tokens": 1, "output_tokens": 1 });
    let message = json!({
        "id": format!("msg_{}", random_hex(8)),
        "type": "message",
        "role": "assistant",
        "model": "stand-in",
        "content": [],
        "usage": usage,
    });
    server_sent(&[
        json!({ "type": "message_start", "message": message }),
        json!({ "type": "content_block_start", "index": 0, "content_block": block }),
        json!({ "type": "content_block_delta", "index": 0, "delta": delta }),
        json!({ "type": "content_block_stop", "index": 0 }),
        json!({ "type": "message_delta", "delta": { "stop_reason": stop_reason }, "usage": usage }),
        json!({ "type": "message_stop" }),
    ])
}

#[cfg(test)]
mod tests {
    use super::super::events_in;
    use super::*;

    #[test]
    fn a_result_is_found_by_the_id_of_its_call() {
        let parts = json!([{ "text": "in " }, { "text": "parts" }]);
        let request = json!({ "messages": [
            { "content": "go" },
            { "content": [{ "tool_use_id": "a", "content": "whole" }] },
            { "content": [{ "tool_use_id": "b", "content": parts }] },
        ] });
        assert_eq!(Claude.result(&request, "a").as_deref(), Some("whole"));
        assert_eq!(Claude.result(&request, "b").as_deref(), Some("in parts"));
        assert_eq!(Claude.result(&request, "c"), None);
    }

    #[test]
    fn a_request_for_a_person_is_answered_under_its_id() {
        let line = json!({
            "type": "control_request", "request_id": "7",
            "request": { "input": { "command": "ls" } },
        });
        let Line::Request { about, yes, no } = Claude.understand(&line, &[]) else {
            panic!("it is not taken for a request");
        };
        assert_eq!(about, r#"{"command":"ls"}"#);
        for (answer, behavior) in [(yes, "allow"), (no, "deny")] {
            assert_eq!(answer["response"]["request_id"], "7");
            assert_eq!(answer["response"]["response"]["behavior"], behavior);
        }
    }

    #[test]
    fn a_call_carries_its_input_as_text() {
        let input = json!({ "command": "a\nb" });
        let events = events_in(&Claude.turn(Some(Call { id: "1", tool: "Bash", input: &input })));
        let sent = events.iter().find_map(|event| event["delta"]["partial_json"].as_str());
        assert_eq!(serde_json::from_str::<Value>(sent.unwrap()).unwrap(), input);
    }
}
