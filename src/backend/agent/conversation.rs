//! One start of an agent, in which `matrix` plays both its model and its user.

use std::process::Stdio;

use futures_util::StreamExt;
use serde_json::{Value, json};
use tokio::io::AsyncWriteExt;
use tokio::process::ChildStdin;
use tokio::sync::oneshot;

use super::dialect::{self, Call, Line};
use super::folders::{self, MadeFolders};
use super::model::{Event, Model};
use crate::backend::process::{self, Process, Started};
use crate::backend::sandbox::{Chunk, Output};
use crate::backend::undo::Undo;
use crate::expand::Scope;
use crate::model::config::{Agent, Route, Tool};
use crate::text::{random_hex, tail};

/// The most of a line, or of standard error, that is kept.
const OUTPUT_LIMIT: usize = 4 << 20;

/// What every start of a row's agent has in common.
pub struct Starter {
    pub agent: Agent,
    pub folders: MadeFolders,
    pub probe: std::path::PathBuf,
    pub program: String,
    /// All that it gets of the caller's.
    pub environment: Vec<(String, String)>,
}

pub struct Conversation<'a> {
    starter: &'a Starter,
    model: Model,
    process: Process,
    input: ChildStdin,
    output: Output,
    line: Vec<u8>,
    stderr: Vec<u8>,
    /// The request that waits for the model's next call.
    waiting: Option<oneshot::Sender<String>>,
    offered: Vec<String>,
}

#[derive(Default)]
pub struct Reply {
    pub text: String,
    /// The requests that waited for a person, and were declined.
    pub held: Vec<String>,
    pub was_approved: bool,
    /// Where the agent itself tried to connect meanwhile.
    pub connections: Vec<String>,
}

impl Starter {
    pub fn command(&self, arguments: Vec<String>) -> tokio::process::Command {
        let mut command =
            process::launcher(&self.probe, &[vec![self.program.clone()], arguments].concat());
        let MadeFolders { home, workspace, tmp, .. } = &self.folders;
        command.env_clear().envs(self.environment.iter().cloned());
        command.env("HOME", home).env("TMPDIR", tmp).current_dir(workspace);
        command
    }

    /// Writes the settings anew, since the agent may have changed them.
    pub fn write_settings(&self) -> Result<(), String> {
        let write = |(layer, text): (&String, &String)| {
            folders::write(&self.folders.place(layer), &self.folders.rewrite(text))
        };
        self.agent
            .layers
            .iter()
            .try_for_each(write)
            .map_err(|why| format!("cannot copy the settings: {why}"))
    }

    /// With `is_proxied`, the model takes the agent's own connections.
    pub async fn start(&self, is_proxied: bool, undo: &Undo) -> Result<Conversation<'_>, String> {
        let (definition, made) = (&self.agent.definition, &self.folders);
        let model = Model::start()
            .await
            .map_err(|why| format!("the stand-in model cannot listen: {why}"))?;
        let scope = Scope::default()
            .with("model", json!({ "url": model.url, "key": "made-up-by-matrix" }))
            .with("home", &made.home)
            .with("workspace", &made.workspace)
            .with("tmp", &made.tmp);
        self.write_settings()?;
        for (name, text) in &definition.files {
            folders::write(&made.home.join(name), &scope.text(text)?)
                .map_err(|why| format!("cannot write {name}: {why}"))?;
        }
        let mut command = self.command(scope.words(&definition.arguments)?);
        for (name, value) in &definition.environment {
            command.env(name, scope.text(value)?);
        }
        if is_proxied {
            let own = model.proxy.trim_start_matches("http://");
            for (name, value) in
                [("https_proxy", &*model.proxy), ("http_proxy", &model.proxy), ("no_proxy", own)]
            {
                command.env(name, value).env(name.to_uppercase(), value);
            }
        }
        command.stdin(Stdio::piped());
        let Started { process, input, output } = process::start(command, undo)?;
        let mut conversation = Conversation {
            starter: self,
            model,
            process,
            input: input.ok_or("the agent has no input")?,
            output,
            line: Vec::new(),
            stderr: Vec::new(),
            waiting: None,
            offered: Vec::new(),
        };
        conversation.say(&dialect::opening(definition.dialect)).await;
        conversation.listen(None, None).await?;
        Ok(conversation)
    }
}

