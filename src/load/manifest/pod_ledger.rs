//! Accounts for each value of a pod template that no key stands for.

use serde_json::json;

use super::objects::Objects;
use super::settings::bytes;
use crate::load::document::{Entry, Node};
use crate::load::written::{self, Leaf};
use crate::model::harmless::{self, Format};
use crate::model::keys;
use crate::model::ledger::{Ledger, Opens, Untried, Variable};
use crate::model::lock::Kind;

/// Ends the lock's entry for a volume that is mounted so.
pub const WRITABLE: &str = ", writable";
const ATTACH: &str = "`container = \"POD/NAME\"` in place of `from` measures a running pod";
/// Each with its fields. The probe finds the host's paths itself, and the others hold nothing but
/// what the pod, or anyone in its namespace, put there.
const PLAIN_VOLUMES: [(&str, &[&str]); 4] = [
    ("configMap", &["defaultMode", "items", "name", "optional"]),
    ("downwardAPI", &["defaultMode", "items"]),
    ("emptyDir", &["medium", "sizeLimit"]),
    ("hostPath", &["path", "type"]),
];
/// Only people and tools that deploy read labels and annotations that start like this.
#[rustfmt::skip]
const PLAIN_PREFIXES: [&str; 7] = [
    "app.kubernetes.io/", "checksum/", "helm.sh/", "kubectl.kubernetes.io/",
    "kubernetes.io/change-cause", "kubernetes.io/description", "prometheus.io/",
];

pub struct Pod<'a> {
    /// Its first container is the measured one.
    pub template: &'a Node,
    /// The others in its file.
    pub objects: &'a Objects<'a>,
    /// What keys stand for has been moved into them.
    pub has_keys: bool,
}

/// The lock's key for the folder that a mount shows, where that is not the one that it names.
pub fn misnamed_mount(place: &str) -> String {
    format!("mount at {place}: real folder")
}

/// A label or an annotation with a prefix is meant for a controller, which may do anything.
pub fn account_for_marks(ledger: &mut Ledger, owner: &str, object: &Node) {
    for kind in ["labels", "annotations"] {
        let marks = object.at(&["metadata", kind]).map_or(&[][..], Node::members);
        for Entry { key, node, origin } in marks {
            if key.contains(['/', '.']) && !PLAIN_PREFIXES.iter().any(|it| key.starts_with(it)) {
                ledger.exact(&format!("{owner}{key}"), &node.plain(), origin);
            }
        }
    }
}

