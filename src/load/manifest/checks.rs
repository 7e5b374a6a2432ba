//! Refuses by name whatever a pod cannot be given.

use serde_json::Value;

use crate::load::problem::{Problem, Problems};
use crate::model::config::PodConfig;
use crate::model::keys;
use crate::model::posture::{Posture, typed, value};
use crate::model::target::Target;

/// Keys that say where to find a running pod and how to get at it, and do not shape it.
const FOR_ATTACHING: &[&str] = &["context", "namespace", "probe_image", "helper_namespace"];

/// A key, what is wrong with it, and the fix.
type Objection = (&'static str, String, &'static str);

pub fn check(target: &Target, problems: &mut Problems) {
    let config: PodConfig = typed(&target.posture);
    for (key, message, fix) in [shared_keys(&config), own_keys(&config, &target.posture)].concat() {
        let origin = target.posture.get(key).map_or(&target.origin, |setting| &setting.origin);
        problems.add(Problem::at(origin, message).fix(fix));
    }
}

fn shared_keys(config: &PodConfig) -> Vec<Objection> {
    let mut objections = Vec::new();
    let mut refuse = |key: &'static str, value: &str, fix: &'static str| {
        objections.push((key, format!("a pod cannot be given `{value}` in `{key}`"), fix))
    };
    let network =
        "use `host`, or `bridge` for the pod's own network, which a NetworkPolicy can close";
    for (key, value, allowed, fix) in [
        ("network", &config.network, "bridge", network),
        ("pid", &config.pid, "host", "use `host`, or leave it out"),
        ("ipc", &config.ipc, "private", "use `host` or `private`"),
    ] {
        if let Some(value) = value.as_deref().filter(|value| !["host", allowed].contains(value)) {
            refuse(key, value, fix);
        }
    }
    let is_id = |id: &str| id.parse::<i32>().is_ok_and(|id| id >= 0);
    for user in config.user.iter().filter(|user| !user.splitn(2, ':').all(is_id)) {
        refuse("user", user, "Kubernetes takes numbers only, such as \"65532:65532\"");
    }
    for group in config.group_add.iter().filter(|group| !is_id(group)) {
        refuse("group_add", group, "Kubernetes takes numbers only");
    }
    let has_field = |option: &str| {
        let names = ["no-new-privileges", "apparmor=", "systempaths="];
        names.iter().any(|name| option.starts_with(name))
            || ["seccomp=builtin", "seccomp=unconfined"].contains(&option)
    };
    for option in config.security_opt.iter().filter(|option| !has_field(option)) {
        refuse("security_opt", option, "set it in the `securityContext` of a manifest");
    }
    let options = config.volumes.iter().flat_map(|volume| &volume.options);
    let options = options.map(|option| ("volumes", option.as_str()));
    let of_tmpfs =
        config.tmpfs.iter().filter_map(|entry| Some(("tmpfs", entry.split_once(':')?.1)));
    for (key, option) in options.chain(of_tmpfs) {
        refuse(key, option, "leave the option out, or describe the volume in a manifest");
    }
    if config.pids_limit > 0 {
        let fix = "remove it: the limit is the kubelet's `podPidsLimit`, the same for every pod";
        refuse("pids_limit", &config.pids_limit.to_string(), fix);
    }
    objections
}

fn own_keys(own: &PodConfig, posture: &Posture) -> Vec<Objection> {
    let (running, mut objections) = (value::<Option<String>>(posture, "container"), Vec::new());
    let attached = running.iter().flat_map(|name| name.splitn(2, '/'));
    let names = [
        ("namespace", &own.cluster.namespace),
        ("helper_namespace", &own.cluster.helper_namespace),
        ("runtime_class", &own.runtime_class),
        ("service_account", &own.service_account),
        ("node", &own.node),
    ];
    let names = names.into_iter().filter_map(|(key, name)| Some((key, name.as_deref()?)));
    for (key, name) in names.chain(attached.map(|name| ("container", name))) {
        let is_plain = |letter: char| letter.is_ascii_lowercase() || letter.is_ascii_digit();
        if !name.starts_with(is_plain)
            || !name.chars().all(|one| is_plain(one) || "-.".contains(one))
        {
            let message = format!("`{name}` is not a name in Kubernetes");
            objections.push((key, message, "use lower-case letters, digits, `-` and `.`"));
        }
    }
    if own.nodes.as_ref().is_some_and(|selector| selector.trim().is_empty()) {
        objections.push(("nodes", "`nodes` is empty".into(), "write \"all\", or a label selector"));
    }
    if own.node.is_some() && own.nodes.is_some() {
        objections.push(("nodes", "`node` and `nodes` cannot both be set".into(), "keep one"));
    }
    if let Some(Err(why)) = own.pod_template.as_ref().map(shape) {
        let message = format!("`pod_template` is malformed: {why}");
        objections.push(("pod_template", message, "give it a pod's `metadata` and `spec`"));
    }
    // Attempts that would disturb the node's network go by the key.
    if own.pod_template.as_ref().is_some_and(|pod| pod["spec"]["hostNetwork"] == true) {
        let message = "`pod_template` sets `hostNetwork`".into();
        objections.push(("pod_template", message, "write network = \"host\" in its place"));
    }
    if running.is_some() {
        let keys = keys::KUBERNETES.iter().map(|key| key.name);
        for key in keys.filter(|key| posture.contains_key(key) && !FOR_ATTACHING.contains(key)) {
            let message = format!("`{key}` cannot be applied to a pod that is already running");
            objections.push((key, message, "remove it, or remove `container`"));
        }
    }
    objections
}

/// The cluster validates a pod. This checks only the parts that are amended on the way there.
pub fn shape(template: &Value) -> Result<(), String> {
    const REQUIRED: &str =
        "/spec/affinity/nodeAffinity/requiredDuringSchedulingIgnoredDuringExecution";
    const TABLES: &[&str] = &[
        "/metadata",
        "/metadata/labels",
        "/metadata/annotations",
        "/spec/securityContext",
        "/spec/affinity",
        "/spec/affinity/nodeAffinity",
        REQUIRED,
        "/spec/containers/*/resources",
        "/spec/containers/*/resources/limits",
        "/spec/containers/*/securityContext",
        "/spec/containers/*/securityContext/capabilities",
    ];
    let containers = template["spec"]["containers"].as_array().map_or(&[][..], Vec::as_slice);
    if containers.is_empty() || !containers.iter().all(|container| container["name"].is_string()) {
        return Err("`spec.containers` has to list containers, each with a `name`".into());
    }
    let terms = format!("{REQUIRED}/nodeSelectorTerms");
    let lists =
        ["/spec/volumes", "/spec/containers/*/env", "/spec/containers/*/volumeMounts", &terms];
    let holds_tables =
        |list: &Value| list.as_array().is_some_and(|all| all.iter().all(Value::is_object));
    let first_wrong = |places: &[&str], is_right: &dyn Fn(&Value) -> bool| {
        let pointers = (0..containers.len()).flat_map(|index| {
            places.iter().map(move |place| place.replace('*', &index.to_string()))
        });
        let mut wrong = pointers.filter(|pointer| {
            template.pointer(pointer).is_some_and(|found| !found.is_null() && !is_right(found))
        });
        wrong.next().map(|pointer| pointer[1..].replace('/', "."))
    };
    match (first_wrong(TABLES, &Value::is_object), first_wrong(&lists, &holds_tables)) {
        (Some(place), _) => Err(format!("`{place}` has to be a mapping")),
        (_, Some(place)) => Err(format!("`{place}` has to be a list of mappings")),
        _ => Ok(()),
    }
}
