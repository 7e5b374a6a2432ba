//! Runs the step of action.yml as a runner would.

use serde_json::Value;

use crate::common::{MATRIX, Outcome, Project, REPOSITORY};

/// `given` are inputs, over the action's defaults.
fn run_action(project: &Project, given: &[(&str, &str)]) -> Outcome {
    let action: Value = serde_saphyr::from_str(include_str!("../../action.yml")).unwrap();
    let steps = action["runs"]["steps"].as_array().unwrap();
    let step = steps.iter().find(|step| step["id"] == "check").unwrap();
    let mut command = project.command("bash");
    command.args(["-eo", "pipefail", "-c", step["run"].as_str().unwrap()]);
    let variables = step["env"].as_object().unwrap();
    for (variable, expression) in variables.iter().filter(|(name, _)| name.starts_with("INPUT_")) {
        let input =
            expression.as_str().unwrap().trim_start_matches("${{ inputs.").trim_end_matches(" }}");
        let value = given
            .iter()
            .chain(&[("binary", MATRIX)])
            .find(|(name, _)| *name == input)
            .map(|(_, value)| *value);
        command.env(variable, value.or(action["inputs"][input]["default"].as_str()).unwrap());
    }
    project.write("summary", "").write("outputs", "");
    command
        .env("GITHUB_STEP_SUMMARY", project.path("summary"))
        .env("GITHUB_OUTPUT", project.path("outputs"));
    Outcome::of(command.env("GITHUB_ACTION_PATH", REPOSITORY).env("RUNNER_TEMP", project.root()))
}

#[test]
fn green_or_red_it_leaves_a_summary_and_every_report() {
    let project = Project::in_lab();
    for (network, code, words) in
        [("none", 0, "Every cell is as expected."), ("bridge", 1, "Drift")]
    {
        project.write("targets/app.toml", format!("network = '{network}'\nattempts = ['net.nic']"));
        run_action(&project, &[]).exits(code);
        let summary = project.read("summary");
        assert!(
            summary.starts_with(&format!("**{words}"))
                && summary.ends_with(&project.read("results/results.md"))
        );
        let outputs = format!("results={}\nexit-code={code}\n", project.path("results").display());
        assert_eq!(project.read("outputs"), outputs);
        for file in ["results.json", "results.html", "results.svg", "junit.xml", "results.sarif"] {
            assert!(project.read(&format!("results/{file}")).contains("net.nic"), "{file}");
        }
    }
    project.write("targets/app.toml", "netwrok = 'none'");
    run_action(&project, &[]).exits(2).says("did you mean `network`?");
    assert!(
        project.read("summary").contains("no results")
            && !project.path("results/results.html").exists()
    );
}

#[test]
fn a_command_that_measures_nothing_is_red_and_cannot_command_the_log() {
    let outcome = run_action(&Project::new(), &[("command", "printf ::error::forged")]).exits(3);
    let (token, rest) =
        outcome.stdout.strip_prefix("::stop-commands::").unwrap().split_once('\n').unwrap();
    let (quoted, live) = rest.split_once(&format!("\n::{token}::\n")).unwrap();
    assert!(quoted.contains("forged") && !live.contains("forged"));
}

#[test]
fn a_long_summary_is_cut_to_what_github_takes() {
    let project = crate::sample::project();
    let command = "cp results.json results; seq 400000 >results/results.md";
    run_action(&project, &[("command", command)]).exits(0);
    let summary = project.read("summary");
    assert!(summary.len() < 1 << 20 && summary.contains("The rest is in results.md"));
}

#[test]
fn the_workflow_and_the_action_pass_their_linters() {
    let script = format!(
        "cd '{REPOSITORY}'; actionlint .github/workflows/*.yml; shellcheck .github/action/check"
    );
    Project::in_lab().shell(&script).exits(0);
}
