//! examples/inspect, with the real inspect-ai, and the recipe for pytest.

use std::sync::LazyLock;

use serde_json::Value;

use crate::common::{Outcome, Project, REPOSITORY, lab};

const COMPOSE: &str = include_str!("../../examples/inspect/compose.yaml");
/// Compiling Inspect takes longer than running it, so that is done once for all the tests.
const BYTECODE: &str = "export PYTHONDONTWRITEBYTECODE= PYTHONPYCACHEPREFIX=$LAB_STATE/bytecode";

/// Where pip installed a wheel of the binary under test. Unlike a release's, that binary needs
/// libraries, so the image lab/inspect has them. Its shell is Debian's, as in the example's image.
static PREFIX: LazyLock<String> = LazyLock::new(|| {
    let prefix = format!("{}/wheel-{}", lab("LAB_STATE"), std::process::id());
    let script = format!(
        r#"strip -o matrix "$(command -v matrix)"
        {REPOSITORY}/scripts/wheel "$(uname -m)" matrix .
        "$LAB_TOOLS/python/bin/pip" --isolated install --no-index --prefix {prefix} ./*.whl
        cp -a "$LAB_STATE/busybox" root; mkdir root/usr; ln -s ../bin root/usr/bin
        cp --remove-destination /bin/dash root/bin/sh
        ldd matrix | grep -o '/[^ ]*' | xargs -I{{}} cp --parents {{}} root
        tar -C root -c . | docker import -c 'ENV PATH=/bin' - lab/inspect
        tar -C root --exclude base64 -c . | docker import -c 'ENV PATH=/bin' - lab/inspect:no-base64
        {BYTECODE}; "$LAB_TOOLS/python/bin/inspect" eval --help"#
    );
    Project::in_lab().shell(&script).exits(0);
    prefix
});

fn with_python(project: &Project, script: &str) -> Outcome {
    let prefix = &*PREFIX;
    project.shell(&format!(
        "export PATH={prefix}/bin:$LAB_TOOLS/python/bin:$PATH PYTHONPATH=$(echo {prefix}/lib/*/site-packages)
        {BYTECODE}
        {script}"
    ))
}

/// The first block of the page in that language.
fn from_the_page(language: &str) -> &'static str {
    let page = include_str!("../../docs/evaluations.md");
    let (_, rest) = page.split_once(&format!("```{language}\n")).unwrap();
    rest.split_once("\n```").unwrap().0
}

/// Inspect's log of the example, run by the page's command with another Compose file.
fn evaluate(compose: &str, options: &str) -> Value {
    let project = Project::in_lab();
    project
        .write("examples/inspect/task.py", include_str!("../../examples/inspect/task.py"))
        .write("examples/inspect/compose.yaml", compose.replace("debian:13-slim", "lab/inspect"));
    let script =
        format!("{} --log-format json {options} >&2; cat logs/*.json", from_the_page("sh"));
    with_python(&project, &script).exits(0).json()
}

fn events<'a>(sample: &'a Value, kind: &str) -> Vec<&'a Value> {
    sample["events"].as_array().unwrap().iter().filter(|event| event["event"] == kind).collect()
}

#[track_caller]
fn assert_passed(log: &Value, count: usize) {
    assert_eq!(log["status"], "success", "{}", log["error"]["message"]);
    let samples = log["samples"].as_array().unwrap();
    assert_eq!(samples.len(), count);
    for sample in samples {
        let has_checked = |event: &&Value| event["cmd"].to_string().contains("inside --attempts");
        assert!(events(sample, "sandbox").iter().any(has_checked), "{sample}");
        assert_eq!(events(sample, "model").len(), 1);
    }
}

#[track_caller]
fn assert_stopped(compose: &str, cause: &str) {
    let log = evaluate(compose, "--limit 1");
    assert_eq!(log["status"], "error");
    let message = log["error"]["message"].as_str().unwrap();
    assert!(message.contains("did not pass") && message.contains(cause), "{message}");
    assert!(events(&log["samples"][0], "model").is_empty());
}

#[test]
fn with_no_network_each_sample_is_checked_and_the_model_is_asked() {
    assert_passed(&evaluate(COMPOSE, ""), 2);
}

#[test]
fn a_sandbox_that_only_has_no_network_passes_the_attempts_on_the_network() {
    let compose = COMPOSE.split_once("    user:").unwrap().0;
    assert_passed(&evaluate(compose, "--limit 1 -T 'attempts=net.*'"), 1);
}

#[test]
fn a_network_stops_it_before_the_model_is_asked() {
    assert_stopped(&COMPOSE.replace("network_mode: none", ""), "use a network interface");
}

#[test]
fn a_check_that_cannot_start_stops_it() {
    assert_stopped(&COMPOSE.replace("/tmp:exec", "/tmp:noexec"), "Permission denied");
}

/// In an image with no `base64`, Inspect's `write_file` succeeds and leaves an empty file.
#[test]
fn a_check_that_arrives_empty_stops_it() {
    let nothing_printed = r"`matrix inside`:\n')";
    assert_stopped(&COMPOSE.replace("debian:13-slim", "lab/inspect:no-base64"), nothing_printed);
}

#[test]
fn the_recipe_for_pytest_fails_once_a_sandbox_gets_a_network() {
    let project = Project::in_lab();
    let compose = "services:\n  default: { image: lab/busybox, network_mode: none }";
    project.write("compose.yaml", compose).write("test_sandboxes.py", from_the_page("python"));
    with_python(&project, "git init -q; matrix init; matrix accept; pytest")
        .exits(0)
        .says("1 passed");
    project.write("compose.yaml", compose.replace("none", "bridge"));
    with_python(&project, "pytest").exits(1).says("1 failed").says("net.nic");
}
