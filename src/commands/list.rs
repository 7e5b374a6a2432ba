//! `matrix list`: the targets and attempts that there are.

use clap::Args;
use serde_json::json;

use super::options::Selection;
use super::print;
use crate::exit::Exit;
use crate::model::selector::any_picks;
use crate::report::terminal::{BOLD, DIM, piece, plain, table};
use crate::{judge, plan};

#[derive(Args)]
pub struct Arguments {
    #[command(flatten)]
    selection: Selection,
    #[arg(long, value_parser = ["table", "json"], default_value = "table")]
    format: String,
}

pub fn main(arguments: Arguments) -> anyhow::Result<Exit> {
    let project = arguments.selection.load(Vec::new())?;
    let targets: Vec<_> = plan::selected_targets(&project).0;
    let attempts = project.attempts.iter().filter(|attempt| {
        project.settings.attempts.as_ref().is_none_or(|names| any_picks(names, attempt))
    });
    if arguments.format == "json" {
        let targets = targets.iter().map(|target| json!({ "key": target.key, "label": target.label(), "backend": target.config.backend, "settings": judge::settings(&target.posture) }));
        let listing = json!({ "targets": targets.collect::<Vec<_>>(), "attempts": attempts.map(|attempt| judge::describe(attempt)).collect::<Vec<_>>() });
        return print::result(format!("{listing:#}\n")).map(|()| Exit::AsExpected);
    }
    let heading =
        |titles: &[&str]| titles.iter().map(|title| piece(title, BOLD)).collect::<Vec<_>>();
    let of_targets = targets.iter().map(|target| {
        vec![plain(&target.key), piece(target.config.backend.name(), DIM), plain(target.label())]
    });
    let of_attempts = attempts.map(|attempt| {
        vec![plain(&attempt.id), piece(attempt.tags.join(","), DIM), plain(&attempt.proves)]
    });
    let tables = [
        [heading(&["target", "backend", "label"])]
            .into_iter()
            .chain(of_targets)
            .collect::<Vec<_>>(),
        [heading(&["attempt", "tags", "proves"])].into_iter().chain(of_attempts).collect(),
    ];
    print::result(tables.map(|lines| table(&lines, 2)).join("\n")).map(|()| Exit::AsExpected)
}
