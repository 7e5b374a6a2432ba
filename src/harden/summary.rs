//! What `harden` found, for a person: each change and its effect, what stays open, and the
//! proposal.

use super::{Change, Effect, Finding};
use crate::judge::effect;
use crate::model::project::Project;
use crate::model::results::{Cell, Score};
use crate::model::target::Target;
use crate::model::verdict::{Expected, Verdict};
use crate::report::terminal::{paragraph, section};
use crate::report::verdict_text;
use crate::text::{count, printable};

struct Summary<'a> {
    finding: &'a Finding,
    target: &'a Target,
    project: &'a Project,
    width: usize,
}

pub fn render(finding: &Finding, target: &Target, project: &Project, width: usize) -> String {
    let summary = Summary { finding, target, project, width };
    let changes: String = finding.changes.iter().map(|change| summary.change(change)).collect();
    let mut open = String::new();
    let mut lost = String::new();
    let mut unproved = String::new();
    for (old, new) in effect::pairs(&finding.before, &finding.after) {
        match (old.verdict, new.verdict) {
            (_, Verdict::Blocked) => {}
            (Verdict::Blocked, _) => lost += &summary.cell(new),
            (_, Verdict::Inconclusive | Verdict::Error) => unproved += &summary.cell(new),
            _ if new.is_hole() => open += &summary.still_open(new),
            // A guest's kernel confines it, and something else would have closed it.
            (_, Verdict::Open)
                if finding.rejections.iter().any(|it| it.attempts.contains(&new.id)) =>
            {
                open += &summary.still_open(new)
            }
            _ => {}
        }
    }
    let proposal = finding
        .proposal
        .iter()
        .flat_map(|text| text.lines())
        .map(|line| printable(line) + "\n")
        .collect();

    let mut parts = vec![summary.opening()];
    for (title, body) in [
        ("Changes", changes),
        ("Still OPEN", open),
        ("No longer BLOCKED", lost),
        ("Unproved", unproved),
        ("Proposal", proposal),
    ] {
        if !body.is_empty() {
            parts.push(section(title, &body));
        }
    }
    parts.join("\n")
}

fn verb(effect: Effect) -> &'static str {
    match effect {
        Effect::Closes => "closes",
        Effect::LeavesNothingToTry => "leaves nothing to try for",
        Effect::ConfinesToGuest => "confines to the guest's kernel",
        Effect::Narrows => "narrows, and leaves OPEN,",
    }
}

impl Summary<'_> {
    fn opening(&self) -> String {
        let Finding { before, after, changes, postures, .. } = self.finding;
        let [was, now] = [before, after].map(|row| Score::of(&row.attempts));
        if changes.is_empty() {
            let why = if was.open == 0 {
                "No cell is OPEN."
            } else {
                "No change that was allowed closes a cell."
            };
            return section(&format!("{}: {was}", before.key), &paragraph("", why, self.width));
        }
        let mut notes =
            vec![format!("Measured with the changes, among {}.", count(*postures, "posture"))];
        let kept: Vec<_> = after.about.requirements.iter().map(|cell| cell.id.as_str()).collect();
        notes.push(match kept.as_slice() {
            [] => "No workload was tried: name one with --keep-working.".into(),
            kept => format!("Still working: {}.", kept.join(", ")),
        });
        let mut blocked = after.attempts.iter().filter(|cell| cell.verdict == Verdict::Blocked);
        if blocked.any(|cell| cell.expected == Expected::Open) {
            let advice = "run `matrix accept` afterwards";
            notes.push(format!("The target expects some of these cells to be OPEN: {advice}."));
        }
        let title =
            format!("{}: {was} → {now}, with {}", before.key, count(changes.len(), "change"));
        section(&title, &paragraph("", &notes.join(" "), self.width))
    }

    fn change(&self, change: &Change) -> String {
        let mut text = paragraph("  ", &change.instruction, self.width);
        if let Some(why) = &change.otherwise {
            return text + &paragraph("    without it, ", why, self.width);
        }
        for (effect, ids) in &change.effects {
            text +=
                &paragraph("    ", &format!("{} {}", verb(*effect), ids.join(", ")), self.width);
        }
        if let Some(what) = &change.breaks {
            text += &paragraph("    breaks: ", what, self.width);
        }
        text
    }

    fn cell(&self, cell: &Cell) -> String {
        let heading = format!("  {} ", printable(&cell.id));
        paragraph(&heading, &format!("is {}: {}", verdict_text(cell), cell.evidence), self.width)
    }

    fn still_open(&self, cell: &Cell) -> String {
        let mut reasons = String::new();
        for rejection in
            self.finding.rejections.iter().filter(|rejection| rejection.attempts.contains(&cell.id))
        {
            let told = format!("{}, since {}", rejection.instructions.join(" and "), rejection.why);
            reasons += &paragraph("    rejected: ", &told, self.width);
        }
        let attempt = self.project.attempts.iter().find(|attempt| attempt.id == cell.id);
        let is_of_an_agent = self.target.config.agent().is_some();
        if cell.cause.is_some() || cell.unfixable || is_of_an_agent {
            if let Some(cause) = cell.cause.as_ref().filter(|_| reasons.is_empty()) {
                reasons += &paragraph("    why:      ", &cause.text, self.width);
                if !cell.unfixable && !cause.fix.is_empty() {
                    reasons += &paragraph("    fix:      ", &cause.fix, self.width);
                }
            }
            if cell.unfixable && reasons.is_empty() {
                reasons += &paragraph("    why:      ", "no setting closes it", self.width);
            }
        } else if let Some(attempt) = attempt
            && reasons.is_empty()
        {
            let why = if attempt.remedies.is_empty() {
                "its file names no remedy"
            } else {
                "none of its remedies closes it here"
            };
            reasons += &paragraph("    why:      ", why, self.width);
            if !attempt.fix.is_empty() {
                reasons += &paragraph("    fix:      ", &attempt.fix, self.width);
            }
        }
        self.cell(cell) + &reasons
    }
}
