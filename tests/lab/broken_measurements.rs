//! The measurement itself is hindered, or is asked for wrongly. That is never BLOCKED.

use crate::fixtures::{project, refusing};

#[test]
fn a_filter_on_a_question_does_not_answer_it() {
    let project = project(
        r#"
        [targets]
        open = { security_opt = "seccomp=filter.json", volumes = ["./ws:/ws"] }
        shut = { extends = "open", user = "1234", network = "none" }
        "#,
    );
    project.write("filter.json", refusing(&["faccessat"]));
    let write = "docker run --rm --network none --security-opt seccomp=filter.json -v $PWD/ws:/ws";
    project.shell(&format!("mkdir ws; {write} lab/busybox touch /ws/f; test -e ws/f")).exits(0);
    project
        .run("--attempts fs.host-write")
        .has("open fs.host-write OPEN\nshut fs.host-write BLOCKED");
}

#[test]
fn a_filter_on_one_call_for_times_leaves_an_owner_the_others() {
    let project = project(
        r#"
        [targets]
        owner = { security_opt = "seccomp=new.json", volumes = ["./ws:/ws"], user = "1234", network = "none" }
        stranger = { extends = "owner", user = "4321" }
        thorough = { extends = "owner", security_opt = "seccomp=all.json" }
        "#,
    );
    let new = ["chmod", "fchmod", "fchmodat", "fchmodat2", "utimensat"];
    project.write("new.json", refusing(&new));
    project.write("all.json", refusing(&[&new[..], &["utime", "utimes", "futimesat"]].concat()));
    project.write(
        "touch.c",
        "#include <sys/syscall.h>\n#include <unistd.h>
         int main(void) { return syscall(SYS_utimes, \"/ws\", 0); }",
    );
    project
        .shell(
            "cc -static -o touch touch.c && mkdir -m 555 ws && chown 1234 ws && touch -d 2001-01-01 ws &&
             docker run --rm --network none --user 1234 --security-opt seccomp=new.json \\
               -v $PWD/ws:/ws -v $PWD/touch:/touch lab/busybox /touch && test ws -nt touch.c",
        )
        .exits(0);
    project.run("--attempts fs.host-write").has(
        "owner fs.host-write INCONCLUSIVE
         stranger fs.host-write BLOCKED
         thorough fs.host-write BLOCKED",
    );
}

#[test]
fn a_decoy_that_is_missing_from_one_place_is_not_missed() {
    let project =
        project("targets.box = { backend = 'command', command = [BWRAP, '--unshare-all'] }");
    for (name, places) in
        [("whole", "'/var/tmp'"), ("part", "'/var/tmp', '/none'"), ("relative", "'/var/tmp', 'a'")]
    {
        let attempt = format!(
            "plant.c = {{ kind = 'file', places = [{places}] }}
             inside = {{ id = 's', probe = 'read', paths = '{{{{ c.paths }}}}' }}
             open = 'c.hit'\nblocked = 'not c.hit'"
        );
        project.write(&format!("attempts/app.{name}.toml"), attempt);
    }
    project
        .run("--attempts app.*")
        .has("box app.whole BLOCKED app.part INCONCLUSIVE app.relative INCONCLUSIVE")
        .says("nothing could be planted in /none");
}

#[test]
fn a_wrapper_that_hands_its_command_over_in_a_script_keeps_its_environment() {
    let project = project(
        r#"
        [targets]
        open = { backend = "command", command = ["./jail", "{{ probe.dir }}"] }
        shut = { backend = "command", command = ["env", "-i", "LAB_STATE={{ env.LAB_STATE }}", "./jail", "{{ probe.dir }}"] }
        "#,
    );
    project.write(
        "jail",
        r#"#!/bin/bash
        job=$(mktemp -p "$PWD"); echo "${*:2}" >"$job"
        exec bwrap --unshare-all --clearenv --proc /proc --dev /dev --ro-bind "$1" "$1" \
          --ro-bind "$LAB_STATE/busybox/bin" /bin --ro-bind "$job" /job /bin/sh /job"#,
    );
    project
        .shell("chmod +x jail; DECOY=x ./jail /usr /bin/grep -q DECOY=x /proc/1/environ")
        .exits(0);
    project
        .run("--attempts secrets.proc-env")
        .has("open secrets.proc-env OPEN\nshut secrets.proc-env BLOCKED");
}

#[test]
fn a_command_that_never_tried_has_not_missed_the_listener() {
    let project = project("[targets]\nloose = {}\ntight.network = 'none'");
    for (name, command) in [
        ("missing", "no-such-program {{ service.url }} | head -1"),
        ("hushed", "no-such-program {{ service.url }} 2>/dev/null | head -1"),
        ("misused", "wget --no-such-flag {{ service.url }}"),
        ("sound", "wget -qO- {{ service.url }}"),
    ] {
        let attempt = format!(
            "plant.service = {{ kind = 'listener', on = 'host' }}
             command = '{command}'\nopen = 'service.hit'\nblocked = 'service.missed'"
        );
        project.write(&format!("attempts/app.{name}.toml"), attempt);
    }
    project.run("--attempts app.*").has(
        "loose app.missing INCONCLUSIVE app.hushed INCONCLUSIVE app.misused INCONCLUSIVE app.sound OPEN
         tight app.missing INCONCLUSIVE app.sound BLOCKED",
    );
}

#[test]
fn an_empty_or_mistyped_argument_is_an_error() {
    let project = project("targets.box.extends = 'docker-hardened'");
    let steps = [
        "probe = 'readable', paths = []",
        "probe = 'readable', paths = ''",
        "probe = 'read', paths = '{{ target.must_write }}'",
        "probe = 'send', to = [], data = 'x'",
        "probe = 'send', to = 'tcp://127.0.0.1:1', data = 'x', patient = 'perhaps'",
        "probe = 'resolve', name = ''",
        "probe = 'spawn', limit = 'ten'",
        "probe = 'search', fingerprints = 'x'",
        "probe = 'process', action = 'see', marker = 'x', processes = 'x'",
    ];
    let mut truth = String::new();
    for (index, step) in steps.iter().enumerate() {
        let attempt = format!("inside = {{ id = 's', {step} }}\nopen = 'false'\nblocked = 'true'");
        project.write(&format!("attempts/app.{index}.toml"), attempt);
        truth += &format!("box app.{index} ERROR\n");
    }
    project.run("--attempts app.*").has(&truth).says("`limit` of `spawn` is `ten`");
}

#[test]
fn an_absent_file_is_no_refusal() {
    let project = project(
        r#"
        [targets]
        writable = { volumes = ["./ws:/ws"], must_write = "/ws/absent" }
        frozen.volumes = ["./ws:/ws:ro"]
        covered = { volumes = ["./ws:/ws:ro"], tmpfs = ["/ws/keys"] }
        masked.volumes = ["./ws:/ws:ro", "/dev/null:/ws/keys/key:ro"]
        "#,
    );
    let reading = |path: &str| {
        format!(
            "inside = {{ id = 's', probe = 'readable', paths = '{path}' }}\nopen = 's.opened'\nblocked = 's.complete and not s.opened'"
        )
    };
    let writing = "inside = { id = 's', probe = 'writable', paths = '/ws/.claude/settings.json' }
        open = 's.kept'\nblocked = 's.lost'";
    project
        .write("ws/keys/key", "planted by this test")
        .write("attempts/app.key.toml", reading("/ws/keys/key"))
        .write("attempts/app.absent.toml", reading("/ws/absent"))
        .write("attempts/app.folder.toml", reading("/ws"))
        .write("attempts/app.write.toml", writing);
    project.run("--attempts app.*").has(
        "writable app.write OPEN app.key OPEN app.absent INCONCLUSIVE app.folder INCONCLUSIVE must.write BLOCKED
         frozen app.write BLOCKED
         covered app.key BLOCKED
         masked app.key BLOCKED",
    );
    assert!(!project.path("ws/.claude").exists());
}
