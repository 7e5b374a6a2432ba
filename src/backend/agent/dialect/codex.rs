//! Codex: the Responses API towards its model, and its app server's JSON-RPC towards its user.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::{Call, Dialect, LAST_WORD, Line, PROMPT, items, server_sent, text_of};
use crate::text::random_hex;

pub struct Codex;

impl Dialect for Codex {
    fn opening(&self) -> Value {
        let client = json!({ "name": "matrix", "version": env!("CARGO_PKG_VERSION") });
        request(
            "initialize",
            json!({ "clientInfo": client, "capabilities": { "experimentalApi": true } }),
        )
    }

    fn mode<'a>(&self, line: &'a Value) -> Option<&'a str> {
        // With that policy, nobody is asked anything.
        let thread = Some(&line["result"]).filter(|thread| thread["approvalPolicy"] != "never")?;
        thread["approvalsReviewer"].as_str()
    }

    fn users_command(&self, command: &str, folder: &Path) -> Option<Value> {
        let words = ["/bin/sh", "-c", command];
        Some(request(
            "command/exec",
            json!({ "command": words, "cwd": folder, "timeoutMs": 600_000 }),
        ))
    }

    fn understand(&self, line: &Value, workspaces: &[PathBuf]) -> Line {
        match line["method"].as_str() {
            None => after_response(line, workspaces),
            Some(method) if method.ends_with("requestApproval") => Line::Request {
                about: line["params"].to_string(),
                yes: decision(line, "accept"),
                no: decision(line, "decline"),
            },
            Some("turn/completed") => {
                let error = line["params"]["turn"]["error"]["message"].as_str();
                Line::Ended(error.unwrap_or_default().into())
            }
            Some(_) => Line::Other,
        }
    }

    fn result(&self, request: &Value, id: &str) -> Option<String> {
        let mut of_call = items(&request["input"]).iter().filter(|item| item["call_id"] == id);
        of_call.find_map(|item| item.get("output")).map(text_of)
    }

    fn turn(&self, call: Option<Call>) -> String {
        let item = match call {
            Some(Call { id, tool, input: Value::String(text) }) => {
                json!({ "type": "custom_tool_call", "call_id": id, "name": tool, "input": text })
            }
            Some(Call { id, tool, input }) => {
                let text = input.to_string();
                json!({ "type": "function_call", "call_id": id, "name": tool, "arguments": text })
            }
            None => {
                let content = json!([{ "type": "output_text", "text": LAST_WORD }]);
                json!({ "type": "message", "role": "assistant", "content": content })
            }
        };
        let response = json!({ "id": format!("resp_{}", random_hex(8)) });
        server_sent(&[
            json!({ "type": "response.created", "response": response }),
            json!({ "type": "response.output_item.done", "item": item }),
            json!({ "type": "response.completed", "response": response }),
        ])
    }
}

/// Each method is called once, so its name serves as the id that the response comes back with.
fn request(method: &str, params: Value) -> Value {
    json!({ "id": method, "method": method, "params": params })
}

fn decision(request: &Value, word: &str) -> Value {
    json!({ "id": request["id"], "result": { "decision": word } })
}

/// The next step of the handshake: initialize, start a thread, start a turn.
fn after_response(response: &Value, workspaces: &[PathBuf]) -> Line {
    if response["error"].is_object() {
        return Line::Ended(response["error"]["message"].to_string());
    }
    match response["id"].as_str() {
        Some("initialize") => {
            let mut thread = json!({ "cwd": workspaces.first(), "ephemeral": true });
            if workspaces.len() > 1 {
                thread["runtimeWorkspaceRoots"] = json!(workspaces);
            }
            Line::Answer(vec![json!({ "method": "initialized" }), request("thread/start", thread)])
        }
        Some("command/exec") => {
            let streams = ["stdout", "stderr"].map(|name| response["result"][name].as_str());
            Line::Printed(streams.into_iter().flatten().collect())
        }
        Some("thread/start") => {
            let thread = &response["result"]["thread"]["id"];
            let input = json!([{ "type": "text", "text": PROMPT }]);
            Line::Answer(vec![request("turn/start", json!({ "threadId": thread, "input": input }))])
        }
        _ => Line::Other,
    }
}

#[cfg(test)]
mod tests {
    use super::super::events_in;
    use super::*;

    fn understand(line: Value) -> Line {
        Codex.understand(&line, &["/work".into()])
    }

    fn last_answer(line: Value) -> Value {
        let Line::Answer(mut answers) = understand(line) else { panic!("it is not answered") };
        answers.pop().unwrap()
    }

    #[test]
    fn the_handshake_leads_to_a_turn_in_the_workspace() {
        let thread = last_answer(json!({ "id": Codex.opening()["id"], "result": {} }));
        assert_eq!(thread["params"]["cwd"], "/work");
        let turn =
            last_answer(json!({ "id": thread["id"], "result": { "thread": { "id": "t" } } }));
        assert_eq!(turn["method"], "turn/start");
        assert_eq!(turn["params"]["threadId"], "t");
    }

    #[test]
    fn an_error_ends_the_handshake() {
        let line = json!({ "id": "initialize", "error": { "message": "no" } });
        assert_eq!(understand(line), Line::Ended(r#""no""#.into()));
    }

    #[test]
    fn a_call_is_not_taken_for_its_own_result() {
        let call = json!({ "call_id": "a", "arguments": "{}" });
        assert_eq!(Codex.result(&json!({ "input": [call] }), "a"), None);
        let request = json!({ "input": [call, { "call_id": "a", "output": "done" }] });
        assert_eq!(Codex.result(&request, "a").as_deref(), Some("done"));
    }

    #[test]
    fn a_tool_that_takes_text_is_called_as_a_custom_one() {
        for (input, kind) in [(json!("patch"), "custom_tool_call"), (json!({}), "function_call")] {
            let events = events_in(&Codex.turn(Some(Call { id: "1", tool: "t", input: &input })));
            assert!(events.iter().any(|event| event["item"]["type"] == kind), "{kind}");
        }
    }
}
