//! Dev containers.

use serde_json::json;

use crate::common::Project;
use crate::inspect::{QUICK, assert_alike, kept, settings};

const FILE: &str = ".devcontainer/devcontainer.json";

#[test]
fn the_container_is_the_one_that_the_same_docker_run_makes() {
    let project = Project::in_lab();
    project
        .write("app/profile.json", r#"{"defaultAction":"SCMP_ACT_ALLOW"}"#)
        .write("home/cache/file", "");
    project.write(
        &format!("app/{FILE}"),
        r#"// A comment
        {
          "image": "lab/busybox", /* another */
          "runArgs": ["--cap-drop=ALL", "--security-opt", "seccomp=profile.json", "--name", "x", "-m", "64m",],
          "capAdd": ["SYS_PTRACE"],
          "init": true,
          "mounts": [
            "source=${localEnv:HOME}${localEnv:USERPROFILE}/cache,target=/cache,type=bind,consistency=cached,readonly",
            { "source": "history-${devcontainerId}", "target": "/history", "type": "volume" },
          ],
          "containerEnv": { "A": "${localEnv:NOT_SET:fall:back}", "B": "${containerWorkspaceFolder}/$HOME" },
          "remoteEnv": { "PATH": "${containerEnv:PATH}:/more", "C": "${containerEnv:A}" },
          "containerUser": "1",
          "remoteUser": "2",
          "forwardPorts": [3000],
          "postStartCommand": "touch started",
        }"#,
    );
    let real = project.shell(
        "cd app; docker create --cap-drop ALL --security-opt seccomp=profile.json -m 64m --cap-add SYS_PTRACE --init -u 2 \
         -v $PWD:/workspaces/app -w /workspaces/app -v ~/cache:/cache:ro -v history:/history \
         -e A=fall:back -e 'B=/workspaces/app/$HOME' -e PATH=/bin:/more -e C=fall:back lab/busybox true",
    );
    let outcome =
        project.run(&format!("--keep {QUICK} app/{FILE}")).says("`postStartCommand` was not run");
    assert_alike(&project, real.exits(0).stdout.trim(), &kept(&outcome, "devcontainer"), FILE);
    assert_eq!(outcome.row("devcontainer")["settings"]["user"]["location"]["line"], 14);
}

#[test]
fn the_image_s_label_and_the_workspace_s_owner_count() {
    let project = Project::in_lab();
    project.write(
        "app/.devcontainer/Dockerfile",
        r#"FROM lab/busybox
ARG NAME
RUN printf 'root:x:0:0::/:/bin/sh\n%s:x:1000:1000::/home:/bin/sh\n' $NAME >/etc/passwd && echo dev:x:1000: >/etc/group
LABEL devcontainer.metadata='[{"securityOpt":["no-new-privileges"]},{"remoteUser":"dev"}]'"#,
    );
    project.shell("chown -R 4321:4321 app").exits(0);
    let run = |more: &str| {
        project.write(&format!("app/{FILE}"), format!(r#"{{ "build": {{ "dockerfile": "Dockerfile", "args": {{ "NAME": "dev" }} }}, {more} }}"#));
        project.run("app --attempts fs.host-write,caps.host-root,caps.new-privileges")
    };
    run("")
        .has("devcontainer fs.host-write OPEN caps.host-root BLOCKED caps.new-privileges BLOCKED");
    run(r#""updateRemoteUserUID": false"#).has("devcontainer fs.host-write BLOCKED");
    run(r#""remoteUser": "root""#).has("devcontainer caps.host-root OPEN");
}

#[test]
fn a_compose_file_lies_under_the_dev_container_s_own_settings() {
    let project = Project::in_lab();
    project.write("compose.yaml", "services:\n  app: { image: lab/busybox, cap_drop: [ALL] }\n  db: { image: lab/busybox, command: sleep 300 }");
    project.write(".devcontainer/more.yaml", "services:\n  app: { volumes: ['.:/work'] }");
    project.write(FILE, r#"{ "dockerComposeFile": ["../compose.yaml", "more.yaml"], "service": "app", "runServices": ["db"], "workspaceFolder": "/work", "capAdd": ["SYS_CHROOT"] }"#);
    project.write("attempts/there.toml", "command = 'test -f compose.yaml && nslookup -type=a db.'\nopen = 'exit_code == 0'\nblocked = 'false'");
    project
        .run(".devcontainer --attempts there,caps.chroot,net.raw-socket")
        .has("devcontainer there OPEN caps.chroot OPEN net.raw-socket BLOCKED");
}

#[test]
fn the_workspace_mount_is_the_repository_unless_the_file_says_otherwise() {
    let project = Project::new();
    project
        .write("repo/.git/HEAD", "")
        .write("repo/part/.devcontainer.json", r#"{ "image": "x" }"#);
    let found = settings(&project, "repo/part/.devcontainer.json");
    assert_eq!(
        [&found["volumes"][0]["source"], &found["working_dir"]],
        [&json!(project.path("repo")), &json!("/workspaces/repo/part")]
    );
    project.write(FILE, r#"{ "image": "x", "workspaceMount": "" }"#);
    assert!(settings(&project, FILE)["volumes"].is_null());
}

#[test]
fn a_local_feature_is_applied_and_any_other_is_refused() {
    let project = Project::new();
    project.write(
        ".devcontainer/own/devcontainer-feature.json",
        r#"{ "id": "own", "privileged": true }"#,
    );
    project.write(FILE, r#"{ "image": "x", "privileged": false, "features": { "./own": {}, "registry.test/docker-in-docker:2": {} } }"#);
    project
        .matrix(&format!("run {FILE}"))
        .exits(2)
        .says("`features` may bear on containment")
        .says("docker-in-docker");
    assert_eq!(settings(&project, &format!("{FILE} --ignore features"))["privileged"], true);
}

#[test]
fn bad_files_are_refused_with_the_cause() {
    let project = Project::new();
    for (text, cause) in [
        (r#"{ "image": "x", "runargs": ["--read-only"] }"#, "did you mean `runArgs`?"),
        (r#"{ "image": "x", "runArgs": ["--gpus=all"] }"#, "`--gpus` may bear"),
        (r#"{ "image": "x", "runArgs": ["--cap-drop ALL"] }"#, "`--cap-drop ALL` is not a flag"),
        (r#"{ "image": "x", "runArgs": ["--init", "ALL"] }"#, "`ALL` in `runArgs` is not a flag"),
        (
            r#"{ "dockerComposeFile": "c.yaml", "service": "s", "runArgs": ["--read-only"] }"#,
            "has no effect beside",
        ),
        (r#"{ "dockerComposeFile": "c.yaml" }"#, "needs a `service`"),
        (r#"{ "name": "x" }"#, "has no `image`"),
        (r#"{ "image": "x" "init": true }"#, "not valid JSON"),
        ("[]", "does not hold a JSON object"),
    ] {
        project.write(FILE, text).matrix(&format!("run {FILE}")).exits(2).says(cause);
    }
}

#[test]
fn an_entrypoint_that_the_tools_would_run_gets_a_note() {
    let project = Project::in_lab();
    project.write(".devcontainer/Dockerfile", "FROM lab/busybox\nENTRYPOINT [\"env\"]");
    project.write(".devcontainer/app.yaml", "services: { app: { build: . } }");
    let compose = r#""dockerComposeFile": "app.yaml", "service": "app""#;
    let build = r#""build": { "dockerfile": "Dockerfile" }"#;
    for (start, more, is_run) in [
        (build, "", false),
        (build, r#""overrideCommand": false"#, true),
        (compose, "", true),
        (compose, r#""overrideCommand": true"#, false),
    ] {
        project.write(FILE, format!("{{ {start}, {more} }}"));
        let outcome = project.run(&format!("{FILE} --attempts net.nic")).exits(1);
        assert_eq!(outcome.stdout.contains("the entrypoint was not run"), is_run, "{start} {more}");
    }
}
