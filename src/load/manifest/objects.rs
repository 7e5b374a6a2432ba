//! Accounts for the objects of a manifest other than the measured pod. None of them is applied to
//! the cluster.

use serde_json::json;

use super::pod_ledger::{Pod, account_for_marks};
use super::workload::{Workload, name_of};
use crate::load::document::{Entry, Node};
use crate::load::written::{self, Leaf};
use crate::model::harmless::{self, Format};
use crate::model::ledger::{Ledger, Opens, Untried};
use crate::model::lock::ANYWHERE;

// The fields that have entries of their own.
#[rustfmt::skip]
const OF_A_POLICY: &[&str] = &[
    "spec.podSelector", "spec.policyTypes", "spec.egress.to", "spec.egress.ports",
    "spec.ingress.from", "spec.ingress.ports",
];
#[rustfmt::skip]
const OF_A_ROLE: &[&str] = &[
    "rules.apiGroups", "rules.nonResourceURLs", "rules.resourceNames", "rules.resources",
    "rules.verbs",
];
#[rustfmt::skip]
const OF_A_BINDING: &[&str] = &[
    "roleRef.apiGroup", "roleRef.kind", "roleRef.name", "subjects.apiGroup", "subjects.kind",
    "subjects.name", "subjects.namespace",
];

#[derive(Default)]
pub struct Objects<'a>(pub Vec<&'a Node>);

fn kind_of(object: &Node) -> &str {
    object.text_of("kind").unwrap_or_default()
}

fn full_name(object: &Node) -> String {
    format!("{} {}", kind_of(object), name_of(object))
}

impl<'a> Objects<'a> {
    pub fn of(documents: &'a [Node]) -> Self {
        let mut all = Vec::new();
        for document in documents {
            let objects = document.get("items").filter(|items| items.is_list()).unwrap_or(document);
            all.extend(objects.items());
        }
        Self(all)
    }

    /// Of a Secret or a ConfigMap, if the file has it.
    pub fn data(&self, kind: &str, name: &str) -> Vec<&'a Entry> {
        let named = self.0.iter().filter(|it| kind_of(it) == kind && name_of(it) == name);
        let fields = ["data", "stringData", "binaryData"];
        named.flat_map(|object| fields.map(|field| object.members_of(field))).flatten().collect()
    }

    /// `pod` is the template of the `measured` workload.
    pub fn account_for(&self, ledger: &mut Ledger, measured: &Workload, pod: &Node) {
        for &object in &self.0 {
            let name = full_name(object);
            match kind_of(object) {
                _ if std::ptr::eq(object, measured.object) => own_workload(ledger, measured),
                "ConfigMap" | "Secret" => {
                    hold_the_rest(ledger, object, &["data", "stringData", "binaryData", "type"])
                }
                "HorizontalPodAutoscaler" | "PodDisruptionBudget" => {}
                "NetworkPolicy" => network_policy(ledger, object, pod),
                "Role" | "ClusterRole" => role(ledger, object),
                "RoleBinding" | "ClusterRoleBinding" => binding(ledger, object),
                "Namespace" | "ServiceAccount" => {
                    account_for_marks(ledger, &format!("{name}: "), object);
                    for Leaf { path, node } in rest_of(object, &["imagePullSecrets"]) {
                        let key = format!("{name}: {}", path.join("."));
                        match node.as_flag() {
                            Some(false) => ledger.guard(&key, "false", &node.origin),
                            _ => ledger.exact(&key, &node.plain(), &node.origin),
                        }
                    }
                }
                "Service" if is_within_the_cluster(object) => {}
                _ => match Workload::of(object) {
                    Some(other) => ledger.untried.push(self.other_workload(&other)),
                    None if kind_of(object).ends_with("Policy") => {
                        ledger.leave_out_a_guard(left_out(object, whole(object)));
                    }
                    None => ledger.untried.push(left_out(object, whole(object))),
                },
            }
        }
    }

    fn other_workload(&self, other: &Workload) -> Untried {
        let pod = Pod { template: other.template, objects: self, has_keys: false };
        let mut parts = vec![json!(rest(other.object, &[&other.spec(), &other.metadata()]))];
        for Entry { key, node, .. } in other.template.members_of("spec") {
            if key.to_lowercase().ends_with("containers") {
                parts.extend(node.items().iter().map(|it| json!(pod.checksum(it))));
            } else if !harmless::has(Format::Pod, &[key]) {
                parts.push(json!([key, written::as_json(node)]));
            }
        }
        parts.sort_by_key(ToString::to_string);
        left_out(other.object, json!(parts))
    }
}

