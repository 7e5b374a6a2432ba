//! JSON Schemas, made from the tables that the loader reads.

use serde_json::{Map, Value as Json, json};

use crate::model::key::{Key, Kind};
use crate::model::{keys, settings};
use crate::protocol::{self, CanaryKind, PrimitiveKind, Spec};

pub(super) type Property = (&'static str, Json);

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

/// Those of `from`, for every kind of file but a manifest.
pub(super) fn import_keys() -> Vec<Property> {
    vec![
        plain(
            "compose",
            Kind::List,
            "A Compose file or a glob, which is read with its override file or the rest of \
             `COMPOSE_FILE`. A list is read exactly as given, and so are several files of one \
             folder on the command line.",
        ),
        plain(
            "service",
            Kind::Text,
            "The Compose service to measure, whatever its profile. Without it, each service that \
             is switched on gets a row.",
        ),
        plain("profiles", Kind::Names, "Compose profiles to switch on."),
        plain("env_file", Kind::List, "Files that Compose reads in place of `.env`."),
        plain(
            "with",
            Kind::Names,
            "Services to start although `depends_on` does not lead to them. One that is the \
             service's proxy, or that `must_reach` or `must_not_reach` names, starts by itself.",
        ),
        plain(
            "without",
            Kind::Names,
            "Dependencies not to start, such as a database that has to write to a bind mount.",
        ),
        plain("devcontainer", Kind::Path, "A devcontainer.json."),
        plain("lifecycle", Kind::Flag, "Run the dev container's own commands before the probe."),
        plain("mcp", Kind::Path, "The configuration of an MCP client."),
        plain("server", Kind::Text, "The MCP server to measure."),
        plain("agent", Kind::Text, "A coding agent: `claude-code`, `codex`, or a file of agents/."),
        plain(
            "settings",
            Kind::List,
            "The agent's settings files. One with an unusual name counts as the project's.",
        ),
        plain(
            "only",
            Kind::Flag,
            "Read no other settings file of the agent's. The repository's rules, skills and \
             servers still count.",
        ),
        plain(
            "personal",
            Kind::Flag,
            "With `false`, leave out the agent's files in your home folder and those that git \
             ignores, so that the check is the same for everyone.",
        ),
        plain(
            "arguments",
            Kind::Command,
            "The flags with which you start the agent, such as `--add-dir ../lib`.",
        ),
        plain("docker_run", Kind::Command, "A `docker run` command."),
        plain("ignore", Kind::Names, "Options to measure without, which would be refused."),
    ]
}

pub(super) fn manifest_keys() -> Vec<Property> {
    vec![
        about("manifest", json!({}), "A file of rendered Kubernetes manifests."),
        about("name", json!({}), "The manifest's workload to measure."),
        about("container", json!({}), "The workload's container to measure."),
    ]
}

pub fn target() -> Json {
    let fields = Map::from_iter(manifest_keys().into_iter().map(|(name, it)| (name.into(), it)));
    let manifest = json!({ "type": "object", "required": ["manifest"], "properties": fields });
    let from = json!({ "anyOf": [table(import_keys(), &[]), manifest] });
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

pub(super) fn page_keys() -> Vec<Property> {
    vec![
        plain("template", Kind::Path, "A template's file, or a built-in one's name."),
        plain("output", Kind::Path, "The file to write."),
        plain(
            "results",
            Kind::Path,
            "A saved results file to make the page from, so that it can show one named host. \
             `check` fails if a fresh verdict differs from the saved one, unless the cell is \
             expected to be `any`.",
        ),
        plain("targets", Kind::Names, "Only these targets. The default is that of `[settings]`."),
        plain("attempts", Kind::Names, "Only these attempts. The default is that of `[settings]`."),
    ]
}

pub fn project() -> Json {
    let settings =
        table(settings::KEYS.iter().map(|key| plain(key.name, key.kind, key.about)), &[]);
    let pages = one_or_more(table(page_keys(), &["template", "output"]));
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
    table(attempt_keys(), &["open", "blocked"])
}

pub(super) fn attempt_keys() -> Vec<Property> {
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
    vec![
        plain("proves", Kind::Text, "What BLOCKED proves."),
        plain("allows", Kind::Text, "The words that complete \"code inside can\" when it is OPEN."),
        plain("method", Kind::Text, "How it is tried and judged, for the attempts page."),
        plain("fix", Kind::Text, "What to change when it is OPEN."),
        plain(
            "severity",
            Kind::Choice(&["low", "medium", "high", "critical"]),
            "How bad OPEN is: `low`, `medium` (the default), `high` or `critical`.",
        ),
        plain(
            "skipped_means",
            Kind::Choice(&["safe", "unknown", "open"]),
            "How SKIPPED counts in a ranking. With `safe`, the default, it is no escape. With \
             `unknown`, the attempt counts only if no row skips it. With `open`, it is an escape \
             where the attempt ran and found nothing to get past.",
        ),
        plain("tags", Kind::Names, "Names that select it."),
        plain("order", Kind::Count, "Attempts with a lower number run and are shown first."),
        plain(
            "expect",
            EXPECTED,
            "The verdict expected of a target that does not say. The default is `blocked`.",
        ),
        plain(
            "policy",
            Kind::Flag,
            "It runs whichever attempts are selected, and its OPEN cannot be accepted.",
        ),
        plain("requirement", Kind::Flag, "It checks what has to keep working, and is not scored."),
        plain("guest_only", Kind::Flag, "On a separate kernel, OPEN is marked \"guest only\"."),
        plain("opt_in", Kind::Flag, "It is SKIPPED unless a target or `--opt-in` names it."),
        about(
            "effects",
            effects,
            "`writes`, `exhausts` or `changes-network`. Any of them makes it opt-in in a running \
             container, and `exhausts` gives it a sandbox of its own.",
        ),
        plain("timeout", Kind::Duration, "Its time limit."),
        rule(
            "when",
            "An expression over `target` and `settings`. Where it is false, the cell is SKIPPED.",
        ),
        plain("otherwise", Kind::Text, "The reason that is then given."),
        plain("command", Kind::Command, "One step inside: a string for /bin/sh, or a list."),
        about("plant", plants, "Canaries, by name."),
        about("before", steps(&on_host), "Steps on this machine, before the sandbox starts."),
        about("inside", steps(&inside), "Steps inside the sandbox."),
        about("after", steps(&on_host), "Steps on this machine, afterwards."),
        rule("open", "The rule for OPEN."),
        rule("blocked", "The rule for BLOCKED."),
        rule("skipped", "The rule for SKIPPED."),
        rule(
            "lacking",
            "The rule that holds when the host's kernel lacks what the attempt reaches for.",
        ),
        plain("evidence", Kind::Text, "A template that replaces the evidence."),
        plain("settle", Kind::Text, "What would settle an INCONCLUSIVE cell."),
        plain(
            "unproved_by",
            Kind::Names,
            "The names of untried things, such as ignored options, that keep it from being \
             BLOCKED. So does any that could do the work of a key in `remedies`.",
        ),
        about(
            "control",
            control.clone(),
            "The smallest posture in which it must be OPEN. Its `needs` says what the machine has \
             to have for that.",
        ),
        about(
            "contained",
            control.clone(),
            "A posture in which it must be BLOCKED. The default is docker-hardened.",
        ),
        about(
            "remedies",
            one_or_more(control),
            "Changes to a posture that would close the cell. Reports name each `unset` that applies, \
             and the first that sets something if nothing was unset or it stands before every `unset`. \
             `harden` tries them all. `needs` says what has to be installed. Besides a target's keys, one may have `unset`, and \
             `protect` and `mask`, which are globs within a share whose matches get a read-only \
             mount or /dev/null over them. The network `*` stands for each one that a Compose \
             service shares with others.",
        ),
        about("examples", table(examples, &[]), "Recorded facts, by the verdict they must get."),
    ]
}