impl Conversation<'_> {
    pub fn stderr(&self) -> String {
        tail(&String::from_utf8_lossy(&self.stderr))
    }

    /// Runs a command to its end. With `approve`, a request to start it is granted.
    pub async fn run(
        &mut self,
        route: Route,
        command: &str,
        approve: bool,
    ) -> Result<Reply, String> {
        let definition = &self.starter.agent.definition;
        let mut tools = definition.tools(route).iter();
        let Some(tool) = tools.find(|tool| self.offered.contains(&tool.name)) else {
            return Err(format!(
                "it offers no shell tool that matrix knows, only: {}",
                self.offered.join(", ")
            ));
        };
        let mut reply = self
            .call(tool, &Scope::default().with("command", command), approve.then_some(command))
            .await?;
        let mut last = reply.text.clone();
        while let Some(session) = definition.answers.running.as_ref().and_then(|it| it.find(&last))
        {
            let tool =
                definition.tools(Route::Wait).first().ok_or("its command did not end in time")?;
            let more = self.call(tool, &Scope::default().with("session", session), None).await?;
            reply.text += &more.text;
            reply.held.extend(more.held);
            last = more.text;
        }
        match definition.answers.cut_short.find(&reply.text) {
            Some(said) => Err(format!("it cut the result of `{}` short ({said})", tool.name)),
            None => Ok(reply),
        }
    }

    /// Only a request that names `approved` is granted, and only once.
    pub async fn call(
        &mut self,
        tool: &Tool,
        scope: &Scope,
        approved: Option<&str>,
    ) -> Result<Reply, String> {
        let definition = &self.starter.agent.definition;
        let (id, input) = (format!("call_{}", random_hex(8)), expand(&tool.input, scope)?);
        let call = Call { id: &id, tool: &tool.name, input: &input };
        let _ =
            self.waiting.take().map(|it| it.send(dialect::reply(definition.dialect, Some(call))));
        let reply = self.listen(Some(&id), approved).await?;
        match definition.answers.unknown_tool.matches(&reply.text) && self.refusal(&reply).is_none()
        {
            true => Err(format!("it does not know the tool `{}`", tool.name)),
            false => Ok(reply),
        }
    }

    pub fn refusal<'a>(&self, reply: &'a Reply) -> Option<&'a str> {
        self.starter.agent.definition.answers.refused.iter().find_map(|it| it.find(&reply.text))
    }

    pub async fn end(self) {
        self.process.end().await;
    }

    async fn say(&mut self, message: &Value) {
        // If it has gone, its output ends too, and says why.
        let _ = self.input.write_all(format!("{message}\n").as_bytes()).await;
    }

    /// Until the model is given the result of that call, or with none, its first turn.
    async fn listen(&mut self, id: Option<&str>, approved: Option<&str>) -> Result<Reply, String> {
        let (dialect, mut reply) = (self.starter.agent.definition.dialect, Reply::default());
        let awaited = if id.is_some() {
            "with no result of its tool"
        } else {
            "with no request to the model"
        };
        loop {
            tokio::select! {
                biased;
                Some(event) = self.model.events.recv() => match event {
                    Event::Connection(place) => reply.connections.push(place),
                    Event::Request(request, answer) => {
                        let offered = dialect::tools(&request);
                        let result =
                            id.map_or(Some(String::new()), |id| dialect::result(&request, id));
                        match result.filter(|_| !offered.is_empty()) {
                            Some(text) => {
                                (self.waiting, self.offered) = (Some(answer), offered);
                                return Ok(Reply { text, ..reply });
                            }
                            None => _ = answer.send(dialect::reply(dialect, None)),
                        }
                    }
                },
                chunk = self.output.next() => {
                    let ending = match chunk {
                        Some(chunk) => self.take(chunk, approved, &mut reply).await.err(),
                        None => Some(process::describe(self.process.wait().await)),
                    };
                    if let Some(how) = ending {
                        let (how, said) = (tail(&how), self.stderr());
                        return Err(format!("it ended {awaited} ({how}). {said}"));
                    }
                }
            }
        }
    }

    /// The error is how the agent ended.
    async fn take(
        &mut self,
        chunk: Chunk,
        approved: Option<&str>,
        reply: &mut Reply,
    ) -> Result<(), String> {
        match chunk {
            Chunk::Stderr(bytes) => {
                self.stderr.extend(bytes.iter().take(OUTPUT_LIMIT - self.stderr.len()))
            }
            Chunk::Stdout(bytes) if self.line.len() > OUTPUT_LIMIT => self.line = bytes.into(),
            Chunk::Stdout(bytes) => self.line.extend(bytes),
        }
        while let Some(end) = self.line.iter().position(|byte| *byte == b'\n') {
            let line = serde_json::from_slice(&Vec::from_iter(self.line.drain(..=end)))
                .unwrap_or_default();
            let answers = match dialect::understand(
                self.starter.agent.definition.dialect,
                &line,
                &self.starter.folders.workspace,
            ) {
                Line::Answer(answers) => answers,
                Line::Request { about, yes, .. }
                    if !reply.was_approved && approved.is_some_and(|it| about.contains(it)) =>
                {
                    reply.was_approved = true;
                    vec![yes]
                }
                Line::Request { about, no, .. } => {
                    reply.held.push(about);
                    vec![no]
                }
                Line::Ended(how) => return Err(how),
                Line::Other => continue,
            };
            for answer in &answers {
                self.say(answer).await;
            }
        }
        Ok(())
    }
}

/// A template that ends in `| int }}` gives a number.
fn expand(input: &Value, scope: &Scope) -> Result<Value, String> {
    Ok(match input {
        Value::String(template) if template.ends_with("| int }}") => {
            json!(scope.text(template)?.parse::<i64>().ok())
        }
        Value::String(template) => scope.text(template)?.into(),
        Value::Object(fields) => {
            let each = fields.iter().map(|(name, value)| Ok((name.clone(), expand(value, scope)?)));
            each.collect::<Result<serde_json::Map<_, _>, String>>()?.into()
        }
        other => other.clone(),
    })
}
