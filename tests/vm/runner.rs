//! Runs the commands of the workflow that `init` wrote.

use serde_json::Value;

use crate::common::Outcome;
use crate::guest::Guest;

/// In a fresh clone, as a runner would, and with no `matrix` but the one that the workflow installs.
pub fn push(guest: &Guest, before: &str) -> Outcome {
    let workflow = guest.shell("cat .github/workflows/containment.yml").exits(0).stdout;
    let workflow: Value = serde_saphyr::from_str(&workflow).unwrap();
    let steps = workflow["jobs"]["check"]["steps"].as_array().unwrap().iter();
    let step = |run: &str| {
        let path = r#"PATH=$(paste -sd: "$GITHUB_PATH"):/usr/bin"#;
        format!("{path} bash -e -c {} || status=$?\n", shell_words::quote(run))
    };
    let steps: String = steps.filter_map(|step| step["run"].as_str()).map(step).collect();
    guest.shell(&format!(
        r#"git add -A; git -c user.name=test -c user.email=test@example.test commit -qm next --allow-empty
        export RUNNER_TEMP=$(mktemp -d ~/runner-XXXX); export HOME=$RUNNER_TEMP/home; mkdir $HOME
        export GITHUB_PATH=$RUNNER_TEMP/path GITHUB_STEP_SUMMARY=$RUNNER_TEMP/summary
        echo /none >$GITHUB_PATH; git clone -q . $HOME/checkout; cd $HOME/checkout; status=0
        {before}
        {steps} cat $GITHUB_STEP_SUMMARY; exit $status"#
    ))
}
