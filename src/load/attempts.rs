//! Reads an attempt's file.

use std::time::Duration;

use serde::de::DeserializeOwned;

use super::document::{Entry, Fields, Node, toml, unknown_key};
use super::problem::{Problem, Problems};
use super::uses::Uses;
use super::{built_in, commands, draft, expectations, posture, scalars};
use crate::model::attempt::{
    Action, Arguments, Attempt, Control, Effect, Example, Plant, Severity, SkippedMeans, Step,
};
use crate::model::verdict::Verdict;
use crate::protocol::{CanaryKind, Kind, PrimitiveKind, Spec};

const COMMAND: Spec = Spec { name: "command", arguments: &[], about: "" };

/// Where a step runs.
#[derive(Clone, Copy, PartialEq)]
enum Side {
    Host,
    Inside,
}

pub fn read(id: &str, node: &Node, built_in: bool, problems: &mut Problems) -> Attempt {
    problems.take(draft::check_name(id, "an attempt's id", &node.origin));
    let mut fields = Fields::new(node, problems);
    let mut uses = Uses::default();
    let plants = plants(&mut fields, &mut uses);
    let before = steps(&mut fields, "before", Side::Host, &mut uses);
    let inside = inside_steps(node, &mut fields, &mut uses);
    let after = steps(&mut fields, "after", Side::Host, &mut uses);
    let open = fields.require("open", "\"exit_code == 0\"", |node| uses.expression(node));
    let example = "\"'Permission denied' in stderr\"";
    let blocked = fields.require("blocked", example, |node| uses.expression(node));
    let otherwise = fields.get("otherwise", Node::text);
    let remedies = fields.items("remedies");
    let examples = fields.node("examples").map(|node| examples(node, &mut uses, fields.problems));
    let attempt = Attempt {
        id: id.into(),
        origin: node.origin.clone(),
        built_in,
        unadopted: false,
        order: fields.get("order", Node::integer).unwrap_or(1000),
        proves: fields.get("proves", Node::text).unwrap_or_else(|| id.to_owned()),
        allows: fields.get("allows", Node::text).unwrap_or_default(),
        method: fields.get("method", Node::text).unwrap_or_default(),
        fix: fields.get("fix", Node::text).unwrap_or_default(),
        severity: fields.get("severity", severity).unwrap_or_default(),
        skipped_means: fields.get("skipped_means", skipped_means).unwrap_or_default(),
        tags: fields.get("tags", Node::names).unwrap_or_default(),
        expect: fields.get("expect", expectations::expected).unwrap_or_default(),
        requirement: fields.flag("requirement"),
        policy: fields.flag("policy"),
        guest_only: fields.flag("guest_only"),
        opt_in: fields.flag("opt_in"),
        effects: fields.get("effects", |node| node.each(effect)).unwrap_or_default(),
        when: fields.get("when", |node| uses.expression(node)),
        otherwise: otherwise.unwrap_or_else(|| "it does not apply to this target".into()),
        timeout: fields.get("timeout", scalars::seconds).map(Duration::from_secs_f64),
        plants,
        before,
        inside,
        after,
        open: open.unwrap_or_default(),
        blocked: blocked.unwrap_or_default(),
        skipped: fields.get("skipped", |node| uses.expression(node)),
        lacking: fields.get("lacking", |node| uses.expression(node)),
        evidence: fields.get("evidence", |node| uses.template(node)),
        unproved_by: fields.get("unproved_by", Node::names).unwrap_or_default(),
        settle: fields.get("settle", Node::text),
        control: fields.node("control").map(|node| control(node, fields.problems)),
        contained: fields.node("contained").map(|node| control(node, fields.problems)),
        remedies: remedies.iter().map(|node| control(node, fields.problems)).collect(),
        examples: examples.unwrap_or_default(),
    };
    fields.finish();
    uses.check(&attempt, problems);
    attempt
}

/// Where an attempt must be BLOCKED, unless it names another posture.
pub fn usual_containment() -> Result<Control, Problems> {
    let defaults = toml::parse(&built_in::defaults())?;
    let node = defaults.get("contained").ok_or_else(|| defaults.expected("`contained`"))?;
    let mut problems = Problems::default();
    let contained = control(node, &mut problems);
    problems.or(contained)
}

#[cfg(test)]
pub fn of_text(text: &str) -> Attempt {
    use super::document::source_of;
    let mut problems = Problems::default();
    let file = toml::parse(&source_of("attempts/test.toml", text)).unwrap();
    let attempt = read("test", &file, false, &mut problems);
    problems.or(attempt).unwrap()
}

fn severity(node: &Node) -> Result<Severity, Problem> {
    variant(node, &["low", "medium", "high", "critical"])
}

fn skipped_means(node: &Node) -> Result<SkippedMeans, Problem> {
    variant(node, &["safe", "unknown", "open"])
}

fn effect(node: &Node) -> Result<Effect, Problem> {
    variant(node, &["writes", "exhausts", "changes-network"])
}

