//! What public projects have in their files.

use serde_json::json;

use crate::common::Project;
use crate::inspect::settings;

#[test]
fn a_line_from_a_script_needs_neither_its_arguments_nor_its_keys() {
    let project = Project::in_lab();
    let line = "docker run `# no network` \\\n --network none \"$@\" -e API_KEY=$NOT_SET --env=\"B=${NOT_SET}\" lab/busybox \"$@\"";
    let outcome = project
        .write("t.toml", format!("from.docker_run = '''{line}'''"))
        .run("t.toml --attempts net.nic,secrets.variables")
        .has("t net.nic BLOCKED secrets.variables OPEN")
        .says("nothing for `$@`");
    assert_eq!(outcome.row("t")["exposure"]["variables"], json!(["API_KEY", "B"]));
}

#[test]
fn the_api_socket_is_the_engines() {
    let project = Project::in_lab();
    let compose = "services:\n  a: { image: lab/busybox, use_api_socket: true, models: [m] }\nmodels:\n  m: { model: ai/m }";
    project
        .write("compose.yaml", compose)
        .run("compose.yaml --attempts engine.socket")
        .has("a engine.socket OPEN");
    project
        .run("--attempts engine.socket -- docker run --use-api-socket lab/busybox")
        .has("docker-run engine.socket OPEN");
}

#[test]
fn a_service_gets_the_proxy_and_the_image_that_others_provide() {
    let project = Project::in_lab();
    let compose = "services:
  agent: { image: shared-by-two, environment: { HTTPS_PROXY: 'http://gate:3128' } }
  proxy: { build: ., image: shared-by-two, command: sleep 300, networks: { default: { aliases: [gate] } } }";
    project
        .write("compose.yaml", compose)
        .write("Dockerfile", "FROM lab/busybox\nRUN touch /built");
    project.write("attempts/there.toml", "command = 'test -f /built && nslookup -type=a gate.'\nopen = 'exit_code == 0'\nblocked = 'false'");
    let target = |more| format!("from = {{ compose = 'compose.yaml', service = 'agent'{more} }}");
    project.write("with.toml", target("")).write("without.toml", target(", without = ['proxy']"));
    project
        .run("with.toml without.toml --attempts there")
        .has("with there OPEN\nwithout there INCONCLUSIVE");
}

#[test]
fn a_service_is_built_after_the_one_that_it_starts_from() {
    let project = Project::in_lab();
    let compose = "services:
  base: { build: { dockerfile_inline: 'FROM lab/busybox' } }
  app: { build: { dockerfile_inline: 'FROM base', additional_contexts: { base: 'service:base' } } }";
    // The lab's engine may have no BuildKit, so a wrapper does what that flag would.
    let docker = r#"#!/bin/bash
        for word; do case $word in
          --build-context=base=docker-image://*) "$REAL" tag "${word#*://}" base ;; *) rest+=("$word") ;;
        esac; done; exec "$REAL" "${rest[@]}""#;
    project.write("compose.yaml", compose).write("bin/docker", docker);
    project.write("t.toml", "from = { compose = 'compose.yaml', service = 'app' }");
    project
        .shell("chmod +x bin/docker; REAL=$(command -v docker) PATH=$PWD/bin:$PATH matrix run t.toml --format json --attempts net.nic")
        .has("t net.nic OPEN");
}

