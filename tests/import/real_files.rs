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