fn variant<T: DeserializeOwned>(node: &Node, names: &[&'static str]) -> Result<T, Problem> {
    let name = node.choice(names)?;
    serde_json::from_value(name.into()).map_err(|error| node.problem(error.to_string()))
}

fn kind<K: Kind>(node: &Node) -> Result<K, Problem> {
    let name = node.choice(&K::ALL.iter().map(|kind| kind.spec().name).collect::<Vec<_>>())?;
    let found = K::ALL.iter().find(|kind| kind.spec().name == name);
    found.copied().ok_or_else(|| node.expected("a known name"))
}

/// The entries of `node` other than `own`, as arguments of `spec`.
fn arguments(
    node: &Node,
    spec: &Spec,
    own: &[&'static str],
    uses: &mut Uses,
) -> Result<Arguments, Problem> {
    let mut arguments = Arguments::new();
    for entry in node.entries()?.iter().filter(|entry| !own.contains(&entry.name().as_str())) {
        let Some(argument) = spec.arguments.iter().find(|known| known.name == entry.name()) else {
            let known = spec.arguments.iter().map(|known| known.name).chain(own.iter().copied());
            return Err(unknown_key(entry, &known.collect::<Vec<_>>()));
        };
        let templates = match argument.choices {
            [] => entry.node.each(|item| uses.template(item))?,
            words => vec![entry.node.choice(words)?.to_owned()],
        };
        arguments.insert(argument.name.into(), templates);
    }
    match spec.arguments.iter().find(|one| one.required && !arguments.contains_key(one.name)) {
        Some(missing) => Err(node.problem(format!("`{}` needs `{}`", spec.name, missing.name))),
        None => Ok(arguments),
    }
}

fn plants(fields: &mut Fields, uses: &mut Uses) -> Vec<Plant> {
    let entries = fields.get("plant", Node::entries).unwrap_or_default();
    entries.iter().filter_map(|entry| fields.problems.take(plant(entry, uses))).collect()
}

fn plant(Entry { key, node, .. }: &Entry, uses: &mut Uses) -> Result<Plant, Problem> {
    let named = node.field("kind").ok_or_else(|| node.expected("a table with a `kind`"))?;
    let kind: CanaryKind = kind(named)?;
    let arguments = arguments(node, &kind.spec(), &["kind"], uses)?;
    Ok(Plant { name: key.clone(), kind, arguments })
}

fn steps(fields: &mut Fields, key: &'static str, side: Side, uses: &mut Uses) -> Vec<Step> {
    let nodes = fields.items(key);
    nodes.iter().filter_map(|node| fields.problems.take(step(node, side, uses))).collect()
}

/// `command` is short for one step inside.
fn inside_steps(attempt: &Node, fields: &mut Fields, uses: &mut Uses) -> Vec<Step> {
    let mut inside = steps(fields, "inside", Side::Inside, uses);
    if attempt.field("command").is_some() == attempt.field("inside").is_some() {
        let problem = attempt.problem("an attempt needs either `command` or `inside`");
        fields.problems.add(problem.fix("add a line such as: command = \"cat /etc/shadow\""));
    }
    if let Some(action) = fields.get("command", |node| command(node, Side::Inside, uses)) {
        inside.push(Step { id: "command".into(), action });
    }
    inside
}

fn step(node: &Node, side: Side, uses: &mut Uses) -> Result<Step, Problem> {
    let id = node.field("id").ok_or_else(|| node.expected("a step with an `id`"))?.text()?;
    let action = match (node.field("probe"), node.field("command"), node.field("hook")) {
        (Some(name), None, None) if side == Side::Host => {
            let problem = name.problem("the probe's primitives run only inside");
            return Err(problem.fix("use `command` or `hook` here"));
        }
        (Some(name), None, None) => {
            let kind: PrimitiveKind = kind(name)?;
            Action::Primitive(kind, arguments(node, &kind.spec(), &["id", "probe"], uses)?)
        }
        (None, Some(line), None) => {
            arguments(node, &COMMAND, &["id", "command"], uses)?;
            command(line, side, uses)?
        }
        (None, None, Some(name)) => {
            arguments(node, &COMMAND, &["id", "hook"], uses)?;
            Action::Hook(name.text()?)
        }
        _ => return Err(node.problem("a step needs exactly one of `probe`, `command` and `hook`")),
    };
    Ok(Step { id, action })
}

fn command(node: &Node, side: Side, uses: &mut Uses) -> Result<Action, Problem> {
    node.each(|word| uses.template(word))?;
    let command = match side {
        Side::Inside => commands::inside(node)?,
        Side::Host => commands::on_host(node)?,
    };
    Ok(Action::Command(command))
}

fn control(node: &Node, problems: &mut Problems) -> Control {
    let templates = |node: &Node| node.each(commands::template);
    let mut fields = Fields::new(node, problems);
    let extends = fields.get("extends", Node::text);
    let needs = fields.get("needs", Node::text);
    let unset = fields.get("unset", |node| node.each(posture::named_key)).unwrap_or_default();
    let protect = fields.get("protect", templates).unwrap_or_default();
    let mask = fields.get("mask", templates).unwrap_or_default();
    let (rest, asked) = fields.rest();
    let posture = posture::read(rest, &asked, problems);
    Control { extends, unset, protect, mask, needs, posture, origin: node.origin.clone() }
}

fn examples(node: &Node, uses: &mut Uses, problems: &mut Problems) -> Vec<Example> {
    let mut fields = Fields::new(node, problems);
    let mut examples = Vec::new();
    for (name, verdict) in [
        ("open", Verdict::Open),
        ("blocked", Verdict::Blocked),
        ("inconclusive", Verdict::Inconclusive),
        ("skipped", Verdict::Skipped),
    ] {
        for example in fields.items(name) {
            for fact in fields.problems.take(example.dotted(&|_| false)).unwrap_or_default() {
                uses.add([fact.key], &fact.node);
            }
            examples.push(Example { verdict, facts: example.to_json() });
        }
    }
    fields.finish();
    examples
}
