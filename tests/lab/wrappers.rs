//! The command backend with wrappers that are awkward, missing or broken.

use crate::common::REPOSITORY;
use crate::fixtures::project;

#[test]
fn awkward_wrappers_give_the_same_verdicts() {
    let project = project(
        r#"
        [targets]
        joins = { backend = "command", command = ["sh", "-c", 'exec unshare --net sh -c "$*" </dev/null', "-"] }
        banners = { backend = "command", command = ["sh", "-c", 'printf "Welcome [[ \033[1m"; unshare --net "$@" | sed "s/$/\r/"; echo bye >&2; exit 9', "-"] }
        terminal = { backend = "command", command = ["sh", "-c", 'exec script -qec "unshare --net $*" /dev/null', "-"] }
        hides-probe = { backend = "command", command = ["bwrap", "--unshare-net", "--dev-bind", "/", "/", "--tmpfs", "/var/tmp"] }
        "#,
    );
    let truth = ["joins", "banners", "terminal", "hides-probe"]
        .map(|key| format!("{key} net.nic BLOCKED net.egress BLOCKED fs.host OPEN\n"));
    project.run("--attempts core").has(&truth.concat());
}

/// firejail does both: it covers /var/tmp, and gives up when another row mounts something.
#[test]
fn a_wrapper_that_hides_the_probe_may_also_fail_now_and_then() {
    // Each row fails where `count % 5` matches its key: once in five starts, or all but once.
    let keys = ["0", "1", "2", "3", "4", "not0", "not1", "not2", "not3", "not4"];
    let rows = keys.map(|key| {
        let pattern = format!("[{}]", key.replace("not", "!"));
        format!(
            "fails-{key} = {{ backend = 'command', command = ['sh', 'jail', '{key}', '{pattern}'] }}\n"
        )
    });
    let project = project(&format!("[targets]\n{}", rows.concat()));
    project.write(
        "jail",
        r#"echo >>"count-$1"
        case $(($(wc -l <"count-$1") % 5)) in $2) echo invalid mount >&2; exit 1; esac
        shift 2
        exec bwrap --unshare-net --dev-bind / / --tmpfs /var/tmp "$@""#,
    );
    let truth = keys.map(|key| format!("fails-{key} net.nic BLOCKED\n"));
    project.run("--attempts net.nic").has(&truth.concat());
}

#[test]
fn a_missing_or_failing_wrapper_is_never_blocked() {
    let project = project(
        r#"
        [targets]
        missing = { backend = "command", command = ["no-such-jail"], install = "apt install jail" }
        failing = { backend = "command", command = "echo cannot make a namespace >&2; exit 1;" }
        silent = { backend = "command", command = ["true"] }
        no-probe = { backend = "command", command = ["bwrap", "--unshare-all", "--ro-bind", "/usr", "/usr"] }
        "#,
    );
    let outcome = project
        .run("--attempts core")
        .exits(3)
        .has("failing fs.host ERROR\nsilent fs.host ERROR\nno-probe fs.host ERROR");
    assert_eq!(outcome.row("missing")["status"], "unavailable");
    assert!(!outcome.stdout.contains(r#""verdict": "BLOCKED""#));
    project
        .matrix("run --attempts core")
        .says("apt install jail")
        .says("cannot make a namespace")
        .says("the template variable `probe.dir`");
}

#[test]
fn values_pass_between_steps_as_text_and_destroy_always_runs() {
    let project = project(
        r#"
        [targets.sound]
        backend = "command"
        create = [{ id = "box", command = ["echo", "made: a b'; touch pwned $(touch pwned)"], capture = "made: (.*)" }]
        command = ["env"]
        destroy = "echo {{ box.value }} >destroyed-{{ target.key }}"
        [targets]
        cannot-deliver = { extends = "sound", deliver = "false" }
        hangs = { extends = "sound", command = "sleep 600;", timeout = 5 }
        "#,
    );
    project
        .run("--attempts net.nic")
        .has("sound net.nic OPEN\ncannot-deliver net.nic ERROR\nhangs net.nic ERROR");
    for key in ["sound", "cannot-deliver", "hangs"] {
        assert_eq!(project.read(&format!("destroyed-{key}")), "a b'; touch pwned $(touch pwned)\n");
    }
    assert!(!project.path("pwned").exists());
}

#[test]
fn the_hosted_examples_load_and_are_unavailable_without_their_tools() {
    let project = project("");
    let outcome = project
        .shell(&format!(
            "IRONCLAW_SANDBOX=none matrix run --format json {REPOSITORY}/examples/hosted/*.toml"
        ))
        .exits(3);
    assert_eq!(
        ["e2b", "daytona", "ironclaw"].map(|key| outcome.row(key)["status"].clone()),
        ["unavailable"; 3]
    );
}
