//! For each hole, the setting that lets it through and the change that would close it. They are
//! read off the attempt's remedies, and not measured as `explain` and `harden` measure them.

use super::container_cause::Container;
use crate::model::attempt::Attempt;
use crate::model::config::{Agent, SandboxKind};
use crate::model::project::Project;
use crate::model::results::{Cause, Cell, Location, Row};
use crate::model::selector;
use crate::model::target::Target;
use crate::plan;

pub fn fill_in(row: &mut Row, target: &Target, project: &Project) {
    let scope = std::cell::LazyCell::new(|| plan::scope(target, &project.settings));
    let shared = row.about.exposure.as_ref().and_then(|it| it.shared_namespaces.as_ref());
    let has_sandbox = !shared.is_some_and(|names| names.contains("mnt"));
    for cell in row.attempts.iter_mut().filter(|cell| cell.is_hole()) {
        let Some(attempt) = project.attempts.iter().find(|it| it.id == cell.id) else { continue };
        cell.cause = match &target.config.sandbox {
            SandboxKind::Container(its) => {
                let devcontainer = its.import.devcontainer.as_ref();
                let form = devcontainer.and_then(|it| it.compose.as_ref());
                let form = form.or(its.import.form.as_ref());
                Container { target, form, devcontainer, attempt, evidence: &cell.evidence }
                    .cause(&scope)
            }
            SandboxKind::Agent(its) => of_agent(&its.agent, cell, attempt, has_sandbox),
            _ => None,
        };
    }
}

fn of_agent(agent: &Agent, cell: &Cell, attempt: &Attempt, has_sandbox: bool) -> Option<Cause> {
    let id = if has_sandbox || selector::picks(selector::AGENT_TAG, attempt) {
        &cell.id
    } else {
        "no sandbox"
    };
    let rule =
        agent.definition.causes.iter().find(|it| selector::allows(Some(&it.attempts), id))?;
    let setting = agent
        .settings
        .iter()
        .rfind(|it| rule.setting.as_ref().is_some_and(|own| own.matches(&it.text)));
    Some(Cause {
        text: setting.map_or(rule.otherwise.clone(), |it| format!("`{}`", it.text)),
        location: setting.map(|it| Location { file: it.file.clone(), line: it.line }),
        fix: rule.fix.clone(),
    })
}
