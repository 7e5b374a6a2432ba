//! The NetworkPolicy that closes a pod's network, and leaves it what it has to reach.

use std::net::IpAddr;

use indexmap::IndexMap;
use serde_json::{Value as Json, json};

use super::Unfixable;
use super::described::{Change, Pod, Purpose, Step};
use super::field::in_flow;
use super::rules::Policy;
use crate::load::document::Node;
use crate::load::manifest::{directions, selects};
use crate::model::edit::{Edit, Operation};
use crate::model::keys;
use crate::model::origin::Origin;
use crate::model::value::{Setting, Value};

/// A controller gives each of its pods, or each revision, another value for these.
#[rustfmt::skip]
const PASSING_LABELS: [&str; 6] = [
    "pod-template-hash", "controller-revision-hash", "pod-template-generation", "controller-uid",
    "pod-name", "pod-index",
];
const PROXY_VARIABLES: [&str; 3] = ["http_proxy", "https_proxy", "all_proxy"];
const IF_ENFORCED: &str = "under a network plugin that enforces it";

/// A policy that limits what leaves the pod.
struct Selecting {
    name: String,
    /// Its `policyTypes`.
    kinds: Vec<String>,
    rules: Json,
    origin: Origin,
    is_in_cluster: bool,
}

pub fn changes(pod: &Pod, closes: Policy) -> Result<Vec<Change>, Unfixable> {
    let wanted = rules_for(pod, closes)?;
    let policies = selecting(pod);
    let change = |cause: String, origin: &Origin, words: String| Change {
        key: "network",
        cause,
        origin: origin.clone(),
        steps: vec![Step::Elsewhere(words)],
        purpose: Purpose::AddsAGuard,
    };
    // Policies add up, so each that lets more out has to change.
    let mut changes = Vec::new();
    for Selecting { name, kinds, rules, origin, is_in_cluster } in &policies {
        if rules.as_array().is_some_and(|rules| rules.iter().any(|it| !wanted.contains(it))) {
            // With no rules and no `policyTypes`, it would say nothing of egress.
            let (kinds, wanted) = (in_flow(&json!(kinds)), in_flow(&json!(wanted)));
            let words = format!(
                "set `policyTypes: {kinds}` and `egress: {wanted}` in the NetworkPolicy `{name}` \
                 and apply it, {IF_ENFORCED}"
            );
            changes.push(change(
                format!("the `egress` of the NetworkPolicy `{name}`"),
                origin,
                words,
            ));
        } else if !is_in_cluster {
            let cause = format!("the NetworkPolicy `{name}`, which is not in force");
            changes.push(change(
                cause,
                origin,
                format!("apply the NetworkPolicy `{name}`, {IF_ENFORCED}"),
            ));
        }
    }
    if !policies.is_empty() {
        return Ok(changes);
    }

    let mut labels = labels(pod);
    labels.retain(|name, _| !PASSING_LABELS.iter().any(|it| name.ends_with(it)));
    let mut steps = Vec::new();
    // With no label to go by, it would cut off the whole namespace.
    if labels.is_empty() {
        let name = label_for(pod);
        let label = Setting::new(Value::text(&name), &pod.target.origin);
        let operation = Operation::Set(Value::Table([("app".into(), label)].into()));
        let change = pod.change(&Edit { key: keys::named("labels"), operation });
        steps.extend(change.ok_or(Unfixable)?.steps);
        labels.insert("app".into(), name);
    }
    let mut spec = json!({ "podSelector": { "matchLabels": labels }, "policyTypes": ["Egress"] });
    if !wanted.is_empty() {
        spec["egress"] = json!(wanted);
    }
    let words = format!("apply a NetworkPolicy with `spec: {}`, {IF_ENFORCED}", in_flow(&spec));
    let origin = &pod.written.spec().origin;
    let mut new = change("default: no NetworkPolicy limits its egress".into(), origin, words);
    new.steps.splice(..0, steps);
    Ok(vec![new])
}

/// The policy that would have stopped a hole, if the cluster has one.
pub fn unenforced(pod: &Pod) -> Option<Change> {
    let Selecting { name, origin, .. } = selecting(pod).into_iter().next()?;
    Some(Change {
        key: "network",
        cause: format!(
            "the NetworkPolicy `{name}`, which the cluster has and does not enforce here"
        ),
        origin,
        steps: vec![Step::Elsewhere("use a network plugin that enforces it".into())],
        purpose: Purpose::AddsAGuard,
    })
}

