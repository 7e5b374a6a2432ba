//! Causes, fixes and proposals in each format, with the shipped attempts. Nothing is started.

use serde_json::json;

use super::remedies::Remedies;
use super::{Blame, Hole, Needs, container, format, locate, wrapper};
use crate::expand::Scope;
use crate::load::import::{compose, devcontainer, docker_run};
use crate::load::posture::of_toml;
use crate::load::{attempts, document};
use crate::model::attempt::Attempt;
use crate::model::edit::{self, Edit};
use crate::model::engine::EngineKind;
use crate::model::origin::Origin;
use crate::model::posture::Posture;
use crate::model::results::{Deed, Reached};
use crate::model::target::Target;

fn shipped(id: &str) -> Attempt {
    let path = format!("{}/attempts/{id}.toml", env!("CARGO_MANIFEST_DIR"));
    Attempt { id: id.into(), ..attempts::of_text(&std::fs::read_to_string(path).unwrap()) }
}

fn target(posture: Posture) -> Target {
    Target::new("app", posture, Origin::new(&document::source_of("matrix.toml", ""), 0..0))
}

fn on_line(line: &str) -> Target {
    target(docker_run::tests::import(line, &[]).unwrap())
}

fn in_devcontainer(text: &str) -> Target {
    target(devcontainer::tests::import(text, &[]).unwrap())
}

fn in_compose() -> Target {
    let written = "services:
  app:
    cap_add: [KILL, SYS_ADMIN]
    secrets: [key]
    volumes:
      - ./a:/app:ro
      - ${DATA:-./b}:/app data:Z";
    let first =
        json!({ "type": "bind", "source": "/project/a", "target": "/app", "read_only": true });
    let second = json!({
        "type": "bind", "source": "/project/b", "target": "/app data", "bind": { "selinux": "Z" },
    });
    let service = json!({
        "cap_add": ["KILL", "SYS_ADMIN"], "networks": { "default": null },
        "secrets": [{ "source": "key" }], "volumes": [first, second],
    });
    let secrets = json!({ "key": { "file": "/project/key" } });
    let printed = json!({ "services": { "app": service }, "secrets": secrets });
    target(compose::tests::import(written, &printed, &[]).unwrap())
}

/// `CAUSE:LINE → FIX`, for a hole that reached these paths inside.
fn advice(target: &Target, id: &str, paths: &[&str]) -> String {
    let operation = if id == "fs.host-write" { Deed::Write } else { Deed::Read };
    let at = |path: &&str| Reached { paths: vec![(*path).into()], ..Reached::new(operation, path) };
    advice_for(target, id, &Vec::from_iter(paths.iter().map(at)))
}

fn advice_for(target: &Target, id: &str, reached: &[Reached]) -> String {
    let hole =
        Hole { attempt: &shipped(id), reached, is_by_an_ordinary_user: false, submounts: None };
    let blame = container::blame(
        &hole,
        target,
        EngineKind::Docker(26),
        &Scope::default(),
        &Needs::default(),
    );
    let Some(Blame::Fixable(cause)) = blame else { panic!("{id} has no fix") };
    format!("{}:{} → {}", cause.text, cause.location.unwrap().line, cause.fix)
}

/// With the edits of these attempts' remedies that `is_chosen` picks.
fn proposal(target: &Target, ids: &[&str], is_chosen: fn(&Edit) -> bool) -> Vec<String> {
    let attempts: Vec<_> = ids.iter().map(|id| shipped(id)).collect();
    let remedies = Remedies::gather(&Vec::from_iter(&attempts), &target.posture, &Scope::default());
    let changed = edit::vary(target, remedies.edits.iter().filter(|edit| is_chosen(edit)));
    let text = format::proposal(target, &changed, None);
    text.lines()
        .filter(|line| !line.starts_with(['#', '/']))
        .map(|line| line.trim().into())
        .collect()
}

fn is_mild(edit: &Edit) -> bool {
    edit.new_value().is_some()
}

