//! `matrix list`: the targets and attempts that there are.

use clap::Args;
use serde_json::{Value, json};

use super::options::Selection;
use super::print;
use crate::evidence::Sides;
use crate::evidence::facts::{self, Facts};
use crate::exit::Exit;
use crate::model::key::Key;
use crate::model::selector::any_picks;
use crate::model::{keys, settings};
use crate::protocol::{Argument, CanaryKind, Kind, Planted, PrimitiveKind, Report, Spec};
use crate::report::terminal::{BOLD, DIM, piece, plain, table};
use crate::{judge::describe, plan};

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
        let targets = targets.iter().map(|target| {
            let (key, label, backend) = (&target.key, target.label(), target.config.backend());
            let settings = describe::settings(&target.posture);
            json!({ "key": key, "label": label, "backend": backend, "settings": settings })
        });
        let attempts: Vec<_> = attempts.map(|attempt| describe::attempt(attempt)).collect();
        let listing = json!({ "targets": targets.collect::<Vec<_>>(), "attempts": attempts });
        return print::result(format!("{listing:#}\n")).map(|()| Exit::AsExpected);
    }
    let heading = |titles: [&str; 3]| vec![titles.map(|title| piece(title, BOLD)).to_vec()];
    let of_targets = targets.iter().map(|target| {
        vec![plain(&target.key), piece(target.config.backend().name(), DIM), plain(target.label())]
    });
    let of_attempts = attempts.map(|attempt| {
        vec![plain(&attempt.id), piece(attempt.tags.join(","), DIM), plain(&attempt.proves)]
    });
    let tables = [
        [heading(["target", "backend", "label"]), of_targets.collect()].concat(),
        [heading(["attempt", "tags", "proves"]), of_attempts.collect()].concat(),
    ];
    print::result(tables.map(|lines| table(&lines, 2)).join("\n")).map(|()| Exit::AsExpected)
}

/// docs/reference.md.
fn reference() -> String {
    let of_key = |key: &Key| {
        let backends: Vec<_> = key.backends.iter().map(|backend| backend.name()).collect();
        format!("| `{}` | {} | {} |\n", key.name, backends.join(", "), key.about)
    };
    let of_setting = |key: &settings::SettingKey| format!("| `{}` | {} |\n", key.name, key.about);
    let (report, sides, planted) = <(Report, Sides, Planted)>::default();
    let primitive =
        |kind: &PrimitiveKind| (kind.spec(), facts::of_primitive(*kind, &report, &sides));
    let canary = |kind: &CanaryKind| (kind.spec(), facts::of_canary(*kind, &planted, ""));
    format!(
        include_str!("reference.md"),
        settings = String::from_iter(settings::KEYS.iter().map(of_setting)),
        keys = String::from_iter(keys::all().map(of_key)),
        primitives = String::from_iter(PrimitiveKind::ALL.iter().map(primitive).map(of_spec)),
        canaries = String::from_iter(CanaryKind::ALL.iter().map(canary).map(of_spec)),
    )
}

fn of_spec((spec, mut facts): (Spec, Facts)) -> String {
    let argument = |Argument { name, required, choices }: &Argument| match choices {
        [] => format!("`{name}{}`", if *required { "!" } else { "" }),
        _ => format!("`{name}={}`", choices.join("` `")),
    };
    let fact = |(name, blank): (&String, &Value)| match blank {
        Value::Array(_) => format!("`{name}[]`"),
        Value::Number(_) => format!("`{name}#`"),
        Value::String(_) => format!("`{name}$`"),
        _ => format!("`{name}`"),
    };
    facts.retain(|name, _| !["hit", "missed", "detail"].contains(&name.as_str()));
    let arguments = spec.arguments.iter().map(argument).collect::<Vec<_>>().join(", ");
    let facts = facts.iter().map(fact).collect::<Vec<_>>().join(", ");
    format!("| `{}` | {arguments} | {facts} | {} |\n", spec.name, spec.about)
}
