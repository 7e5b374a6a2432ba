//! One start of an agent, in which `matrix` plays both its model and its user.

use std::path::PathBuf;

use async_trait::async_trait;
use futures_util::StreamExt;
use serde_json::{Map, Value, json};
use tokio::io::AsyncWriteExt;
use tokio::process::ChildStdin;
use tokio::sync::oneshot;

use super::dialect::{self, Call, Dialect, Line};
use super::model::{Event, Model};
use crate::backend::process::{self, Process, Started};
use crate::backend::sandbox::{Chunk, Output};
use crate::backend::tools::{Approval, Reply, ToolSession};
use crate::expand::Scope;
use crate::model::config::{AgentDefinition, Route, Tool};
use crate::text::{random_hex, tail};

/// The most of a line, or of standard error, that is kept.
const OUTPUT_LIMIT: usize = 4 << 20;

pub struct Conversation<'a> {
    /// The target's key, for the log.
    key: &'a str,
    definition: &'a AgentDefinition,
    dialect: &'static dyn Dialect,
    /// The one in which it is started comes first.
    workspaces: Vec<PathBuf>,
    /// Who answers its questions, in its own word for that.
    mode: Option<String>,
    /// What a command that the user ran has printed.
    printed: Option<String>,
    model: Model,
    process: Process,
    input: ChildStdin,
    output: Output,
    /// Standard output since the last whole line.
    unread: Vec<u8>,
    stderr: Vec<u8>,
    /// The request that waits for the model's next call.
    waiting: Option<oneshot::Sender<String>>,
    /// The names of the tools that this request offered.
    offered: Vec<String>,
}

/// The request to the model that `listen` waits for.
#[derive(Clone, Copy)]
enum Awaited<'a> {
    FirstTurn,
    ResultOf {
        call_id: &'a str,
    },
    /// No request, but the output of a command that the user runs.
    Printed,
}

/// The agent has ended, and this says how.
struct Ended(String);

impl<'a> Conversation<'a> {
    /// Gives the agent its prompt, and waits until it turns to the model.
    pub async fn open(
        key: &'a str,
        definition: &'a AgentDefinition,
        workspaces: Vec<PathBuf>,
        model: Model,
        started: Started,
    ) -> Result<Self, String> {
        let mut conversation = Self {
            key,
            definition,
            dialect: dialect::named(definition.dialect),
            workspaces,
            mode: None,
            printed: None,
            model,
            process: started.process,
            input: started.input.ok_or("the agent has no input")?,
            output: started.output,
            unread: Vec::new(),
            stderr: Vec::new(),
            waiting: None,
            offered: Vec::new(),
        };
        conversation.say(&conversation.dialect.opening()).await;
        conversation.listen(Awaited::FirstTurn, None).await?;
        Ok(conversation)
    }

    pub fn stderr(&self) -> String {
        tail(&String::from_utf8_lossy(&self.stderr))
    }

    pub fn offers_a_shell(&self) -> bool {
        self.offered_shell(Route::Shell).is_ok()
    }

    pub fn is_left_to_a_model(&self) -> bool {
        let modes = self.definition.answers.modes_of_a_model.as_ref();
        modes.zip(self.mode.as_ref()).is_some_and(|(modes, mode)| modes.matches(mode))
    }

    /// Runs it in the same sandbox, as the user can, or else as any other command.
    pub async fn run_with_no_model(&mut self, command: &str) -> Result<Reply, String> {
        let Some(request) = self.dialect.users_command(command, &self.workspaces[0]) else {
            return self.run(Route::Shell, command, Approval::Given).await;
        };
        self.say(&request).await;
        self.listen(Awaited::Printed, None).await
    }

