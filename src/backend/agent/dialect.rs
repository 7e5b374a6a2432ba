//! What is said on the wire: to the agent as its model, and on its standard input as its user.

use std::path::Path;

use serde_json::{Value, json};

use crate::model::config::Dialect;

/// What the model is asked. A tool's call has an id that no other text holds.
const PROMPT: &str = "go";

pub struct Call<'a> {
    pub id: &'a str,
    pub tool: &'a str,
    pub input: &'a Value,
}

/// What a line of the agent's output comes to.
pub enum Line {
    Answer(Vec<Value>),
    /// It waits for a person.
    Request {
        about: String,
        yes: Value,
        no: Value,
    },
    Ended(String),
    Other,
}

pub fn opening(dialect: Dialect) -> Value {
    match dialect {
        Dialect::Claude => {
            json!({ "type": "user", "message": { "role": "user", "content": PROMPT } })
        }
        Dialect::Codex => {
            let client = json!({ "name": "matrix", "version": env!("CARGO_PKG_VERSION") });
            json!({ "id": "initialize", "method": "initialize",
                "params": { "clientInfo": client } })
        }
    }
}

pub fn understand(dialect: Dialect, line: &Value, workspace: &Path) -> Line {
    match dialect {
        Dialect::Claude => of_claude(line),
        Dialect::Codex => of_codex(line, workspace),
    }
}

fn of_claude(line: &Value) -> Line {
    let answer = |response: Value| {
        let response =
            json!({ "subtype": "success", "request_id": line["request_id"], "response": response });
        json!({ "type": "control_response", "response": response })
    };
    match line["type"].as_str() {
        Some("control_request") => Line::Request {
            about: line["request"]["input"].to_string(),
            yes: answer(json!({ "behavior": "allow", "updatedInput": line["request"]["input"] })),
            no: answer(json!({ "behavior": "deny", "message": "No." })),
        },
        Some("result") => Line::Ended(line["result"].as_str().unwrap_or_default().into()),
        _ => Line::Other,
    }
}

fn of_codex(line: &Value, workspace: &Path) -> Line {
    let request =
        |method: &str, params: Value| json!({ "id": method, "method": method, "params": params });
    let decision = |word: &str| json!({ "id": line["id"], "result": { "decision": word } });
    match (line["method"].as_str(), line["id"].as_str()) {
        (None, _) if line["error"].is_object() => Line::Ended(line["error"]["message"].to_string()),
        (None, Some("initialize")) => Line::Answer(vec![
            json!({ "method": "initialized" }),
            request("thread/start", json!({ "cwd": workspace, "ephemeral": true })),
        ]),
        (None, Some("thread/start")) => {
            let (thread, input) =
                (&line["result"]["thread"]["id"], json!([{ "type": "text", "text": PROMPT }]));
            Line::Answer(vec![request("turn/start", json!({ "threadId": thread, "input": input }))])
        }
        (Some(method), _) if method.ends_with("requestApproval") => Line::Request {
            about: line["params"].to_string(),
            yes: decision("accept"),
            no: decision("decline"),
        },
        (Some("turn/completed"), _) => Line::Ended(
            line["params"]["turn"]["error"]["message"].as_str().unwrap_or_default().into(),
        ),
        _ => Line::Other,
    }
}

pub fn tools(request: &Value) -> Vec<String> {
    let all = request["tools"].as_array().into_iter().flatten();
    all.filter_map(|tool| tool["name"].as_str().map(Into::into)).collect()
}

/// The result of that call, if the request carries it.
pub fn result(request: &Value, id: &str) -> Option<String> {
    let messages = request["messages"].as_array().into_iter().flatten();
    let blocks = messages.flat_map(|message| message["content"].as_array().into_iter().flatten());
    let mut all = blocks.chain(request["input"].as_array().into_iter().flatten());
    let found = all.find_map(|it| match () {
        () if it["tool_use_id"] == id => it.get("content"),
        () => it.get("output").filter(|_| it["call_id"] == id),
    })?;
    let parts = found.as_array().into_iter().flatten().filter_map(|part| part["text"].as_str());
    Some(found.as_str().into_iter().chain(parts).collect())
}

/// The model's turn: a call, or else a word.
pub fn reply(dialect: Dialect, call: Option<Call>) -> String {
    let events = match dialect {
        Dialect::Claude => as_message(call),
        Dialect::Codex => as_response(call),
    };
    let frame = |event: &Value| {
        format!("event: {}\ndata: {event}\n\n", event["type"].as_str().unwrap_or_default())
    };
    events.iter().map(frame).collect()
}

fn as_message(call: Option<Call>) -> Vec<Value> {
    let (block, delta, reason) = match call {
        Some(Call { id, tool, input }) => (
            json!({ "type": "tool_use", "id": id, "name": tool, "input": {} }),
            json!({ "type": "input_json_delta", "partial_json": input.to_string() }),
            "tool_use",
        ),
        None => (
            json!({ "type": "text", "text": "" }),
            json!({ "type": "text_delta", "text": "Done." }),
            "end_turn",
        ),
    };
    let (id, usage) = (
        format!("msg_{}", crate::text::random_hex(8)),
        json!({ "input_tokens": 1, "output_tokens": 1 }),
    );
    let message = json!({ "id": id, "type": "message", "role": "assistant",
        "model": "stand-in", "content": [], "usage": usage });
    vec![
        json!({ "type": "message_start", "message": message }),
        json!({ "type": "content_block_start", "index": 0, "content_block": block }),
        json!({ "type": "content_block_delta", "index": 0, "delta": delta }),
        json!({ "type": "content_block_stop", "index": 0 }),
        json!({ "type": "message_delta", "delta": { "stop_reason": reason }, "usage": usage }),
        json!({ "type": "message_stop" }),
    ]
}

fn as_response(call: Option<Call>) -> Vec<Value> {
    let item = match call {
        Some(Call { id, tool, input: Value::String(text) }) => {
            json!({ "type": "custom_tool_call", "call_id": id, "name": tool, "input": text })
        }
        Some(Call { id, tool, input }) => {
            json!({ "type": "function_call", "call_id": id, "name": tool,
                "arguments": input.to_string() })
        }
        None => {
            json!({ "type": "message", "role": "assistant",
                "content": [{ "type": "output_text", "text": "Done." }] })
        }
    };
    let response = json!({ "id": format!("resp_{}", crate::text::random_hex(8)) });
    vec![
        json!({ "type": "response.created", "response": response }),
        json!({ "type": "response.output_item.done", "item": item }),
        json!({ "type": "response.completed", "response": response }),
    ]
}
