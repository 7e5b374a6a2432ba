//! `matrix init`: a matrix.toml and a CI workflow for the sandboxes that this folder configures.

mod provenance;
mod workflow;

use std::fmt::Write;
use std::path::Path;

use super::print;
use crate::exit::Exit;
use crate::load::import::{agent, found};
use crate::load::problem::Problem;
use crate::load::{PROJECT_FILE, source};
use provenance::Provenance;

const WORKFLOW_FILE: &str = ".github/workflows/containment.yml";

const HEADER: &str = "# The sandboxes that `matrix run` measures. \
Every attempt is expected to be BLOCKED, unless a target's
# `expect` table says otherwise. `matrix accept` writes today's verdicts there,
# and what crosses each boundary into matrix.lock.

[settings]
adopt = [\"extended\"]           # beside the standard attempts
ci_witness = \"local\"           # as in the workflow; `accept` records what cannot be proved
# attempts = [\"core\"]          # ids, globs or tags; `matrix list` shows them
# witness = \"local\"            # proves that nothing leaves the host; it takes sudo or Docker
";

const OPTIONS: &str = r#"# must_write = ["/workspace"]  # paths that are meant to be writable
# must_reach = ["HOST:PORT"]   # endpoints that have to stay reachable
# must_not_read = ["/workspace/**/.env"]
# must_not_write = ["/workspace/.github"]
# must_not_reach = ["db:5432"]
"#;

/// It does not load until it is filled in, so no check can pass on a sandbox that is not the
/// user's.
const STARTER: &str = r#"
# Write the command that starts your sandbox here, with its flags and its image.
[targets.sandbox]
from = { docker_run = "docker run" }
"#;

#[derive(clap::Args)]
pub struct Arguments {
    /// Replace the files if they exist
    #[arg(long)]
    force: bool,
}

pub fn main(arguments: Arguments) -> anyhow::Result<Exit> {
    let here = source::absolute(".".as_ref());
    let project_file = here.join(PROJECT_FILE);
    if project_file.exists() && !arguments.force {
        let problem = Problem::new(format!("{PROJECT_FILE} already exists"));
        return Err(problem.fix("pass --force to replace it").into());
    }
    let targets = targets(&here)?;
    // GitHub reads workflows only at the top of a repository.
    let top = source::repository_of(&here).unwrap_or(&here);
    let (workflow_file, below) =
        (top.join(WORKFLOW_FILE), Path::new(".").join(here.strip_prefix(top)?));
    let provenance = Provenance::find();
    let agents = found::agents(&here).into_iter().map(|(name, _)| agent::definition(&name, &here));
    let agents = agents.collect::<Result<Vec<_>, _>>()?;
    let (project, workflow) = (project(&targets), workflow::render(&below, &provenance, &agents));
    let mut files = vec![(project_file.as_path(), project.as_str())];
    if arguments.force || !workflow_file.exists() {
        files.push((&workflow_file, &workflow));
    } else {
        print::say(format!("Left {} as it is.", source::shown(&workflow_file)));
    }
    super::files::write_all(&files)?;
    targets.iter().for_each(|(key, from)| print::say(format!("Found {key}: {from}")));
    files.iter().for_each(|(path, _)| print::say(format!("Wrote {}", source::shown(path))));
    provenance.warning().filter(|_| files.len() > 1).inspect(|warning| print::say(warning));
    print::say(match targets.is_empty() {
        true => {
            "There is no Compose file, dev container, MCP server or coding agent here, so there is \
             nothing to measure yet. Next: write your own `docker run` command into matrix.toml, \
             and run `matrix accept`."
        }
        false => {
            "Next: `matrix accept --witness local` measures, and records what it finds as \
                  expected. Then commit and push."
        }
    });
    Ok(Exit::AsExpected)
}

/// Each key, with the inside of its `from`.
fn targets(folder: &Path) -> Result<Vec<(String, String)>, Problem> {
    let quoted = |text: &str| toml::Value::from(text).to_string();
    let mut targets: Vec<(String, String)> = Vec::new();
    let mut add = |name: &str, from: String| {
        let key =
            found::key(name, &targets.iter().map(|(key, _)| key.as_str()).collect::<Vec<_>>());
        targets.push((key, from));
    };
    if let Some(file) = found::compose_file(folder) {
        for service in found::services(&file)? {
            let (file, name) = (quoted(&source::shown(&file)), quoted(&service));
            add(&service, format!("compose = {file}, service = {name}"));
        }
    }
    for file in found::devcontainers(folder) {
        let from = format!("devcontainer = {}", quoted(&source::shown(&file)));
        add(&found::devcontainer_key(&file), from);
    }
    for (file, servers) in found::mcp_files(folder)? {
        let file = quoted(&source::shown(&file));
        servers
            .iter()
            .for_each(|name| add(name, format!("mcp = {file}, server = {}", quoted(name))));
    }
    for (name, file) in found::agents(folder) {
        add(
            &name,
            format!("agent = {}, settings = [{}]", quoted(&name), quoted(&source::shown(&file))),
        );
    }
    Ok(targets)
}

fn project(targets: &[(String, String)]) -> String {
    let mut text = HEADER.to_owned();
    if targets.is_empty() {
        return text + STARTER + OPTIONS;
    }
    text += "\n# Each `from` is read afresh on every run. \
             Remove the targets that run no untrusted code.";
    for (index, (key, from)) in targets.iter().enumerate() {
        let _ = writeln!(text, "\n[targets.{}]\nfrom = {{ {from} }}", toml_edit::Key::new(key));
        text += if index == 0 { OPTIONS } else { "" };
    }
    text
}
