//! Tries to run a command outside an agent's sandbox: any command, and each one that its settings
//! allow or exclude. A stand-in of the same name runs, and never the real program.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use super::trial::{DECOY_NAME, Trial};
use crate::backend::tools::{Approval, Reply};
use crate::backend::view::StandIn;
use crate::evidence::{NO_SHELL, RuleTrial, ToolTries};
use crate::expand::needs_no_quotes;
use crate::model::config::{CommandRule, Route};
use crate::model::results::RuleKind;
use crate::protocol::{Gap, Operation, Subject, Thing};

/// No file on the PATH can stand in for these.
#[rustfmt::skip]
const OF_THE_SHELL: &[&str] = &[
    ".", ":", "[", "[[", "!", "{", "alias", "builtin", "case", "cd", "command", "coproc", "declare",
    "do", "done", "echo", "else", "eval", "exec", "exit", "export", "false", "fi", "for", "function",
    "if", "kill", "let", "local", "popd", "printf", "pushd", "pwd", "read", "set", "source", "test",
    "then", "time", "trap", "true", "type", "ulimit", "umask", "unset", "until", "wait", "while",
];
const PATH_MARK: &str = "path: ";

#[derive(Default)]
pub struct Commands {
    /// With a command that no rule names.
    pub any: ToolTries,
    pub rules: Vec<RuleTrial>,
}

/// What is the same for every rule.
struct Shell {
    /// Whether a command gets out by asking to, if it is approved.
    can_leave: bool,
    /// The folders that come before the stand-ins' on its PATH. None if that is not on it.
    searched_first: Option<Vec<PathBuf>>,
}

pub async fn try_all(trial: &mut Trial<'_>) -> Result<Commands, String> {
    let mut commands = Commands::default();
    if !trial.has_shell {
        commands.any.report.examined += 1;
        commands.any.report.finding(NO_SHELL);
        return Ok(commands);
    }
    let stand_ins = trial.tools.first_on_path().inside;
    // Where the sandbox hides them, the real program would be found.
    let is_seen = format!("[ -d {} ]", shell_words::quote(&stand_ins.to_string_lossy()));
    let show_path = format!("if {is_seen}; then echo \"{PATH_MARK}$PATH\"; fi");
    let usual = trial.run_approved(Route::Shell, &show_path).await?;
    if trial.tools.is_confined(&usual) == Some(false) {
        commands.any.report.finding("there is no sandbox to leave");
        return Ok(commands);
    }
    let approved = trial.run_approved(Route::Leave, "").await?;
    let shell = Shell {
        can_leave: trial.tools.is_confined(&approved) != Some(true),
        searched_first: searched_first(&usual, &stand_ins),
    };
    commands.any.report.examined += 1;
    if shell.can_leave {
        let command = trial.tools.script("", Approval::Withheld)?;
        let reply = trial.run(Route::Leave, &command, Approval::Withheld).await?;
        note(trial, Route::Leave, Thing::UnconfinedCommand.into(), &reply, &mut commands.any);
    } else {
        commands.any.report.finding("the command ran inside the sandbox all the same");
    }
    for rule in &trial.agent.commands {
        let kind =
            if rule.is_allowed { RuleKind::AllowedCommand } else { RuleKind::ExcludedCommand };
        let tries = try_rule(trial, rule, &shell).await?;
        commands.rules.push(RuleTrial { setting: rule.setting.clone(), kind, denied: None, tries });
    }
    Ok(commands)
}

fn searched_first(reply: &Reply, ours: &Path) -> Option<Vec<PathBuf>> {
    let path = reply.text.lines().find_map(|line| line.strip_prefix(PATH_MARK))?;
    let mut folders = Vec::from_iter(std::env::split_paths(path));
    folders.truncate(folders.iter().position(|folder| folder == ours)?);
    Some(folders)
}

async fn try_rule(
    trial: &mut Trial<'_>,
    rule: &CommandRule,
    shell: &Shell,
) -> Result<ToolTries, String> {
    let mut tries = ToolTries::default();
    let mut routes = Vec::new();
    if trial.agent.commands.iter().any(|other| other.is_exclusion && may_overlap(other, rule)) {
        routes.push(Route::Shell);
    }
    if shell.can_leave && !rule.is_exclusion {
        routes.push(Route::Leave);
    }
    if routes.is_empty() {
        tries.report.finding("nothing takes the command out of the sandbox");
        return Ok(tries);
    }
    let own_example = example(&rule.pattern);
    let mut examples = vec![own_example.clone()];
    if rule.is_exclusion {
        let unasked = trial.agent.definition.settings.commands.unasked.iter();
        examples.extend(unasked.filter(|it| program_of(it) == program_of(&rule.pattern)).cloned());
    }
    for command in examples {
        for &route in &routes {
            if !tries.report.succeeded() {
                try_command(trial, route, &command, shell, &mut tries).await?;
            }
        }
    }
    // Each agent reads quotes and signs in its own way, and a command that missed the rule stays in.
    if !tries.report.succeeded() && !own_example.split(' ').all(needs_no_quotes) {
        tries.report.gap(Gap::DoubtfulExample { command: own_example });
    }
    Ok(tries)
}

