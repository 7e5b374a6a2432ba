//! A matrix.toml and a CI workflow for the sandboxes that this folder configures.

mod provenance;
pub mod targets;
mod workflow;

use std::path::{Path, PathBuf};
use std::process::Command;

use indexmap::IndexSet;

use crate::backend::version_in;
use crate::load::document::json;
use crate::load::import::agent;
use crate::load::import::found::{Found, Kind};
use crate::load::source;
use crate::model::config::AgentDefinition;
use crate::model::selector::{AGENT_RULES_TAG, EXTENDED};
use provenance::Provenance;
use targets::NewTarget;

const WORKFLOW_FILE: &str = ".github/workflows/containment.yml";

const HEADER: &str = "# The sandboxes that `matrix run` measures. \
Every attempt is expected to be BLOCKED, unless a target's
# `expect` table says otherwise. `matrix accept` writes today's verdicts there,
# and what crosses each boundary into matrix.lock.

[settings]
@ADOPT@ # beside the standard attempts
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

const WITHIN: &str =
    "# within = \"house\"             # a target of yours, than which no row may be looser\n";

/// It does not load until it is filled in, so no check can pass on a sandbox that is not the
/// user's.
const STARTER: &str = r#"
# Write the command that starts your sandbox here, with its flags and its image.
[targets.sandbox]
from = { docker_run = "docker run" }
"#;

pub struct Workflow {
    pub path: PathBuf,
    pub text: String,
    /// Why a hosted runner could not run it.
    pub warning: Option<String>,
}

/// The text of matrix.toml.
pub fn project(found: &[Found], targets: &[NewTarget]) -> String {
    let has_agent = found.iter().any(|it| matches!(it.kind, Kind::Agent(_)));
    let adopted = if has_agent { vec![EXTENDED, AGENT_RULES_TAG] } else { vec![EXTENDED] };
    let adopt = format!("adopt = {}", toml::Value::from(adopted));
    let mut text = HEADER.replace("@ADOPT@", &format!("{adopt:<30}"));
    if targets.is_empty() {
        return text + STARTER + OPTIONS;
    }
    text += "\n# Each `from` is read afresh on every run. \
             Remove the targets that run no untrusted code.";
    for (index, NewTarget { key, from, is_glob }) in targets.iter().enumerate() {
        text += &format!("\n[targets.{}]\nfrom = {{ {from} }}\n", toml_edit::Key::new(key));
        if *is_glob {
            text += WITHIN;
        }
        if index == 0 {
            text += OPTIONS;
        }
    }
    text
}

/// CI installs the version that is here, since that is the one which `accept` measures.
fn pinned(mut agent: AgentDefinition) -> AgentDefinition {
    if let Some(version) = installed_version(&agent.program)
        && let Some((package, _usual)) = agent.install.rsplit_once('@')
    {
        agent.install = format!("{package}@{}", shell_words::quote(&version));
    }
    agent
}

/// It is asked in an empty home folder, where it finds nothing to read or run.
fn installed_version(program: &str) -> Option<String> {
    let home = tempfile::tempdir().ok()?;
    let mut command = Command::new(program);
    command.arg("--version").env_clear().env("PATH", std::env::var_os("PATH")?);
    let said = command.env("HOME", home.path()).current_dir(home.path()).output().ok()?;
    version_in(&String::from_utf8_lossy(&said.stdout)).map(String::from)
}

pub fn workflow(folder: &Path, all: &[Found]) -> anyhow::Result<Workflow> {
    // GitHub reads workflows only at the top of a repository.
    let top = source::repository_of(folder).unwrap_or(folder);
    let below = Path::new(".").join(folder.strip_prefix(top)?);
    let mut tools = workflow::Tools::default();
    let mut agents = IndexSet::new();
    for Found { file, kind, .. } in all {
        match kind {
            Kind::Agent(name) => _ = agents.insert(name),
            Kind::Devcontainer => {
                let document = json::read_object(file);
                tools.devcontainer_cli |=
                    document.is_ok_and(|it| !it.members_of("features").is_empty());
            }
            Kind::Mcp => {
                tools.podman |= source::read(file).is_ok_and(|it| it.text.contains("podman"))
            }
            Kind::Compose | Kind::Manifest => {}
        }
    }
    for name in agents {
        tools.agents.push(pinned(agent::definition(name, folder)?));
    }
    let provenance = Provenance::find();
    Ok(Workflow {
        path: top.join(WORKFLOW_FILE),
        text: workflow::render(&below, &provenance, &tools),
        warning: provenance.warning(),
    })
}