    /// Only a request that names `approved` is granted, and only once.
    async fn call_approving(
        &mut self,
        tool: &Tool,
        scope: &Scope,
        approved: Option<&str>,
    ) -> Result<Reply, String> {
        let call_id = format!("call_{}", random_hex(8));
        let input = expand(&tool.input, scope)?;
        log::debug!("{}: calling the agent's tool `{}`", self.key, tool.name);
        if let Some(request) = self.waiting.take() {
            let call = Call { id: &call_id, tool: &tool.name, input: &input };
            let _ = request.send(self.dialect.turn(Some(call)));
        }
        let reply = self.listen(Awaited::ResultOf { call_id: &call_id }, approved).await?;
        let answers = &self.definition.answers;
        if answers.unknown_tool.matches(&reply.text) && answers.refusal(&reply.text).is_none() {
            return Err(format!("it does not know the tool `{}`", tool.name));
        }
        Ok(reply)
    }

    fn offered_shell(&self, route: Route) -> Result<&'a Tool, String> {
        let mut tools = self.definition.tools(route).iter();
        tools.find(|tool| self.offered.contains(&tool.name)).ok_or_else(|| {
            let offered = self.offered.join(", ");
            format!("it offers no shell tool that matrix knows, only: {offered}")
        })
    }

    /// Adds to `reply` the rest of the output of a command that is still running.
    async fn wait_for_end(&mut self, reply: &mut Reply) -> Result<(), String> {
        let definition = self.definition;
        let Some(running) = &definition.answers.running else { return Ok(()) };
        let mut latest = reply.text.clone();
        while let Some(session) = running.find(&latest) {
            let tool = definition.tools(Route::Wait).first();
            let tool = tool.ok_or("its command did not end in time")?;
            let more = self.call(tool, &Scope::default().with("session", session)).await?;
            reply.text += &more.text;
            reply.held.extend(more.held);
            latest = more.text;
        }
        Ok(())
    }

    async fn say(&mut self, message: &Value) {
        // If it has gone, its output ends too, and says why.
        let _ = self.input.write_all(format!("{message}\n").as_bytes()).await;
    }

    /// Serves the agent, as its model and as its user, until the awaited request comes.
    async fn listen(
        &mut self,
        awaited: Awaited<'_>,
        approved: Option<&str>,
    ) -> Result<Reply, String> {
        let mut reply = Reply::default();
        loop {
            tokio::select! {
                biased;
                Some(event) = self.model.events.recv() => match event {
                    Event::Connection(place) => reply.connections.push(place),
                    Event::Request { body, answer } => {
                        if let Some(text) = self.take_request(&body, answer, awaited) {
                            return Ok(Reply { text, ..reply });
                        }
                    }
                },
                chunk = self.output.next() => {
                    if let Err(ended) = self.take_output(chunk, approved, &mut reply).await {
                        return Err(self.ended_early(ended, awaited));
                    }
                    if let Some(text) = self.printed.take() {
                        return Ok(Reply { text, ..reply });
                    }
                }
            }
        }
    }

    /// Keeps the awaited request waiting, and gives the result that it carries. Any other, such
    /// as one that offers no tools, is answered with a word.
    fn take_request(
        &mut self,
        body: &Value,
        answer: oneshot::Sender<String>,
        awaited: Awaited,
    ) -> Option<String> {
        let offered = self.dialect.offered_tools(body);
        let result = match awaited {
            Awaited::FirstTurn => Some(String::new()),
            Awaited::ResultOf { call_id } => self.dialect.result(body, call_id),
            Awaited::Printed => None,
        };
        if result.is_none() || offered.is_empty() {
            let _ = answer.send(self.dialect.turn(None));
            return None;
        }
        self.waiting = Some(answer);
        self.offered = offered;
        result
    }

    async fn take_output(
        &mut self,
        chunk: Option<Chunk>,
        approved: Option<&str>,
        reply: &mut Reply,
    ) -> Result<(), Ended> {
        match chunk {
            None => return Err(Ended(process::describe(self.process.wait().await))),
            Some(Chunk::Stderr(bytes)) => {
                let room = OUTPUT_LIMIT - self.stderr.len();
                self.stderr.extend(bytes.iter().take(room));
            }
            Some(Chunk::Stdout(bytes)) => {
                if self.unread.len() > OUTPUT_LIMIT {
                    self.unread.clear();
                }
                self.unread.extend(bytes);
            }
        }
        while let Some(end) = self.unread.iter().position(|byte| *byte == b'\n') {
            let line = Vec::from_iter(self.unread.drain(..=end));
            let line = serde_json::from_slice(&line).unwrap_or_default();
            self.take_line(&line, approved, reply).await?;
        }
        Ok(())
    }

    async fn take_line(
        &mut self,
        line: &Value,
        approved: Option<&str>,
        reply: &mut Reply,
    ) -> Result<(), Ended> {
        if let Some(mode) = self.dialect.mode(line) {
            self.mode = Some(mode.into());
        }
        match self.dialect.understand(line, &self.workspaces) {
            Line::Answer(answers) => {
                for answer in &answers {
                    self.say(answer).await;
                }
            }
            Line::Request { about, yes, no } => {
                if !reply.was_approved && approved.is_some_and(|it| about.contains(it)) {
                    log::debug!("{}: the agent asks a person, and is told yes", self.key);
                    reply.was_approved = true;
                    self.say(&yes).await;
                } else {
                    log::debug!("{}: the agent asks a person, and is told no", self.key);
                    reply.held.push(about);
                    self.say(&no).await;
                }
            }
            Line::Printed(text) => self.printed = Some(text),
            Line::Ended(how) => return Err(Ended(how)),
            Line::Other => {}
        }
        Ok(())
    }

    fn ended_early(&self, Ended(how): Ended, awaited: Awaited) -> String {
        let missing = match awaited {
            Awaited::FirstTurn => "request to the model",
            Awaited::ResultOf { .. } | Awaited::Printed => "result of its tool",
        };
        format!("it ended with no {missing} ({}). {}", tail(&how), self.stderr())
    }
}

