//! The configuration of an MCP client. A server is measured if it starts a container, and then the
//! probe takes its place. No server is ever started.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use indexmap::IndexMap;
use regex_lite::Regex;

use super::builder::PostureBuilder;
use super::docker_run;
use crate::expand::variables;
use crate::load::document::{Content, Entry, Node, json, shell, toml};
use crate::load::problem::Problem;
use crate::load::{paths, source, written};
use crate::model::config::Imported;
use crate::model::harmless::{self, Format};
use crate::model::keys;
use crate::model::ledger::{Fact, Ledger, Untried};
use crate::model::lock::{Kind, SettingFact};
use crate::model::origin::Form;

/// Where clients look, from the project's folder.
pub const FILES: [&str; 7] = [
    ".mcp.json",
    ".vscode/mcp.json",
    ".cursor/mcp.json",
    ".gemini/settings.json",
    "claude_desktop_config.json",
    ".codex/config.toml",
    ZED_FILE,
];
/// Most such files have only an editor's settings, and no server.
pub const ZED_FILE: &str = ".zed/settings.json";
/// The keys that lead to the servers.
const TABLES: [&[&str]; 5] =
    [&["mcpServers"], &["mcp_servers"], &["servers"], &["mcp", "servers"], &["context_servers"]];
/// A command that names one of these may well have a sandbox.
const SANDBOX_PROGRAMS: &[&str] =
    &["docker", "podman", "docker-compose", "kubectl", "ssh", "bwrap", "firejail", "srt"];
const APPLIED: [&str; 3] = ["args", "command", "env"];
/// How the names of the variables start that change what the engine's program does.
const ON_THE_HOST: [&str; 7] = ["CONTAINER", "DOCKER_", "HOME", "LD_", "PATH", "PODMAN_", "XDG_"];

pub struct Servers {
    document: Node,
    by_name: IndexMap<String, Node>,
}

impl Servers {
    /// None if the file is of another kind.
    pub fn read(path: &Path) -> Result<Option<Self>, Problem> {
        if source::is_toml(path) {
            return Self::of(toml::parse(&source::read(path)?)?);
        }
        Self::of(json::read_object(path)?)
    }

    fn of(document: Node) -> Result<Option<Self>, Problem> {
        let tables: Vec<_> = TABLES.iter().filter_map(|path| document.at(path)).collect();
        if tables.is_empty() {
            return Ok(None);
        }
        let mut by_name = IndexMap::new();
        for table in tables {
            if !table.is_table() {
                return Err(table.problem("expected servers by name"));
            }
            for server in table.members().iter().filter(|server| server.node.is_table()) {
                by_name.insert(server.key.clone(), server.node.clone());
            }
        }
        Ok(Some(Self { document, by_name }))
    }

    pub fn names(&self) -> Vec<String> {
        self.by_name.keys().cloned().collect()
    }

    pub fn builder(&self, name: &str, ignore: &[String]) -> Result<PostureBuilder, Problem> {
        let Some(mut server) = self.by_name.get(name).cloned() else {
            let problem = Problem::new(format!("there is no server `{name}`"));
            return Err(problem.suggest(name, self.names()));
        };
        let workspace = self.workspace();
        server.expand(&|text| self.substitute(text, &workspace));
        let line = [server.items_of("command"), server.items_of("args")].concat();
        let mut builder;
        if let Some(Container { around, run }) = container_in(&line)? {
            let folder = workspace.join(server.text_of("cwd").unwrap_or_default());
            builder = docker_run::read(&run, &folder, &server.origin, ignore)?;
            apply_variables(&mut builder, server.members_of("env"), &run);
            account_for_the_rest(&mut builder.ledger, &server, &around);
        } else {
            builder = PostureBuilder::new(Imported::DockerRun, &workspace, &server.origin, ignore);
            let Unstarted { why, runs_outside } = why_not(&server, &line);
            let untried =
                Untried { runs_outside, ..Untried::new("the server", &why, &server.origin) };
            builder.ledger.untried.push(untried.locked_as(self.checksum(&server)));
            builder.unmeasured = Some(why);
        }
        for (other, described) in &self.by_name {
            if other != name {
                let key = format!("service {other}: configuration");
                let entry = SettingFact { key: &key, value: &self.checksum(described) }.to_string();
                let (origin, neighbour) = (described.origin.clone(), Some(other.clone()));
                builder.ledger.facts.push(Fact {
                    kind: Kind::Privileges,
                    entry,
                    origin,
                    neighbour,
                });
            }
            builder.import.defined.insert(other.clone(), other == name);
            builder.import.defined_at.insert(other.clone(), described.origin.clone());
        }
        Ok(builder)
    }

