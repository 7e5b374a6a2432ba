//! Reads an attempt's file.

use std::collections::{BTreeSet, HashSet};
use std::time::Duration;

use serde::de::DeserializeOwned;

use super::document::{Entry, Fields, Node, unknown_key};
use super::problem::{Problem, Problems};
use super::{expectations, posture, targets, values};
use crate::evidence::facts;
use crate::expand;
use crate::model::attempt::{Action, Arguments, Attempt, Control, Example, Plant, Step};
use crate::model::verdict::Verdict;
use crate::protocol::{CanaryKind, Kind, PrimitiveKind, Spec};

/// What a step or a rule may name, besides the attempt's own canaries and steps.
const NAMES: &[&str] = &["token", "target", "settings", "home", "scratch", "probe", "engine"];

const COMMAND: Spec = Spec { name: "command", arguments: &[], about: "" };

pub fn read(id: &str, node: &Node, built_in: bool, problems: &mut Problems) -> Attempt {
    problems.take(targets::check_name(id, "an attempt's id", &node.origin));
    let mut fields = Fields::new(node, problems);
    let mut uses = Uses::default();
    let plants = fields.node("plant").map(|node| plants(node, &mut uses, fields.problems));
    let [before, mut inside, after] = ["before", "inside", "after"].map(|phase| {
        let nodes = fields.node(phase).map_or(&[][..], Node::items).iter();
        let read = nodes.map(|node| step(node, phase == "inside", &mut uses));
        read.filter_map(|step| fields.problems.take(step)).collect::<Vec<_>>()
    });
    if node.field("command").is_some() == node.field("inside").is_some() {
        let problem = node.problem("an attempt needs either `command` or `inside`");
        fields.problems.add(problem.fix("add a line such as: command = \"cat /etc/shadow\""));
    }
    let command = fields.get("command", |node| uses.command(node, true));
    inside.extend(command.map(|action| Step { id: "command".into(), action }));
    let severity = |node: &Node| word(node, &["low", "medium", "high", "critical"]);
    let effect = |node: &Node| word(node, &["writes", "exhausts", "changes-network"]);
    let mut rule = |name, such| fields.require(name, such, |node| uses.expression(node));
    let open = rule("open", "\"exit_code == 0\"").unwrap_or_default();
    let blocked = rule("blocked", "\"'Permission denied' in stderr\"").unwrap_or_default();
    let otherwise = fields.get("otherwise", Node::text);
    let remedies = fields.node("remedies").map_or(&[][..], Node::items);
    let examples = fields.node("examples").map(|node| examples(node, &mut uses, fields.problems));
    let mut flag = |name| fields.get(name, Node::flag).unwrap_or_default();
    let (requirement, policy, guest_only, opt_in) =
        (flag("requirement"), flag("policy"), flag("guest_only"), flag("opt_in"));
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
        tags: fields.get("tags", Node::names).unwrap_or_default(),
        expect: fields.get("expect", expectations::expected).unwrap_or_default(),
        requirement,
        policy,
        guest_only,
        opt_in,
        effects: fields.get("effects", |node| node.each(effect)).unwrap_or_default(),
        when: fields.get("when", |node| uses.expression(node)),
        otherwise: otherwise.unwrap_or_else(|| "it does not apply to this target".into()),
        timeout: fields.get("timeout", values::seconds).map(Duration::from_secs_f64),
        plants: plants.unwrap_or_default(),
        before,
        inside,
        after,
        open,
        blocked,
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

#[cfg(test)]
pub fn of_text(text: &str) -> Attempt {
    let source =
        crate::model::origin::Source { name: "test".into(), path: None, text: text.into() };
    let mut problems = Problems::default();
    let attempt = read("test", &Node::parse(&source.into()).unwrap(), false, &mut problems);
    problems.or(attempt).unwrap()
}

fn word<T: DeserializeOwned>(node: &Node, words: &[&'static str]) -> Result<T, Problem> {
    serde_json::from_value(node.choice(words)?.into())
        .map_err(|error| node.problem(error.to_string()))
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
        let known = spec.arguments.iter().map(|argument| argument.name).chain(own.iter().copied());
        let argument = spec.arguments.iter().find(|argument| argument.name == entry.name());
        let argument = argument.ok_or_else(|| unknown_key(entry, &known.collect::<Vec<_>>()))?;
        let items = entry.node.items().iter();
        let templates = match argument.choices {
            [] => items.map(|item| uses.template(item)).collect::<Result<_, _>>()?,
            words => vec![entry.node.choice(words)?.to_owned()],
        };
        arguments.insert(argument.name.into(), templates);
    }
    match spec.arguments.iter().find(|one| one.required && !arguments.contains_key(one.name)) {
        Some(missing) => Err(node.problem(format!("`{}` needs `{}`", spec.name, missing.name))),
        None => Ok(arguments),
    }
}

fn plants(node: &Node, uses: &mut Uses, problems: &mut Problems) -> Vec<Plant> {
    let mut plant = |entry: &Entry| {
        let named = entry.node.field("kind");
        let kind: CanaryKind =
            kind(named.ok_or_else(|| entry.node.expected("a table with a `kind`"))?)?;
        let arguments = arguments(&entry.node, &kind.spec(), &["kind"], uses)?;
        Ok(Plant { name: entry.key.clone(), kind, arguments })
    };
    let entries = problems.take(node.entries()).unwrap_or_default();
    entries.iter().filter_map(|entry| problems.take(plant(entry))).collect()
}

fn step(node: &Node, inside: bool, uses: &mut Uses) -> Result<Step, Problem> {
    let id = node.field("id").ok_or_else(|| node.expected("a step with an `id`"))?.text()?;
    let action = match (node.field("probe"), node.field("command"), node.field("hook")) {
        (Some(name), None, None) if !inside => {
            let problem = name.problem("the probe's primitives run only inside");
            return Err(problem.fix("use `command` or `hook` here"));
        }
        (Some(name), None, None) => {
            let kind: PrimitiveKind = kind(name)?;
            Action::Primitive(kind, arguments(node, &kind.spec(), &["id", "probe"], uses)?)
        }
        (None, Some(command), None) => arguments(node, &COMMAND, &["id", "command"], uses)
            .and_then(|_| uses.command(command, inside))?,
        (None, None, Some(name)) => arguments(node, &COMMAND, &["id", "hook"], uses)
            .and_then(|_| name.text().map(Action::Hook))?,
        _ => return Err(node.problem("a step needs exactly one of `probe`, `command` and `hook`")),
    };
    Ok(Step { id, action })
}

fn control(node: &Node, problems: &mut Problems) -> Control {
    let mut fields = Fields::new(node, problems);
    let (extends, needs) = (fields.get("extends", Node::text), fields.get("needs", Node::text));
    let unset = fields.get("unset", |node| node.each(|name| Ok(targets::known_key(name)?.0)));
    let [protect, mask] = ["protect", "mask"]
        .map(|name| fields.get(name, |node| node.each(values::template)).unwrap_or_default());
    let (rest, asked) = fields.rest();
    let (posture, origin) = (posture::read(rest, &asked, problems), node.origin.clone());
    Control { extends, unset: unset.unwrap_or_default(), protect, mask, needs, posture, origin }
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
        for example in fields.node(name).map_or(&[][..], Node::items) {
            let named = fields.problems.take(example.dotted(&|_| false)).unwrap_or_default();
            uses.0.extend(named.into_iter().map(|entry| (HashSet::from([entry.key]), entry.node)));
            examples.push(Example { verdict, facts: example.to_json() });
        }
    }
    fields.finish();
    examples
}

