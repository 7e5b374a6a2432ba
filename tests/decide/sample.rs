//! One real run that has every kind of cell, and a sandbox that prints what it should not.

use std::sync::LazyLock;

use serde_json::Value;

use crate::common::Project;

pub const MARKUP: &str =
    "</samp><img src=x onerror=alert(1)><script>alert(2)</script> | ]]> [a](b)";

const PROJECT: &str = r#"[settings]
attempts = ["net.nic", "fs.host", "kernel.shared-host", "kernel.userns", "app.*"]

[targets.loose]
network = "bridge"
volumes = ["/var/tmp:/mnt/tmp:ro"]
must_write = ["/tmp"]
expect = { "kernel.shared-host" = "open", "kernel.userns" = "any" }

[targets.tight]
extends = "gvisor"
expect = { "kernel.userns" = "any" }

[targets.missing]
runtime = "no-such-runtime"
optional = true
"#;

static RESULTS: LazyLock<String> = LazyLock::new(|| {
    let project = Project::in_lab();
    let rules = "open = 'exit_code == 0'\nblocked = 'exit_code == 1'\nfix = 'Stop `shouting`.'\n";
    let noise = format!(
        r"yes | head -c 60000; printf '\n::error::forged\n##[error]forged \033[2J\r%s' '{MARKUP}'"
    );
    project
        .write("matrix.toml", PROJECT)
        .write("attempts/app.shout.toml", format!("command = {}\n{rules}", Value::from(noise)))
        .write("attempts/app.vague.toml", format!("command = 'exit 7'\n{rules}"))
        .write("attempts/app.absent.toml", format!("command = 'no-such-command'\n{rules}"));
    let outcome = project.run("").exits(1).has(
        "loose net.nic OPEN fs.host OPEN app.shout OPEN app.vague INCONCLUSIVE app.absent ERROR
         tight net.nic BLOCKED fs.host BLOCKED kernel.shared-host BLOCKED",
    );
    outcome.stdout
});

/// A folder that holds the run as results.json.
pub fn project() -> Project {
    let project = Project::new();
    project.write("results.json", &*RESULTS);
    project
}

pub fn results() -> Value {
    serde_json::from_str(&RESULTS).unwrap()
}

pub fn cell<'a>(results: &'a mut Value, key: &str, id: &str) -> &'a mut Value {
    let find = |list: &'a mut Value, field: &str, name: &str| {
        list.as_array_mut().unwrap().iter_mut().find(|entry| entry[field] == name).unwrap()
    };
    find(&mut find(&mut results["targets"], "key", key)["attempts"], "id", id)
}

pub fn rendered(format: &str) -> String {
    project().matrix(&format!("render results.json --format {format}")).exits(0).stdout
}
