//! A pod as its user wrote it, for advice that names its fields and their lines.

use std::path::Path;

use indexmap::IndexMap;

use super::objects::{Objects, has_same_namespace};
use super::settings;
use super::workload::{Container, Workload};
use crate::load::document::{Node, yaml};
use crate::model::keys;
use crate::model::mount::{Mount, MountKind};
use crate::model::origin::{Form, Origin};
use crate::model::posture::Posture;
use crate::model::value::{Setting, Value};

/// The value of `pid` for a pod whose containers see each other's processes.
pub const SHARED_IN_POD: &str = "pod";
/// In `security_opt`, the name of a profile on the node follows this.
pub const OWN_PROFILE: &str = "seccomp=localhost/";
/// The kubelet mounts these read-only, whatever the manifest says.
const READ_ONLY_VOLUMES: [&str; 4] = ["configMap", "downwardAPI", "projected", "secret"];

pub struct WrittenPod {
    /// All of its file.
    pub documents: Vec<Node>,
    /// The Pod, or the workload that has its template.
    pub object: Node,
    /// The keys that lead from the object to the pod.
    pub to_pod: Vec<String>,
    /// Those that lead from the object to the measured container.
    pub to_container: Vec<String>,
}

impl WrittenPod {
    /// `spec` is where a manifest has the pod's `spec`.
    pub fn in_manifest(spec: &Origin, container: &str) -> Option<Self> {
        let documents = yaml::documents(&spec.source).ok()?;
        let objects = Objects::of(&documents);
        let mut workloads = objects.0.iter().copied().filter_map(Workload::of);
        let workload = workloads.find(|it| it.template.origin_of("spec").span == spec.span)?;
        let pod = Self::of(workload.object.clone(), container)?;
        Some(Self { documents, ..pod })
    }

    pub fn of(object: Node, container: &str) -> Option<Self> {
        let object = object.in_form(Form::Manifest);
        let workload = Workload::of(&object)?;
        let to_pod = Vec::from_iter(workload.place.iter().map(ToString::to_string));
        for list in ["containers", "initContainers"] {
            let mut all = workload.template.get("spec")?.items_of(list).iter();
            if let Some(index) = all.position(|it| it.text_of("name") == Some(container)) {
                let below = ["spec".into(), list.into(), index.to_string()];
                let to_container = [&to_pod[..], &below].concat();
                return Some(Self { documents: Vec::new(), object, to_pod, to_container });
            }
        }
        None
    }

    /// As far as the keys lead.
    pub fn nearest(&self, path: &[String]) -> &Node {
        let mut node = &self.object;
        for key in path {
            let Some(inner) = node.at(&[key]) else { break };
            node = inner;
        }
        node
    }

    pub fn pod(&self) -> &Node {
        self.nearest(&self.to_pod)
    }

    pub fn spec(&self) -> &Node {
        self.pod().get("spec").expect("a workload has a spec")
    }

    pub fn container(&self) -> &Node {
        self.nearest(&self.to_container)
    }

    pub fn container_name(&self) -> &str {
        self.container().text_of("name").unwrap_or_default()
    }

    pub fn volume(&self, mount: &Node) -> Option<&Node> {
        let mut volumes = self.spec().items_of("volumes").iter();
        volumes.find(|volume| volume.text_of("name") == mount.text_of("name"))
    }

    pub fn mount_at(&self, path: &str) -> Option<&Node> {
        let mut mounts = self.container().items_of("volumeMounts").iter();
        mounts.find(|mount| mount.text_of("mountPath") == Some(path))
    }

    /// Those of its file that are in its namespace.
    pub fn policies(&self) -> Vec<&Node> {
        let mut all = Objects::of(&self.documents).0;
        all.retain(|it| it.text_of("kind") == Some("NetworkPolicy"));
        all.retain(|policy| has_same_namespace(policy, &self.object));
        all
    }

