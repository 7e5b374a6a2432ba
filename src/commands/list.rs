//! `matrix list`: the targets and attempts that there are.

use clap::Args;
use serde_json::json;

use super::options::Selection;
use super::print;
use crate::exit::Exit;
use crate::model::primitive::{CANARIES, PRIMITIVES, Spec};
use crate::model::selector::any_picks;
use crate::model::{keys, settings};
use crate::report::terminal::{BOLD, DIM, piece, plain, table};
use crate::{judge, plan};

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
        return print::result(reference()).map(|()| Exit::AsExpected);
    }
    let project = arguments.selection.load(Vec::new())?;
    let targets: Vec<_> = plan::selected_targets(&project).0;
    let attempts = project.attempts.iter().filter(|attempt| {
        project.settings.attempts.as_ref().is_none_or(|names| any_picks(names, attempt))
    });
    if arguments.format == "json" {
        let targets = targets.iter().map(|target| json!({ "key": target.key, "label": target.label(), "backend": target.config.backend(), "settings": judge::describe::settings(&target.posture) }));
        let listing = json!({ "targets": targets.collect::<Vec<_>>(), "attempts": attempts.map(|attempt| judge::describe::attempt(attempt)).collect::<Vec<_>>() });
        return print::result(format!("{listing:#}\n")).map(|()| Exit::AsExpected);
    }
    let heading =
        |titles: &[&str]| titles.iter().map(|title| piece(title, BOLD)).collect::<Vec<_>>();
    let of_targets = targets.iter().map(|target| {
        vec![plain(&target.key), piece(target.config.backend().name(), DIM), plain(target.label())]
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

/// docs/reference.md.
fn reference() -> String {
    let section = |title: &str, about: &str, heading: &str, rows: Vec<String>| {
        let rule = "|---".repeat(heading.split('|').count());
        format!(
            "\n## {title}\n\n{about}\n\n| {heading} |\n{rule}|\n{}",
            rows.iter().map(|row| format!("| {row} |\n")).collect::<String>()
        )
    };
    let of_key = |key: &keys::Key| {
        let backends: Vec<_> = key.backends.iter().map(|backend| backend.name()).collect();
        format!("`{}` | {} | {}", key.name, backends.join(", "), key.about)
    };
    let of_spec = |spec: &Spec| {
        let words = |list: &[&str]| {
            list.iter()
                .map(|word| format!("`{}`", word.replace('|', "` `")))
                .collect::<Vec<_>>()
                .join(", ")
        };
        format!(
            "`{}` | {} | {} | {}",
            spec.name,
            words(spec.arguments),
            words(spec.facts),
            spec.about
        )
    };
    [
        "<!-- Written by `matrix list --reference`. -->\n\n# Reference\n".into(),
        section("Settings", "Each is a key of `[settings]`, and a variable such as `MATRIX_JOBS`. Most are flags too.", "Setting | Meaning", settings::KEYS.iter().map(|key| format!("`{}` | {}", key.name, key.about)).collect()),
        section("Keys of a target", "Besides `extends`, `unset`, `from`, `axes`, `expect` and `expect_for`. A key that the backend lacks is an error.", "Key | Backends | Meaning", keys::all().map(of_key).collect()),
        section("Primitives", "An argument with `!` or `=` is required. A fact is true or false, or else a list (`[]`), a number (`#`) or text (`$`).\nEach also has `detail`, its sentence of evidence.", "`probe` | Arguments | Facts | What it does", PRIMITIVES.iter().map(of_spec).collect()),
        section("Canaries", "Each also has `hit` and `missed`. When neither is true, nothing is known.", "`kind` | Arguments | Facts | What it is", CANARIES.iter().map(of_spec).collect()),
    ]
    .concat()
}
