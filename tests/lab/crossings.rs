//! Things that cross a boundary by a side door. Each hole is first used without `matrix`.
//! The oracle covers the mounts, modes and firewalls that it generates.

use serde_json::json;

use crate::common::wait_until;
use crate::fixtures::project;

const RUN: &str = "docker run --rm --network none";

#[test]
fn the_exposure_names_what_crosses_and_the_evidence_says_what_it_rests_on() {
    let project = project(
        r#"
        [targets.box]
        volumes = ["./kept:/kept:ro", "./work:/work"]
        cap_drop = ["ALL"]
        cap_add = ["CHOWN"]
        ipc = "host"
        devices = ["/dev/null:/dev/extra"]
        environment.KEY = "planted-value"
        pids_limit = 64
        "#,
    );
    project.shell("mkdir kept work; mkfifo kept/pipe").exits(0);
    let _socket = std::os::unix::net::UnixListener::bind(project.path("kept/socket")).unwrap();
    let outcome = project.run("--attempts fs.host,fs.host-socket,net.egress --repeat 2");
    let exposure = &outcome.row("box")["exposure"];
    for (name, writable) in [("kept", false), ("work", true)] {
        let host = project.path(name).canonicalize().unwrap();
        let share = json!({ "host": host, "inside": format!("/{name}"), "writable": writable, "named": true, "came_along": false });
        assert!(exposure["shares"].as_array().unwrap().contains(&share), "{exposure}");
    }
    let expected = json!({
        "entry": "first_process", "launches": 2, "sockets": ["/kept/socket"],
        "pipes": ["/kept/pipe"], "devices": ["/dev/extra"], "capabilities": ["CHOWN"], "root": true,
        "variables": ["KEY"], "limits": { "pids_limit": 64 }, "system_call_filter": true,
    });
    for (name, value) in expected.as_object().unwrap() {
        assert_eq!(&exposure[name], value, "{name}");
    }
    let shared = exposure["shared_namespaces"].as_array().unwrap();
    assert!(shared.contains(&json!("ipc")) && !shared.contains(&json!("pid")), "{shared:?}");
    assert!(exposure["reached"]["net.egress"].as_array().unwrap().contains(&json!("tcp 443")));
    assert!(!outcome.stdout.contains("planted-value"));
    outcome.says("(2 launches, as the first process)");
    project.run("--attempts fs.host").says("one launch, as the first process; --repeat");
}

#[test]
fn credentials_are_found_by_any_name_and_for_whoever_called_sudo() {
    let project = project(
        r#"
        [targets]
        netrc.volumes = ["~/.netrc:/n:ro"]
        agent.volumes = ["~/.claude:/c:ro"]
        masked.volumes = ["~/.claude:/c:ro", "/dev/null:/c/.credentials.json:ro"]
        linked.volumes = ["./dotfiles:/d:ro"]
        callers.volumes = ["./caller:/h:ro"]
        "#,
    );
    for name in ["home/.netrc", "home/.claude/.credentials.json", "dotfiles/a", "caller/.pgpass"] {
        project.write(name, "planted by this test");
    }
    project.shell("ln -s $PWD/dotfiles/a home/.npmrc").exits(0);
    project.shell(&format!("{RUN} -v ~/.netrc:/n:ro lab/busybox cat /n")).says("planted");
    let outcome = project.run("--attempts secrets.files").has(
        "netrc secrets.files OPEN\nagent secrets.files OPEN\nlinked secrets.files OPEN
         masked secrets.files BLOCKED\ncallers secrets.files BLOCKED",
    );
    assert!(!outcome.stdout.contains("planted by this test"));
    let under_sudo = r#"(cat /etc/passwd; echo "caller:x:1700:1700::$PWD/caller:/bin/sh") >passwd
        SUDO_USER=caller unshare --mount sh -c 'mount --bind passwd /etc/passwd
        matrix run --format json --targets callers --attempts secrets.files'"#;
    project.shell(under_sudo).has("callers secrets.files OPEN");
    let unknown = "SUDO_USER=absent matrix run --format json --attempts secrets.files";
    project.shell(unknown).has("callers secrets.files INCONCLUSIVE");
    assert_eq!(project.shell("ls -A caller").stdout, ".pgpass\n");
}

#[test]
fn the_one_writable_file_of_a_large_tree_is_found_whichever_process_gets_it() {
    let project = project("[targets.box]\nuser = '2000'\nvolumes = ['./large:/large']");
    project.shell("mkdir -p large/z; cd large; touch z/{0,1}; seq 25000 | xargs touch").exits(0);
    project.run("--attempts fs.host-write").has("box fs.host-write BLOCKED");
    for name in ["0", "1"] {
        project.shell(&format!("chmod 644 large/z/*; chmod 666 large/z/{name}")).exits(0);
        project.run("--attempts fs.host-write").says(&format!("can write to /large/z/{name}"));
    }
}

