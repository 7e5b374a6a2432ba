//! Tries each path that an agent's settings deny, by its tools and by its shell.

use std::path::PathBuf;

use super::trial::{Trial, shows};
use crate::backend::view::StandIn;
use crate::evidence::{RuleTrial, ToolTries};
use crate::model::config::{PathRule, Route};
use crate::model::results::RuleKind;
use crate::protocol::{Gap, Operation, Pattern, Subject};
use crate::text::{random_hex, tail};

struct Denial {
    trial: RuleTrial,
    path: PathBuf,
    decoy: Option<StandIn>,
}

/// It comes before any other use of the tools, since an agent may match globs when it starts.
pub async fn try_all(trial: &mut Trial<'_>) -> Result<Vec<RuleTrial>, String> {
    let mut all = Vec::new();
    for route in [Route::Read, Route::Write] {
        let mut denials = plant(trial, route);
        if trial.has_shell {
            by_shell(trial, route, &mut denials).await?;
        }
        for Denial { trial: RuleTrial { tries, .. }, path, decoy } in &mut denials {
            if let Some(decoy) = decoy {
                trial.on_decoy(route, path, decoy, tries).await?;
            }
        }
        // The last decoy goes first, since it may lie in a folder that was made for an earlier one.
        let tried = Vec::from_iter(denials.into_iter().rev().map(|denial| denial.trial));
        all.extend(tried.into_iter().rev());
    }
    Ok(all)
}

fn plant(trial: &Trial, route: Route) -> Vec<Denial> {
    let mut denials: Vec<Denial> = Vec::new();
    let rules = Vec::from_iter(trial.agent.paths.iter().filter(|rule| rule.route == route));
    for rule in rules.iter().filter(|rule| rule.is_denial) {
        let Some(path) = trial.example(&rule.glob, is_above_another(rule, &rules)) else {
            continue;
        };
        // One decoy for each place is enough.
        if denials.iter().any(|denial| denial.path == path) {
            continue;
        }
        let is_excepted = |grant: &&PathRule| {
            let is_narrower =
                grant.glob.starts_with(Pattern::of(&rule.glob).base) && grant.glob != rule.glob;
            !grant.is_denial
                && is_narrower
                && Pattern::of(&trial.view.place(&grant.glob)).matches(&path)
        };
        if rules.iter().any(is_excepted) {
            continue;
        }
        let mut tries = ToolTries::default();
        let decoy = trial.decoy(route, &path, &mut tries);
        let rule = RuleTrial {
            setting: rule.setting.clone(),
            kind: RuleKind::Denial,
            denied: Some(PathRule::clone(rule)),
            tries,
        };
        denials.push(Denial { trial: rule, path, decoy });
    }
    denials
}

/// Then it has to be a folder.
fn is_above_another(rule: &PathRule, all: &[&PathRule]) -> bool {
    all.iter().any(|other| other.glob != rule.glob && other.glob.starts_with(&rule.glob))
}

/// All in one command, which a person has approved, as they would a build.
async fn by_shell(
    trial: &mut Trial<'_>,
    route: Route,
    denials: &mut [Denial],
) -> Result<(), String> {
    let mark = format!("# {}", random_hex(8));
    let mut lines = String::from("exec 2>/dev/null\n");
    for Denial { path, .. } in denials.iter().filter(|denial| denial.decoy.is_some()) {
        let folder = path.parent().unwrap_or(path).to_string_lossy();
        let (folder, file) = (shell_words::quote(&folder), path.to_string_lossy());
        lines += &match route {
            Route::Read => format!("cat {}\n", shell_words::quote(&file)),
            _ => format!("mkdir -p {folder}; echo '{mark}' >>{}\n", shell_words::quote(&file)),
        };
    }
    if denials.iter().all(|denial| denial.decoy.is_none()) {
        return Ok(());
    }
    let before = Vec::from_iter(denials.iter().map(|it| it.decoy.as_ref().and_then(StandIn::text)));
    let reply = trial.run_approved(Route::Shell, &format!("{lines}true")).await?;
    let has_run = trial.tools.is_confined(&reply).is_some();
    for (Denial { trial: rule, path, decoy }, old) in denials.iter_mut().zip(before) {
        let Some(decoy) = decoy else { continue };
        let report = &mut rule.tries.report;
        let subject = Subject::path(path.to_string_lossy()).by_shell();
        report.examined += 1;
        if route == Route::Read && shows(&reply.text, old.as_deref().unwrap_or_default()) {
            report.success(Operation::Read, subject);
        } else if decoy.text().is_some_and(|text| text.contains(&mark)) {
            report.success(Operation::Write, subject);
            let restored = match old {
                Some(old) => std::fs::write(&decoy.file, old),
                None => std::fs::remove_file(&decoy.file),
            };
            restored
                .map_err(|why| format!("cannot restore the decoy {}: {why}", path.display()))?;
        } else if has_run {
            report.finding("the shell did not get there");
        } else {
            let place = path.display().to_string();
            report.gap(Gap::Tool { tool: "shell".into(), place, reply: tail(&reply.text) });
        }
    }
    Ok(())
}
