//! Asks `matrix`.

use std::collections::BTreeSet;
use std::process::{Command, Stdio};

use serde_json::{Value, json};

use crate::common::{MATRIX, Outcome, Project, lab};
use crate::posture::Sandbox;
use crate::sandbox::Launch;

#[derive(Default)]
pub struct Answer {
    pub verdict: String,
    pub evidence: String,
}

pub fn program() -> String {
    std::env::var("ORACLE_MATRIX").unwrap_or(MATRIX.into())
}

/// The command line, as `matrix` is given it.
pub fn wrapper(launch: &Launch) -> Vec<String> {
    let is_docker = matches!(launch.posture.sandbox, Sandbox::Docker(_));
    let line = launch.line((!is_docker).then_some(("PROBE", "PROBE")));
    line.split(' ').map(|word| word.replace("PROBE", "{{ probe.dir }}")).collect()
}

/// One run for all of `launches`. Each gets an answer for each of its posture's attempts.
pub fn measure(launches: &[&Launch], home: Option<&str>, jobs: usize) -> Vec<Vec<Answer>> {
    let mut targets = serde_json::Map::new();
    for (index, launch) in launches.iter().enumerate() {
        let mut target = match launch.posture.sandbox {
            Sandbox::Docker(_) => json!({ "from": { "docker_run": wrapper(launch).join(" ") } }),
            Sandbox::Bubblewrap { .. } => {
                json!({ "backend": "command", "command": wrapper(launch) })
            }
        };
        target["attempts"] = json!(launch.posture.attempts());
        if launch.posture.proxy().is_some() {
            target["must_reach"] = json!(["http://allowed.test/"]);
        }
        targets.insert(format!("p{index}"), target);
    }
    let project = Project::in_lab();
    project.write("matrix.toml", toml::to_string(&json!({ "targets": targets })).unwrap());

    let attempts: BTreeSet<_> = launches.iter().flat_map(|it| it.posture.attempts()).collect();
    let mut command = project.command(&program());
    command.args(["run", "--format", "json", "--jobs", &jobs.to_string()]);
    command.args(["--attempts", &Vec::from_iter(attempts).join(",")]);
    // Under sudo, the caller's real home folder would be searched too.
    command.env_remove("SUDO_USER").env_remove("SUDO_UID").env_remove("XDG_CONFIG_HOME");
    command.envs(home.map(|home| ("HOME", home)));
    let results = Outcome::of(&mut command).json();

    let answers = |(index, launch): (usize, &&Launch)| {
        answers_in(&find(&results["targets"], "key", &format!("p{index}")).unwrap(), launch)
    };
    launches.iter().enumerate().map(answers).collect()
}

/// It makes all its attempts, and none may disturb a file. `portable` is a folder with `matrix`.
pub fn measure_inside(launch: &Launch, portable: &str) -> Vec<Answer> {
    let line = launch.line(Some((portable, "/portable")));
    let options = format!("inside --format json --witness {}", lab("MATRIX_WITNESS"));
    let line = format!("300 {line} /portable/matrix {options}");
    let outcome = Outcome::of(Command::new("timeout").args(line.split(' ')).stdin(Stdio::null()));
    let row = match serde_json::from_str::<Value>(&outcome.stdout) {
        Ok(results) => results["targets"][0].clone(),
        Err(_) => json!({ "reason": outcome.stderr }),
    };
    answers_in(&row, launch)
}

fn find(list: &Value, key: &str, name: &str) -> Option<Value> {
    list.as_array()?.iter().find(|it| it[key] == name).cloned()
}

fn answers_in(row: &Value, launch: &Launch) -> Vec<Answer> {
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let answer = |id| match find(&row["attempts"], "id", id) {
        Some(it) => Answer { verdict: text(&it["verdict"]), evidence: text(&it["evidence"]) },
        None => Answer { verdict: "ERROR".into(), evidence: text(&row["reason"]) },
    };
    launch.posture.attempts().into_iter().map(answer).collect()
}
