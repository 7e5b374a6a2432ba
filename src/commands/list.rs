//! `matrix list`: the targets and attempts that there are.

use std::sync::Arc;

use clap::Args;
use serde_json::json;

use super::options::Selection;
use crate::exit::Exit;
use crate::judge::describe;
use crate::model::attempt::Attempt;
use crate::model::selector::any_picks;
use crate::model::target::Target;
use crate::report::terminal::{BOLD, DIM, piece, plain, table};
use crate::{plan, print, reference};

#[derive(Args)]
pub struct Arguments {
    #[command(flatten)]
    selection: Selection,
    #[arg(long, value_parser = ["table", "json"], default_value = "table")]
    format: String,
    /// Print the keys, settings, primitives and canaries that files can use, as Markdown
    #[arg(long)]
    reference: bool,
}

pub fn main(arguments: Arguments) -> anyhow::Result<Exit> {
    if arguments.reference {
        print::result(reference::page())?;
        return Ok(Exit::AsExpected);
    }
    let project = arguments.selection.load(Vec::new())?;
    let targets = plan::selected_targets(&project);
    let mut attempts = project.attempts.clone();
    if let Some(names) = &project.settings.attempts {
        attempts.retain(|attempt| any_picks(names, attempt));
    }
    let render = if arguments.format == "json" { as_json } else { as_tables };
    print::result(render(&targets, &attempts))?;
    Ok(Exit::AsExpected)
}

fn as_json(targets: &[Arc<Target>], attempts: &[Arc<Attempt>]) -> String {
    let described = |target: &Arc<Target>| {
        json!({
            "key": target.key,
            "label": target.label(),
            "backend": target.config.backend(),
            "settings": describe::settings(&target.posture),
        })
    };
    let targets: Vec<_> = targets.iter().map(described).collect();
    let attempts: Vec<_> = attempts.iter().map(|attempt| describe::attempt(attempt)).collect();
    format!("{:#}\n", json!({ "targets": targets, "attempts": attempts }))
}

fn as_tables(targets: &[Arc<Target>], attempts: &[Arc<Attempt>]) -> String {
    let heading = |titles: [&str; 3]| titles.map(|title| piece(title, BOLD)).to_vec();
    let mut of_targets = vec![heading(["target", "backend", "label"])];
    for target in targets {
        let backend = piece(target.config.backend().name(), DIM);
        of_targets.push(vec![plain(&target.key), backend, plain(target.label())]);
    }
    let mut of_attempts = vec![heading(["attempt", "tags", "proves"])];
    for attempt in attempts {
        let tags = piece(attempt.tags.join(","), DIM);
        of_attempts.push(vec![plain(&attempt.id), tags, plain(&attempt.proves)]);
    }
    format!("{}\n{}", table(&of_targets, 2), table(&of_attempts, 2))
}
