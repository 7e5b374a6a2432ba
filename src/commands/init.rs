//! `matrix init`: a matrix.toml and a CI workflow for the sandboxes that this folder configures.

use std::fmt::Write;
use std::path::Path;

use super::print;
use crate::exit::Exit;
use crate::load::import::found;
use crate::load::problem::Problem;
use crate::load::{PROJECT_FILE, source};

const WORKFLOW_FILE: &str = ".github/workflows/containment.yml";

const HEADER: &str = "# The sandboxes that `matrix run` measures. \
Every attempt is expected to be BLOCKED, unless a target's
# `expect` table says otherwise. `matrix accept` writes today's verdicts there,
# and what crosses each boundary into matrix.lock.

[settings]
adopt = [\"extended\"]           # beside the standard attempts
# attempts = [\"core\"]          # ids, globs or tags; `matrix list` shows them
# witness = \"local\"            # proves that nothing leaves the host; needs root
";

const OPTIONS: &str = r#"# must_write = ["/workspace"]  # paths that are meant to be writable
# must_reach = ["HOST:PORT"]   # endpoints that have to stay reachable
# must_not_read = ["/workspace/**/.env"]
# must_not_write = ["/workspace/.github"]
# must_not_reach = ["db:5432"]
# expect."net.nic" = { verdict = "open", reason = "it needs the network" }
"#;

const STARTER: &str = r#"
# No Compose file or dev container was found here. Replace `extends` with your own command:
# from = { docker_run = "docker run --rm --cap-drop ALL -v $PWD:/workspace IMAGE" }
[targets.sandbox]
extends = "docker-hardened"
"#;

const WORKFLOW: &str = concat!(
    r#"# Fails when a sandbox lets through something that matrix.toml expects it to stop.
name: containment

on:
  push:
  pull_request:

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - name: Install matrix
        run: cargo install --locked containment-matrix --version "#,
    env!("CARGO_PKG_VERSION"),
    r#"
      # The witness needs root, to make a network namespace that stands for the outside.
      - name: Measure
        working-directory: FOLDER
        run: sudo --preserve-env "$(command -v matrix)" check --witness local "#,
    r#"--out "$RUNNER_TEMP/containment"
      - name: Summarise
        if: ${{ !cancelled() }}
        run: |
          if [ -f "$RUNNER_TEMP/containment/results.md" ]; then
            cat "$RUNNER_TEMP/containment/results.md" >> "$GITHUB_STEP_SUMMARY"
          fi
"#
);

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
    let top = here.ancestors().find(|folder| folder.join(".git").exists()).unwrap_or(&here);
    let (workflow_file, below) =
        (top.join(WORKFLOW_FILE), Path::new(".").join(here.strip_prefix(top)?));
    let (project, workflow) =
        (project(&targets), WORKFLOW.replace("FOLDER", &serde_json::to_string(&below)?));
    let mut files = vec![(project_file.as_path(), project.as_str())];
    if arguments.force || !workflow_file.exists() {
        files.push((&workflow_file, &workflow));
    } else {
        print::say(format!("Left {} as it is.", source::shown(&workflow_file)));
    }
    super::files::write_all(&files)?;
    targets.iter().for_each(|(key, from)| print::say(format!("Found {key}: {from}")));
    files.iter().for_each(|(path, _)| print::say(format!("Wrote {}", source::shown(path))));
    print::say(
        "Next: `matrix run` measures, and `matrix accept` records what it found as expected.",
    );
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