impl Pod<'_> {
    pub fn account_for(&self, ledger: &mut Ledger) {
        account_for_marks(ledger, "", self.template);
        let Some(spec) = self.template.get("spec") else { return };
        let Some((measured, sidecars)) = spec.items_of("containers").split_first() else { return };
        for Leaf { path, node } in written::leaves(spec) {
            let is_told_apart = path.first().is_none_or(|first| {
                ["containers", "ephemeralContainers", "initContainers", "volumes"].contains(first)
            });
            let is_known = harmless::has(Format::Pod, &path) || self.is_key("/spec", &path);
            if !is_told_apart && !is_known {
                account_for_value(ledger, &path, node);
            }
        }
        self.account_for_container(ledger, measured);
        let started_first = spec.items_of("initContainers");
        for other in [sidecars, started_first, spec.items_of("ephemeralContainers")].concat() {
            self.leave_out(ledger, &other, measured);
        }
    }

    fn is_key(&self, start: &str, path: &[&str]) -> bool {
        let pointer = format!("{start}/{}", path.join("/"));
        self.has_keys && keys::all().any(|key| key.spelling.manifest.contains(&pointer.as_str()))
    }

    fn volume(&self, mount: &Node) -> Option<&Node> {
        let mut volumes = self.template.get("spec")?.items_of("volumes").iter();
        volumes.find(|volume| volume.text_of("name") == mount.text_of("name"))
    }

    fn account_for_container(&self, ledger: &mut Ledger, container: &Node) {
        for variable in container.items_of("env") {
            account_for_variable(ledger, variable);
        }
        for source in container.items_of("envFrom") {
            self.account_for_variables(ledger, source);
        }
        for mount in container.items_of("volumeMounts") {
            self.account_for_mount(ledger, mount);
            account_for_part(ledger, mount, container);
        }
        for device in container.items_of("volumeDevices") {
            let volume = self.volume(device).map(written::as_json).unwrap_or_default();
            ledger.grant("volumeDevices", &volume.to_string(), &device.origin);
        }
        for Leaf { path, node } in written::leaves(container) {
            let is_told_apart = path.first().is_none_or(|first| {
                ["env", "envFrom", "volumeDevices", "volumeMounts"].contains(first)
            });
            let is_key = self.is_key("/spec/containers/0", &path);
            if !is_told_apart && !is_key && !harmless::has(Format::Container, &path) {
                account_for_value(ledger, &path, node);
            }
        }
    }

    fn account_for_variables(&self, ledger: &mut Ledger, source: &Node) {
        hold_other_fields(ledger, "envFrom", source, &["configMapRef", "prefix", "secretRef"]);
        for (field, kind) in [("secretRef", "Secret"), ("configMapRef", "ConfigMap")] {
            let Some(name) = source.at(&[field, "name"]).map(Node::plain) else { continue };
            if kind == "Secret" {
                ledger.grant("envFrom", &format!("the Secret {name}"), &source.origin);
            }
            for Entry { key, origin, .. } in self.objects.data(kind, &name) {
                let name = format!("{}{key}", source.text_of("prefix").unwrap_or_default());
                if kind == "Secret" {
                    ledger.grant("envFrom", &name, origin);
                }
                ledger.variables.push(Variable {
                    name,
                    from_host: Vec::new(),
                    origin: origin.clone(),
                });
            }
        }
    }

    fn account_for_mount(&self, ledger: &mut Ledger, mount: &Node) {
        let Some(volume) = self.volume(mount) else { return };
        let part = format!("mount {}", mount.text_of("name").unwrap_or_default());
        ledger.part(&part, &mount.origin);
        for Entry { key, node, origin } in mount.members() {
            let name = format!("{part}: {key}");
            match (key.as_str(), node.plain().as_str()) {
                ("name" | "mountPath" | "readOnly", _) | (_, "None" | "Disabled" | "") => {}
                ("mountPropagation", mode) => ledger.grant(&name, mode, origin),
                ("subPath" | "subPathExpr" | "recursiveReadOnly", it) => {
                    ledger.guard(&name, it, origin)
                }
                (_, value) => ledger.exact(&name, value, origin),
            }
        }
        // Another container may rely on what is in it.
        if mount.flag_of("readOnly") == Some(true) && volume.get("emptyDir").is_some() {
            ledger.guard(&format!("{part}: readOnly"), "true", &mount.origin);
        }
        if let Some(size) = volume.at(&["emptyDir", "sizeLimit"]) {
            add_limit(ledger, &format!("{part}: size"), size);
        }
        for Entry { key: kind, node: source, origin } in volume.members() {
            if kind == "name" {
                continue;
            }
            if let Some((_, known)) = PLAIN_VOLUMES.iter().find(|(plain, _)| plain == kind) {
                hold_other_fields(ledger, kind, source, known);
                continue;
            }
            let mut source = source.clone();
            source.remove("defaultMode");
            source.remove("optional");
            let described = format!("{kind} {}", written::as_json(&source));
            ledger.grant("volumes", &described, origin);
            if mount.flag_of("readOnly") != Some(true)
                && !["secret", "projected"].contains(&&**kind)
            {
                ledger.grant("volumes", &format!("{described}{WRITABLE}"), origin);
            }
        }
        for name in names_of(volume, &["secretName"], "secret") {
            for Entry { key, origin, .. } in self.objects.data("Secret", &name) {
                ledger.grant("volumes", &format!("{key} of the Secret {name}"), origin);
            }
        }
    }

    /// All that decides what a container does, but for the version of its image.
    pub fn checksum(&self, container: &Node) -> String {
        let mut parts = Vec::new();
        for Leaf { path, node } in written::leaves(container) {
            let runs = ["args", "command", "lifecycle", "securityContext"];
            let runs = runs.iter().any(|field| path.first() == Some(field));
            if path == ["image"] {
                parts.push(json!(repository_of(&node.plain())));
            } else if runs || !harmless::has(Format::Container, &path) {
                parts.push(json!([path, node.to_json()]));
            }
        }
        let mounts = [container.items_of("volumeMounts"), container.items_of("volumeDevices")];
        let volumes = Vec::from_iter(mounts.concat().iter().filter_map(|it| self.volume(it)));
        for user in volumes.iter().copied().chain([container]) {
            for name in names_of(user, &[], "configMap") {
                let data = self.objects.data("ConfigMap", &name);
                parts.extend(data.iter().map(|entry| json!([entry.key, entry.node.to_json()])));
            }
        }
        parts.extend(volumes.into_iter().map(written::as_json));
        // The order of fields makes no difference, and that of a list's items stays.
        parts.sort_by_key(|part| part[0].to_string());
        written::checksum_of(json!(parts).to_string())
    }

    fn leave_out(&self, ledger: &mut Ledger, other: &Node, measured: &Node) {
        let name = other.text_of("name").unwrap_or_default();
        let note = format!("the pod's container `{name}` was not run");
        let (opens, places) = self.opened_by(other, measured);
        let untried = Untried::new(format!("the container {name}"), note, &other.origin)
            .locked_as(self.checksum(other))
            .at(places)
            .opening(opens, ATTACH);
        // With such rights it may set up the pod's firewall.
        let added = other.at(&["securityContext", "capabilities", "add"]);
        match untried.opens == Opens::Everything || added.is_some() {
            true => ledger.leave_out_a_guard(untried),
            false => ledger.untried.push(untried),
        }
    }

    /// With the paths in the measured container to which that is confined, if it is.
    fn opened_by(&self, other: &Node, measured: &Node) -> (Opens, Vec<String>) {
        if other.at(&["securityContext", "privileged"]).and_then(Node::as_flag) == Some(true) {
            return (Opens::Everything, Vec::new());
        }
        let volumes = || other.items_of("volumeMounts").iter().filter_map(|it| self.volume(it));
        // The sandbox can reach its ports, and so perhaps what it has of the host's.
        if volumes().any(|volume| volume.get("hostPath").is_some()) {
            return (Opens::LikeKeys(&["volumes"]), Vec::new());
        }
        let place_of_shared = |volume: &Node| {
            volume.get("emptyDir")?;
            let mut own = measured.items_of("volumeMounts").iter();
            let mount = own.find(|mount| mount.text_of("name") == volume.text_of("name"))?;
            mount.get("mountPath").map(Node::plain)
        };
        let shares_processes = self.template.at(&["spec", "shareProcessNamespace"]);
        if shares_processes.and_then(Node::as_flag) == Some(true) {
            return (Opens::FILES, Vec::new());
        }
        let places = Vec::from_iter(volumes().filter_map(place_of_shared));
        (if places.is_empty() { Opens::Nothing } else { Opens::FILES }, places)
    }
}

