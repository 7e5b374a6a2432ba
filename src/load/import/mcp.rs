//! The configuration of an MCP client. A server is measured if it starts a container, and then the
//! probe takes its place. No server is ever started.

use std::path::{Path, PathBuf};

use indexmap::IndexMap;
use serde_json::{Value as Json, json};

use super::builder::PostureBuilder;
use super::document::Document;
use super::json::{fields, list, plain, words};
use super::{docker_run, shell};
use crate::expand::variables;
use crate::load::paths;
use crate::load::problem::Problem;
use crate::model::config::Imported;
use crate::model::origin::Origin;

/// Where clients look, from the project's folder.
pub const FILES: [&str; 4] =
    [".mcp.json", ".vscode/mcp.json", ".cursor/mcp.json", "claude_desktop_config.json"];
/// The keys that lead to the servers.
const TABLES: [&str; 4] = ["mcpServers", "servers", "mcp\nservers", "context_servers"];

pub struct Servers {
    document: Document,
    /// By name, each with the keys that lead to it.
    all: IndexMap<String, (String, Json)>,
}

impl Servers {
    /// None if the file is of another kind.
    pub fn read(path: &Path) -> Result<Option<Self>, Problem> {
        let (document, mut all) = (Document::read(path)?, IndexMap::new());
        let tables =
            Vec::from_iter(TABLES.into_iter().filter(|it| document.places.contains_key(*it)));
        for table in &tables {
            let found = table.split('\n').fold(&document.values, |value, key| &value[key]);
            let servers = found
                .as_object()
                .ok_or_else(|| Problem::at(document.at(table), "expected servers by name"))?;
            let each = |(name, server): (&String, &Json)| {
                (name.clone(), (format!("{table}\n{name}"), server.clone()))
            };
            all.extend(servers.iter().filter(|(_, server)| server.is_object()).map(each));
        }
        Ok((!tables.is_empty()).then_some(Self { document, all }))
    }

    pub fn names(&self) -> Vec<String> {
        self.all.keys().cloned().collect()
    }

    pub fn builder(&self, name: &str, ignore: &[String]) -> Result<PostureBuilder, Problem> {
        let unknown =
            || Problem::new(format!("there is no server `{name}`")).suggest(name, self.names());
        let (place, server) = self.all.get(name).ok_or_else(unknown)?;
        let (at, workspace) = (self.document.at(place), self.workspace());
        let expand = |text: &str| self.substitute(text, &workspace);
        let line = [words(&server["command"]), words(&server["args"])].concat();
        let line = Vec::from_iter(line.iter().map(|word| expand(word)));
        let mut builder = match container_in(&line, at)? {
            Some(run) => {
                let folder = workspace.join(server["cwd"].as_str().map(expand).unwrap_or_default());
                let mut builder = docker_run::read_in(&run, &folder, at, ignore)?;
                // `-e NAME` takes its value from what the client gives the command.
                let takes = |name: &str| {
                    run.iter().any(|word| {
                        [name, &format!("-e{name}"), &format!("--env={name}")].contains(&&**word)
                    })
                };
                for (name, value) in fields(&server["env"]) {
                    let value = expand(&plain(value));
                    if takes(name) {
                        builder.apply("environment", "env", &json!({ name: value }), at);
                    } else if ["DOCKER_HOST", "CONTAINER_HOST"].contains(&name) {
                        builder.apply("engine", "env", &json!(value), at);
                    }
                }
                builder
            }
            None => {
                let mut builder = PostureBuilder::new(Imported::DockerRun, &workspace, at, ignore);
                let is_lacking = !line.is_empty() && words(&server["command"]).concat().is_empty();
                builder.unmeasured = Some(match is_lacking {
                    true => "not measured: it has `args` and no `command`".into(),
                    false => why_not(&line),
                });
                builder
            }
        };
        builder.import.defined =
            self.all.keys().map(|other| (other.clone(), other == name)).collect();
        Ok(builder)
    }

    /// The folder that the client has open.
    fn workspace(&self) -> PathBuf {
        let folder = self.document.origin.folder();
        let is_of_settings =
            folder.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
        folder.parent().filter(|_| is_of_settings).unwrap_or(&folder).into()
    }

    /// What the client would ask its user for gets its default, or else a stand-in.
    fn substitute(&self, text: &str, workspace: &Path) -> String {
        variables::expand(text, false, |reference| {
            let text = |path: &Path| Some(path.display().to_string());
            let (kind, name) = reference.name().split_once(':').unwrap_or(("", reference.name()));
            let value = match (kind, name) {
                _ if !reference.is_braced => return None,
                ("", "workspaceFolder" | "workspaceRoot" | "PWD" | "cwd")
                | ("workspaceFolder", _) => text(workspace),
                ("", "workspaceFolderBasename") => text(workspace.file_name()?.as_ref()),
                ("", "userHome") => Some(paths::home("~")),
                ("", "pathSeparator" | "/") => Some("/".into()),
                ("" | "env", _) => std::env::var(name).ok(),
                _ => {
                    let values = &self.document.values;
                    let mut inputs =
                        list(&values["inputs"]).iter().chain(list(&values["mcp"]["inputs"]));
                    let default =
                        inputs.find(|input| input["id"] == name).map(|input| &input["default"]);
                    default.and_then(Json::as_str).filter(|it| !it.is_empty()).map(Into::into)
                }
            };
            Some(reference.or_default(value).unwrap_or_else(|| shell::stand_in(name)))
        })
    }
}

/// The `docker run` in a command line, which may come after a wrapper or as a shell's script.
fn container_in(line: &[String], at: &Origin) -> Result<Option<Vec<String>>, Problem> {
    let direct = (0..line.len()).map(|start| &line[start..]).find(|rest| docker_run::is_one(rest));
    if let Some(run) = direct {
        // ssh would start it on another host.
        return Ok((!line[..line.len() - run.len()].iter().any(|it| it.ends_with("ssh")))
            .then(|| run.into()));
    }
    let start = regex_lite::Regex::new(r"\b(sudo )?(docker|podman) (container )?run ")
        .expect("it is valid");
    let script = line.iter().find_map(|word| Some(&word[start.find(word)?.start()..]));
    script.filter(|_| !line[0].ends_with("ssh")).map(|script| shell::split(script, at)).transpose()
}

fn why_not(line: &[String]) -> String {
    let has = |names: &[&str]| {
        line.iter()
            .flat_map(|word| word.split([' ', '/']))
            .any(|it| names.contains(&&*it.to_lowercase()))
    };
    let program = line.first().and_then(|word| word.split(' ').next()?.rsplit(['/', '\\']).next());
    match program {
        None => "a remote server, which runs elsewhere".into(),
        _ if has(&[
            "docker",
            "podman",
            "docker-compose",
            "kubectl",
            "ssh",
            "bwrap",
            "firejail",
            "srt",
        ]) =>
        {
            "not measured: its command is no `docker run`, so give its sandbox a target".into()
        }
        Some(program) if line.iter().any(|word| word.ends_with(".sh")) => {
            format!(
                "no sandbox, unless its script makes one: `{program}` runs as you (not started)"
            )
        }
        Some(program) => format!("no sandbox: `{program}` runs as you (not started)"),
    }
}