    /// The variables that an entry of `envFrom` gives. None unless the file has its object.
    pub fn variables_from(&self, source: &Node) -> Option<Vec<String>> {
        let prefix = source.text_of("prefix").unwrap_or_default();
        let mut names = Vec::new();
        for (field, kind) in [("secretRef", "Secret"), ("configMapRef", "ConfigMap")] {
            let Some(name) = source.at(&[field, "name"]).map(Node::plain) else { continue };
            let data = Objects::of(&self.documents).data(kind, &name);
            names.extend(data.iter().map(|entry| format!("{prefix}{}", entry.key)));
        }
        (!names.is_empty()).then_some(names)
    }

    /// What importing it gives, without the ledger.
    pub fn imported(&self) -> Option<Posture> {
        let workload = Workload::of(&self.object)?;
        let container = Container { name: String::new(), node: self.container(), workload };
        settings::posture(&container.template(), &self.object.origin).ok()
    }

    /// The same, with keys too for what an import leaves in `pod_template`. This is never measured.
    pub fn as_keys(&self) -> Option<Posture> {
        let mut posture = self.imported()?;
        posture.remove("pod_template");
        let mut add = |key, value, node: &Node| {
            posture.add(keys::named(key), Setting::new(value, &node.origin));
        };
        let only = |value, node: &Node| Value::List(vec![Setting::new(value, &node.origin)]);

        if let Some(user) = self.in_context(&["runAsUser"]) {
            let group = self.in_context(&["runAsGroup"]).map(|it| format!(":{}", it.plain()));
            add("user", Value::Text(user.plain() + &group.unwrap_or_default()), user);
        }
        if let Some(node) = self.in_context(&["allowPrivilegeEscalation"]) {
            let ending = if node.as_flag() == Some(false) { "" } else { "=false" };
            let option = Value::Text(format!("no-new-privileges{ending}"));
            add("security_opt", only(option, node), node);
        }
        if let Some(node) = self.in_context(&["seccompProfile", "type"]) {
            let own = self.in_context(&["seccompProfile", "localhostProfile"]);
            let option = match (node.as_text(), own) {
                (Some("RuntimeDefault"), _) => "seccomp=builtin".into(),
                (Some("Localhost"), Some(name)) => format!("{OWN_PROFILE}{}", name.plain()),
                _ => "seccomp=unconfined".into(),
            };
            add("security_opt", only(Value::Text(option), node), node);
        }
        if let Some(node) = self.spec().get("shareProcessNamespace")
            && node.as_flag() == Some(true)
        {
            add("pid", Value::text(SHARED_IN_POD), node);
        }
        for node in self.container().items_of("volumeMounts") {
            add("volumes", only(Value::Mount(self.mount(node)), node), node);
        }
        for node in self.container().items_of("env") {
            let value = node.text_of("value").map_or(Value::Absent, Value::text);
            let name = node.text_of("name").unwrap_or_default().to_owned();
            let variable = IndexMap::from([(name, Setting::new(value, &node.origin))]);
            add("environment", Value::Table(variable), node);
        }
        Some(posture)
    }

    /// The container's word comes before the pod's.
    pub fn in_context(&self, path: &[&str]) -> Option<&Node> {
        let owners = [self.container(), self.spec()];
        owners.into_iter().find_map(|owner| owner.get("securityContext")?.at(path))
    }

    fn mount(&self, node: &Node) -> Mount {
        let volume = self.volume(node);
        let is = |kind: &str| volume.is_some_and(|it| it.members().iter().any(|it| it.key == kind));
        let mut mount = Mount {
            source: node.text_of("name").map(Into::into),
            target: node.text_of("mountPath").unwrap_or_default().into(),
            read_only: node.flag_of("readOnly") == Some(true)
                || READ_ONLY_VOLUMES.into_iter().any(is),
            ..Mount::default()
        };
        if let Some(path) = volume.and_then(|it| it.at(&["hostPath", "path"])).map(Node::plain) {
            mount.kind = MountKind::Bind;
            mount.source = Some(match node.text_of("subPath") {
                Some(part) => Path::new(&path).join(part).display().to_string(),
                None => path,
            });
        } else if is("emptyDir") {
            mount.source = None;
        }
        mount
    }
}
