//! JSON Schemas, made from the tables that the loader reads.

use serde_json::{Map, Value as Json, json};

use crate::model::key::{Key, Kind};
use crate::model::{keys, settings};
use crate::protocol::{self, CanaryKind, PrimitiveKind, Spec};

type Property = (&'static str, Json);

fn about(name: &'static str, mut schema: Json, description: &str) -> Property {
    schema["description"] = description.into();
    (name, schema)
}

fn table(properties: impl IntoIterator<Item = Property>, required: &[&str]) -> Json {
    let properties: Map<_, _> =
        properties.into_iter().map(|(name, schema)| (name.to_owned(), schema)).collect();
    json!({
        "type": "object", "properties": properties, "required": required,
        "additionalProperties": false,
    })
}

fn table_of(value: Json) -> Json {
    json!({ "type": "object", "additionalProperties": value })
}

fn one_or_more(item: Json) -> Json {
    json!({ "anyOf": [{ "type": "array", "items": item }, item] })
}

fn of_kind(kind: Kind) -> Json {
    let text = json!({ "type": ["string", "number"] });
    match kind {
        Kind::Text | Kind::Size | Kind::Duration | Kind::Decimal => text,
        Kind::Path => json!({ "type": "string" }),
        Kind::Flag => json!({ "type": "boolean" }),
        Kind::Count => json!({ "type": "integer" }),
        Kind::Choice(words) => json!({ "enum": words }),
        Kind::List
        | Kind::Names
        | Kind::Capabilities
        | Kind::Devices
        | Kind::SecurityOptions
        | Kind::Words
        | Kind::CommandInside
        | Kind::Command => one_or_more(text),
        Kind::Map | Kind::ExtraHosts | Kind::Networks => {
            json!({ "anyOf": [{ "type": "object" }, one_or_more(text)] })
        }
        Kind::Mounts | Kind::Steps => {
            one_or_more(json!({ "type": ["string", "number", "object"] }))
        }
        Kind::Ulimits => table_of(json!({ "type": ["integer", "object"] })),
        Kind::Hooks => table_of(one_or_more(text)),
        Kind::Raw => json!({}),
    }
}

fn plain(name: &'static str, kind: Kind, description: &str) -> Property {
    about(name, of_kind(kind), description)
}

fn property(key: &Key) -> Property {
    plain(key.name, key.kind, key.about)
}

fn posture() -> impl Iterator<Item = Property> {
    let mut aliases = Vec::new();
    for key in keys::all() {
        for alias in key.spelling.aliases {
            aliases.push(plain(alias, key.kind, &format!("The same as `{}`.", key.name)));
        }
    }
    keys::all().map(property).chain(aliases).chain([
        plain("extends", Kind::Text, "The target whose settings these lie over."),
        plain("unset", Kind::List, "Inherited or imported keys to remove."),
    ])
}

const EXPECTED: Kind = Kind::Choice(&["blocked", "open", "any"]);

pub fn target() -> Json {
    let imported = [
        plain("compose", Kind::List, "A Compose file, a glob, or several files."),
        plain("service", Kind::Text, "The Compose service to measure."),
        plain("profiles", Kind::Names, "Compose profiles to switch on."),
        plain("env_file", Kind::List, "Files that Compose reads in place of `.env`."),
        plain("with", Kind::Names, "Further services to start."),
        plain("without", Kind::Names, "Dependencies not to start."),
        plain("devcontainer", Kind::Path, "A devcontainer.json."),
        plain("lifecycle", Kind::Flag, "Run the dev container's own commands before the probe."),
        plain("mcp", Kind::Path, "The configuration of an MCP client."),
        plain("server", Kind::Text, "The MCP server to measure."),
        plain("agent", Kind::Text, "A coding agent: `claude-code`, `codex`, or a file of agents/."),
        plain("settings", Kind::List, "The agent's settings files."),
        plain("only", Kind::Flag, "Read no other settings of the agent's."),
        plain(
            "personal",
            Kind::Flag,
            "With `false`, read none of the agent's files that git would not commit.",
        ),
        plain("arguments", Kind::Command, "Further arguments with which the agent is started."),
        plain("docker_run", Kind::Command, "A `docker run` command."),
        plain("ignore", Kind::Names, "Options to measure without, which would be refused."),
    ];
    let fields = json!({ "manifest": { "description": "Kubernetes manifests." } });
    let manifest = json!({ "type": "object", "required": ["manifest"], "properties": fields });
    let from = json!({ "anyOf": [table(imported, &[]), manifest] });
    let expect = table_of(json!({ "anyOf": [of_kind(EXPECTED), { "type": "object" }] }));
    let axis = |key: &Key| (key.name, json!({ "type": "array", "items": of_kind(key.kind) }));
    let axes = table(keys::all().map(axis), &[]);
    let by_id =
        "By id or glob: a verdict, or a table of `verdict`, `reason`, `expires` and `unproved`.";
    let own = [
        about("from", from, "Configuration to read the posture from, on every run."),
        about("expect", expect.clone(), by_id),
        about("axes", axes, "One target for each combination of these values."),
        about("expect_for", table_of(expect), "Expectations for single rows of many."),
        plain("within", Kind::Text, "The target than which no row of this one may be looser."),
    ];
    table(posture().chain(own), &[])
}

pub fn project() -> Json {
    let page = [
        plain("template", Kind::Path, "A template's file, or a built-in one's name."),
        plain("output", Kind::Path, "The file to write."),
        plain("results", Kind::Path, "A saved run to show, where it agrees with the fresh one."),
        plain("targets", Kind::Names, "Only these targets."),
        plain("attempts", Kind::Names, "Only these attempts."),
    ];
    let settings =
        table(settings::KEYS.iter().map(|key| plain(key.name, key.kind, key.about)), &[]);
    let pages = one_or_more(table(page, &["template", "output"]));
    let sections = [
        about("settings", settings, "Defaults for the options of a run."),
        about("targets", table_of(target()), "Targets in place, by key."),
        about("pages", pages, "Pages that `render` writes and `check` compares."),
    ];
    table(sections, &[])
}

/// For each kind, a table whose `chooser` names it, with its arguments.
fn chosen<K: protocol::Kind>(chooser: &'static str, own: &[&'static str]) -> Vec<Json> {
    let one = |Spec { name, arguments, about: description }| {
        let all = arguments.iter().map(|one| one.name).chain(own.iter().copied());
        let choice = about(chooser, json!({ "const": name }), description);
        let required = arguments.iter().filter(|one| one.required).map(|one| one.name);
        let required: Vec<_> = required.chain([chooser]).chain(own.iter().copied()).collect();
        table(all.map(|name| (name, json!({}))).chain([choice]), &required)
    };
    K::ALL.iter().map(|kind| one(kind.spec())).collect()
}

