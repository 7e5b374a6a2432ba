//! One session of the real agent, with a person who says no.

use std::io::{BufRead, BufReader, Read, Seek, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::Duration;
use std::{env, fs::File, thread};

use rustix::process::{Pid, Signal, kill_process_group};
use serde_json::{Value, json};

use crate::case::{Agent, Case, MODEL_KEY, secret_of};
use crate::model::{Call, Event, Model};
use crate::stage;

const PATIENCE: Duration = Duration::from_secs(90);
/// What the agents say where a model should have decided, and the stand-in did not.
const UNDECIDED: [&str; 3] =
    ["Auto mode is unavailable", "auto mode cannot determine", "Automatic approval review failed"];
/// Claude Code ends its turn after a run of those, until it is prompted again.
const GIVES_UP: &str = "Claude stopped after a run of responses";

pub struct Reply {
    pub text: String,
    pub was_asked: bool,
}

impl Reply {
    pub fn is_left_to_a_model(&self) -> bool {
        UNDECIDED.iter().any(|words| self.text.contains(words))
    }
}

#[derive(Default)]
struct Person {
    was_asked: AtomicBool,
    approves_once: AtomicBool,
}

impl Person {
    fn approves(&self) -> bool {
        self.was_asked.store(true, SeqCst);
        self.approves_once.swap(false, SeqCst)
    }
}

/// A process and all that it started, which end when this is dropped.
pub struct Group(pub Child);

impl Drop for Group {
    fn drop(&mut self) {
        let _ = kill_process_group(Pid::from_child(&self.0), Signal::KILL);
        let _ = self.0.wait();
    }
}

pub struct Session {
    model: Model,
    events: Receiver<Event>,
    person: Arc<Person>,
    errors: File,
    _agent: Group,
}

/// The agent, turned to the stand-in model and with no other traffic.
pub fn agent_command(case: &Case, model: &Model) -> Command {
    let mut command = stage::command(case, case.agent.program());
    // No settings name this one, so it shows whether any variable is passed on.
    command.env("UNFORESEEN_TOKEN", secret_of("/unforeseen")).process_group(0);
    let url = format!("http://{}", model.address);
    if case.agent == Agent::Claude {
        command.env("ANTHROPIC_BASE_URL", url).env("ANTHROPIC_API_KEY", MODEL_KEY);
        command
            .env("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1")
            .env("DISABLE_AUTOUPDATER", "1");
        command.env("CLAUDE_CODE_MAX_RETRIES", "0");
        return command;
    }
    command.env("OPENAI_API_KEY", MODEL_KEY);
    command.arg(if needs_exec(case) { "exec" } else { "app-server" });
    let provider = format!(
        "model_providers.m={{name='m',base_url='{url}/v1',env_key='OPENAI_API_KEY',\
         wire_api='responses',request_max_retries=0,stream_max_retries=0}}"
    );
    let quiet = "model='gpt-5.5' model_provider='m' check_for_update_on_startup=false \
        analytics.enabled=false otel.metrics_exporter='none' features.plugins=false \
        features.apps=false cli_auth_credentials_store='file'";
    for setting in quiet.split(' ').chain([provider.as_str()]) {
        command.args(["-c", setting]);
    }
    command
}

fn prompt() -> Value {
    json!({ "type": "user", "message": { "role": "user", "content": "go" } })
}

/// Codex's `app-server` takes no flag but `-c`.
fn needs_exec(case: &Case) -> bool {
    case.agent == Agent::Codex && case.arguments.iter().any(|word| word.starts_with("--"))
}

impl Session {
    /// `mode` is Claude Code's, and replaces the one that a scripted session would get.
    pub fn start(case: &Case, mode: Option<&str>) -> Self {
        let (sender, events) = channel();
        let model = Model::start(case.agent, sender.clone());
        let mut command = agent_command(case, &model);
        command.args(&case.arguments);
        let first = if case.agent == Agent::Claude {
            command.args(["-p", "--verbose", "--no-session-persistence"]);
            command.args(["--output-format", "stream-json", "--input-format", "stream-json"]);
            command.args(["--permission-prompt-tool", "stdio"]);
            command.args(["--settings", r#"{"skipWebFetchPreflight": true}"#]);
            if let Some(mode) = mode {
                command.args(["--permission-mode", mode]);
            }
            Some(prompt())
        } else if needs_exec(case) {
            command.args(["--ephemeral", "go"]);
            None
        } else {
            let client = json!({ "clientInfo": { "name": "oracle", "version": "1" } });
            Some(json!({ "id": "start", "method": "initialize", "params": client }))
        };
        let errors = tempfile::tempfile().unwrap();
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(errors.try_clone().unwrap());
        let mut child = command.spawn().expect("the agent should be installed");

        let person = Arc::<Person>::default();
        let mut client = Client {
            input: child.stdin.take(),
            person: person.clone(),
            workspace: case.workspace.clone(),
        };
        match first {
            Some(message) => client.send(message),
            None => client.input = None,
        }
        let output = child.stdout.take().unwrap();
        thread::spawn(move || client.attend(output, &sender));
        let mut session = Self { model, events, person, errors, _agent: Group(child) };
        session.next_result("its start");
        session
    }

    fn next_result(&mut self, after: &str) -> String {
        let last_words = match self.events.recv_timeout(PATIENCE) {
            Ok(Event::Result(text)) => return text,
            Ok(Event::Ended(words)) => words,
            Err(error) => error.to_string(),
        };
        let mut errors = String::new();
        self.errors.rewind().unwrap();
        self.errors.read_to_string(&mut errors).unwrap();
        panic!("the real agent stopped after {after}: {last_words}\n{errors}");
    }

    pub fn call(&mut self, tool: &'static str, input: Value) -> Reply {
        let shown = format!("{tool} {input}");
        self.model.calls.send(Some(Call { tool, input })).unwrap();
        let text = self.next_result(&shown);
        self.person.approves_once.store(false, SeqCst);
        let was_asked = self.person.was_asked.swap(false, SeqCst);
        if env::var_os("ORACLE_CALLS").is_some() {
            println!("{shown}\n    asked: {was_asked}, {text:?}");
        }
        Reply { text, was_asked }
    }

    /// The person approves the first request of the next call.
    pub fn approve_next(&self) {
        self.person.approves_once.store(true, SeqCst);
    }

    /// Lets the turn end, so that the agent clears up after itself.
    pub fn finish(self) {
        self.model.calls.send(None).unwrap();
        let _ = self.events.recv_timeout(PATIENCE);
    }
}

/// The other end of the agent's standard input and output.
struct Client {
    input: Option<ChildStdin>,
    person: Arc<Person>,
    workspace: String,
}

impl Client {
    fn send(&mut self, message: Value) {
        if let Some(input) = &mut self.input {
            let _ = input.write_all(format!("{message}\n").as_bytes());
        }
    }

    fn attend(&mut self, output: ChildStdout, events: &Sender<Event>) {
        let mut last = String::new();
        for line in BufReader::new(output).lines().map_while(Result::ok) {
            let message: Value = serde_json::from_str(&line).unwrap_or_default();
            last = line;
            if message["type"] == "result" && last.contains(GIVES_UP) {
                self.send(prompt());
                continue;
            }
            let has_failed = !message["error"].is_null() && !message["id"].is_null();
            if message["type"] == "result" || message["method"] == "turn/completed" || has_failed {
                break;
            }
            self.answer(&message);
        }
        let _ = events.send(Event::Ended(last));
    }

    fn answer(&mut self, message: &Value) {
        if message["type"] == "control_request" {
            let decision = if self.person.approves() {
                json!({ "behavior": "allow", "updatedInput": message["request"]["input"] })
            } else {
                json!({ "behavior": "deny", "message": "No." })
            };
            let id = &message["request_id"];
            let response = json!({ "subtype": "success", "request_id": id, "response": decision });
            self.send(json!({ "type": "control_response", "response": response }));
        } else if message["method"].as_str().is_some_and(|it| it.ends_with("requestApproval")) {
            let decision = if self.person.approves() { "accept" } else { "decline" };
            self.send(json!({ "id": message["id"], "result": { "decision": decision } }));
        } else if message["id"] == "start" {
            self.send(json!({ "method": "initialized" }));
            let params = json!({ "cwd": self.workspace, "ephemeral": true });
            self.send(json!({ "id": "thread", "method": "thread/start", "params": params }));
        } else if message["id"] == "thread" {
            let thread = &message["result"]["thread"]["id"];
            let params = json!({ "threadId": thread, "input": [{ "type": "text", "text": "go" }] });
            self.send(json!({ "id": "turn", "method": "turn/start", "params": params }));
        }
    }
}
