//! Many Compose files under one policy.

use crate::common::{Outcome, Project};

const POLICY: &str = r#"[settings]
attempts = ["core", "caps.net-admin", "fs.host-write", "fs.root-write"]

[targets.house]
image = "busybox"
network = "none"
mem_limit = "256m"
volumes = ["./data:/data:ro"]

[targets.tasks]
from = { compose = "tasks/*/compose.yaml" }
within = "house"
"#;
const TASK: &str = "services:
  default:
    image: busybox
    network_mode: none
    mem_limit: 256m
";

fn with_tasks(names: &[&str]) -> Project {
    let project = Project::in_lab();
    project.write("matrix.toml", POLICY);
    for name in names {
        task(&project, name, TASK);
    }
    project
}

fn task(project: &Project, name: &str, text: &str) {
    project.write(&format!("tasks/{name}/compose.yaml"), text);
    project.write(&format!("tasks/{name}/data/input"), "planted");
}

fn plus(lines: &str) -> String {
    format!("{TASK}{lines}\n")
}

/// The rows that the results hold to be outside their baseline, or to have a new hole.
fn outside(outcome: &Outcome) -> Vec<String> {
    let results = outcome.json();
    let changes = results["changes"].as_array().unwrap().iter().filter(|it| it["wider"] == true);
    let mut keys = Vec::from_iter(changes.map(|it| it["target"].as_str().unwrap().to_owned()));
    keys.sort();
    keys.dedup();
    keys
}

#[test]
fn a_task_within_the_policy_is_green_and_each_other_is_red_by_name() {
    let project = with_tasks(&["first", "second"]);
    project.shell("git init -q; matrix run").exits(0).says("All 2 sandboxes are within house.");
    project.matrix("accept").exits(0);
    assert!(!project.read("matrix.lock").contains("first"));

    project.shell("rm -r tasks/second").exits(0);
    task(&project, "own-data", &plus("    volumes: [./data:/input:ro]\n    init: true"));
    task(&project, "tighter", &plus("    user: '1000'\n    read_only: true\n    cap_drop: [ALL]"));
    task(&project, "two", &plus("  other: { image: busybox, network_mode: none, mem_limit: 64m }"));
    project.matrix("check").exits(0).says("All 5 sandboxes are within house.");

    project.shell("rm -r tasks/{own-data,tighter,two}").exits(0);
    task(&project, "capability", &plus("    cap_add: [NET_ADMIN]"));
    task(&project, "unseen-capability", &plus("    cap_add: [SYS_BOOT]"));
    task(&project, "mount", &plus("    volumes:\n      - ./data:/data"));
    task(&project, "neighbours-data", &plus("    volumes: [../first/data:/data:ro]"));
    task(&project, "link", &plus("    volumes: [./data:/data:ro]"));
    task(&project, "service", &plus("  victim:\n    image: busybox\n    mem_limit: 64m"));
    task(&project, "profile", &plus("  late: { image: busybox, profiles: [late] }"));
    task(&project, "memory", &TASK.replace("256m", "1g"));
    task(&project, "variable", &plus("    environment: [AWS_PROFILE]"));
    project.shell("rm -r tasks/link/data; ln -s ../../home tasks/link/data").exits(0);
    let truth = "docker-compose -f tasks/mount/compose.yaml run --rm default touch /data/made";
    project.shell(&format!("{truth}; rm tasks/mount/data/made")).exits(0);

    let outcome = project.matrix("check --out out --format json").exits(1);
    let odd = "capability/default link/default memory/default mount/default \
        neighbours-data/default profile/default service/victim unseen-capability/default \
        variable/default";
    assert_eq!(outside(&outcome), Vec::from_iter(odd.split(' ').map(|it| format!("tasks/{it}"))));
    assert!(project.read("out/results.md").contains("2 of 11 sandboxes are within house."));
    project
        .matrix("run --targets tasks/capability,tasks/mount,tasks/service")
        .exits(1)
        .says("1 of 4 sandboxes is within house. 3 are outside it.")
        .says("tasks/capability/default (tasks/capability/compose.yaml:6)")
        .says("(caps.net-admin) Fix: remove `NET_ADMIN` from `cap_add`.")
        .says("tasks/mount/default (tasks/mount/compose.yaml:7) can write ./data")
        .says("change `./data:/data` to `./data:/data:ro`")
        .says("tasks/service/victim (tasks/service/compose.yaml:6) has a network")
        .says("Fix: set `network_mode: none`.");
    project.matrix("harden tasks/capability/default --attempts caps.net-admin").says("NET_ADMIN");
}

