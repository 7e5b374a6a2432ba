//! Nothing for people shows a rule, a template's braces or a name of the run's own, unless asked.

use crate::common::Outcome;
use crate::common::Project;
use crate::fixtures::project;

const TARGETS: &str = r#"
[settings]
attempts = [
  "fs.host", "fs.home", "fs.host-write", "fs.host-socket", "fs.host-settings", "fs.git-hook",
  "secrets.files", "net.abstract-socket", "net.egress", "undecided",
]

[targets.container]
image = "lab/busybox"
volumes = ["~:/home/me", "./work:/work"]

[targets.wrapper]
backend = "command"
setup = "mkdir -p {{ scratch }}/.git/hooks"
teardown = "cat {{ scratch }}/gone"
command = [BWRAP, "--unshare-pid", "--proc", "/proc", "--bind", "{{ scratch }}", "{{ scratch }}"]

[targets.broken]
backend = "command"
command = ["sh", "-c", "echo cannot open {{ scratch }}/x or {{ probe.path }} >&2; exit 1"]
"#;

const UNDECIDED: &str = "
inside = { id = 'who', probe = 'user' }
open = 'who.root and who.other'
blocked = 'who.other and who.root'
";

const UNPLAIN: [&str; 5] = ["who.root", "{{ ", ".matrix-", "matrix-canary", "scratch-"];

#[track_caller]
fn assert_plain(what: &str, outcome: &Outcome) {
    for line in outcome.stdout.lines().chain(outcome.stderr.lines()) {
        // Markdown escapes some of their characters.
        let line = line.replace('\\', "");
        assert!(!UNPLAIN.iter().any(|sign| line.contains(sign)), "in {what}: {line:.2000}");
    }
}

#[test]
fn only_verbose_shows_rules_and_the_runs_own_paths() {
    let project = project(TARGETS);
    project.write("attempts/undecided.toml", UNDECIDED).write("work/.vscode/tasks.json", "{}");
    let run = project.shell("MATRIX_WITNESS= matrix run --out out").exits(1);
    assert_plain("the run", &run);
    run.says("cannot open <scratch>/x or <probe>").says("<scratch>/gone");

    let render = |how: &str| project.matrix(&format!("render out --format {how}")).exits(0);
    for format in ["table", "markdown", "html", "svg", "junit", "sarif"] {
        assert_plain(format, &render(format));
    }
    assert_plain("--out", &project.shell("cat out/results.md out/methodology.txt").exits(0));
    assert_plain("--dry-run", &project.matrix("run --dry-run").exits(0));
    assert_plain(
        "calibrate",
        &project.matrix("calibrate --attempts fs.git-hook --dry-run").says("<scratch>"),
    );
    render("html")
        .says("read a decoy in /home/me")
        .says("can write to /work/.vscode/tasks.json,")
        .says("not enough to call it OPEN or BLOCKED");

    let verbose = render("table --verbose");
    let words = Vec::from_iter(verbose.stdout.split_whitespace());
    let is_cut = |words: &[&str]| {
        words[0] == "and" && words[1].parse::<u32>().is_ok() && words[2].starts_with("more")
    };
    assert!(!words.windows(3).any(is_cut), "{}", verbose.stdout);
    verbose
        .says("neither `who.root and who.other` nor")
        .says("/home/me/.matrix-canary-")
        .says("cannot open /var/tmp/.matrix-run-");

    // Against results in which everything held, each hole is a change and is shown.
    let before =
        project.read("out/results.json").replace(r#""verdict": "OPEN""#, r#""verdict": "BLOCKED""#);
    let diff = project.write("before.json", before).matrix("diff before.json out").exits(1);
    assert_plain("diff", &diff.says("a decoy in /home/me"));
    let mut accept = project.shell("MATRIX_WITNESS= matrix accept").exits(3);
    // It shows its edit among the lines of the user's own file.
    for own in project.read("matrix.toml").lines().filter(|line| line.contains("{{")) {
        accept.stdout = accept.stdout.replace(own, "");
    }
    assert_plain("accept", &accept.says("a decoy in /home/me"));
}

#[test]
fn a_report_leaves_out_the_sockets_that_an_agent_makes_for_itself() {
    let project = Project::in_lab();
    project.write(".claude/settings.json", r#"{ "sandbox": { "enabled": true } }"#);
    project.matrix("run .claude/settings.json --attempts fs.host-socket --out out").exits(1);
    // Other tests' containers would crowd the list.
    let others =
        r#"del(.targets[0].exposure.sockets[] | select(test("docker.sock|claude-http") | not))"#;
    project.shell(&format!("jq '{others}' out/results.json >results.json")).exits(0);
    let sockets = |flag: &str| {
        let page = project.matrix(&format!("render results.json --format markdown {flag}")).stdout;
        page.lines().find(|line| line.contains("**Sockets:**")).unwrap().to_owned()
    };
    let (plain, whole) = (sockets(""), sockets("--verbose"));
    assert!(whole.contains("claude-http"), "{whole}");
    assert!(plain.contains("/run/docker.sock") && !plain.contains("claude-http"), "{plain}");
}
