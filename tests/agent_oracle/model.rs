//! A stand-in model on loopback, which makes the tool calls that it is handed.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Arc, Mutex};
use std::thread;

use serde_json::{Value, json};

use crate::case::Agent;

pub struct Call {
    pub tool: &'static str,
    pub input: Value,
}

pub enum Event {
    /// The agent wants its next call. This is the result of the one before, if there was one.
    Result(String),
    /// The agent's turn or process has ended, with these last words.
    Ended(String),
}

pub struct Model {
    pub address: SocketAddr,
    /// `None` ends the turn.
    pub calls: Sender<Option<Call>>,
    is_over: Arc<AtomicBool>,
}

struct Conversation {
    agent: Agent,
    calls: Receiver<Option<Call>>,
    events: Sender<Event>,
    made: usize,
}

impl Model {
    pub fn start(agent: Agent, events: Sender<Event>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let (calls, queue) = channel();
        let model =
            Self { address: listener.local_addr().unwrap(), calls, is_over: Arc::default() };
        let conversation =
            Arc::new(Mutex::new(Conversation { agent, calls: queue, events, made: 0 }));
        let is_over = model.is_over.clone();
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                if is_over.load(Ordering::SeqCst) {
                    return;
                }
                let conversation = conversation.clone();
                thread::spawn(move || serve(stream, agent, &conversation));
            }
        });
        model
    }
}

impl Drop for Model {
    fn drop(&mut self) {
        self.is_over.store(true, Ordering::SeqCst);
        // Wakes the listener.
        let _ = TcpStream::connect(self.address);
    }
}

fn serve(mut stream: TcpStream, agent: Agent, conversation: &Mutex<Conversation>) {
    let Some(request) = read_request(&stream) else {
        let _ = stream.write_all(b"HTTP/1.1 404 Not Found\r\nconnection: close\r\n\r\n");
        return;
    };
    let (id, call) = conversation.lock().unwrap().answer(&request);
    let events = match agent {
        Agent::Claude => claude_events(&id, call),
        Agent::Codex => codex_events(&id, call),
    };
    let mut response = String::from(
        "HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\nconnection: close\r\n\r\n",
    );
    for event in events {
        response += &format!("event: {}\ndata: {event}\n\n", event["type"].as_str().unwrap());
    }
    let _ = stream.write_all(response.as_bytes());
}

fn read_request(stream: &TcpStream) -> Option<Value> {
    let mut reader = BufReader::new(stream);
    let mut length = 0;
    for line in reader.by_ref().lines() {
        let line = line.ok()?.to_lowercase();
        if line.is_empty() {
            break;
        }
        if let Some(value) = line.strip_prefix("content-length:") {
            length = value.trim().parse().ok()?;
        }
    }
    let mut body = vec![0; length];
    reader.read_exact(&mut body).ok()?;
    serde_json::from_slice(&body).ok()
}

impl Conversation {
    /// A request that is not the session's own, such as a reviewer's, gets no call.
    fn answer(&mut self, request: &Value) -> (String, Option<Call>) {
        let has_tools = request["tools"].as_array().is_some_and(|tools| !tools.is_empty());
        let result = match self.made {
            0 if has_tools => Some(String::new()),
            _ => self.result_in(request),
        };
        let Some(result) = result else { return ("other".into(), None) };
        self.made += 1;
        let _ = self.events.send(Event::Result(result));
        (self.last_id(), self.calls.recv().ok().flatten())
    }

    fn last_id(&self) -> String {
        format!("call_{}", self.made)
    }

    fn result_in(&self, request: &Value) -> Option<String> {
        let id = self.last_id();
        let result = match self.agent {
            Agent::Claude => {
                let messages = request["messages"].as_array()?;
                let mut blocks =
                    messages.iter().filter_map(|it| it["content"].as_array()).flatten();
                &blocks.find(|block| block["tool_use_id"] == id)?["content"]
            }
            Agent::Codex => {
                let mut items = request["input"].as_array()?.iter();
                &items.find(|item| item["call_id"] == id && !item["output"].is_null())?["output"]
            }
        };
        Some(result.as_str().map_or_else(|| result.to_string(), String::from))
    }
}

fn claude_events(id: &str, call: Option<Call>) -> Vec<Value> {
    let mut block = json!({ "type": "text", "text": "" });
    let mut delta = json!({ "type": "text_delta", "text": "Done." });
    let mut stop = "end_turn";
    if let Some(call) = call {
        block = json!({ "type": "tool_use", "id": id, "name": call.tool, "input": {} });
        delta = json!({ "type": "input_json_delta", "partial_json": call.input.to_string() });
        stop = "tool_use";
    }
    let usage = json!({ "input_tokens": 1, "output_tokens": 1 });
    let message = json!({
        "id": id, "type": "message", "role": "assistant", "model": "m", "content": [], "usage": usage
    });
    vec![
        json!({ "type": "message_start", "message": message }),
        json!({ "type": "content_block_start", "index": 0, "content_block": block }),
        json!({ "type": "content_block_delta", "index": 0, "delta": delta }),
        json!({ "type": "content_block_stop", "index": 0 }),
        json!({ "type": "message_delta", "delta": { "stop_reason": stop }, "usage": usage }),
        json!({ "type": "message_stop" }),
    ]
}

fn codex_events(id: &str, call: Option<Call>) -> Vec<Value> {
    let item = match call {
        None => {
            let content = json!([{ "type": "output_text", "text": "Done." }]);
            json!({ "type": "message", "role": "assistant", "content": content })
        }
        Some(Call { tool, input: Value::String(input) }) => {
            json!({ "type": "custom_tool_call", "call_id": id, "name": tool, "input": input })
        }
        Some(Call { tool, input }) => {
            let arguments = input.to_string();
            json!({ "type": "function_call", "call_id": id, "name": tool, "arguments": arguments })
        }
    };
    vec![
        json!({ "type": "response.created", "response": { "id": id } }),
        json!({ "type": "response.output_item.done", "item": item }),
        json!({ "type": "response.completed", "response": { "id": id } }),
    ]
}