    /// With the rules that some clients have for all the servers of a file.
    fn checksum(&self, server: &Node) -> String {
        let mut rest = server.clone();
        for Entry { key, .. } in server.members() {
            if harmless::has(Format::Server, &[key]) {
                rest.remove(key);
            }
        }
        if let Some(rules) = self.document.get("sandbox") {
            rest.set("sandbox", rules.clone());
        }
        if let Some(inputs) = self.document.get("inputs")
            && written::as_json(server).to_string().contains("${input:")
        {
            let defaults = inputs.items().iter().filter_map(|input| input.get("default").cloned());
            rest.set("inputs", Node::new(Content::List(defaults.collect()), &inputs.origin));
        }
        written::checksum(&rest)
    }

    /// The folder that the client has open.
    fn workspace(&self) -> PathBuf {
        let folder = self.document.origin.folder();
        let name = folder.file_name().unwrap_or_default();
        match folder.parent() {
            Some(above) if name.as_encoded_bytes().starts_with(b".") => above.into(),
            _ => folder,
        }
    }

    /// What the client would ask its user for gets its default, or else a stand-in.
    fn substitute(&self, text: &str, workspace: &Path) -> String {
        let shown = |path: &Path| Some(path.display().to_string());
        variables::expand(text, false, |reference| {
            // Some clients expand `$NAME` too. In a script, that is left to the shell's rules.
            if !reference.is_braced {
                return match reference.body {
                    _ if text.contains(" run ") => None,
                    "PWD" => shown(workspace),
                    name => std::env::var(name).ok(),
                };
            }
            let (kind, name) = reference.name().split_once(':').unwrap_or(("", reference.name()));
            let value = match (kind, name) {
                ("", "workspaceFolder" | "workspaceRoot" | "PWD" | "cwd")
                | ("workspaceFolder", _) => shown(workspace),
                ("", "workspaceFolderBasename") => shown(workspace.file_name()?.as_ref()),
                ("", "userHome") => Some(paths::home("~")),
                ("", "pathSeparator" | "/") => Some("/".into()),
                ("" | "env", _) => std::env::var(name).ok(),
                _ => self.default_of_input(name),
            };
            Some(reference.or_default(value).unwrap_or_else(|| shell::stand_in(name)))
        })
    }

    fn default_of_input(&self, id: &str) -> Option<String> {
        let lists = [self.document.get("inputs"), self.document.at(&["mcp", "inputs"])];
        let mut inputs = lists.into_iter().flatten().flat_map(Node::items);
        let input = inputs.find(|input| input.text_of("id") == Some(id))?;
        input.text_of("default").filter(|default| !default.is_empty()).map(String::from)
    }
}

/// `variables` are those that the client gives the command. `-e NAME` passes one of them on.
fn apply_variables(builder: &mut PostureBuilder, variables: &[Entry], run: &[Node]) {
    let words: Vec<_> = run.iter().map(Node::plain).collect();
    for Entry { key: name, node, origin } in variables {
        let spellings = [name.clone(), format!("-e{name}"), format!("--env={name}")];
        if words.iter().any(|word| spellings.contains(word)) {
            let value =
                Node { written: node.written.clone(), ..Node::from_text(node.plain(), origin) };
            let pair = Entry::new(name, value);
            // `-e NAME` takes this value, and not the host's.
            builder.ledger.variables.retain(|variable| variable.name != *name);
            let table = Node::new(Content::Table(vec![pair]), origin);
            builder.apply(keys::named("environment"), &table, Form::Flag);
            continue;
        }
        if name == "DOCKER_HOST" || name == "CONTAINER_HOST" {
            builder.apply_text("engine", node.plain(), origin, Form::Flag);
        }
        if ON_THE_HOST.iter().any(|start| name.starts_with(start)) {
            builder.ledger.exact(&format!("env.{name}"), &written::checksum(node), origin);
        }
    }
}

/// `around` is what the client runs on the host to get to the container.
fn account_for_the_rest(ledger: &mut Ledger, server: &Node, around: &[Node]) {
    if !around.is_empty() {
        let words = Node::new(Content::List(around.to_vec()), &server.origin);
        let note = "the command around `docker run` was not run, since it would run on the host";
        let untried = Untried::new("the command around docker run", note, &server.origin);
        ledger.untried.push(untried.running_outside().locked_as(written::checksum(&words)));
    }
    for Entry { key, node, origin } in server.members() {
        if key == "cwd" || key == "args" && !around.is_empty() {
            written::record_if_from_host(ledger, key, node);
        } else if !APPLIED.contains(&key.as_str()) && !harmless::has(Format::Server, &[key]) {
            let note = format!("`{key}` is for the client to apply, and was not tried");
            let untried = Untried::new(key, note, origin).locked_as(written::checksum(node));
            ledger.leave_out_a_guard(untried);
        }
    }
}

struct Container {
    /// The words before it, or else the rest of the script that holds it.
    around: Vec<Node>,
    run: Vec<Node>,
}