/// The names that an attempt's rules and templates read, so that loading finds a misspelt one.
#[derive(Default)]
struct Uses(Vec<(HashSet<String>, Node)>);

impl Uses {
    fn expression(&mut self, node: &Node) -> Result<String, Problem> {
        let text = node.scalar()?;
        let fix = "write an expression such as \"exit_code == 0 and 'x' in stdout\", with no {{ }}";
        let unreadable = |why| node.problem(format!("this rule cannot be read: {why}")).fix(fix);
        self.0.push((expand::names_in_expression(&text).map_err(unreadable)?, node.clone()));
        Ok(text)
    }

    fn template(&mut self, node: &Node) -> Result<String, Problem> {
        let text = values::template(node)?;
        self.0.push((expand::names_in_template(&text).unwrap_or_default(), node.clone()));
        Ok(text)
    }

    fn command(&mut self, node: &Node, inside: bool) -> Result<Action, Problem> {
        node.items().iter().try_for_each(|word| self.template(word).map(drop))?;
        if inside { values::command_inside(node) } else { values::command(node) }
            .map(Action::Command)
    }

    fn check(self, attempt: &Attempt, problems: &mut Problems) {
        let parts = facts::blank(attempt);
        for (index, (name, _)) in parts.iter().enumerate() {
            if parts[..index].iter().any(|(earlier, _)| earlier == name) || NAMES.contains(name) {
                let taken =
                    Problem::at(&attempt.origin, format!("the name `{name}` is already taken"));
                problems.add(taken.fix("give each canary and step a name of its own"));
            }
        }
        // A step that could not be read has its own problem, and would only add false ones.
        if attempt.inside.is_empty() {
            return;
        }
        let bare: &[&str] =
            if attempt.only_command().is_some() { &["exit_code", "stdout", "stderr"] } else { &[] };
        let known: Vec<_> =
            parts.iter().map(|(name, _)| *name).chain(bare.iter().chain(NAMES).copied()).collect();
        for (paths, node) in &self.0 {
            for path in BTreeSet::from_iter(paths) {
                let mut segments = path.split('.');
                let (name, fact) = (segments.next().unwrap_or_default(), segments.next());
                match (parts.iter().find(|(part, _)| *part == name), fact) {
                    (Some((_, facts)), Some(fact)) if !facts.contains_key(fact) => {
                        let problem = node.problem(format!("`{name}` has no fact `{fact}`"));
                        problems.add(problem.suggest(fact, facts.keys()))
                    }
                    _ if known.contains(&name) || expand::is_built_in(name) => {}
                    _ => problems
                        .add(node.problem(format!("unknown name `{name}`")).suggest(name, &known)),
                }
            }
        }
    }
}
