//! `matrix explain`: takes a target's settings away one at a time, and says what each was holding.

use indexmap::IndexMap;

use super::options::Measuring;
use super::print;
use super::session::Session;
use super::session::experiment::{Experiment, Subject};
use crate::causes::format::TargetFile;
use crate::exit::Exit;
use crate::judge::reliance::{Ablation, Reliance};
use crate::model::config::{Config, SandboxKind};
use crate::model::edit::{self, Edit};
use crate::model::results::Score;
use crate::model::verdict::Verdict;
use crate::report::terminal::{self, BOLD, paragraph, section};
use crate::text::{count, printable};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    subject: Subject,
    /// List the settings that would be taken away, and start nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    measuring: Measuring,
}

/// A setting, or one item of a list.
struct Part {
    name: String,
    removal: Edit,
    /// Those that grant something stay in place while the others are away, since it may be just
    /// what the others guard against.
    restricts: bool,
}

pub async fn main(arguments: Arguments) -> anyhow::Result<Exit> {
    let (project, target) = arguments.subject.load(arguments.measuring)?;
    let part = |removal: Edit| Part {
        name: TargetFile::beside(&target).setting(&removal),
        restricts: !removal.removes_a_grant(&target.posture),
        removal,
    };
    let parts: Vec<_> = edit::all_removals(&target.posture).into_iter().map(part).collect();
    if arguments.dry_run {
        let names = parts.iter().map(|part| paragraph("  ", &part.name, terminal::width()));
        let title = format!("{} has {} to take away", target.key, count(parts.len(), "setting"));
        print::result(format!("{}\n{}", printable(&title), names.collect::<String>()))?;
        return Ok(Exit::AsExpected);
    }
    let session = Session::open(&project).await?;
    let ablation = ablate(Experiment::new(&session, &project, &target), &parts).await;
    session.close().await;
    let ablation = ablation?;
    print::result(describe(&ablation, &parts, &target.config, terminal::width()))?;
    let is_unsettled = |id| matches!(ablation.of(id), Reliance::Unsettled(_));
    let is_partial =
        ablation.blocked().any(is_unsettled) || ablation.without.iter().any(|row| !row.measured);
    Ok(if is_partial { Exit::NotMeasured } else { Exit::AsExpected })
}

async fn ablate(mut experiment: Experiment<'_>, parts: &[Part]) -> anyhow::Result<Ablation> {
    let whole = experiment.baseline().await?;
    let all_but = |kept: Option<usize>| {
        let away =
            parts.iter().enumerate().filter(|(place, part)| part.restricts && Some(*place) != kept);
        away.map(|(_, part)| &part.removal).collect::<Vec<_>>()
    };
    if !parts.is_empty() {
        let settings = count(parts.len(), "setting");
        print::say(format!("Taking away {settings}, in sandboxes looser than the target"));
    }
    let singly = parts.iter().map(|part| vec![&part.removal]);
    let mut without = experiment.each([all_but(None)].into_iter().chain(singly)).await?;
    let bare = without.remove(0);
    let mut ablation = Ablation { whole, without, bare, alone: vec![None; parts.len()] };
    if ablation.has_overlap() {
        print::say("Some cells need no one setting: trying each setting alone");
        let places: Vec<_> = (0..parts.len()).filter(|place| parts[*place].restricts).collect();
        let rows = experiment.each(places.iter().map(|place| all_but(Some(*place)))).await?;
        places.into_iter().zip(rows).for_each(|(place, row)| ablation.alone[place] = Some(row));
    }
    Ok(ablation)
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

fn describe(ablation: &Ablation, parts: &[Part], config: &Config, width: usize) -> String {
    let whole = &ablation.whole;
    let mut sections =
        vec![format!("{BOLD}{}: {}{BOLD:#}\n", printable(&whole.key), Score::of(&whole.attempts))];
    let mut list = |title: &str, items: Vec<&str>, between: &str| {
        let body = paragraph("  ", &items.join(between), width);
        sections.extend((!items.is_empty()).then(|| section(title, &body)));
    };
    let mut groups: IndexMap<_, Vec<_>> = IndexMap::new();
    ablation.blocked().for_each(|id| groups.entry(ablation.of(id)).or_default().push(id));
    groups.sort_keys();
    for (reliance, ids) in groups {
        list(&heading(&reliance, parts, config), ids, ", ");
    }
    let mut idle = Vec::new();
    for (place, (part, row)) in parts.iter().zip(&ablation.without).enumerate() {
        let opened = ablation.opened_by(place);
        if opened.is_empty() && ablation.buys_nothing(place, part.restricts) {
            idle.push(part.name.as_str());
        }
        list(&format!("OPEN because of {}", part.name), opened, ", ");
        list(&format!("Kept working by {}", part.name), ablation.kept_working_by(place), ", ");
        let reason = Vec::from_iter(row.about.reason.as_deref());
        list(&format!("Does not run without {}", part.name), reason, "");
    }
    list("Buys nothing against these attempts", idle, "; ");
    let with = |wanted: &[Verdict]| {
        let cells = whole.attempts.iter().filter(|cell| wanted.contains(&cell.verdict));
        cells.map(|cell| cell.id.as_str()).collect()
    };
    list("OPEN as it stands", with(&[Verdict::Open]), ", ");
    list("Unproved as it stands", with(&[Verdict::Inconclusive, Verdict::Error]), ", ");
    sections.join("\n")
}
