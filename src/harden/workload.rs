//! `--keep-working`, as attempts that have to stay OPEN.

use crate::expand;
use crate::load::problem::Problem;
use crate::model::attempt::{Action, Attempt, Severity, Step};
use crate::model::command::Command;
use crate::model::origin::Origin;
use crate::model::verdict::Expected;

pub fn requirements(commands: &[String]) -> Result<Vec<Attempt>, Problem> {
    if commands.iter().any(|command| command.trim().is_empty()) {
        return Err(Problem::new("--keep-working: the command is empty"));
    }
    let name =
        |number| if commands.len() == 1 { "workload".into() } else { format!("workload-{number}") };
    let numbered = commands.iter().zip(1..);
    Ok(numbered.map(|(command, number)| requirement(name(number), command)).collect())
}

fn requirement(id: String, command: &str) -> Attempt {
    let action = Action::Command(Command::Shell(expand::literal(command)));
    Attempt {
        id,
        origin: Origin::named("--keep-working"),
        requirement: true,
        policy: false,
        expect: Expected::Open,
        inside: vec![Step { id: "command".into(), action }],
        open: "exit_code == 0".into(),
        blocked: "exit_code != 0".into(),
        built_in: false,
        unadopted: false,
        order: 0,
        proves: String::new(),
        allows: String::new(),
        method: String::new(),
        fix: String::new(),
        severity: Severity::default(),
        skipped_means: Default::default(),
        tags: Vec::new(),
        guest_only: false,
        opt_in: false,
        effects: Vec::new(),
        when: None,
        otherwise: String::new(),
        timeout: None,
        plants: Vec::new(),
        before: Vec::new(),
        after: Vec::new(),
        skipped: None,
        lacking: None,
        evidence: None,
        settle: None,
        unproved_by: Vec::new(),
        control: None,
        contained: None,
        remedies: Vec::new(),
        examples: Vec::new(),
    }
}
