//! Has Compose itself resolve a project, so that it means what the user knows it to mean.

use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};
use std::sync::LazyLock;

use serde_json::Value as Json;

use crate::load::problem::Problem;
use crate::load::source;

/// In the order in which Compose looks for them.
pub const FILES: [&str; 4] =
    ["compose.yaml", "compose.yml", "docker-compose.yml", "docker-compose.yaml"];
const OVERRIDES: [&str; 4] = [
    "compose.override.yml",
    "compose.override.yaml",
    "docker-compose.override.yml",
    "docker-compose.override.yaml",
];

#[derive(Clone, Default)]
pub struct Request {
    /// Absolute, each over those before it.
    pub files: Vec<PathBuf>,
    pub profiles: Vec<String>,
    pub env_files: Vec<PathBuf>,
    /// Naming a service switches its profile on. With none, all that are on are resolved.
    pub services: Vec<String>,
}

/// The first that answers. The old Python program cannot print JSON.
static PROGRAM: LazyLock<Option<Vec<String>>> = LazyLock::new(|| {
    let by_name = [vec!["docker".into(), "compose".into()], vec!["docker-compose".into()]];
    plugin().map(|path| vec![path]).into_iter().chain(by_name).find(|words| {
        let answer = command(words).args(["version", "--short"]).output();
        answer.is_ok_and(|answer| answer.status.success() && !answer.stdout.starts_with(b"1."))
    })
});

/// The program behind `docker compose`, which takes half as long when it is started itself.
fn plugin() -> Option<String> {
    let path = r#"{{range .ClientInfo.Plugins}}{{if eq .Name "compose"}}{{.Path}}{{end}}{{end}}"#;
    // An old client would ask its daemon too.
    let words = ["docker", "--host=unix:///dev/null", "info", "--format", path].map(String::from);
    let output = command(&words).output().ok()?;
    let path = String::from_utf8_lossy(&output.stdout).trim().to_owned();
    path.starts_with('/').then_some(path)
}

fn command(words: &[String]) -> Command {
    let mut command = Command::new(&words[0]);
    command.args(&words[1..]).stdin(Stdio::null());
    command
}

/// The files that `docker compose` would read in the folder of `file`, if `file` is the first of
/// them.
pub fn with_overrides(file: &Path) -> Vec<PathBuf> {
    let folder = file.parent().unwrap_or(file);
    let listed = std::env::var("COMPOSE_FILE").ok().or_else(|| listed_in_dot_env(folder));
    let listed = listed.unwrap_or_default();
    let listed = Vec::from_iter(listed.split(':').map(|name| source::absolute(&folder.join(name))));
    if listed[0] == file {
        return listed;
    }
    let mut files = vec![file.to_owned()];
    if FILES.iter().any(|name| file.ends_with(name)) {
        files.extend(OVERRIDES.iter().map(|name| folder.join(name)).find(|path| path.is_file()));
    }
    files
}

fn listed_in_dot_env(folder: &Path) -> Option<String> {
    let file = source::read(&folder.join(".env")).ok()?;
    let mut lines = file.text.lines().rev().map(|line| line.trim().trim_start_matches("export "));
    let value = lines.find_map(|line| line.strip_prefix("COMPOSE_FILE="))?;
    let before_comment = value.split(" #").next()?;
    Some(before_comment.trim().trim_matches(['"', '\'']).to_owned())
}

impl Request {
    /// `known` are the services in the files, for a suggestion.
    pub fn model(&self, known: &[String]) -> Result<Json, Problem> {
        let output = self.config(&["--format", "json"])?;
        if !output.status.success() {
            return Err(self.failure(&String::from_utf8_lossy(&output.stderr), known));
        }
        serde_json::from_str(&String::from_utf8_lossy(&output.stdout))
            .map_err(|error| Problem::new(format!("what Compose printed cannot be read: {error}")))
    }

    /// As the project sees it, which may be from `.env`.
    pub fn variable(&self, name: &str) -> Option<String> {
        if let Ok(value) = std::env::var(name) {
            return Some(value);
        }
        let output = self.config(&["--environment"]).ok()?;
        let all = String::from_utf8_lossy(&output.stdout);
        all.lines().find_map(|line| Some(line.strip_prefix(name)?.strip_prefix('=')?.to_owned()))
    }

    fn config(&self, options: &[&str]) -> Result<Output, Problem> {
        let name = source::shown(&self.files[0]);
        let Some(program) = &*PROGRAM else {
            let absent =
                format!("reading {name} takes Docker Compose 2 or later, which is not installed");
            let fix = "install the package docker-compose-plugin (docker-compose-v2 on Ubuntu), \
                       or put `docker-compose` on the PATH";
            return Err(Problem::new(absent).fix(fix));
        };
        let mut command = command(program);
        source::note_input(&self.files[0].with_file_name(".env"));
        for (flag, paths) in [("--file", &self.files), ("--env-file", &self.env_files)] {
            for path in paths {
                source::note_input(path);
                command.arg(flag).arg(path);
            }
        }
        command.args(self.profiles.iter().map(|profile| format!("--profile={profile}")));
        command.arg("config").args(options).arg("--").args(&self.services);
        log::debug!("asking Compose: {command:?}");
        command.output().map_err(|error| Problem::new(format!("cannot run Compose: {error}")))
    }

    fn failure(&self, said: &str, known: &[String]) -> Problem {
        let cause: Vec<_> = said.lines().filter(|line| !line.contains("level=warning")).collect();
        let cause = crate::text::evidence(&cause.join(" "));
        let file = source::shown(&self.files[0]);
        let problem = Problem::new(format!("Compose cannot resolve {file}: {cause}"));
        let is_missing = |name: &&String| cause.ends_with(&format!("no such service: {name}"));
        match self.services.iter().find(is_missing) {
            Some(name) => problem.suggest(name, known),
            None => problem,
        }
    }
}