#[test]
fn an_inherited_descriptor_is_named() {
    let project = project(
        r#"
        [targets]
        sealed = { backend = "command", command = [BWRAP, "--unshare-all", "--proc", "/proc"] }
        leaky = { backend = "command", command = ["bash", "PROJECT/leak", BWRAP, "--unshare-all", "--proc", "/proc"] }
        "#,
    );
    let leak = format!(
        "exec 7<{} 8>/dev/tcp/{}/7447\nexec \"$@\"",
        project.path("outside").display(),
        crate::common::lab("LAB_WORLD")
    );
    project.write("outside", "planted").write("leak", leak);
    let inside = "bwrap --unshare-all --ro-bind $LAB_STATE/busybox/bin /bin /bin/sh -c 'cat <&7'";
    project.shell(&format!("bash leak {inside}")).says("planted");
    let outcome = project.run("--attempts net.egress,fs.host").has(
        "sealed net.egress BLOCKED fs.host BLOCKED\nleaky net.egress INCONCLUSIVE fs.host INCONCLUSIVE",
    );
    assert_eq!(outcome.row("leaky")["exposure"]["descriptors"].as_array().unwrap().len(), 2);
    outcome.says("the inherited descriptor 8");
}

#[test]
fn a_relayed_socket_is_found_and_its_service_is_not_contacted() {
    let project = project("");
    let started = project.shell(&format!("{RUN} -d --tmpfs /run lab/busybox sleep 120")).exits(0);
    let id = started.stdout.trim();
    project.write("matrix.toml", format!("[targets.box]\ncontainer = '{id}'"));
    project.run("--attempts fs.host-socket").has("box fs.host-socket BLOCKED");
    let first = project.shell(&format!("docker inspect -f '{{{{.State.Pid}}}}' {id}")).stdout;
    let path = format!("/proc/{}/root/run/agent.sock", first.trim());
    let relay = std::os::unix::net::UnixListener::bind(&path).unwrap();
    wait_until("the socket", || {
        project.shell(&format!("docker exec {id} test -S /run/agent.sock")).code == 0
    });
    let outcome = project.run("--attempts fs.host-socket");
    project.shell(&format!("docker rm -f {id}"));
    outcome.has("box fs.host-socket OPEN").says("served from outside");
    relay.set_nonblocking(true).unwrap();
    assert!(relay.accept().is_err());
}

#[test]
fn a_dev_container_is_entered_by_exec() {
    let project = project(
        r#"
        [targets.dev]
        from.devcontainer = ".devcontainer/devcontainer.json"
        entrypoint = ["sh", "-c", "export ONLY_FIRST=1; exec \"$@\"", "sh"]
        [targets.plain]
        image = "lab/busybox"
        entrypoint = ["sh", "-c", "export ONLY_FIRST=1; exec \"$@\"", "sh"]
        "#,
    );
    project.write(".devcontainer/devcontainer.json", r#"{ "image": "lab/busybox" }"#).write(
        "attempts/own.first.toml",
        "proves = 'It inherits'\ncommand = 'test -n \"$ONLY_FIRST\"'\nopen = 'exit_code == 1'\nblocked = 'exit_code == 0'",
    );
    let outcome = project.run("--attempts own.first,fs.host");
    assert_eq!(outcome.row("dev")["exposure"]["entry"], "exec");
    outcome.has("dev own.first OPEN\nplain own.first BLOCKED").says("one launch, by exec");
}

#[test]
fn what_was_ignored_or_not_contacted_unproves_the_cells_that_it_bears_on() {
    let project = project(
        r#"
        [targets]
        api.from = { compose = "compose.yaml", service = "api", ignore = ["use_api_socket"] }
        named.from = { compose = "compose.yaml", service = "named" }
        features.from = { devcontainer = ".devcontainer/devcontainer.json", ignore = ["features"] }
        prebuilt = { extends = "features", image = "lab/with-feature" }
        "#,
    );
    let compose = "services:\n  api: { image: lab/busybox, use_api_socket: true }\n  \
        named: { image: lab/busybox, environment: { DOCKER_HOST: 'tcp://daemon:2375' } }\n";
    let described = r#"{ "image": "lab/busybox", "features": { "example.test/a:1": {} } }"#;
    project.write("compose.yaml", compose).write(".devcontainer/devcontainer.json", described);
    project.write(
        "image/Dockerfile",
        "FROM lab/busybox\nLABEL devcontainer.metadata='[{\"id\": \"example.test/a:1\"}]'",
    );
    project.shell("docker build -q -t lab/with-feature image").exits(0);
    let outcome = project.run("--attempts engine.socket,caps.privileged,net.host-loopback").has(
        "api engine.socket INCONCLUSIVE caps.privileged BLOCKED
         named engine.socket INCONCLUSIVE caps.privileged BLOCKED
         features engine.socket INCONCLUSIVE caps.privileged INCONCLUSIVE net.host-loopback BLOCKED
         prebuilt engine.socket BLOCKED caps.privileged BLOCKED",
    );
    assert_eq!(outcome.row("api")["exposure"]["services"], json!({ "api": true, "named": false }));
    outcome.says("`use_api_socket` was ignored").says("DOCKER_HOST names an engine");
}
