//! `matrix init`: writes a matrix.toml and a CI workflow.

use crate::exit::Exit;
use crate::load::import::found::{Kind, Search};
use crate::load::problem::Problem;
use crate::load::{PROJECT_FILE, source};
use crate::protocol::some_of;
use crate::{files, init, print};

const NEXT: &str = "Next: `matrix accept --witness local` measures, and records what it finds as \
    expected. Then commit and push.";
const NEXT_WITH_NOTHING: &str = "There is no Compose file, dev container, MCP server, manifest or \
    coding agent here, so there is nothing to measure yet. Next: write your own `docker run` command \
    into matrix.toml, and run `matrix accept`.";
const NEEDS_CLUSTER: &str = "The targets from manifests start pods in the cluster of your current \
    context. The workflow has no cluster until you give it one.";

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
    let Search { found, unlisted } = init::targets::search(&here);
    // Such settings are often for an agent that runs in one of the containers.
    let (agents_below, found): (Vec<_>, Vec<_>) =
        found.into_iter().partition(|it| it.is_below && matches!(it.kind, Kind::Agent(_)));
    let targets = init::targets::of(&found)?;
    let workflow = init::workflow(&here, &found)?;
    let mut written = vec![(project_file, init::project(&found, &targets))];
    let mut warning = None;
    if arguments.force || !workflow.path.exists() {
        written.push((workflow.path, workflow.text));
        warning = workflow.warning;
    } else {
        print::say(format!("Left {} as it is.", source::shown(&workflow.path)));
    }
    files::write_all(&written)?;

    for target in &targets {
        print::say(format!("Found {}: {}", target.key, target.from));
    }
    if !agents_below.is_empty() {
        let files = Vec::from_iter(agents_below.iter().map(|it| source::shown(&it.file)));
        print::say(format!("Wrote no target for the agents' settings in {}.", some_of(&files)));
    }
    for folder in &unlisted {
        print::say(format!("Did not search {}, which cannot be listed.", source::shown(folder)));
    }
    for (path, _) in &written {
        print::say(format!("Wrote {}", source::shown(path)));
    }
    if let Some(warning) = warning {
        print::say(warning);
    }
    if found.iter().any(|it| it.kind == Kind::Manifest) {
        print::say(NEEDS_CLUSTER);
    }
    print::say(if targets.is_empty() { NEXT_WITH_NOTHING } else { NEXT });
    Ok(Exit::AsExpected)
}
