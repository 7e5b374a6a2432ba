//! Reads fixes.toml, which says what closes each attempt in a pod.

use std::sync::{Arc, LazyLock};

use crate::load::document::{Fields, Node, toml};
use crate::load::posture;
use crate::load::problem::{Problem, Problems};
use crate::model::attempt::{Attempt, Control};
use crate::model::origin::Source;
use crate::model::posture::Posture;
use crate::model::selector;
use crate::model::value::Value;

/// The file explains each field.
#[derive(Clone, Default)]
pub struct Rule {
    pub attempts: Vec<String>,
    pub remove: Posture,
    pub set: Posture,
    pub reached: Option<Treatment>,
    pub holding: Vec<String>,
    /// The mounts that are to blame as a whole, by their places. The file has no such field.
    pub mounted_at: Vec<String>,
    pub writable: Option<Writable>,
    pub variables: bool,
    pub refuses: Option<String>,
    pub default_from: Option<String>,
    pub policy: Option<Policy>,
    pub provided: Option<String>,
    pub unfixable: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Treatment {
    Unmount,
    Hide,
    Protect,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Writable {
    Shares,
    BeyondMustWrite,
    Mounts,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Policy {
    Always,
    UnlessNames,
    UnlessNeeded,
}

const TREATMENTS: &[(&str, Treatment)] =
    &[("unmount", Treatment::Unmount), ("hide", Treatment::Hide), ("protect", Treatment::Protect)];
const WRITABLES: &[(&str, Writable)] = &[
    ("shares", Writable::Shares),
    ("beyond must_write", Writable::BeyondMustWrite),
    ("mounts", Writable::Mounts),
];
const POLICIES: &[(&str, Policy)] = &[
    ("always", Policy::Always),
    ("unless names", Policy::UnlessNames),
    ("unless needed", Policy::UnlessNeeded),
];

static RULES: LazyLock<Vec<Rule>> = LazyLock::new(|| {
    let text = include_str!("fixes.toml").into();
    let source = Arc::new(Source { name: "built-in fixes.toml".into(), path: None, text });
    let mut problems = Problems::default();
    let file = problems.take(toml::parse(&source));
    let nodes = file.iter().flat_map(|file| file.items_of("rules"));
    let rules = Vec::from_iter(nodes.map(|node| read(node, &mut problems)));
    problems.or(rules).expect("the built-in rules are valid")
});

pub fn built_in(id: &str) -> Option<&'static Rule> {
    RULES.iter().find(|rule| selector::allows(Some(&rule.attempts), id))
}

/// Any one of them may close it. A user's own attempt goes by its `remedies`.
pub fn of(attempt: &Attempt, pod: &Posture, needs_writing: bool) -> Vec<Rule> {
    if let Some(rule) = built_in(&attempt.id) {
        return vec![rule.clone()];
    }
    let of_remedy = |remedy| of_remedy(remedy, pod, needs_writing);
    attempt.remedies.iter().map(of_remedy).collect()
}

fn of_remedy(remedy: &Control, pod: &Posture, needs_writing: bool) -> Rule {
    let mut rule = Rule { set: remedy.posture.clone(), ..Rule::default() };
    for &key in &remedy.unset {
        if key.name == "volumes" {
            let treatment = if needs_writing { Treatment::Protect } else { Treatment::Unmount };
            rule.reached = Some(treatment);
        } else if let Some(setting) = pod.get(key.name) {
            rule.remove.set(key, setting.clone());
        }
    }
    if !remedy.protect.is_empty() {
        rule.reached = Some(Treatment::Protect);
    } else if !remedy.mask.is_empty() {
        rule.reached = Some(Treatment::Hide);
    }
    if rule.set.value("network").and_then(Value::as_text) == Some("none") {
        return built_in("net.egress").cloned().unwrap_or_default();
    }
    rule
}

fn read(node: &Node, problems: &mut Problems) -> Rule {
    let mut fields = Fields::new(node, problems);
    let mut settings = |name| {
        let entries = fields.get(name, Node::entries).unwrap_or_default();
        posture::read(entries, &[], fields.problems)
    };
    let rule = Rule {
        remove: settings("remove"),
        set: settings("set"),
        attempts: fields.get("attempts", Node::list).unwrap_or_default(),
        reached: fields.get("reached", |node| one_of(node, TREATMENTS)),
        holding: fields.get("holding", Node::list).unwrap_or_default(),
        mounted_at: Vec::new(),
        writable: fields.get("writable", |node| one_of(node, WRITABLES)),
        variables: fields.flag("variables"),
        refuses: fields.get("refuses", Node::text),
        default_from: fields.get("default_from", Node::text),
        policy: fields.get("policy", |node| one_of(node, POLICIES)),
        provided: fields.get("provided", Node::text),
        unfixable: fields.flag("unfixable"),
    };
    fields.finish();
    rule
}

fn one_of<T: Copy>(node: &Node, choices: &[(&str, T)]) -> Result<T, Problem> {
    let found = choices.iter().find(|(word, _)| node.as_text() == Some(word));
    found.map(|(_, choice)| *choice).ok_or_else(|| node.expected("one of the known words"))
}
