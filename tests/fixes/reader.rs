//! Does to the user's files what a fix says, as a person would. It knows only the printed words.

use std::collections::BTreeSet;

use regex_lite::Regex;
use serde_json::{Map, Value, json};

use crate::cases::Kind::{self, *};
use crate::files::{COMPOSE, Files, flag_for, merge, options_in, push, text};
use crate::provisions::{give_a_filter, put_behind_a_proxy};

/// The forms of clause that were used in each kind of file. `_` stands for what is quoted.
pub type Spellings = BTreeSet<(Kind, String)>;
type Done = Result<(), String>;

#[rustfmt::skip]
const FORMS: [(Kind, &[&str]); 6] = [
    (Compose, &[
        "add _ at the top level", "add _ to _", "change _ to _ in _", "remove _", "remove _ from _",
        "remove the entry for _ from _", "replace _ with _", "set _",
    ]),
    (DockerRun, &["add _", "remove _", "replace _ with _"]),
    (Devcontainer, &[
        "add _ to _", "change _ to _ in _", "move _ from _ to the Compose file's _ as _", "remove _",
        "remove _ from _", "replace _ with _ in _", "set _",
    ]),
    (Mcp, &["add _ to _ before the image", "remove _ from _", "replace _ with _ in _"]),
    (Target, &[
        "add _ to _", "change _ to _ in _", "remove _", "remove _ from _", "replace _ with _", "set _",
    ]),
    (Bubblewrap, &["add _ after the other options", "put _ before _", "remove _", "replace _ with _"]),
];

pub fn spellings() -> Spellings {
    FORMS.iter().flat_map(|(kind, forms)| forms.iter().map(|it| (*kind, it.to_string()))).collect()
}

/// A clause of a fix. A list of quotations counts as one `_`.
struct Clause {
    form: String,
    quoted: Vec<Vec<String>>,
}

/// What a fix was printed for.
pub struct Place<'a> {
    pub file: &'a str,
    pub text: &'a str,
    pub line: usize,
    /// The words that stand before the fix, such as "has `KEY = VALUE`".
    pub subject: &'a str,
}

pub fn follow(fix: &str, place: &Place, files: &mut Files, used: &mut Spellings) -> Done {
    if let Some((endpoint, _)) = fix.split_once(" has to stay in reach, so let only that through") {
        put_behind_a_proxy(endpoint, files);
        if fix.ends_with("make 127.0.0.1 its DNS server") {
            files.set("dns", json!(["127.0.0.1"]));
        }
        return Ok(());
    }
    if fix.starts_with("Refuse ") {
        give_a_filter(fix, files);
        return Ok(());
    }
    if fix == "remove it" {
        return remove_it(place, files);
    }
    let file = place.file;
    let elsewhere = Regex::new(r" \((\S+):\d+\)$").unwrap();
    // Remarks follow, such as what has to be installed. The lab has all that.
    let fix = fix.split("; ").next().unwrap();
    for words in clauses(fix) {
        let named = elsewhere.captures(words).map(|found| found[1].to_owned());
        let words = elsewhere.replace(words, "");
        let kind =
            if named.as_deref().unwrap_or(file).ends_with(COMPOSE) { Compose } else { files.kind };
        let clause = Clause::read(&if kind == Target { quoted_toml(&words) } else { words.into() });
        if follow_in_any_file(&clause, files) {
            continue;
        }
        let spelling = (kind, clause.form.clone());
        if !spellings().contains(&spelling) {
            return Err(format!("nobody can follow {:?} in {kind:?}", clause.form));
        }
        used.insert(spelling);
        match kind {
            Compose if clause.form.ends_with("top level") => {
                merge(&mut files.compose, from_yaml(clause.one(0))?)
            }
            Compose => in_table(&clause, table(&mut files.compose["services"]["app"]), from_yaml)?,
            Target | Podman => in_table(&clause, &mut files.target, from_toml)?,
            Devcontainer => in_devcontainer(&clause, files)?,
            Mcp => in_options(&clause, files, json_words)?,
            DockerRun | Bubblewrap | Command => in_options(&clause, files, line_words)?,
        }
    }
    Ok(())
}

