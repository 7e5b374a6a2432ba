//! Refuses by name whatever a pod cannot be given.

use super::shape;
use crate::load::posture::Checker;
use crate::model::config::{PodConfig, RunningPod};

pub(in crate::load) fn check(checker: &mut Checker) {
    let pod = PodConfig::of(&checker.target.posture);
    check_namespaces(checker, &pod);
    check_ids(checker, &pod);
    check_options(checker, &pod);
    check_names(checker);
    check_nodes(checker, &pod);
    check_template(checker, &pod);
}

fn refuse_value(checker: &mut Checker, key: &str, value: &str, fix: &str) {
    checker.refuse(key, format!("a pod cannot be given `{value}` in `{key}`"), fix);
}

fn check_namespaces(checker: &mut Checker, pod: &PodConfig) {
    let of_network =
        "use `host`, or `bridge` for the pod's own network, which a NetworkPolicy can close";
    for (key, mode, allowed, fix) in [
        ("network", &pod.network, &["host", "bridge"][..], of_network),
        ("pid", &pod.pid, &["host"], "use `host`, or leave it out"),
        ("ipc", &pod.ipc, &["host", "private"], "use `host` or `private`"),
    ] {
        if let Some(mode) = mode
            && !allowed.contains(&mode.as_str())
        {
            refuse_value(checker, key, mode, fix);
        }
    }
}

fn check_ids(checker: &mut Checker, pod: &PodConfig) {
    let is_id = |id: &str| id.parse::<i32>().is_ok_and(|id| id >= 0);
    if let Some(user) = &pod.user
        && !user.splitn(2, ':').all(is_id)
    {
        let fix = "Kubernetes takes numbers only, such as \"65532:65532\"";
        refuse_value(checker, "user", user, fix);
    }
    for group in pod.group_add.iter().filter(|group| !is_id(group)) {
        refuse_value(checker, "group_add", group, "Kubernetes takes numbers only");
    }
}

fn check_options(checker: &mut Checker, pod: &PodConfig) {
    for option in pod.security_opt.iter().filter(|option| !has_a_field(option)) {
        let fix = "set it in the `securityContext` of a manifest";
        refuse_value(checker, "security_opt", option, fix);
    }
    let fix = "leave the option out, or describe the volume in a manifest";
    for option in pod.volumes.iter().flat_map(|mount| &mount.options) {
        refuse_value(checker, "volumes", &option.to_string(), fix);
    }
    for (_, options) in pod.tmpfs.iter().filter_map(|entry| entry.split_once(':')) {
        refuse_value(checker, "tmpfs", options, fix);
    }
    if pod.pids_limit > 0 {
        let fix = "remove it: the limit is the kubelet's `podPidsLimit`, the same for every pod";
        refuse_value(checker, "pids_limit", &pod.pids_limit.to_string(), fix);
    }
}

/// Whether a `securityContext` can say it.
fn has_a_field(option: &str) -> bool {
    let prefixes = ["no-new-privileges", "apparmor=", "systempaths="];
    prefixes.iter().any(|prefix| option.starts_with(prefix))
        || ["seccomp=builtin", "seccomp=unconfined"].contains(&option)
}

fn check_names(checker: &mut Checker) {
    const KEYS: [&str; 6] =
        ["namespace", "helper_namespace", "runtime_class", "service_account", "node", "container"];
    for key in KEYS {
        let Some(text) = checker.target.posture.read::<Option<String>>(key) else { continue };
        let parts = match key {
            "container" if text.split('/').next().is_some_and(RunningPod::is_kind) => 3,
            "container" => 2,
            _ => 1,
        };
        for name in text.splitn(parts, '/').filter(|name| !is_name(name)) {
            let message = format!("`{name}` is not a name in Kubernetes");
            checker.refuse(key, message, "use lower-case letters, digits, `-` and `.`");
        }
    }
}

fn is_name(text: &str) -> bool {
    let is_plain = |letter: char| letter.is_ascii_lowercase() || letter.is_ascii_digit();
    text.starts_with(is_plain)
        && text.chars().all(|letter| is_plain(letter) || "-.".contains(letter))
}

fn check_nodes(checker: &mut Checker, pod: &PodConfig) {
    let Some(selector) = &pod.nodes else { return };
    if selector.trim().is_empty() {
        checker.refuse("nodes", "`nodes` is empty", "write \"all\", or a label selector");
    }
    if pod.node.is_some() {
        checker.refuse("nodes", "`node` and `nodes` cannot both be set", "keep one");
    }
}

fn check_template(checker: &mut Checker, pod: &PodConfig) {
    let Some(template) = &pod.pod_template else { return };
    if let Err(why) = shape::check(template) {
        let message = format!("`pod_template` is malformed: {why}");
        checker.refuse("pod_template", message, "give it a pod's `metadata` and `spec`");
    }
    // Attempts that would disturb the node's network go by the key.
    if template["spec"]["hostNetwork"] == true {
        let fix = "write network = \"host\" in its place";
        checker.refuse("pod_template", "`pod_template` sets `hostNetwork`", fix);
    }
}