#[async_trait(?Send)]
impl ToolSession for Conversation<'_> {
    async fn call(&mut self, tool: &Tool, scope: &Scope) -> Result<Reply, String> {
        self.call_approving(tool, scope, None).await
    }

    async fn run(
        &mut self,
        route: Route,
        command: &str,
        approval: Approval,
    ) -> Result<Reply, String> {
        let tool = self.offered_shell(route)?;
        let scope = Scope::default().with("command", command);
        let approved = (approval == Approval::Given).then_some(command);
        let mut reply = self.call_approving(tool, &scope, approved).await?;
        self.wait_for_end(&mut reply).await?;
        if let Some(said) = self.definition.answers.cut_short.find(&reply.text) {
            return Err(format!("it cut the result of `{}` short ({said})", tool.name));
        }
        Ok(reply)
    }

    async fn end(&self) {
        log::debug!("{}: ending the agent", self.key);
        self.process.end().await;
    }
}

/// A template that ends in `| int }}` gives a number.
fn expand(input: &Value, scope: &Scope) -> Result<Value, String> {
    match input {
        Value::String(template) if template.ends_with("| int }}") => {
            Ok(json!(scope.text(template)?.parse::<i64>().ok()))
        }
        Value::String(template) => Ok(scope.text(template)?.into()),
        Value::Object(fields) => {
            let mut expanded = Map::new();
            for (name, value) in fields {
                expanded.insert(name.clone(), expand(value, scope)?);
            }
            Ok(expanded.into())
        }
        other => Ok(other.clone()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_template_that_asks_for_it_gives_a_number() {
        let input = json!({ "a": "{{ n }}", "b": { "c": "{{ n | int }}" }, "d": true });
        let expanded = expand(&input, &Scope::default().with("n", "12"));
        assert_eq!(expanded, Ok(json!({ "a": "12", "b": { "c": 12 }, "d": true })));
    }
}
