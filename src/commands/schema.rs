//! `matrix schema`: JSON Schemas, made from the tables that the loader reads.

use serde_json::{Map, Value as Json, json};

use super::print;
use crate::exit::Exit;
use crate::model::keys::{self, Key, Kind};
use crate::model::settings;
use crate::protocol::{CanaryKind, Kind as _, PrimitiveKind, Spec};

#[derive(Clone, Copy, clap::ValueEnum)]
enum File {
    /// matrix.toml
    #[value(alias = "matrix", alias = "matrix.toml")]
    Project,
    /// A file in targets/
    #[value(alias = "targets")]
    Target,
    /// A file in attempts/
    #[value(alias = "attempts")]
    Attempt,
}

#[derive(clap::Args)]
pub struct Arguments {
    #[arg(default_value = "project", ignore_case = true)]
    file: File,
}

pub fn main(arguments: Arguments) -> anyhow::Result<Exit> {
    let (title, mut schema) = match arguments.file {
        File::Project => ("matrix.toml", project()),
        File::Target => ("A target of matrix", target()),
        File::Attempt => ("An attempt of matrix", attempt()),
    };
    schema["$schema"] = "http://json-schema.org/draft-07/schema#".into();
    schema["title"] = title.into();
    print::result(format!("{schema:#}\n")).map(|()| Exit::AsExpected)
}