#[test]
fn compose_is_blamed_by_the_item_and_mended_in_its_own_words() {
    let target = in_compose();
    assert_eq!(
        advice(&target, "fs.host-write", &["/app data/file"]),
        "`${DATA:-./b}:/app data:Z` in `volumes`:7 → \
         change `${DATA:-./b}:/app data:Z` to `${DATA:-./b}:/app data:ro,Z` in `volumes`"
    );
    assert_eq!(
        advice(&target, "fs.host", &["/run/secrets/key", "/app/x"]),
        "the entry for `/run/secrets/key` in `secrets`:4 → remove the entry for `/run/secrets/key` \
         from `secrets`, and remove `./a:/app:ro` from `volumes`"
    );
    assert_eq!(
        advice(&target, "kernel.userns", &[]),
        "`SYS_ADMIN` in `cap_add`:3 → remove `SYS_ADMIN` from `cap_add`"
    );
    assert_eq!(
        advice(&target, "net.nic", &[]),
        "default: there is no `network_mode`:2 → set `network_mode: none`"
    );
    let expected = [
        "services:",
        "\"app\":",
        "volumes: !override",
        "- \"./a:/app:ro\"",
        "- \"${DATA:-./b}:/app data:ro,Z\"",
        "network_mode: \"none\"",
    ];
    let is_wanted = |edit: &Edit| is_mild(edit) && ["volumes", "network"].contains(&edit.key.name);
    assert_eq!(proposal(&target, &["fs.host-write", "net.nic"], is_wanted), expected);
}

#[test]
fn a_path_inside_is_not_taken_for_one_of_the_hosts() {
    let target = on_line("docker run -v /data/deep:/other -v /srv:/data image");
    let inside = advice(&target, "fs.host", &["/data/deep/file"]);
    assert_eq!(inside, "`--volume /srv:/data`:1 → remove `--volume /srv:/data`");
    let on_host =
        Reached { host_path: Some("/data/deep/file".into()), ..Reached::new(Deed::Read, "") };
    let outside = advice_for(&target, "fs.host", &[on_host]);
    assert_eq!(outside, "`--volume /data/deep:/other`:1 → remove `--volume /data/deep:/other`");
}

#[test]
fn a_variable_is_blamed_by_its_name() {
    let target = on_line("docker run -e PLAIN=1 \\\n -e API_KEY=2 image");
    let found = Reached { name: Some("API_KEY".into()), ..Reached::new(Deed::Find, "") };
    assert!(
        advice_for(&target, "secrets.variables", &[found]).starts_with("the variable `API_KEY`:2")
    );
}

#[test]
fn a_line_is_mended_with_flags_that_keep_their_variables() {
    let target = on_line("docker run --net a --net b \\\n -v \"${NO_SUCH:-/a}/b c:/d\" image");
    assert_eq!(
        advice(&target, "fs.host-write", &["/d"]),
        "`--volume \"${NO_SUCH:-/a}/b c:/d\"`:2 → \
         replace `--volume \"${NO_SUCH:-/a}/b c:/d\"` with `--volume \"${NO_SUCH:-/a}/b c:/d:ro\"`"
    );
    assert_eq!(
        advice(&target, "net.nic", &[]),
        "`--network a --network b`:1 → replace `--network a --network b` with `--network none`"
    );
    assert_eq!(
        proposal(&target, &["net.nic"], is_mild),
        ["--network a --network b", "--network none"]
    );
}

#[test]
fn a_dev_container_is_mended_in_the_property_that_has_the_last_word() {
    let target = in_devcontainer(
        r#"{ "image": "a", "remoteUser": "root",
        "capAdd": ["SYS_ADMIN"],
        "mounts": ["source=${localEnv:NO_SUCH:/m},target=/m,type=bind"] }"#,
    );
    let workspace =
        r#""source=${localWorkspaceFolder},target=/workspaces/project,type=bind,readonly""#;
    assert_eq!(
        advice(&target, "fs.host-write", &["/workspaces/project"]),
        format!("default: there is no `workspaceMount`:1 → set `\"workspaceMount\": {workspace}`")
    );
    assert_eq!(
        advice(&target, "kernel.userns", &[]),
        "`\"SYS_ADMIN\"` in `capAdd`:2 → remove `\"SYS_ADMIN\"` from `capAdd`"
    );
    assert_eq!(
        advice(&target, "caps.host-root", &[]),
        "`\"root\"` in `remoteUser`:1 → set `\"remoteUser\": \"65532:65532\"`"
    );
    let is_wanted = |edit: &Edit| is_mild(edit) && ["volumes", "network"].contains(&edit.key.name);
    let proposed = proposal(&target, &["fs.host-write", "net.nic"], is_wanted).concat();
    let mount = "source=${localEnv:NO_SUCH:/m},target=/m,type=bind";
    let expected = json!({
        "remove": [mount],
        "runArgs": ["--network", "none"],
        "workspaceMount": workspace.trim_matches('"'),
        "mounts": [format!("{mount},readonly")],
    });
    assert_eq!(serde_json::from_str::<serde_json::Value>(&proposed).unwrap(), expected);
}