/// A clause starts with a word, after a comma that is not quoted.
fn clauses(fix: &str) -> Vec<&str> {
    let quotation_or_break = Regex::new(r#"`[^`]*`|"[^"]*"|\{[^}]*\}|, (and )?[a-z]"#).unwrap();
    let mut all = Vec::new();
    let mut start = 0;
    for found in quotation_or_break.find_iter(fix).filter(|it| it.as_str().starts_with(',')) {
        all.push(&fix[start..found.start()]);
        start = found.end() - 1;
    }
    all.push(&fix[start..]);
    all
}

/// A target file's fixes have no backticks, since TOML has quotes of its own.
fn quoted_toml(words: &str) -> String {
    if words.contains('`') {
        return words.into();
    }
    let (verb, rest) = words.split_once(' ').unwrap_or_default();
    let quoted = Regex::new(r#"\w+ = .*|"[^"]*"|\{.*?\}( \})*|\w+"#).unwrap().replace_all(
        rest,
        |found: &regex_lite::Captures| match &found[0] {
            word @ ("to" | "from" | "in" | "with" | "and") => word.to_owned(),
            code => format!("`{code}`"),
        },
    );
    format!("{verb} {quoted}")
}

impl Clause {
    fn read(words: &str) -> Self {
        let mut clause = Self { form: String::new(), quoted: Vec::new() };
        let parts = Vec::from_iter(words.split('`'));
        for pair in parts.chunks(2) {
            match (pair, clause.quoted.last_mut()) {
                ([", " | " and ", code], Some(list)) => list.push(code.to_string()),
                ([between, code], _) => {
                    clause.form += &format!("{between}_");
                    clause.quoted.push(vec![code.to_string()]);
                }
                _ => clause.form += pair[0],
            }
        }
        clause
    }

    fn one(&self, place: usize) -> &str {
        &self.quoted[place][0]
    }

    fn last(&self) -> &str {
        self.one(self.quoted.len() - 1)
    }
}

/// False if it is of another form.
fn follow_in_any_file(clause: &Clause, files: &mut Files) -> bool {
    match clause.form.as_str() {
        "run _" => files.scripts.push(clause.one(0).replace("sudo ", "")),
        "take _ out of the image" => files.image = "busybox".into(),
        "measure with --keep-entrypoint first" => {
            files.target.insert("keep_entrypoint".into(), true.into());
        }
        "stop passing _ in" => {
            for name in &clause.quoted[0] {
                files.options.retain(|it| it[0] != "-e" || !it[1].starts_with(&format!("{name}=")));
                for variables in [
                    files.target.get_mut("environment"),
                    files.compose.pointer_mut("/services/app/environment"),
                    files.devcontainer.get_mut("containerEnv"),
                ] {
                    match variables {
                        Some(Value::Object(pairs)) => drop(pairs.shift_remove(name)),
                        Some(Value::Array(names)) => names.retain(|it| it != name),
                        _ => {}
                    }
                }
            }
        }
        _ => return false,
    }
    true
}

fn table(value: &mut Value) -> &mut Map<String, Value> {
    value.as_object_mut().unwrap()
}

/// Each of these reads a value, or a key and its value, as the file's own parser would.
type Parse = fn(&str) -> Result<Value, String>;

fn from_yaml(code: &str) -> Result<Value, String> {
    serde_saphyr::from_str(code).map_err(|error| format!("{code}: {error}"))
}

fn from_toml(code: &str) -> Result<Value, String> {
    let whole = toml::from_str(code);
    let alone = || toml::from_str(&format!("it = {code}")).map(|table: Value| table["it"].clone());
    whole.or_else(|_| alone()).map_err(|error| format!("{code}: {error}"))
}

fn from_json(code: &str) -> Result<Value, String> {
    let pair = || serde_json::from_str(&format!("{{{code}}}"));
    serde_json::from_str(code).or_else(|_| pair()).map_err(|error| format!("{code}: {error}"))
}

/// For a file that is made of keys and lists.
fn in_table(clause: &Clause, keys: &mut Map<String, Value>, parse: Parse) -> Done {
    let set = |keys: &mut Map<_, _>| {
        keys.extend(parse(clause.last())?.as_object().ok_or("no key is set")?.clone());
        Ok(())
    };
    let remove = |keys: &mut Map<String, _>| {
        let key = clause.one(0).split([':', ' ']).next().unwrap();
        keys.shift_remove(key).map(drop).ok_or(format!("there is no {key}"))
    };
    match clause.form.as_str() {
        "set _" => return set(keys),
        "remove _" => return remove(keys),
        "replace _ with _" => return remove(keys).and_then(|()| set(keys)),
        _ => {}
    }
    let list = keys.entry(clause.last()).or_insert(json!([])).as_array_mut().ok_or("no list")?;
    if clause.form == "add _ to _" {
        for item in &clause.quoted[0] {
            list.push(parse(item)?);
        }
        return Ok(());
    }
    for quoted in &clause.quoted[0] {
        let old = match clause.form.contains("entry") {
            true => quoted.rsplit('/').next().into(),
            false => parse(quoted)?,
        };
        let place = list.iter().position(|item| is_same(item, &old));
        let place = place.ok_or(format!("there is no {old} in {list:?}"))?;
        list.remove(place);
        if clause.form.starts_with("change") {
            list.insert(place, parse(clause.one(1))?);
        }
    }
    Ok(())
}

/// A person knows a mount by its path inside, in whichever form it is written.
fn is_same(one: &Value, other: &Value) -> bool {
    one == other || mount_point(one).is_some() && mount_point(one) == mount_point(other)
}

pub fn mount_point(item: &Value) -> Option<String> {
    if let Some(target) = item.get("target") {
        return Some(text(target));
    }
    let found = Regex::new(r#"(target=|:|^)(/[^:,"]*)"#).unwrap();
    Some(found.captures_iter(item.as_str()?).last()?[2].to_owned())
}

fn in_devcontainer(clause: &Clause, files: &mut Files) -> Done {
    if clause.last() == "runArgs" {
        return in_options(clause, files, json_words);
    }
    let properties = table(&mut files.devcontainer);
    if !clause.form.starts_with("move") {
        return in_table(clause, properties, from_json);
    }
    let removal = Clause { form: "remove _ from _".into(), quoted: clause.quoted[..2].into() };
    push(&mut files.compose["services"]["app"][clause.one(2)], from_yaml(clause.one(3))?);
    in_table(&removal, properties, from_json)
}

fn json_words(code: &str) -> Result<Vec<String>, String> {
    serde_json::from_str(&format!("[{code}]")).map_err(|error| format!("{code}: {error}"))
}

fn line_words(code: &str) -> Result<Vec<String>, String> {
    shell_words::split(code).map_err(|error| format!("{code}: {error}"))
}

/// For a list of options.
fn in_options(
    clause: &Clause,
    files: &mut Files,
    split: fn(&str) -> Result<Vec<String>, String>,
) -> Done {
    let options = |place| split(clause.one(place)).map(|words| options_in(&words));
    let verb = clause.form.split(' ').next().unwrap();
    match verb {
        "put" => files.before = split(clause.one(0))?,
        "add" => files.options.extend(options(0)?),
        _ => {
            let mut place = 0;
            for old in options(0)? {
                let found = files.options.iter().position(|it| meaning(it) == meaning(&old));
                place = found.ok_or(format!("there is no {old:?} in {:?}", files.options))?;
                files.options.remove(place);
            }
            if verb == "replace" {
                files.options.splice(place..place, options(1)?);
            }
        }
    }
    Ok(())
}

/// The same for each way in which an option can be written.
fn meaning(option: &[String]) -> (String, String) {
    let whole = option.join("=");
    let (name, value) = whole.split_once('=').unwrap_or((&whole, ""));
    match name {
        "-v" | "--volume" | "--mount" => ("--volume".into(), mount_point(&value.into()).unwrap()),
        "--net" => ("--network".into(), value.into()),
        _ if name.contains("bind") => (name.into(), option[2].clone()),
        _ => (name.into(), value.into()),
    }
}

/// In Compose that is the line with all that is indented below it, and elsewhere a property or an option.
fn remove_it(place: &Place, files: &mut Files) -> Done {
    let mut lines = Vec::from_iter(place.text.lines());
    let line = lines.remove(place.line - 1);
    if place.file.ends_with(COMPOSE) {
        let depth = |line: &str| line.len() - line.trim_start().len();
        let below = lines[place.line - 1..].iter().take_while(|it| depth(it) > depth(line)).count();
        lines.drain(place.line - 1..place.line - 1 + below);
        files.compose = from_yaml(&lines.join("\n"))?;
        for service in table(&mut files.compose["services"]).values_mut() {
            table(service).retain(|_, value| !value.is_null());
        }
        return Ok(());
    }
    let key = place.subject.split(['`', ' ']).nth(2).unwrap_or_default();
    files.options.retain(|option| option[0] != flag_for(key));
    if let Some(properties) = files.devcontainer.as_object_mut() {
        properties.shift_remove(key);
    }
    Ok(())
}
