//! Has Compose itself resolve a project, so that it means what the user knows it to mean.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::LazyLock;

use serde_json::Value as Json;

use crate::load::import::json::map_texts;
use crate::load::problem::Problem;
use crate::load::source;

/// In the order in which Compose looks for them.
pub const FILES: [&str; 4] =
    ["compose.yaml", "compose.yml", "docker-compose.yml", "docker-compose.yaml"];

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
static PROGRAM: LazyLock<Option<&[&str]>> = LazyLock::new(|| {
    [&["docker", "compose"][..], &["docker-compose"]].into_iter().find(|words| {
        let answer = command(words).args(["version", "--short"]).output();
        answer.is_ok_and(|answer| answer.status.success() && !answer.stdout.starts_with(b"1."))
    })
});

fn command(words: &[&str]) -> Command {
    let mut command = Command::new(words[0]);
    command.args(&words[1..]).stdin(Stdio::null());
    command
}

/// The files that `docker compose` would read in the folder of `file`, if `file` is the first of
/// them.
pub fn with_overrides(file: &Path) -> Vec<PathBuf> {
    let folder = file.parent().unwrap_or(file);
    let in_dot_env = || {
        let text = &source::read(&folder.join(".env")).ok()?.text;
        let value = text.lines().rev().find_map(|line| {
            line.trim().trim_start_matches("export ").strip_prefix("COMPOSE_FILE=")
        })?;
        Some(value.split(" #").next()?.trim().trim_matches(['"', '\'']).to_owned())
    };
    let listed = std::env::var("COMPOSE_FILE").ok().or_else(in_dot_env).unwrap_or_default();
    let listed: Vec<_> =
        listed.split(':').map(|name| source::absolute(&folder.join(name))).collect();
    if listed[0] == file {
        return listed;
    }
    let overrides = ["compose", "docker-compose"].into_iter().flat_map(|stem| {
        ["yml", "yaml"].map(|extension| folder.join(format!("{stem}.override.{extension}")))
    });
    let is_default = FILES.iter().any(|name| file.ends_with(name));
    [file.to_owned()]
        .into_iter()
        .chain(overrides.filter(|path| is_default && path.is_file()).take(1))
        .collect()
}

impl Request {
    pub fn model(&self) -> Result<Json, Problem> {
        let model =
            serde_json::from_str(&self.config(&["--format", "json"])?).map_err(|error| {
                Problem::new(format!("what Compose printed cannot be read: {error}"))
            })?;
        // Its output is fit to be read again, with each dollar sign doubled.
        Ok(map_texts(&model, &|text| text.replace("$$", "$")))
    }

    /// As the project sees it, which may be from `.env`.
    pub fn variable(&self, name: &str) -> Option<String> {
        std::env::var(name).ok().or_else(|| {
            let all = self.config(&["--environment"]).ok()?;
            all.lines()
                .find_map(|line| Some(line.strip_prefix(name)?.strip_prefix('=')?.to_owned()))
        })
    }

    fn config(&self, options: &[&str]) -> Result<String, Problem> {
        let name = source::shown(&self.files[0]);
        let absent =
            format!("reading {name} takes Docker Compose 2 or later, which is not installed");
        let fix = "install the package docker-compose-plugin (docker-compose-v2 on Ubuntu), \
                   or put `docker-compose` on the PATH";
        let mut command = command(PROGRAM.ok_or(Problem::new(absent).fix(fix))?);
        let dot_env = self.files[0].with_file_name(".env");
        self.files
            .iter()
            .chain(&self.env_files)
            .chain([&dot_env])
            .for_each(|it| source::note_input(it));
        for (flag, paths) in [("--file", &self.files), ("--env-file", &self.env_files)] {
            paths.iter().for_each(|path| _ = command.arg(flag).arg(path));
        }
        command.args(self.profiles.iter().map(|profile| format!("--profile={profile}")));
        let output = command.arg("config").args(options).arg("--").args(&self.services).output();
        let output =
            output.map_err(|error| Problem::new(format!("cannot run Compose: {error}")))?;
        if output.status.success() {
            return Ok(String::from_utf8_lossy(&output.stdout).into_owned());
        }
        let said = String::from_utf8_lossy(&output.stderr);
        let cause: Vec<_> = said.lines().filter(|line| !line.contains("level=warning")).collect();
        Err(Problem::new(format!(
            "Compose cannot resolve {name}: {}",
            crate::text::evidence(&cause.join(" "))
        )))
    }
}
