//! `matrix diff`: which changes count as worse.

use serde_json::Value;

use crate::common::Outcome;
use crate::sample;

fn against(change: impl Fn(&mut Value)) -> Outcome {
    let (project, mut later) = (sample::project(), sample::results());
    change(&mut later);
    project.write("later/results.json", later.to_string()).matrix("diff results.json later")
}

#[test]
fn other_evidence_and_another_host_are_no_change() {
    let outcome = against(|later| {
        later["kernel"] = "Linux 1.0".into();
        sample::cell(later, "tight", "net.nic")["evidence"] = "other words".into();
    });
    outcome.exits(0).says("The hosts differ kernel:").says("→ Linux 1.0").says("No cell changed.");
}

#[test]
fn a_cell_that_is_no_longer_proved_is_worse() {
    let outcome = against(|later| {
        let cell = sample::cell(later, "tight", "net.nic");
        (cell["verdict"], cell["evidence"]) = ("INCONCLUSIVE".into(), "no list".into());
        sample::cell(later, "loose", "net.nic")["verdict"] = "BLOCKED".into();
    });
    outcome
        .exits(1)
        .says("worse: net.nic BLOCKED → INCONCLUSIVE old:")
        .says("new: no list")
        .says("better: net.nic OPEN → BLOCKED")
        .says("1 cell got worse, and 1 better.");
}

#[test]
fn a_target_that_is_gone_is_worse() {
    let outcome = against(|later| {
        later["targets"].as_array_mut().unwrap().retain(|row| row["key"] != "tight")
    });
    outcome.exits(1).says("→ absent").says("no longer proved");
}

#[test]
fn a_requirement_that_is_blocked_is_worse() {
    let outcome =
        against(|later| later["targets"][0]["requirements"][0]["verdict"] = "BLOCKED".into());
    outcome.exits(1).says("worse: must.write OPEN → BLOCKED");
}

#[test]
fn both_unreadable_files_are_named() {
    let project = crate::common::Project::new();
    let outcome = project.write("odd.json", "[]").matrix("diff odd.json none.json");
    outcome.exits(2).says("odd.json is not a results.json").says("cannot read none.json");
}
