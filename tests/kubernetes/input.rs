//! What is read from a manifest, and what is refused before anything starts.

use crate::common::{Outcome, Project};

const POD: &str = "{ containers: [{ name: app, image: example }] }";

fn preview(target: &str, manifest: &str) -> Outcome {
    let project = Project::new();
    project.write("pod.toml", target).write("deploy.yaml", manifest);
    project.matrix("run pod.toml --dry-run")
}

#[test]
fn what_a_pod_cannot_be_given_is_refused_by_name() {
    for (setting, said) in [
        ("network = 'none'", "cannot be given `none` in `network`"),
        ("pid = 'container:other'", "in `pid`"),
        ("ipc = 'shareable'", "in `ipc`"),
        ("user = 'nobody'", "Kubernetes takes numbers only"),
        ("group_add = 'video'", "in `group_add`"),
        ("security_opt = 'label=disable'", "in `security_opt`"),
        ("tmpfs = '/tmp:noexec'", "`noexec` in `tmpfs`"),
        ("volumes = '/srv:/srv:rshared'", "`rshared` in `volumes`"),
        ("pids_limit = 32", "podPidsLimit"),
        ("runtime = 'runsc'", "`runtime` means nothing to the kubernetes backend"),
        ("namespace = '../other'", "is not a name in Kubernetes"),
        ("node = 'a'\nnodes = 'all'", "cannot both be set"),
        ("pod_template = 'text'", "`pod_template` is malformed"),
        (
            "pod_template.spec = { hostNetwork = true, containers = [{ name = 'a' }] }",
            "network = \"host\"",
        ),
        ("container = 'web'\nruntime_class = 'gvisor'", "a pod that is already running"),
        ("container = 'web'\nread_only = true", "already running"),
    ] {
        preview(&format!("backend = 'kubernetes'\n{setting}"), "").exits(2).says(said);
    }
}

#[test]
fn the_pod_template_of_any_workload_is_found() {
    for body in [
        format!("kind: Pod\nspec: {POD}"),
        format!("kind: StatefulSet\nspec: {{ template: {{ spec: {POD} }} }}"),
        format!(
            "kind: CronJob\nspec: {{ jobTemplate: {{ spec: {{ template: {{ spec: {POD} }} }} }} }}"
        ),
    ] {
        let manifest =
            format!("kind: Service\n---\nmetadata: {{ name: web, namespace: shop }}\n{body}");
        preview("from.manifest = 'deploy.yaml'", &manifest)
            .exits(0)
            .says("a pod of example, in the namespace shop");
    }
    let two = format!(
        "kind: List\nitems:\n- {{ kind: Pod, metadata: {{ name: one }}, spec: {POD} }}\n- {{ kind: Pod, metadata: {{ name: two, namespace: second }}, spec: {POD} }}"
    );
    preview("from.manifest = 'deploy.yaml'", &two).exits(0).says("pod/one/app").says("pod/two/app");
    preview("from = { manifest = 'deploy.yaml', name = 'two' }\nimage = 'other'", &two)
        .exits(0)
        .says("a pod of other, in the namespace second");
}

#[test]
fn a_bad_manifest_names_its_fault() {
    for (manifest, said) in [
        ("kind: Service", "no workload with a pod template"),
        ("spec: [", "not valid YAML"),
        ("spec: { containers: [] }", "has to list containers"),
        (
            "spec: { containers: [{ name: a, securityContext: 7 }] }",
            "securityContext` has to be a mapping",
        ),
        ("spec: { containers: [{ name: a }], volumes: none }", "`spec.volumes` has to be a list"),
        (
            "spec: { containers: [{ name: a, resources: { limits: { memory: 1GB } } }] }",
            "a quantity",
        ),
    ] {
        preview("from.manifest = 'deploy.yaml'", manifest).exits(2).says(said);
    }
    preview("from.manifest = 'absent.yaml'", "").exits(2).says("absent.yaml");
}

#[test]
fn the_attempts_are_skipped_on_other_backends() {
    let project = Project::in_lab();
    project.write("plain.toml", "backend = 'command'\ncommand = ['env']");
    project.run("plain.toml --attempts kubernetes").has(
        "plain kubernetes.token SKIPPED kubernetes.api-server SKIPPED kubernetes.kubelet SKIPPED",
    );
}

#[test]
fn the_probes_image_needs_a_name_and_a_place() {
    let project = Project::new();
    project
        .matrix("probe-image --out probe.tar --name 'two words'")
        .exits(2)
        .says("not the name of an image");
    project
        .matrix("probe-image --out absent/probe.tar")
        .exits(2)
        .says("cannot write absent/probe.tar");
}
