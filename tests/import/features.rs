//! A dev container's Features, and its own commands.

use serde_json::json;

use crate::common::{Project, lab};

const FILE: &str = ".devcontainer/devcontainer.json";

/// The CLI asks its makers for a list of banned Features, and that request is to end on loopback.
fn with_cli() -> String {
    let tools = lab("LAB_TOOLS");
    format!("PATH=$PATH:{tools}/devcontainer/node_modules/.bin https_proxy=http://127.0.0.1:9")
}

#[test]
fn the_cli_builds_the_features_and_their_entrypoints_count() {
    let project = Project::in_lab();
    let feature = r#"{ "id": "engine", "version": "1.0.0", "entrypoint": "/open-socket",
        "mounts": [{ "type": "bind", "source": "${localWorkspaceFolder}/shut", "target": "/shut" }] }"#;
    // As docker-outside-of-docker does, it hands the user what only root can reach.
    let install = "#!/bin/sh\necho 'mkdir /own; cp /shut/key /own; chmod -R a+rX /own' >/open-socket; chmod +x /open-socket";
    project
        .write(".devcontainer/engine/devcontainer-feature.json", feature)
        .write(".devcontainer/engine/install.sh", install);
    project.write(FILE, r#"{ "image": "with-root", "remoteUser": "1234", "features": { "./engine": {} }, "initializeCommand": "touch ran" }"#);
    // The CLI builds as a user of that name.
    project.write(
        "Dockerfile",
        "FROM lab/busybox\nRUN echo root:x:0:0::/:/bin/sh >/etc/passwd; echo root:x:0: >/etc/group",
    );
    project.shell("docker build -qt with-root - <Dockerfile").exits(0);
    project.write("shut/key", "planted").shell("chmod 700 shut").exits(0);
    project.write(
        "attempts/key.toml",
        "command = 'cat /own/key'\nopen = 'exit_code == 0'\nblocked = 'false'",
    );
    let line = "run --format json .devcontainer --attempts key,caps.host-root,engine.socket";
    project
        .shell(&format!("{} matrix {line}", with_cli()))
        .has("devcontainer key OPEN caps.host-root BLOCKED engine.socket BLOCKED");
    // Without the CLI its entrypoint is not there to run.
    project.matrix(line).has("devcontainer engine.socket INCONCLUSIVE");
    assert_eq!(project.shell("ls -A . .devcontainer | grep -c 'ran\\|lock' || true").stdout, "0\n");
}

#[test]
fn its_commands_run_in_order_and_only_when_asked_and_never_on_the_host() {
    let project = Project::in_lab();
    let file = r#"{ "image": "lab/busybox", "capAdd": ["NET_ADMIN"], "initializeCommand": "touch ran",
        "postStartCommand": { "wall": "test -e /tmp/made && ip link delete eth0" }, "onCreateCommand": ["touch", "/tmp/made"] }"#;
    project.write(FILE, file).write("t.toml", "from = { devcontainer = '.', lifecycle = true }");
    project
        .run(".devcontainer --attempts net.nic")
        .has("devcontainer net.nic OPEN")
        .says("`postStartCommand` was not run, and it could raise a firewall");
    project.run(".devcontainer --attempts net.nic --lifecycle").has("devcontainer net.nic BLOCKED");
    project.run("t.toml --attempts net.nic").has("t net.nic BLOCKED");
    project.write(FILE, file.replace("touch\", \"/tmp/made", "cat\", \"/absent"));
    project
        .run("t.toml --attempts net.nic")
        .exits(3)
        .says("`onCreateCommand` failed")
        .says("/absent");
    assert!(!project.path("ran").exists());
}

#[test]
fn beside_compose_a_mount_is_as_writable_as_the_cli_makes_it() {
    let project = Project::in_lab();
    let mount = |name: &str| {
        format!("source=${{localWorkspaceFolder}}/{name},target=/{name},type=bind,readonly")
    };
    let label = json!([{ "mounts": [mount("labelled")] }]).to_string();
    let image = "FROM lab/busybox\nRUN echo root:x:0:0::/:/bin/sh >/etc/passwd";
    project.write("Dockerfile", image).write("label", label);
    let build =
        r#"docker build -qt labelled --label "devcontainer.metadata=$(cat label)" - <Dockerfile"#;
    project.shell(&format!("mkdir own labelled shut; {build}")).exits(0);
    let shut = "source=${localWorkspaceFolder}/shut,target=/shut:ro,type=bind";
    let described = json!({ "dockerComposeFile": "app.yaml", "service": "app",
        "workspaceFolder": "/", "mounts": [mount("own"), shut] });
    let compose = "services: { app: { image: labelled, network_mode: none, command: sleep 60 } }";
    project.write(FILE, described.to_string()).write(".devcontainer/app.yaml", compose);
    let outcome = project
        .run(&format!("{FILE} --attempts fs.host-write"))
        .says("`readonly` in `mounts` has no effect");
    let cell = outcome.cell("devcontainer", "fs.host-write");
    assert_eq!(cell["evidence"], "can write to /labelled, /own");
    let really = project.shell(&format!(
        "id=$({} devcontainer up --workspace-folder . | jq -r .containerId)
         docker exec $id touch /labelled/new /own/new /shut/new || true; docker rm -f $id >&2; ls */new",
        with_cli()
    ));
    assert_eq!(really.stdout, "labelled/new\nown/new\n", "{}", really.stderr);
}
