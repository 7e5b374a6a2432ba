//! `harden` answers in the form that the target came in, and what it proposes holds when applied.

use serde_json::json;

use crate::common::{Outcome, Project};

/// The first block of this language in the guide.
fn from_guide(language: &str) -> &'static str {
    let guide = include_str!("../../docs/hardening.md");
    guide.split_once(&format!("```{language}\n")).unwrap().1.split_once("```").unwrap().0
}

fn proposal(outcome: &Outcome) -> Vec<&str> {
    let after = outcome.stdout.split_once("\nProposal\n").unwrap().1;
    after.lines().filter(|line| !line.starts_with(['#', '/'])).collect()
}

#[test]
fn the_guide_takes_a_loose_service_from_run_to_diff() {
    let project = Project::in_lab();
    project.write("compose.yaml", from_guide("yaml")).write("src/main.sh", "echo hello");
    let command = |start: &str| {
        let guide = include_str!("../../docs/hardening.md").replace("\\\n", "");
        let line = guide
            .lines()
            .find(|line| line.starts_with(&format!("matrix {start}")))
            .unwrap()
            .to_owned();
        project.shell(&line)
    };
    command("run compose.yaml --out before").exits(1);
    command("harden compose.yaml")
        .exits(0)
        .says("Still working: workload.")
        .says("--leave names runtime");
    command("run compose.yaml --out after").exits(1);
    let mut changes = command("diff before after").exits(0).says("0 cells got worse");
    for id in [
        "net.egress",
        "engine.socket",
        "fs.host-write",
        "caps.chroot",
        "fs.root-write",
        "caps.host-root",
    ] {
        changes = changes.says(&format!("better: {id} OPEN → BLOCKED"));
    }
    project.matrix("diff after before").exits(1).says("worse: engine.socket BLOCKED → OPEN");
    // Compose itself reads the proposal, and the workload runs in what it starts.
    project.shell("docker-compose run --rm -T agent sh -c 'sh /src/main.sh && touch /tmp/out && ! touch /src/new'").exits(0).says("hello");
    command("explain compose.yaml").exits(0).says(r#"Rests on network = "none" net.nic"#);
}

#[test]
fn mounts_keep_their_spelling_and_a_named_network_is_reset() {
    let project = Project::in_lab();
    let compose = r#"
services:
  app:
    image: busybox
    networks: [back]
    volumes:
      - cache:/cache
      - ${DATA:-./data}:/data:ro
      - { type: bind, source: ./work, target: /work }
      - /var/tmp:/host:ro
  other: { image: busybox }
networks: { back: {} }
volumes: { cache: {} }
"#;
    project.write("compose.yaml", compose).write("data/a", "").write("work/a", "");
    let options = "compose.yaml --target app --attempts net.nic,fs.host,fs.host-write";
    project
        .matrix(&format!("harden {options} -o compose.override.yaml"))
        .exits(0)
        .says("3 of 3 blocked, with 3 changes");
    assert!(project.read("compose.override.yaml").contains("${DATA:-./data}:/data:ro"));
    assert_eq!(project.run(options).exits(0).row("app")["blocked"], 3);
    let resolved = project.shell("docker-compose config --format json").exits(0).json();
    let mounts = resolved["services"]["app"]["volumes"].as_array().unwrap();
    let mounts: Vec<_> =
        mounts.iter().map(|mount| json!([mount["target"], mount["read_only"] == true])).collect();
    assert_eq!(json!(mounts), json!([["/cache", false], ["/data", true], ["/work", true]]));
}

#[test]
fn a_docker_run_line_gets_flags() {
    let project = Project::in_lab();
    let attempts = "--attempts net.nic,caps.net-admin";
    let outcome = project
        .matrix(&format!("harden {attempts} -- docker run --cap-add NET_ADMIN -e A=secret busybox"))
        .exits(0);
    assert_eq!(proposal(&outcome), ["--cap-add NET_ADMIN", "--network none"]);
    project.run(&format!("{attempts} -- docker run {} busybox", proposal(&outcome)[1])).exits(0);
}

#[test]
fn a_dev_container_gets_run_arguments() {
    let project = Project::in_lab();
    project.write(".devcontainer/devcontainer.json", r#"{ "image": "busybox" }"#);
    let outcome = project.matrix("harden .devcontainer --attempts net.nic").exits(0);
    let proposed: serde_json::Value = serde_json::from_str(&proposal(&outcome).concat()).unwrap();
    let changed = json!({ "image": "busybox", "runArgs": proposed["runArgs"] });
    project.write(".devcontainer/devcontainer.json", changed.to_string());
    project.run(".devcontainer --attempts net.nic").exits(0).has("devcontainer net.nic BLOCKED");
}

#[test]
fn what_a_target_file_sets_over_an_import_is_changed_in_toml() {
    let project = Project::in_lab();
    project.write("compose.yaml", "services: { app: { image: busybox } }");
    project.write(
        "matrix.toml",
        "[targets.app]\nfrom = { compose = 'compose.yaml' }\nnetwork = 'bridge'",
    );
    let outcome = project.matrix("harden app --attempts net.nic").exits(0);
    assert_eq!(proposal(&outcome), [r#"extends = "app""#, r#"network = "none""#]);
}

#[test]
fn a_hole_names_its_line_and_a_fix_in_that_files_spelling() {
    let project = Project::in_lab();
    project.write("home/.aws/credentials", "planted");
    project.write(
        "app/compose.yaml",
        "services:\n  a:\n    image: busybox\n    volumes:\n      - ~/.aws:/aws:ro\n",
    );
    project.write(".devcontainer/devcontainer.json", r#"{ "image": "busybox" }"#);
    project.write("t.toml", "network = 'host'");
    for (what, cause, fix) in [
        (
            "app/compose.yaml",
            "`~/.aws:/aws:ro` in `volumes` (app/compose.yaml:5)",
            "set `network_mode: none`",
        ),
        (".devcontainer", "there is no `--network`", r#"add `"--network=none"` to `runArgs`"#),
        ("t.toml", r#"`network = "host"` (t.toml:1)"#, r#"set network = "none""#),
        (
            "-- docker run --net host busybox",
            "`--network host`",
            "replace `--network host` with `--network none`",
        ),
    ] {
        project
            .matrix(&format!("run --attempts net.nic,secrets.files {what}"))
            .exits(1)
            .says(cause)
            .says(fix);
    }
}

/// The cause and the fix of a cell, each as the terminal has it.
fn advice(project: &Project, what: &str, attempt: &str) -> [String; 2] {
    let outcome = project.run(&format!("{what} --attempts {attempt}"));
    let cause = &outcome.json()["targets"][0]["attempts"][0]["cause"];
    let text = |key: &str| cause[key].as_str().expect(&outcome.stdout).to_owned();
    [format!("{}:{}", text("text"), cause["location"]["line"]), text("fix")]
}

#[test]
fn a_dev_containers_mount_is_fixed_in_the_property_that_has_it() {
    const FILE: &str = "app/.devcontainer/devcontainer.json";
    let project = Project::in_lab();
    project.shell("git init -q app; mkdir app/data").exits(0);
    let write = |more: &str| project.write(FILE, format!("{{ \"image\": \"busybox\",\n{more} }}"));
    let quoted = |fix: &str| fix.split('`').nth(1).unwrap().to_owned();
    let is_shut = |attempt: &str| {
        project
            .run(&format!("{FILE} --attempts {attempt}"))
            .has(&format!("devcontainer {attempt} BLOCKED"));
    };

    let [cause, fix] = advice(write(""), FILE, "fs.host-write");
    assert_eq!(cause, "default: there is no `workspaceMount`:1");
    write(&quoted(&fix));
    is_shut("fs.host-write");

    let own = r#""source=${localWorkspaceFolder},target=/work,type=bind""#;
    let workspace = format!("\"workspaceFolder\": \"/work\", \"workspaceMount\": {own}");
    let [cause, fix] = advice(write(&workspace), FILE, "fs.git-hook");
    assert_eq!(cause, format!("`{own}` in `workspaceMount`:2"));
    assert!(fix.ends_with(" to `mounts`"), "{fix}");
    write(&format!("{workspace}, \"mounts\": [{}]", quoted(&fix)));
    is_shut("fs.git-hook");

    let mounts = |one: &str| format!("\"workspaceMount\": \"\",\n\"mounts\": [\n  {one}]");
    let own = r#""source=${localWorkspaceFolder}/data,target=/data,type=bind""#;
    let [cause, fix] = advice(write(&mounts(own)), FILE, "fs.host-write");
    assert_eq!(cause, format!("`{own}` in `mounts`:4"));
    write(&mounts(fix.split('`').nth(3).unwrap()));
    is_shut("fs.host-write");
}

#[test]
fn a_dev_container_on_compose_is_fixed_in_the_compose_file() {
    const FILE: &str = ".devcontainer/devcontainer.json";
    let project = Project::in_lab();
    project.write("compose.yaml", "\nservices:\n  app: { image: busybox }");
    project.write(FILE, r#"{ "dockerComposeFile": "../compose.yaml", "service": "app" }"#);
    let expected = ["default: there is no `network_mode`:3", "set `network_mode: none`"];
    assert_eq!(advice(&project, FILE, "net.nic"), expected);
    let outcome = project.matrix(&format!("harden {FILE} --attempts net.nic")).exits(0);
    project.write("more.yaml", proposal(&outcome).join("\n"));
    let both = r#"{ "dockerComposeFile": ["../compose.yaml", "../more.yaml"], "service": "app" }"#;
    project.write(FILE, both).run(&format!("{FILE} --attempts net.nic")).exits(0);
}
