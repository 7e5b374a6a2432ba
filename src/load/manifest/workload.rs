//! Finds the pod templates and their containers among a manifest's documents.

use serde_json::json;

use super::objects::Objects;
use super::shape;
use crate::load::document::{Content, Node};
use crate::load::import::rows;
use crate::load::problem::Problem;

/// Where a Pod, an agent's Sandbox, most workloads, a CronJob and a PodTemplate keep it.
const PLACES: &[&[&str]] = &[
    &[],
    &["spec", "podTemplate"],
    &["spec", "template"],
    &["spec", "jobTemplate", "spec", "template"],
    &["template"],
];

/// What `from` asks for.
#[derive(Clone, Default)]
pub struct Choice {
    pub name: Option<String>,
    pub container: Option<String>,
}

pub struct Container<'a> {
    /// Its workload's, and its own.
    pub name: String,
    pub node: &'a Node,
    pub workload: Workload<'a>,
}

#[derive(Clone, Copy)]
pub struct Workload<'a> {
    pub object: &'a Node,
    pub template: &'a Node,
    /// The keys that lead from the one to the other.
    pub place: &'static [&'static str],
}

impl<'a> Workload<'a> {
    pub fn of(object: &'a Node) -> Option<Self> {
        let at = |place: &&'static [_]| Some(Self { object, template: object.at(place)?, place });
        PLACES.iter().filter_map(at).find(|it| it.template.at(&["spec", "containers"]).is_some())
    }

    /// The keys that lead to its pod's `spec`, with dots between them.
    pub fn spec(&self) -> String {
        [self.place, &["spec"]].concat().join(".")
    }

    pub fn metadata(&self) -> String {
        [self.place, &["metadata"]].concat().join(".")
    }

    pub fn claims(&self) -> &[Node] {
        self.object.at(&["spec", "volumeClaimTemplates"]).map_or(&[], Node::items)
    }

    /// With the sidecars that are written as init containers.
    fn containers(&self) -> Vec<&'a Node> {
        let list = |key| self.template.at(&["spec", key]).map_or(&[][..], Node::items);
        let keeps_running = |it: &&Node| it.text_of("restartPolicy") == Some("Always");
        list("containers")
            .iter()
            .chain(list("initContainers").iter().filter(keeps_running))
            .collect()
    }

    pub fn is_whole(&self) -> bool {
        let has_image =
            |container: &&Node| container.text_of("image").is_some_and(|it| !it.contains("{{"));
        self.containers().iter().all(has_image)
    }

    fn full_name(&self) -> String {
        format!("{}/{}", self.object.text_of("kind").unwrap_or_default(), name_of(self.object))
    }

    /// The template's labels, annotations and `spec`, in the workload's namespace.
    fn pod(&self) -> Node {
        let blank = json!({ "labels": null, "annotations": null, "namespace": null });
        let mut metadata = Node::from_json(&blank, &self.template.origin);
        for (key, owner) in
            [("labels", self.template), ("annotations", self.template), ("namespace", self.object)]
        {
            if let Some(node) = owner.at(&["metadata", key]) {
                metadata.set(key, node.clone());
            }
        }
        let mut pod = Node::new(Content::Table(Vec::new()), &self.template.origin);
        pod.set("metadata", metadata);
        if let Some(spec) = self.template.get("spec") {
            pod.set("spec", spec.clone());
        }
        pod
    }

    /// A StatefulSet's claims belong to its replicas, so empty volumes stand in for them.
    fn stand_in_volumes(&self) -> Vec<Node> {
        let stand_in = |claim: &Node| {
            Node::from_json(&json!({ "name": name_of(claim), "emptyDir": {} }), &claim.origin)
        };
        self.claims().iter().map(stand_in).collect()
    }
}

pub fn name_of(object: &Node) -> &str {
    object.at(&["metadata", "name"]).and_then(Node::as_text).unwrap_or_default()
}

pub fn chosen<'a>(objects: &Objects<'a>, choice: &Choice) -> Result<Vec<Container<'a>>, Problem> {
    let all: Vec<_> = objects.0.iter().copied().filter_map(Workload::of).collect();
    let mut workloads = all.clone();
    if let Some(wanted) = &choice.name {
        workloads.retain(|it| {
            it.full_name().eq_ignore_ascii_case(wanted) || name_of(it.object) == wanted
        });
        if workloads.is_empty() && !all.is_empty() {
            return Err(lacks(wanted).suggest(wanted, all.iter().map(Workload::full_name)));
        }
    }
    let mut containers = Vec::new();
    for &workload in &workloads {
        if let Err(why) = shape::check(&workload.pod().to_json()) {
            let name = workload.full_name();
            return Err(Problem::new(format!("the pod of {name} is malformed: {why}")));
        }
        let owner = short_name(&workload, &all);
        for node in workload.containers() {
            let name = format!("{owner}/{}", container_name(node));
            containers.push(Container { name, node, workload });
        }
    }
    if containers.is_empty() {
        return Err(Problem::new("the manifest has no Pod, and no workload with a pod template"));
    }
    let Some(wanted) = &choice.container else { return Ok(containers) };
    let names = Vec::from_iter(containers.iter().map(|it| container_name(it.node)));
    containers.retain(|it| container_name(it.node).eq_ignore_ascii_case(wanted));
    if containers.is_empty() {
        return Err(lacks(wanted).suggest(wanted, names));
    }
    Ok(containers)
}

fn lacks(wanted: &str) -> Problem {
    Problem::new(format!("the manifest has no `{wanted}`"))
}

fn container_name(container: &Node) -> &str {
    container.text_of("name").unwrap_or_default()
}

/// With its namespace and its kind, if another has the same name.
fn short_name(workload: &Workload, all: &[Workload]) -> String {
    let name = name_of(workload.object);
    if !name.is_empty() && all.iter().filter(|it| name_of(it.object) == name).count() == 1 {
        return name.into();
    }
    let namespace = workload.object.at(&["metadata", "namespace"]).map(Node::plain);
    let kind = workload.object.text_of("kind").unwrap_or_default();
    rows::name(&[&namespace.unwrap_or_default(), kind, name])
}

impl Container<'_> {
    /// Its pod, in which it comes first.
    pub fn template(&self) -> Node {
        let workload = &self.workload;
        let mut pod = workload.pod();
        let Some(spec) = pod.get_mut("spec") else { return pod };

        let is_this = |other: &Node| container_name(other) == container_name(self.node);
        let mut containers = spec.items_of("containers").to_vec();
        if let Some(position) = containers.iter().position(is_this) {
            containers.swap(0, position);
        } else {
            containers.insert(0, self.node.clone());
            containers[0].remove("restartPolicy");
            let mut others = spec.items_of("initContainers").to_vec();
            others.retain(|other| !is_this(other));
            set_list(spec, "initContainers", others);
        }
        set_list(spec, "containers", containers);
        let volumes = [spec.items_of("volumes"), &workload.stand_in_volumes()].concat();
        set_list(spec, "volumes", volumes);
        pod
    }
}

fn set_list(spec: &mut Node, key: &str, items: Vec<Node>) {
    spec.set(key, Node::new(Content::List(items), spec.origin_of(key)));
}