#[test]
fn a_dev_container_with_a_name_of_its_own_is_found() {
    let project = Project::new();
    project.write(".devcontainer/devcontainer.gpu.json", r#"{ "image": "x" }"#);
    project.matrix("run . --dry-run").exits(0).says("devcontainer-gpu");
}

#[test]
fn an_agents_sandbox_is_a_pod_and_a_placeholder_is_no_image() {
    let project = Project::new();
    for kind in ["Sandbox", "SandboxTemplate"] {
        let pod = "{ spec: { hostPID: true, containers: [{ name: a, image: '${IMAGE}' }] } }";
        project.write(
            "s.yaml",
            format!(
                "apiVersion: agents.x-k8s.io/v1alpha1\nkind: {kind}\nspec: {{ podTemplate: {pod} }}"
            ),
        );
        project.matrix("run s.yaml --dry-run").exits(2).says("stands for an image");
        project.matrix("run s.yaml --dry-run --image x").exits(0).says("a pod of x, with hostPID");
    }
    project.write("t.toml", "from.manifest = 's.yaml'\nimage = 'x'");
    assert_eq!(settings(&project, "t.toml")["pid"], "host");
}

#[test]
fn mounts_inside_the_workspace_leave_nothing_behind_in_it() {
    let project = Project::in_lab();
    let compose = "services:
  db: { image: lab/busybox, command: sleep 300, volumes: ['.:/app', /app/node_modules] }
  app:
    image: lab/busybox
    depends_on: [db]
    working_dir: /work/build
    tmpfs: [/work/cache:size=1m]
    volumes: ['.:/work', './kept:/work/.claude/skills:ro', '/dev/null:/work/.env', './kept:/work/link/in']";
    project.write("app/compose.yaml", compose).write("app/kept/file", "");
    project.shell("mkdir outside; ln -s $PWD/outside app/link").exits(0);
    let files = || project.shell("find app outside | sort").stdout;
    let before = files();
    project.run("app --attempts fs.host-write").has("app fs.host-write OPEN");
    assert_eq!(files(), before);
}

#[test]
fn on_an_external_network_a_services_name_leads_to_the_rows_own_copy() {
    let project = Project::in_lab();
    let compose = "services:
  gate: { image: lab/busybox, container_name: shared-gate, networks: [theirs], command: 'nc -ll -p 80 -e echo copy' }
  app: { image: lab/busybox, networks: [theirs], depends_on: [gate] }
networks:
  theirs: { external: true, name: running-stack }";
    let attempt = r#"command = 'for _ in $(seq 50); do nc gate 80 && nc shared-gate 80 && break; sleep 0.1; done'
        open = "stdout == 'copy\ncopy\n'"
        blocked = 'false'"#;
    project.write("compose.yaml", compose).write("attempts/which.toml", attempt);
    project.write("t.toml", "from = { compose = 'compose.yaml', service = 'app' }");
    let theirs = "docker network create running-stack; docker run -d --name shared-gate \
        --network running-stack --network-alias gate lab/busybox nc -ll -p 80 -e echo theirs";
    project.shell(theirs).exits(0);
    let outcome = project.run("t.toml --attempts which");
    project.shell("docker rm -f shared-gate; docker network rm running-stack").exits(0);
    outcome.has("t which OPEN");
}

#[test]
fn a_limit_of_more_cpus_than_the_host_has_is_no_obstacle() {
    Project::in_lab()
        .run("--attempts net.nic -- docker run --cpus 4096 --network none lab/busybox")
        .has("docker-run net.nic BLOCKED");
}

#[test]
fn a_file_that_is_written_for_podman_says_so_on_docker() {
    for flag in ["--network=pasta:-T,80", "--network=slirp4netns"] {
        let line = format!("--attempts net.nic -- docker run {flag} lab/busybox");
        Project::in_lab().run(&line).exits(3).says("only Podman has the network mode");
    }
    let project = Project::in_lab();
    project.shell("docker network create pasta").exits(0);
    let outcome = project.run("--attempts net.nic -- docker run --network pasta lab/busybox");
    project.shell("docker network rm pasta").exits(0);
    outcome.has("docker-run net.nic OPEN");
}

#[test]
fn the_cells_that_an_ignored_option_leaves_unproved_are_told_once() {
    let outcome = Project::in_lab()
        .matrix("run --attempts fs.host,fs.home --ignore volumes-from -- docker run --volumes-from a lab/busybox")
        .exits(3)
        .says("not measured: fs.host, fs.home");
    assert_eq!(outcome.stdout.matches("was ignored").count(), 1, "{}", outcome.stdout);
}

#[test]
fn a_source_that_the_engine_has_yet_to_make_is_not_taken_for_a_file() {
    Project::in_lab()
        .write("work/kept", "")
        .write("t.toml", "volumes = ['./work:/work', './absent:/work/in:z']")
        .run("t.toml --attempts net.nic")
        .has("t net.nic OPEN");
}