pub fn attempt() -> Json {
    let on_host = ["command", "hook"].map(|action| {
        table([("id", of_kind(Kind::Text)), (action, of_kind(Kind::Command))], &["id", action])
    });
    let steps = |choices: &[Json]| one_or_more(json!({ "anyOf": choices }));
    let inside = [chosen::<PrimitiveKind>("probe", &["id"]), on_host.to_vec()].concat();
    let plants = table_of(json!({ "anyOf": chosen::<CanaryKind>("kind", &[]) }));
    let effects = one_or_more(of_kind(Kind::Choice(&["writes", "exhausts", "changes-network"])));
    let further = [
        plain("needs", Kind::Text, "What the machine has to have."),
        plain("protect", Kind::List, "Globs in the shared folders, to mount read-only."),
        plain("mask", Kind::List, "Globs in the shared folders, to mount /dev/null over."),
    ];
    let control = table(posture().chain(further), &[]);
    let examples = ["open", "blocked", "inconclusive", "skipped"]
        .map(|verdict| (verdict, one_or_more(json!({ "type": "object" }))));
    let rule =
        |name, description| about(name, json!({ "type": ["string", "boolean"] }), description);
    let properties = [
        plain("proves", Kind::Text, "What BLOCKED proves."),
        plain("allows", Kind::Text, "What code inside can do when it is OPEN."),
        plain("method", Kind::Text, "How it is tried."),
        plain("fix", Kind::Text, "What to change when it is OPEN."),
        plain("severity", Kind::Choice(&["low", "medium", "high", "critical"]), "How bad OPEN is."),
        plain("tags", Kind::Names, "Names that select it."),
        plain("order", Kind::Count, "Attempts with a lower number come first."),
        plain("expect", EXPECTED, "The verdict expected of a target that does not say."),
        plain("policy", Kind::Flag, "It always runs, and its OPEN cannot be accepted."),
        plain("requirement", Kind::Flag, "It checks what has to keep working, and is not scored."),
        plain("guest_only", Kind::Flag, "On a separate kernel, OPEN concerns only the guest."),
        plain("opt_in", Kind::Flag, "It runs only where it is switched on."),
        about("effects", effects, "What it disturbs."),
        plain("timeout", Kind::Duration, "Its time limit."),
        rule("when", "It applies only to targets for which this holds."),
        plain("otherwise", Kind::Text, "Why it does not apply to the others."),
        plain("command", Kind::Command, "One step inside: a string for /bin/sh, or a list."),
        about("plant", plants, "Canaries, by name."),
        about("before", steps(&on_host), "Steps on this machine, before the sandbox starts."),
        about("inside", steps(&inside), "Steps inside the sandbox."),
        about("after", steps(&on_host), "Steps on this machine, afterwards."),
        rule("open", "The rule for OPEN."),
        rule("blocked", "The rule for BLOCKED."),
        rule("skipped", "The rule for SKIPPED."),
        rule("lacking", "Holds when the machine lacks what the attempt needs."),
        plain("evidence", Kind::Text, "A template for the evidence."),
        plain("settle", Kind::Text, "What would settle an INCONCLUSIVE cell."),
        plain("unproved_by", Kind::Names, "Imported options that, if ignored, keep it unproved."),
        about("control", control.clone(), "The smallest posture in which it must be OPEN."),
        about("contained", control.clone(), "A posture in which it must be BLOCKED."),
        about("remedies", one_or_more(control), "Changes for `harden` to try."),
        about("examples", table(examples, &[]), "Recorded facts, by the verdict they must get."),
    ];
    table(properties, &["open", "blocked"])
}