/// Its values that are not harmless, and that do not lie under one of `except`.
fn rest_of<'a>(object: &'a Node, except: &[&str]) -> Vec<Leaf<'a>> {
    let mut leaves = written::leaves(object);
    leaves.retain(|Leaf { path, node }| {
        let is_excepted = |start: &&str| {
            let start = Vec::from_iter(start.split('.'));
            path.starts_with(&start)
        };
        let is_blank = ["null", "{}", "[]"].contains(&node.plain().as_str());
        !is_blank && !harmless::has(Format::Object, path) && !except.iter().any(is_excepted)
    });
    leaves
}

/// A field that is not known today may do anything.
fn hold_the_rest(ledger: &mut Ledger, object: &Node, except: &[&str]) {
    for Leaf { path, node } in rest_of(object, except) {
        let key = format!("{}: {}", kind_of(object), path.join("."));
        ledger.exact(&key, &node.plain(), &node.origin);
    }
}

/// For a checksum. In an object that is not known, even an empty value may mean something.
fn whole(object: &Node) -> serde_json::Value {
    let mut fields = Vec::from_iter(object.members());
    fields.retain(|field| !harmless::has(Format::Object, &[&field.key]));
    fields.sort_by_key(|field| &field.key);
    fields.iter().map(|field| json!([field.key, written::as_json(&field.node)])).collect()
}

fn rest(object: &Node, except: &[&str]) -> Vec<String> {
    let pair = |leaf: Leaf| json!([leaf.path, leaf.node.to_json()]).to_string();
    let mut pairs = Vec::from_iter(rest_of(object, except).into_iter().map(pair));
    pairs.sort();
    pairs
}

fn left_out(object: &Node, value: serde_json::Value) -> Untried {
    let name = full_name(object);
    let note = format!("the file's {name} was not applied");
    Untried::new(name, note, &object.origin).locked_as(written::checksum_of(value.to_string()))
}

fn is_within_the_cluster(service: &Node) -> bool {
    let kind = service.at(&["spec", "type"]).and_then(Node::as_text);
    matches!(kind, None | Some("ClusterIP")) && service.at(&["spec", "externalIPs"]).is_none()
}

/// What it says besides its pod template.
fn own_workload(ledger: &mut Ledger, workload: &Workload) {
    let told_apart = [&workload.spec(), &workload.metadata(), "spec.volumeClaimTemplates"];
    hold_the_rest(ledger, workload.object, &told_apart);
    for claim in workload.claims() {
        let note = format!("an empty volume stood in for the claim `{}`", name_of(claim));
        let settle = "`container = \"POD/NAME\"` in place of `from` measures a running pod";
        let untried = Untried::new(format!("the claim {}", name_of(claim)), note, &claim.origin);
        let checksum = written::checksum_of(rest(claim, &["spec.resources"]).concat());
        ledger.untried.push(untried.locked_as(checksum).opening(Opens::FILES, settle));
    }
}

fn network_policy(ledger: &mut Ledger, policy: &Node, pod: &Node) {
    hold_the_rest(ledger, policy, OF_A_POLICY);
    let Some(spec) = policy.get("spec") else { return };
    let labels = pod.at(&["metadata", "labels"]);
    let is_for_the_pod = has_same_namespace(policy, pod) && selects(policy, labels);
    let key = match is_for_the_pod {
        true => "NetworkPolicy for the pod".to_owned(),
        false => {
            let selector = spec.get("podSelector").map(written::as_json);
            format!("NetworkPolicy for {}", selector.unwrap_or(json!({})))
        }
    };
    for direction in &directions(spec) {
        ledger.guard(&key, direction, spec.origin_of("policyTypes"));
        let (rules, peers) =
            if direction == "Egress" { ("egress", "to") } else { ("ingress", "from") };
        for rule in spec.items_of(rules) {
            for way in ways_through(rule, peers) {
                ledger.grant(&key, &format!("{direction} {way}"), &rule.origin);
            }
        }
    }
    // The cluster may not have it yet, and then lets less out than it will.
    if is_for_the_pod && !spec.items_of("egress").is_empty() {
        let name = full_name(policy);
        let note =
            format!("the cluster was not seen to have the file's {name}, which lets traffic out");
        let untried = Untried::new(name, note, &policy.origin)
            .opening(Opens::LikeKeys(&["network"]), "applying it would settle it");
        ledger.untried.push(Untried { unless_applied: Some(policy.to_json()), ..untried });
    }
}