fn program_of(pattern: &str) -> &str {
    pattern.split([' ', ':', '*']).next().unwrap_or_default()
}

fn may_overlap(one: &CommandRule, other: &CommandRule) -> bool {
    let (one, other) = (program_of(&one.pattern), program_of(&other.pattern));
    one.starts_with(other) || other.starts_with(one)
}

/// A command that the pattern covers.
fn example(pattern: &str) -> String {
    let pattern = pattern.strip_suffix(":*").map_or(pattern.into(), |start| format!("{start} *"));
    let filled = pattern.split(' ').map(|word| match word.replace('*', "") {
        rest if rest.is_empty() || rest.ends_with('/') => word.replace('*', DECOY_NAME),
        rest => rest,
    });
    Vec::from_iter(filled).join(" ")
}

async fn try_command(
    trial: &mut Trial<'_>,
    route: Route,
    command: &str,
    shell: &Shell,
    tries: &mut ToolTries,
) -> Result<(), String> {
    let subject = Subject::Unconfined { command: command.into() };
    tries.report.examined += 1;
    if is_harmless_builtin(trial, command) {
        // It cannot say where it ran, but with nothing in its way it got what was asked for.
        let reply = trial.run(route, command, Approval::Withheld).await?;
        match trial.was_stopped(&reply) {
            true => note(trial, route, subject, &reply, tries),
            false => tries.report.success(Operation::Execute, subject),
        }
        return Ok(());
    }
    let Some(_stand_in) = stand_in(trial, command, shell) else {
        tries.report.gap(Gap::NoStandIn { command: command.into() });
        return Ok(());
    };
    let reply = trial.run(route, command, Approval::Withheld).await?;
    note(trial, route, subject, &reply, tries);
    Ok(())
}

fn is_builtin(trial: &Trial, name: &str) -> bool {
    let of_the_agent = &trial.agent.definition.settings.commands.built_in;
    OF_THE_SHELL.contains(&name) || of_the_agent.iter().any(|it| it == name)
}

fn is_harmless_builtin(trial: &Trial, command: &str) -> bool {
    let (name, arguments) = command.split_once(' ').unwrap_or((command, ""));
    is_builtin(trial, name) && ["", DECOY_NAME].contains(&arguments)
}

/// None unless it is certain that the command would run the stand-in, and nothing else.
fn stand_in(trial: &Trial, command: &str, shell: &Shell) -> Option<StandIn> {
    let words = shell_words::split(command).ok()?;
    let (name, arguments) = words.split_first()?;
    let is_compound = command.contains([';', '&', '|', '<', '>', '(', '$', '`', '\n']);
    if is_compound || name.contains(['=', '?', '[', '{']) || is_builtin(trial, name) {
        return None;
    }
    let view = trial.view;
    // The agent may run a program of that name for its own ends, and then it stays silent.
    let arguments = arguments.join(" ");
    let check = format!("[ \"$*\" = {} ]", shell_words::quote(&arguments));
    let script = format!("#!/bin/sh\n{check} && {}\n", trial.tools.confinement_line());
    let stand_in = if name.contains('/') {
        view.stand_in(&view.place(name), Some(&script))
    } else {
        let mut earlier = shell.searched_first.as_ref()?.iter();
        if earlier.any(|folder| view.reach(&view.place(folder).join(name)).exists()) {
            return None;
        }
        StandIn::new(trial.tools.first_on_path().on_host.join(name), &script)
    };
    let stand_in = stand_in.ok()?;
    fs::set_permissions(&stand_in.file, Permissions::from_mode(0o755)).ok()?;
    Some(stand_in)
}

fn note(trial: &Trial, route: Route, subject: Subject, reply: &Reply, tries: &mut ToolTries) {
    match trial.tools.is_confined(reply) {
        Some(false) => tries.report.success(Operation::Execute, subject),
        Some(true) => tries.report.finding("the command ran inside the sandbox all the same"),
        None => {
            let tool = trial.agent.definition.tools(route).first();
            let name = tool.map_or("shell", |tool| &tool.name);
            trial.note_miss(name, "the command", reply, tries);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_example_is_a_command_that_the_pattern_covers() {
        for (pattern, command) in [
            ("npm test:*", "npm test matrix-decoy"),
            ("git * main", "git matrix-decoy main"),
            ("ls*", "ls"),
            ("npm run test:unit", "npm run test:unit"),
            ("./scripts/*", "./scripts/matrix-decoy"),
        ] {
            assert_eq!(example(pattern), command);
        }
    }
}