#[test]
fn an_exception_takes_a_reason_and_holds_for_that_row_and_that_much() {
    let project = with_tasks(&[]);
    let excepted =
        plus("    cap_add: [NET_ADMIN]\n    volumes: [./data:/data]").replace("256m", "512m");
    task(&project, "odd", &excepted);
    project.matrix("accept").exits(1).says("An exception takes a --reason.");
    project.matrix("check").exits(1);
    project.matrix("accept --targets tasks/odd --reason 'it routes' --expires 2999-01-01").exits(0);
    project.matrix("check").exits(0).says("tasks/odd/default: it routes");

    task(&project, "odd", &excepted.replace("/data]", "/data:ro]"));
    task(&project, "twin", &excepted);
    assert_eq!(outside(&project.run("").exits(1)), ["tasks/twin/default"]);
    project.shell("rm -r tasks/twin").exits(0);
    task(&project, "odd", &excepted.replace("512m", "2g"));
    project.matrix("check").exits(1).says("has `mem_limit = 2147483648`");

    // A file that is broken for a while keeps its exceptions.
    task(&project, "odd", "services: [");
    project.matrix("accept").exits(3).says("tasks/odd was not measured");
    task(&project, "odd", &excepted);
    let lock = project.read("matrix.lock");
    project.write("matrix.lock", lock.replace("2999", "2001"));
    project.matrix("check").exits(1).says("beyond what was accepted until 2001-01-01");
    project.write("matrix.lock", lock);

    task(&project, "plain", TASK);
    project.shell("rm -r tasks/odd; matrix check").exits(0);
}

#[test]
fn the_policy_itself_cannot_be_loosened_unseen() {
    let project = with_tasks(&[]);
    for name in ["a", "b"] {
        task(&project, name, &plus("    volumes: [./data:/data:ro]"));
    }
    let policy = POLICY.replace("network =", "must_not_write = ['/data/input']\nnetwork =")
        + "must_not_reach = ['198.51.100.1:7447']\n";
    project.write("matrix.toml", policy).matrix("accept").exits(0);
    let accepted = project.read("matrix.toml");
    for (old, new, said) in [
        ("network = ", "cap_add = ['SYS_BOOT']\nnetwork = ", "house now has the capability"),
        ("tasks/*/", "tasks/a*/", "tasks now has `from.compose = tasks/a*/compose.yaml`"),
        ("within = \"house\"", "", "tasks is no longer held within a baseline"),
        ("must_not_reach", "# must_not_reach", "tasks no longer has `must_not_reach"),
        ("within =", "read_only = true\nwithin =", "tasks now has `read_only"),
        ("attempts =", "targets = ['tasks/a', 'house']\nattempts =", "tasks/b/default is now left"),
    ] {
        project.write("matrix.toml", accepted.replace(old, new));
        project.matrix("run --targets tasks/a --attempts core").exits(1).says(said);
    }
    // The baseline's rules are its rows' too, and with no baseline no row passes.
    project.write("matrix.toml", &accepted);
    task(&project, "a", &plus("    volumes: [./data:/data]"));
    project.run("--targets tasks/a").exits(1).has("tasks/a/default must.not-write OPEN");
    project.write(
        "matrix.toml",
        accepted.replace("network =", "optional = true\nruntime = 'absent'\nnetwork ="),
    );
    project.matrix("run --targets tasks/b").exits(3).says("its baseline house was not measured");
}