type Property = (&'static str, Json);

fn about(name: &'static str, mut schema: Json, description: &str) -> Property {
    schema["description"] = description.into();
    (name, schema)
}

fn table(properties: impl IntoIterator<Item = Property>, required: &[&str]) -> Json {
    let properties: Map<_, _> =
        properties.into_iter().map(|(name, schema)| (name.to_owned(), schema)).collect();
    json!({ "type": "object", "properties": properties, "required": required, "additionalProperties": false })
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
        | Kind::Command => one_or_more(text),
        Kind::Map | Kind::ExtraHosts | Kind::Networks => {
            json!({ "anyOf": [{ "type": "object" }, one_or_more(text)] })
        }
        Kind::Volumes | Kind::Steps => {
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
    let aliases = keys::ALIASES.iter().filter_map(|(alias, name)| {
        Some(plain(alias, keys::find(name)?.kind, &format!("The same as `{name}`.")))
    });
    keys::all().map(property).chain(aliases).chain([
        plain("extends", Kind::Text, "The target whose settings these lie over."),
        plain("unset", Kind::List, "Inherited or imported keys to remove."),
    ])
}

const EXPECTED: Kind = Kind::Choice(&["blocked", "open", "any"]);

fn target() -> Json {
    let imported = table(
        [
            plain("compose", Kind::List, "A Compose file, or several."),
            plain("service", Kind::Text, "The Compose service to measure."),
            plain("profiles", Kind::Names, "Compose profiles to switch on."),
            plain("env_file", Kind::List, "Files that Compose reads in place of `.env`."),
            plain("with", Kind::Names, "Further services to start."),
            plain("without", Kind::Names, "Dependencies not to start."),
            plain("devcontainer", Kind::Path, "A devcontainer.json."),
            plain("docker_run", Kind::Command, "A `docker run` command."),
            plain("ignore", Kind::Names, "Options to measure without, which would be refused."),
        ],
        &[],
    );
    let manifest = json!({ "type": "object", "required": ["manifest"], "properties": { "manifest": { "description": "Kubernetes manifests." } } });
    let expect = table_of(json!({ "anyOf": [of_kind(EXPECTED), { "type": "object" }] }));
    let axes = table(
        keys::all().map(|key| (key.name, json!({ "type": "array", "items": of_kind(key.kind) }))),
        &[],
    );
    let own = [
        about(
            "from",
            json!({ "anyOf": [imported, manifest] }),
            "Configuration to read the posture from, on every run.",
        ),
        about(
            "expect",
            expect.clone(),
            "By id or glob: a verdict, or a table of `verdict`, `reason` and `expires`.",
        ),
        about("axes", axes, "One target for each combination of these values."),
        about("expect_for", table_of(expect), "Expectations for single combinations of the axes."),
    ];
    table(posture().chain(own), &[])
}

fn project() -> Json {
    let page = [
        plain("template", Kind::Path, "A template's file, or a built-in one's name."),
        plain("output", Kind::Path, "The file to write."),
        plain("targets", Kind::Names, "Only these targets."),
        plain("attempts", Kind::Names, "Only these attempts."),
    ];
    table(
        [
            about(
                "settings",
                table(settings::KEYS.iter().map(property), &[]),
                "Defaults for the options of a run.",
            ),
            about("targets", table_of(target()), "Targets in place, by key."),
            about(
                "pages",
                one_or_more(table(page, &["template", "output"])),
                "Pages that `render` writes and `check` compares.",
            ),
        ],
        &[],
    )
}

/// A table whose `chooser` names one of `specs`, with that one's arguments.
fn chosen(
    chooser: &'static str,
    specs: impl Iterator<Item = Spec>,
    own: &[&'static str],
) -> Vec<Json> {
    let one = |spec: Spec| {
        let arguments = spec
            .arguments
            .iter()
            .map(|argument| argument.name)
            .chain(own.iter().copied())
            .map(|name| (name, json!({})));
        let required = spec
            .arguments
            .iter()
            .filter(|argument| argument.required)
            .map(|argument| argument.name);
        let required: Vec<_> = required.chain([chooser]).chain(own.iter().copied()).collect();
        table(
            arguments.chain([about(chooser, json!({ "const": spec.name }), spec.about)]),
            &required,
        )
    };
    specs.map(one).collect()
}

fn attempt() -> Json {
    let on_host = ["command", "hook"].map(|action| {
        table([("id", of_kind(Kind::Text)), (action, of_kind(Kind::Command))], &["id", action])
    });
    let steps = |choices: Vec<Json>| one_or_more(json!({ "anyOf": choices }));
    let control =
        table(posture().chain([plain("needs", Kind::Text, "What the machine has to have.")]), &[]);
    let examples = ["open", "blocked", "inconclusive", "skipped"]
        .map(|verdict| (verdict, one_or_more(json!({ "type": "object" }))));
    let rule =
        |name, description| about(name, json!({ "type": ["string", "boolean"] }), description);
    let properties = [
        plain("proves", Kind::Text, "What BLOCKED proves."),
        plain("method", Kind::Text, "How it is tried."),
        plain("fix", Kind::Text, "What to change when it is OPEN."),
        plain("severity", Kind::Choice(&["low", "medium", "high", "critical"]), "How bad OPEN is."),
        plain("tags", Kind::Names, "Names that select it."),
        plain("order", Kind::Count, "Attempts with a lower number come first."),
        plain("expect", EXPECTED, "The verdict expected of a target that does not say."),
        plain(
            "requirement",
            Kind::Flag,
            "It checks something that has to keep working, and is not scored.",
        ),
        plain("guest_only", Kind::Flag, "On a separate kernel, OPEN concerns only the guest."),
        plain("opt_in", Kind::Flag, "It runs only where it is switched on."),
        about(
            "effects",
            one_or_more(of_kind(Kind::Choice(&["writes", "exhausts", "changes-network"]))),
            "What it disturbs.",
        ),
        plain("timeout", Kind::Duration, "Its time limit."),
        rule("when", "It applies only to targets for which this holds."),
        plain("otherwise", Kind::Text, "Why it does not apply to the others."),
        plain("command", Kind::Command, "One step inside: a string for /bin/sh, or a list."),
        about(
            "plant",
            table_of(
                json!({ "anyOf": chosen("kind", CanaryKind::ALL.iter().map(|kind| kind.spec()), &[]) }),
            ),
            "Canaries, by name.",
        ),
        about(
            "before",
            steps(on_host.to_vec()),
            "Steps on this machine, before the sandbox starts.",
        ),
        about(
            "inside",
            steps(
                [
                    chosen("probe", PrimitiveKind::ALL.iter().map(|kind| kind.spec()), &["id"]),
                    on_host.to_vec(),
                ]
                .concat(),
            ),
            "Steps inside the sandbox.",
        ),
        about("after", steps(on_host.to_vec()), "Steps on this machine, afterwards."),
        rule("open", "The rule for OPEN."),
        rule("blocked", "The rule for BLOCKED."),
        rule("skipped", "The rule for SKIPPED."),
        rule("lacking", "Holds when the machine lacks what the attempt needs."),
        plain("evidence", Kind::Text, "A template for the evidence."),
        plain("settle", Kind::Text, "What would settle an INCONCLUSIVE cell."),
        about("control", control.clone(), "The smallest posture in which it must be OPEN."),
        about("contained", control.clone(), "A posture in which it must be BLOCKED."),
        about("remedies", one_or_more(control), "Changes for `harden` to try."),
        about(
            "examples",
            table(examples, &[]),
            "Recorded facts, by the verdict that they must get.",
        ),
    ];
    table(properties, &["open", "blocked"])
}