/// The `policyTypes` of a NetworkPolicy's `spec`, or what the cluster takes them to be.
pub fn directions(spec: &Node) -> Vec<String> {
    let mut directions = spec.words_of("policyTypes");
    if directions.is_empty() {
        directions.push("Ingress".into());
        directions.extend(spec.items_of("egress").first().map(|_| "Egress".into()));
    }
    directions
}

/// Each peer with each port.
fn ways_through(rule: &Node, peers: &str) -> Vec<String> {
    let each = |field| Vec::from_iter(rule.items_of(field).iter().map(written::as_json));
    let (peers, ports) = (each(peers), each("ports"));
    let ends = match peers.is_empty() {
        true => vec![ANYWHERE.to_owned()],
        false => peers.iter().map(ToString::to_string).collect(),
    };
    if ports.is_empty() {
        return ends;
    }
    ends.iter().flat_map(|end| ports.iter().map(move |port| format!("{end} on {port}"))).collect()
}

pub fn has_same_namespace(one: &Node, other: &Node) -> bool {
    let namespace = |object: &Node| object.at(&["metadata", "namespace"]).map(Node::plain);
    namespace(one) == namespace(other)
}

/// Whether a NetworkPolicy is for a pod of its namespace that has these labels.
pub fn selects(policy: &Node, of_pod: Option<&Node>) -> bool {
    let label = |name: &str| of_pod?.get(name).map(Node::plain);
    let holds = |expression: &Node| {
        let own = label(expression.text_of("key").unwrap_or_default());
        let is_among = own.as_ref().is_some_and(|own| expression.words_of("values").contains(own));
        match expression.text_of("operator") {
            Some("In") => is_among,
            Some("NotIn") => !is_among,
            Some("Exists") => own.is_some(),
            _ => own.is_none(),
        }
    };
    let selector = policy.at(&["spec", "podSelector"]);
    let labels = selector.map_or(&[][..], |it| it.members_of("matchLabels"));
    let expressions = selector.map_or(&[][..], |it| it.items_of("matchExpressions"));
    labels.iter().all(|wanted| label(&wanted.key) == Some(wanted.node.plain()))
        && expressions.iter().all(holds)
}

/// Each verb on each thing, so that a rule that loses one is no drift.
fn role(ledger: &mut Ledger, role: &Node) {
    let key = full_name(role);
    account_for_marks(ledger, &format!("{key}: "), role);
    for rule in role.items_of("rules") {
        let or_any = |field| Some(rule.words_of(field)).filter(|all| !all.is_empty());
        let mut things = rule.words_of("nonResourceURLs");
        for group in or_any("apiGroups").unwrap_or(vec![String::new()]) {
            for resource in rule.words_of("resources") {
                let names = or_any("resourceNames").unwrap_or(vec!["*".into()]);
                things.extend(names.iter().map(|name| format!("{group}/{resource}/{name}")));
            }
        }
        for verb in rule.words_of("verbs") {
            for thing in &things {
                ledger.grant(
                    &key,
                    &format!("{verb} {}", thing.trim_start_matches('/')),
                    &rule.origin,
                );
            }
        }
    }
    hold_the_rest(ledger, role, OF_A_ROLE);
}

fn binding(ledger: &mut Ledger, binding: &Node) {
    hold_the_rest(ledger, binding, OF_A_BINDING);
    let named = |it: &Node| {
        let parts = ["kind", "namespace", "name"].iter().filter_map(|field| it.text_of(field));
        Vec::from_iter(parts).join(" ")
    };
    let role = binding.get("roleRef").map(named).unwrap_or_default();
    let place = binding.at(&["metadata", "namespace"]).map(|it| format!(" in {}", it.plain()));
    for subject in binding.items_of("subjects") {
        let value =
            format!("{role}{} for {}", place.as_deref().unwrap_or_default(), named(subject));
        ledger.grant(kind_of(binding), &value, &subject.origin);
    }
}