/// The variables of a `subPathExpr` choose the folder as much as it does itself.
fn account_for_part(ledger: &mut Ledger, mount: &Node, container: &Node) {
    let Some(mut naming) = mount.text_of("subPathExpr").map(String::from) else { return };
    let volume = mount.text_of("name").unwrap_or_default();
    for variable in container.items_of("env").iter().rev() {
        let reference = format!("$({})", variable.text_of("name").unwrap_or_default());
        if !naming.contains(&reference) {
            continue;
        }
        let value = match variable.get("valueFrom") {
            Some(source) => written::as_json(source).to_string(),
            None => variable.text_of("value").unwrap_or_default().into(),
        };
        naming = naming.replace(&reference, &value);
        ledger.guard(&format!("mount {volume}: {reference}"), &value, &variable.origin);
    }
}

/// An image's name without its tag or digest.
fn repository_of(image: &str) -> &str {
    let named = image.split('@').next().unwrap_or_default();
    named.rsplit_once(':').filter(|(_, tag)| !tag.contains('/')).map_or(named, |(name, _)| name)
}

/// Of the objects that `user` refers to, in one of `fields` or as the `name` of something that
/// starts with `kind`.
fn names_of(user: &Node, fields: &[&str], kind: &str) -> Vec<String> {
    let refers = |leaf: &Leaf| match leaf.path[..] {
        [.., field] if fields.contains(&field) => true,
        [.., above, "name"] => above.starts_with(kind),
        _ => false,
    };
    written::leaves(user).into_iter().filter(refers).map(|leaf| leaf.node.plain()).collect()
}

