//! A user's project from day to day: new rows and columns, `accept`, pages and `check`.

use crate::fixtures::project;

const CONFIG_WRITE: &str = r#"
    proves = "The application's configuration cannot be changed"
    tags = ["app"]
    command = "echo >> /etc/app.conf"
    open = "exit_code == 0"
    blocked = "'Read-only' in stderr"
    fix = "Set read_only = true."
"#;

#[test]
fn one_table_makes_rows_and_one_file_makes_a_column() {
    let project = project(
        "[targets.sweep]\nextends = 'docker-default'\n[targets.sweep.axes]\nnetwork = ['bridge', 'none']\nread_only = [true, false]",
    );
    project
        .write("attempts/app.config-write.toml", CONFIG_WRITE)
        .write("targets/a.toml", "network = 'none'")
        .write("targets/b.toml", "extends = 'a'");
    project.shell("matrix run targets/*.toml --format json --attempts app,net.nic").exits(1).has(
        "sweep-bridge-read-only net.nic OPEN app.config-write BLOCKED
         sweep-none-no-read-only net.nic BLOCKED app.config-write OPEN
         b net.nic BLOCKED",
    );
    project
        .matrix("run targets/b.toml --attempts app")
        .exits(1)
        .says("Leaving out 5 targets: a, sweep")
        .says("In general: Set read_only = true.");
}

#[test]
fn accept_writes_proved_verdicts_and_keeps_the_rest() {
    let project = project(
        "# mine\n[targets]\ninline = { network = \"bridge\" } # short\n\n[targets.sweep.axes]\nnetwork = [\"bridge\", \"none\"]\n",
    );
    let file = "\u{feff}# Top\r\nnetwork   = \"bridge\"  # why\r\n\r\n[expect]\r\nnet.nic = \"Blocked\" # once\r\n\"kernel.*\" = \"any\"\r\n";
    project.write("targets/box.toml", file);
    let accept = "MATRIX_WITNESS= matrix accept --attempts core";
    project
        .shell(accept)
        .exits(3)
        .says("Not accepted: net.egress on box is INCONCLUSIVE")
        .says("+net.nic = \"open\" # once");
    assert_eq!(project.read("targets/box.toml"), file.replace("\"Blocked\"", "\"open\""));
    let written = project.read("matrix.toml");
    assert!(
        written.starts_with("# mine\n")
            && written.contains("} # short")
            && written.contains("[targets.sweep.expect_for.bridge]")
            && !written.contains("net.egress"),
        "{written}"
    );
    project.matrix("accept --attempts core").exits(0);
    project.matrix("run --attempts core").exits(0);
    project.matrix("accept --attempts core").says("Accepted 0 changes");
}

#[test]
fn check_fails_on_a_stale_page_an_expired_acceptance_or_a_lost_limit() {
    let toml = |expect: &str| {
        format!(
            "settings.attempts = ['core', 'limits.*']\npages = [{{ template = 'page.md.j2', output = 'docs/page.md', attempts = 'core' }}]\n[targets.box]\nextends = 'docker-hardened'\n[targets.box.expect]\n{expect}"
        )
    };
    let accepted = |day: &str| {
        toml(&format!(
            "kernel.shared-host = {{ reason = 'until gVisor', expires = {day} }}\nnet.nic = 'any'"
        ))
    };
    let project = project(&accepted("2999-01-01"));
    project.matrix("check").exits(1).says("docs/page.md is stale");
    project
        .shell("matrix run --attempts fs.host --out part; matrix render part")
        .exits(3)
        .says("the run is partial");
    assert!(!project.path("docs/page.md").exists());
    project
        .shell("matrix run --out results; matrix render; matrix check")
        .exits(0)
        .says("up to date");
    assert!(
        project.read("docs/page.md").contains("| `net.nic` | varies by host |")
            && project.read("results/results.md").contains("until gVisor")
    );
    project
        .write("matrix.toml", accepted("2020-01-01"))
        .matrix("check")
        .exits(1)
        .says("Its acceptance expired on 2020-01-01");
    project.matrix("accept").exits(1).says("for a person to give");
    project
        .write("matrix.toml", toml("kernel.shared-host = 'open'\nlimits.pids = 'blocked'"))
        .matrix("run")
        .exits(3)
        .says("sets no pids_limit");
}

#[test]
fn a_template_of_the_same_name_replaces_the_built_in_one() {
    let project = project("[targets.box]\nnetwork = 'none'\nlabel = 'a | <b>'");
    project.write(
        "templates/results.md.j2",
        "{% for row in results.targets %}{{ row.label }}: {{ row.blocked }}{% endfor %}",
    );
    project.matrix("run --attempts net.nic --out out").exits(0);
    assert_eq!(project.read("out/results.md"), r"a \| \<b\>: 1");
}

#[test]
fn colour_and_live_progress_are_for_terminals_only() {
    let project = project("[targets.box]\nnetwork = 'none'");
    let at_terminal = |variables: &str| {
        project
            .shell(&format!(
                "TERM=xterm {variables} script -qec 'matrix run --attempts net.nic --verbose' /dev/null"
            ))
            .exits(0)
            .stdout
    };
    let colourful = at_terminal("env -u NO_COLOR -u CI");
    assert!(colourful.contains("\x1b[32mBLOCKED") && colourful.contains("box: "), "{colourful:?}");
    assert!(!at_terminal("NO_COLOR=1").contains("\x1b[32m"));
}