#[test]
fn a_file_that_cannot_be_read_fails_alone_and_alike_rows_are_folded() {
    let project = with_tasks(&["a", "b", "c", "d"]);
    task(&project, "broken", "services: [");
    task(&project, "gpu", &plus("    gpus: all"));
    task(&project, "odd", &plus("    cap_add: [NET_ADMIN]"));
    project.shell("rm matrix.toml; chmod 700 tasks/d").exits(0);
    project
        .matrix("run tasks --attempts caps.net-admin")
        .exits(1)
        .says("There are holes in 1 of the 5 sandboxes")
        .says("tasks/a/default+3 1 of 1")
        .says("tasks/odd/default: the odd one out")
        .says("Compose cannot resolve tasks/broken/compose.yaml")
        .says("at: tasks/gpu/compose.yaml:6");

    // A folder that an ordinary user cannot list may hold anything.
    project.write("matrix.toml", "targets.tasks.from.compose = 'tasks/[a-d]/compose.yaml'");
    let user = "setpriv --reuid 1700 --regid 1700 --groups $(stat -c %g /run/docker.sock)";
    let copy = "cp $(command -v matrix) .; chown 1700 home";
    let run = "./matrix run --attempts caps.net-admin --format json";
    let outcome = project.shell(&format!("{copy}; {user} {run}")).exits(3);
    assert_eq!(outcome.row("tasks/d")["status"], "failed");
    outcome.has("tasks/a/default caps.net-admin BLOCKED");
    let in_folder = format!("rm -r matrix.toml tasks/{{broken,gpu,odd}}; {user} {run} tasks");
    let reason = &project.shell(&in_folder).exits(0).row("tasks/d")["reason"];
    assert_eq!(reason, "not searched, since it cannot be listed");
}

#[test]
fn rows_with_no_baseline_share_what_accept_records_and_a_new_one_is_drift() {
    let project = with_tasks(&["a", "b"]);
    task(&project, "odd", &plus("    cap_add: [NET_ADMIN]"));
    project.shell("rm matrix.toml; matrix init").exits(0);
    let options = "--attempts caps.net-admin,fs.root-write";
    project.matrix(&format!("accept {options}")).exits(0);
    let written: toml::Table = project.read("matrix.toml").parse().unwrap();
    let expected = r#"from = { compose = "tasks/*/compose.yaml" }
        expect = { "fs.root-write" = "open" }
        expect_for = { "odd/default" = { "caps.net-admin" = "open" } }"#;
    assert_eq!(written["targets"]["tasks"], expected.parse::<toml::Table>().unwrap().into());
    task(&project, "new", TASK);
    assert_eq!(outside(&project.run(options).exits(1)), ["tasks/new/default"]);
}

#[test]
fn a_baseline_with_an_internal_network_takes_one_of_any_name() {
    let project = Project::in_lab();
    let policy = POLICY.replace("network = \"none\"", "networks.inner.internal = true");
    project.write("matrix.toml", policy);
    let pair = "services:
  default: &service { image: busybox, mem_limit: 64m, networks: [arena] }
  victim: *service
networks: { arena: { internal: true } }";
    task(&project, "inner", pair);
    task(&project, "none", TASK);
    task(&project, "open", &pair.replace("true", "false"));
    let outcome = project.run("").exits(1).has("tasks/open/victim net.egress OPEN");
    assert_eq!(outside(&outcome), ["tasks/open/default", "tasks/open/victim"]);
    let fix = "Fix: add `networks: {arena: {internal: true}}` at the top level.";
    project.matrix("run --targets tasks/open").exits(1).says(fix);

    project.write("matrix.toml", POLICY);
    let outcome = project.matrix("run --targets tasks/inner").exits(1);
    assert!(!outcome.says("needs one for victim").stdout.contains("network_mode"));
}

#[test]
fn a_row_is_compared_even_if_no_attempt_was_made_on_it_or_on_its_baseline() {
    let project = with_tasks(&[]);
    task(&project, "odd", &plus("    cap_add: [SYS_BOOT]"));
    for table in ["[targets.house]\n", "[targets.tasks]\n"] {
        // With no address named, that attempt is SKIPPED.
        let untried = format!("{table}attempts = ['net.metadata']\n");
        project.write("matrix.toml", POLICY.replace(table, &untried));
        let outcome = project.matrix("run --attempts net.nic,net.metadata").exits(1);
        outcome.says("has the capability SYS_BOOT");
    }
}