fn labels(pod: &Pod) -> IndexMap<String, String> {
    let written: IndexMap<String, Option<String>> = pod.settings.read("labels");
    let all = written.into_iter().map(|(name, value)| (name, value.unwrap_or_default()));
    all.collect()
}

fn label_for(pod: &Pod) -> String {
    let own = pod.written.object.at(&["metadata", "name"]).map(Node::plain);
    let name = own.unwrap_or_else(|| pod.target.key.clone());
    let words = name.split(|it: char| !it.is_ascii_alphanumeric()).filter(|it| !it.is_empty());
    let name: String = Vec::from_iter(words).join("-").chars().take(63).collect();
    name.trim_end_matches('-').into()
}

/// Those of its file, and then those that only the cluster has.
fn selecting(pod: &Pod) -> Vec<Selecting> {
    let nowhere = Origin::named("the cluster");
    let listed = pod.cluster.and_then(|cluster| cluster.policies.as_ref());
    let applied =
        Vec::from_iter(listed.into_iter().flatten().map(|it| Node::from_json(it, &nowhere)));
    let labels = Node::from_json(&json!(labels(pod)), &nowhere);
    let mut all = Vec::<Selecting>::new();
    let written = pod.written.policies();
    for (place, policy) in written.iter().copied().chain(&applied).enumerate() {
        let Some(spec) = policy.get("spec").filter(|_| selects(policy, Some(&labels))) else {
            continue;
        };
        let kinds = directions(spec);
        if !kinds.iter().any(|it| it == "Egress") {
            continue;
        }
        let name = policy.at(&["metadata", "name"]).map(Node::plain).unwrap_or_default();
        let rules = Json::from_iter(spec.items_of("egress").iter().map(Node::to_json));
        let is_in_cluster = place >= written.len();
        if let Some(known) = all.iter_mut().find(|known| known.name == name) {
            known.is_in_cluster = known.rules == rules;
            continue;
        }
        let origin =
            if is_in_cluster { &pod.written.spec().origin } else { spec.origin_of("egress") };
        all.push(Selecting { name, kinds, rules, origin: origin.clone(), is_in_cluster });
    }
    all
}

/// The variables that name one, each with its value if that is written out.
pub fn proxies<'a>(pod: &'a Pod) -> IndexMap<&'a str, Option<&'a str>> {
    let mut proxies = IndexMap::new();
    for (name, variable) in
        pod.settings.value("environment").and_then(Value::as_table).into_iter().flatten()
    {
        if PROXY_VARIABLES.contains(&name.to_lowercase().as_str()) {
            proxies.insert(name.as_str(), variable.value.as_text());
        }
    }
    proxies
}

/// The rules of `egress` that `must_reach` takes, spelled as the cluster gives them back.
fn rules_for(pod: &Pod, closes: Policy) -> Result<Vec<Json>, Unfixable> {
    let mut endpoints = pod.must_reach.clone();
    if endpoints.is_empty() {
        return Ok(Vec::new());
    }
    endpoints.extend(proxies(pod).into_values().flatten().map(String::from));
    let mut rules = Vec::new();
    let mut add = |rule| {
        if !rules.contains(&rule) {
            rules.push(rule);
        }
    };
    for endpoint in endpoints {
        let whole = if endpoint.contains("://") { endpoint } else { format!("tcp://{endpoint}") };
        let Ok(url) = url::Url::parse(&whole) else { continue };
        let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
        let address = host.parse::<IpAddr>().ok();
        if host == "localhost" || address.is_some_and(|it| it.is_loopback()) {
            continue;
        }
        let ports = json!([{ "protocol": "TCP", "port": url.port_or_known_default() }]);
        match (address, closes) {
            (_, Policy::UnlessNeeded) | (None, Policy::UnlessNames) => return Err(Unfixable),
            (Some(address), _) => {
                let cidr = format!("{address}/{}", if address.is_ipv4() { 32 } else { 128 });
                add(json!({ "to": [{ "ipBlock": { "cidr": cidr } }], "ports": ports }));
            }
            // A policy knows no names.
            (None, Policy::Always) => {
                let dns = ["UDP", "TCP"].map(|it| json!({ "protocol": it, "port": 53 }));
                add(json!({ "ports": ports }));
                add(json!({ "to": [{ "namespaceSelector": {} }], "ports": dns }));
            }
        }
    }
    Ok(rules)
}