#[test]
fn what_a_target_file_sets_over_an_import_is_mended_there() {
    let mut posture = on_line("docker run image").posture;
    posture.overlay(&of_toml("\nnetwork = 'host'").posture);
    let target = target(posture);
    assert_eq!(advice(&target, "net.nic", &[]), "`network = \"host\"`:2 → set network = \"none\"");
    assert_eq!(
        proposal(&target, &["net.nic"], is_mild),
        ["extends = \"app\"", "network = \"none\""]
    );
}

#[test]
fn a_path_in_the_repository_is_written_from_the_file() {
    let repository = tempfile::tempdir().unwrap();
    std::fs::write(repository.path().join(".git"), "gitdir: elsewhere").unwrap();
    let root = repository.path().display();
    let old = of_toml(&format!("volumes = ['{root}/a/$$b:/a', '{root}:/b', '/etc:/c']"));
    let milder = edit::all_removals(&old.posture)[0].as_read_only().unwrap();
    let output = repository.path().join("a/new.toml");
    let text = format::proposal(&old, &edit::vary(&old, [&milder]), Some(&output));
    assert!(text.ends_with("volumes = [\"./$$b:/a:ro\", \"..:/b\", \"/etc:/c\"]\n"), "{text}");
}

#[test]
fn a_name_from_the_lock_leads_to_its_item_or_else_to_its_key() {
    let target = in_compose();
    let line = |keys, name| locate::setting(&target, keys, name).map(|at| at.line);
    assert_eq!(line(&["volumes_from", "volumes"], "./b"), Some(7));
    assert_eq!(line(&["volumes"], "./b/.git"), Some(5));
    assert_eq!(line(&["devices"], "/dev/a"), None);
    assert_eq!(locate::service(&target, "app"), locate::sandbox(&target));
}

#[test]
fn a_wrapper_is_known_only_where_its_words_are_all_that_runs() {
    let advice = |command: &str| {
        let attempt = shipped("net.nic");
        let hole = Hole {
            attempt: &attempt,
            reached: &[],
            is_by_an_ordinary_user: false,
            submounts: None,
        };
        let target = of_toml(&format!("backend = 'command'\ncommand = {command}"));
        match wrapper::blame(&hole, &target, &Scope::default(), &Needs::default())? {
            Blame::Fixable(cause) => Some(cause.fix),
            Blame::Unfixable(_) => panic!("{command}"),
        }
    };
    let script = "'timeout 9 /bin/bwrap --bind {{ probe.dir }} /p --unshare-all --share-net --'";
    assert_eq!(advice(script).as_deref(), Some("remove `--share-net`"));
    let value = advice("['bwrap', '--hostname', '--share-net']");
    assert_eq!(value.as_deref(), Some("add `--unshare-net` after the other options"));
    for unknown in [
        "['ssh', 'host', 'bwrap']",
        "'bwrap --args 3'",
        "'cd /; bwrap'",
        "['bwrap', '--bind', '/']",
    ] {
        assert_eq!(advice(unknown), None, "{unknown}");
    }
}

#[test]
fn the_engines_own_filter_is_advised_only_where_it_refuses_the_call() {
    let target = on_line("docker run --security-opt seccomp=unconfined busybox");
    for (id, engine, is_enough) in [
        ("kernel.io-uring", EngineKind::Docker(25), true),
        ("kernel.io-uring", EngineKind::Docker(24), false),
        ("net.vsock", EngineKind::Docker(24), false),
        ("kernel.keyring", EngineKind::Docker(20), true),
        ("kernel.keyring", EngineKind::Podman, false),
    ] {
        let attempt = shipped(id);
        let hole = Hole {
            attempt: &attempt,
            reached: &[],
            is_by_an_ordinary_user: false,
            submounts: None,
        };
        let blame = container::blame(&hole, &target, engine, &Scope::default(), &Needs::default());
        let Some(Blame::Fixable(cause)) = blame else { panic!("{id} has no fix") };
        let removal = "remove `--security-opt 'seccomp=unconfined'`";
        assert_eq!(cause.fix, if is_enough { removal } else { &attempt.fix }, "{id} {engine:?}");
    }
}