/// The `docker run` in a command line, which may come after a wrapper or as a shell's script.
fn container_in(line: &[Node]) -> Result<Option<Container>, Problem> {
    // ssh would start it on another host.
    let is_ssh = |word: &Node| word.plain().ends_with("ssh");
    for start in 0..line.len() {
        if docker_run::is_one(&line[start..]) {
            let is_local = !line[..start].iter().any(is_ssh);
            return Ok(is_local
                .then(|| Container { around: line[..start].into(), run: line[start..].into() }));
        }
    }
    if line.first().is_some_and(is_ssh) {
        return Ok(None);
    }
    static RUN: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"\b(sudo )?(docker|podman) (container )?run ").expect("it is valid")
    });
    for (index, word) in line.iter().enumerate() {
        let script = word.plain();
        if let Some(found) = RUN.find(&script) {
            let run = shell::split(&Node::from_text(&script[found.start()..], &word.origin))?;
            let written = word.as_written();
            let before = &written[..RUN.find(&written).map_or(written.len(), |it| it.start())];
            let mut around = line.to_vec();
            around[index] = Node::from_text(before, &word.origin);
            return Ok(Some(Container { around, run }));
        }
    }
    Ok(None)
}

/// A server that is no container.
struct Unstarted {
    why: String,
    runs_outside: bool,
}

fn why_not(server: &Node, line: &[Node]) -> Unstarted {
    let unknown = |why: &str| Unstarted { why: why.into(), runs_outside: false };
    let words: Vec<_> = line.iter().map(Node::plain).collect();
    let Some(first) = words.first() else {
        return Unstarted {
            why: "a remote server, which runs elsewhere".into(),
            runs_outside: true,
        };
    };
    if server.words_of("command").concat().is_empty() {
        return unknown("not measured: it has `args` and no `command`");
    }
    let mut names = words.iter().flat_map(|word| word.split([' ', '/']));
    if names.any(|name| SANDBOX_PROGRAMS.contains(&name.to_lowercase().as_str())) {
        return unknown(
            "not measured: its command is no `docker run`, so give its sandbox a target",
        );
    }
    let path = first.split(' ').next().unwrap_or_default();
    let program = path.rsplit(['/', '\\']).next().unwrap_or_default();
    let has_script = words.iter().any(|word| word.ends_with(".sh"));
    let unless = if has_script { ", unless its script makes one" } else { "" };
    let why = format!("no sandbox{unless}: `{program}` runs as you (not started)");
    Unstarted { why, runs_outside: true }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::load::document::source_of;
    use crate::load::problem::Problems;
    use crate::model::config::{Config, ContainerConfig};
    use crate::model::posture::Posture;

    fn import(server: serde_json::Value) -> Posture {
        let inputs = json!([{ "id": "user", "default": "7" }]);
        let text = json!({ "servers": { "a": server }, "inputs": inputs }).to_string();
        let document = json::parse(&source_of(".vscode/mcp.json", &text)).unwrap();
        let mut problems = Problems::default();
        let builder = Servers::of(document).unwrap().unwrap().builder("a", &[]).unwrap();
        let posture = builder.finish(&mut problems);
        problems.or(posture).unwrap()
    }

    #[test]
    fn a_container_is_found_directly_behind_a_wrapper_and_in_a_script() {
        let line = "docker run -u ${input:user} -e KEY -v ${workspaceFolder}/a:/a image";
        let words: Vec<_> = line.split(' ').collect();
        for (command, args) in [
            ("docker", words[1..].to_vec()),
            ("env", words.clone()),
            ("sh", vec!["-c", &format!("cd /; exec {line}")]),
        ] {
            let env = json!({ "KEY": "planted", "OTHER": "planted" });
            let posture = import(json!({ "command": command, "args": args, "env": env }));
            let config = ContainerConfig::of(&posture);
            assert_eq!(config.user.as_deref(), Some("7"), "{command}");
            assert_eq!(json!(config.environment), json!({ "KEY": "planted" }));
            assert_eq!(config.volumes[0].short_form(), "/project/a:/a");
        }
    }

    #[test]
    fn any_other_server_says_why_it_is_not_measured() {
        for (server, why) in [
            (json!({ "url": "https://example.test" }), "a remote server"),
            (json!({ "command": "/usr/bin/npx", "args": ["a"] }), "no sandbox: `npx` runs as you"),
            (json!({ "command": "./start.sh" }), "no sandbox, unless its script makes one"),
            (json!({ "command": "ssh", "args": ["a", "docker", "run", "b"] }), "not measured: its"),
            (json!({ "args": ["a"] }), "not measured: it has `args`"),
        ] {
            let description = Config::of(&import(server)).description;
            assert!(description.starts_with(why), "{description}");
        }
    }
}
