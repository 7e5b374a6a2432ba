//! What `explain` found, for a person.

use indexmap::IndexMap;

use super::Part;
use crate::judge::reliance::{Ablation, Reliance};
use crate::model::config::{Config, SandboxKind};
use crate::model::results::{Row, Score};
use crate::model::verdict::Verdict;
use crate::report::terminal::{BOLD, paragraph, section};
use crate::text::{count, printable};

/// For `--dry-run`.
pub fn preview(key: &str, parts: &[Part], width: usize) -> String {
    let title = format!("{key} has {} to take away", count(parts.len(), "setting"));
    let names: String = parts.iter().map(|part| paragraph("  ", &part.name, width)).collect();
    format!("{}\n{names}", printable(&title))
}

pub fn render(ablation: &Ablation, parts: &[Part], config: &Config, width: usize) -> String {
    let whole = &ablation.whole;
    let title =
        format!("{BOLD}{}: {}{BOLD:#}\n", printable(&whole.key), Score::of(&whole.attempts));
    let mut sections = Sections { all: vec![title], width };

    let mut by_reliance: IndexMap<_, Vec<_>> = IndexMap::new();
    for id in ablation.blocked() {
        by_reliance.entry(ablation.of(id)).or_default().push(id);
    }
    by_reliance.sort_keys();
    for (reliance, ids) in by_reliance {
        sections.add(&heading(&reliance, parts, config), &ids, ", ");
    }

    let mut idle = Vec::new();
    for (place, Part { name, restricts, .. }) in parts.iter().enumerate() {
        let opened = ablation.opened_by(place);
        if opened.is_empty() && ablation.buys_nothing(place, *restricts) {
            idle.push(name.as_str());
        }
        sections.add(&format!("OPEN because of {name}"), &opened, ", ");
        sections.add(&format!("Kept working by {name}"), &ablation.kept_working_by(place), ", ");
        if let Some(reason) = &ablation.without[place].about.reason {
            sections.add(&format!("Does not run without {name}"), &[reason], "");
        }
    }
    sections.add("Buys nothing against these attempts", &idle, "; ");
    sections.add("OPEN as it stands", &ids_with(whole, &[Verdict::Open]), ", ");
    let unproved = ids_with(whole, &[Verdict::Inconclusive, Verdict::Error]);
    sections.add("Unproved as it stands", &unproved, ", ");
    sections.all.join("\n")
}

struct Sections {
    all: Vec<String>,
    width: usize,
}

impl Sections {
    fn add(&mut self, title: &str, items: &[&str], between: &str) {
        if !items.is_empty() {
            self.all.push(section(title, &paragraph("  ", &items.join(between), self.width)));
        }
    }
}

fn ids_with<'a>(row: &'a Row, verdicts: &[Verdict]) -> Vec<&'a str> {
    let cells = row.attempts.iter().filter(|cell| verdicts.contains(&cell.verdict));
    cells.map(|cell| cell.id.as_str()).collect()
}

/// What is left to block a cell when every setting that restricts is gone.
fn remainder(config: &Config) -> &'static str {
    match &config.sandbox {
        SandboxKind::Pod(_) => "The cluster or the pod's template does it",
        // A folder that the user shares read-only is never made writable to find out.
        SandboxKind::Container(own) if own.volumes.iter().any(|volume| volume.read_only) => {
            "The runtime's defaults do it, or a mount's being read-only"
        }
        _ => "The runtime's defaults do it",
    }
}

fn heading(reliance: &Reliance, parts: &[Part], config: &Config) -> String {
    let names = |places: &[usize], between| {
        places.iter().map(|place| parts[*place].name.as_str()).collect::<Vec<_>>().join(between)
    };
    match reliance {
        Reliance::RestsOn(places) => format!("Rests on {}", names(places, " and on ")),
        Reliance::EachSuffices(places) => {
            format!("Each of these suffices: {}", names(places, "; "))
        }
        Reliance::Together => "Needs no one setting, but opens without them all".into(),
        Reliance::Defaults => remainder(config).into(),
        Reliance::Unsettled(places) if places.is_empty() => {
            "Unsettled: not proved with every setting taken away".into()
        }
        Reliance::Unsettled(places) => {
            format!("Unsettled: not proved without {}", names(places, ", or without "))
        }
    }
}