/// One that is not `known` today may do anything.
fn hold_other_fields(ledger: &mut Ledger, owner: &str, table: &Node, known: &[&str]) {
    for Entry { key, node, origin } in table.members() {
        if !known.contains(&key.as_str()) {
            ledger.exact(&format!("{owner}.{key}"), &node.plain(), origin);
        }
    }
}

fn account_for_variable(ledger: &mut Ledger, variable: &Node) {
    hold_other_fields(ledger, "env", variable, &["name", "value", "valueFrom"]);
    let name = variable.text_of("name").unwrap_or_default();
    let from_host = written::host_variables(variable.text_of("value").unwrap_or_default(), ledger);
    ledger.variables.push(Variable {
        name: name.into(),
        from_host,
        origin: variable.origin.clone(),
    });
    for Entry { key, node, origin } in variable.members_of("valueFrom") {
        if !["configMapKeyRef", "fieldRef", "resourceFieldRef"].contains(&key.as_str()) {
            let mut source = node.clone();
            source.remove("optional");
            ledger.grant("env", &format!("{key} {}", written::as_json(&source)), origin);
        }
    }
}

fn add_limit(ledger: &mut Ledger, key: &str, quantity: &Node) {
    let text = quantity.plain();
    // CPUs come in thousandths, which would be rounded away.
    let amount = match text.strip_suffix('m') {
        Some(thousandths) => thousandths.parse::<f64>().ok().map(|it| it / 1000.0),
        None => text.parse().ok().or(bytes(&text).map(|whole| whole as f64)),
    };
    match amount.filter(|amount| *amount >= 0.0) {
        Some(amount) => ledger.add(Kind::Limits, key, &amount.to_string(), &quantity.origin),
        None => ledger.exact(key, &text, &quantity.origin),
    }
}

/// A value of the pod's, or of its measured container's. One that is not known here is held
/// exactly.
fn account_for_value(ledger: &mut Ledger, path: &[&str], node: &Node) {
    let (key, value) = (path.join("."), node.plain());
    let kind = match (path, value.as_str()) {
        (_, "null" | "{}" | "[]") => return,
        (["resources", "limits", name], _) if !name.contains('/') => {
            return add_limit(ledger, &key, node);
        }
        ([.., "allowPrivilegeEscalation" | "hostUsers"], "false")
        | ([.., "runAsNonRoot" | "readOnlyRootFilesystem"], "true")
        | ([.., "supplementalGroupsPolicy"], "Strict")
        | ([.., "capabilities", "drop"], _)
        | ([.., "seccompProfile" | "appArmorProfile", "type"], "RuntimeDefault" | "Localhost") => {
            Kind::Guards
        }
        // The lock has them among the namespaces.
        (["hostPID" | "hostIPC"], _) => return,
        // What a pod has unless it says otherwise.
        ([.., "allowPrivilegeEscalation" | "hostUsers"], _)
        | ([.., "supplementalGroupsPolicy"], "Merge")
        | (["dnsPolicy"], "ClusterFirst")
        | ([.., "procMount"], "Default")
        | (["shareProcessNamespace"], "false")
        | ([.., "privileged" | "runAsNonRoot" | "readOnlyRootFilesystem"], "false") => return,
        (_, "Unconfined")
        | (["shareProcessNamespace" | "hostAliases" | "resourceClaims" | "resources", ..], _)
        | (["ports", "hostPort"], _)
        | ([.., "fsGroup" | "supplementalGroups" | "procMount"], _) => Kind::Privileges,
        _ => Kind::Exact,
    };
    ledger.add(kind, &key, &value, &node.origin);
}
