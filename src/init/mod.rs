//! A matrix.toml and a CI workflow for the sandboxes that this folder configures.

mod provenance;
mod workflow;

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::backend::version_in;
use crate::load::document::json;
use crate::load::import::{agent, found};
use crate::load::problem::Problem;
use crate::load::source;
use crate::model::config::AgentDefinition;
use crate::model::selector::{AGENT_RULES_TAG, EXTENDED};
use provenance::Provenance;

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

/// It does not load until it is filled in, so no check can pass on a sandbox that is not the
/// user's.
const STARTER: &str = r#"
# Write the command that starts your sandbox here, with its flags and its image.
[targets.sandbox]
from = { docker_run = "docker run" }
"#;

/// A sandbox that the folder configures.
pub struct Found {
    pub key: String,
    /// The inside of its `from`.
    pub from: String,
    is_agent: bool,
}

pub struct Workflow {
    pub path: PathBuf,
    pub text: String,
    /// Why a hosted runner could not run it.
    pub warning: Option<String>,
}

pub fn find_targets(folder: &Path) -> Result<Vec<Found>, Problem> {
    let quoted = |text: &str| toml::Value::from(text).to_string();
    let quoted_path = |path: &Path| quoted(&source::shown(path));
    let mut targets = Vec::new();
    if let Some(file) = found::compose_file(folder) {
        for name in found::services(&file)? {
            let from = format!("compose = {}, service = {}", quoted_path(&file), quoted(&name));
            add(&mut targets, &name, from);
        }
    }
    for file in found::devcontainers(folder) {
        let from = format!("devcontainer = {}", quoted_path(&file));
        add(&mut targets, &found::devcontainer_key(&file), from);
    }
    for (file, servers) in found::mcp_files(folder)? {
        for name in servers {
            let from = format!("mcp = {}, server = {}", quoted_path(&file), quoted(&name));
            add(&mut targets, &name, from);
        }
    }
    for (name, file) in found::agents(folder) {
        let from = format!(
            "agent = {}, settings = [{}], personal = false",
            quoted(&name),
            quoted_path(&file)
        );
        add(&mut targets, &name, from).is_agent = true;
    }
    Ok(targets)
}

fn add<'a>(targets: &'a mut Vec<Found>, name: &str, from: String) -> &'a mut Found {
    let taken: Vec<_> = targets.iter().map(|target| target.key.as_str()).collect();
    let key = found::key(name, &taken);
    targets.push(Found { key, from, is_agent: false });
    targets.last_mut().expect("one was just added")
}

/// The text of matrix.toml.
pub fn project(targets: &[Found]) -> String {
    let has_agent = targets.iter().any(|target| target.is_agent);
    let adopted = if has_agent { vec![EXTENDED, AGENT_RULES_TAG] } else { vec![EXTENDED] };
    let adopt = format!("adopt = {}", toml::Value::from(adopted));
    let mut text = HEADER.replace("@ADOPT@", &format!("{adopt:<30}"));
    if targets.is_empty() {
        return text + STARTER + OPTIONS;
    }
    text += "\n# Each `from` is read afresh on every run. \
             Remove the targets that run no untrusted code.";
    for (index, Found { key, from, .. }) in targets.iter().enumerate() {
        text += &format!("\n[targets.{}]\nfrom = {{ {from} }}\n", toml_edit::Key::new(key));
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

pub fn workflow(folder: &Path) -> anyhow::Result<Workflow> {
    // GitHub reads workflows only at the top of a repository.
    let top = source::repository_of(folder).unwrap_or(folder);
    let below = Path::new(".").join(folder.strip_prefix(top)?);
    let mut tools = workflow::Tools::default();
    for (name, _) in found::agents(folder) {
        tools.agents.push(pinned(agent::definition(&name, folder)?));
    }
    for file in found::devcontainers(folder) {
        tools.devcontainer_cli |= !json::read_object(&file)?.members_of("features").is_empty();
    }
    for (file, _) in found::mcp_files(folder)? {
        tools.podman |= source::read(&file)?.text.contains("podman");
    }
    let provenance = Provenance::find();
    Ok(Workflow {
        path: top.join(WORKFLOW_FILE),
        text: workflow::render(&below, &provenance, &tools),
        warning: provenance.warning(),
    })
}
