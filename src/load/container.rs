//! The values that Compose and `docker run` have their own spellings for.

use std::path::Path;

use indexmap::IndexMap;

use super::document::{Node, read_table};
use super::problem::Problem;
use super::{paths, source, value};
use crate::model::resources::{Device, Network, Ulimit};
use crate::model::value::{FromValue, Setting, Value};
use crate::protocol::CAPABILITIES;

const SECURITY_OPTIONS: &[&str] = &[
    "no-new-privileges",
    "seccomp",
    "apparmor",
    "label",
    "systempaths",
    "writable-cgroups",
    "mask",
    "unmask",
    "proc-opts",
];

pub fn capabilities(node: &Node) -> Result<Vec<String>, Problem> {
    let known = || CAPABILITIES.split(' ').chain(["ALL"]);
    let mut names = Vec::new();
    for written in node.names()? {
        let upper = written.to_uppercase().replace('-', "_");
        let name = upper.strip_prefix("CAP_").unwrap_or(&upper);
        if !known().any(|known| known == name) {
            let problem = node.problem(format!("unknown capability `{written}`"));
            return Err(problem.suggest(name, known()));
        }
        names.push(name.to_owned());
    }
    Ok(names)
}

pub fn device(node: &Node) -> Result<Device, Problem> {
    let invalid = || node.expected("a device such as \"/dev/fuse\" or \"/dev/loop0:/dev/disk:r\"");
    let text = paths::variables(&node.scalar()?, &node.origin)?;
    let (source, target, permissions) = match text.split(':').collect::<Vec<_>>()[..] {
        [source] => (source, source, "rwm"),
        [source, permissions] if are_permissions(permissions) => (source, source, permissions),
        [source, target] => (source, target, "rwm"),
        [source, target, permissions] => (source, target, permissions),
        _ => return Err(invalid()),
    };
    if !source.starts_with('/') || !target.starts_with('/') || !are_permissions(permissions) {
        return Err(invalid());
    }
    Ok(Device { source: source.into(), target: target.into(), permissions: permissions.into() })
}

fn are_permissions(text: &str) -> bool {
    !text.is_empty() && text.chars().all(|letter| "rwm".contains(letter))
}

/// `NAME=VALUE`, except for a bare `no-new-privileges`. A seccomp profile is named by its absolute
/// path.
pub fn security_option(node: &Node, folder: &Path) -> Result<String, Problem> {
    let text = paths::variables(&node.text()?, &node.origin)?;
    // Docker still takes this old spelling.
    if text == "disable" {
        return Ok("label=disable".into());
    }
    let (name, value) = text.split_once(['=', ':']).unwrap_or((&text, ""));
    let part = |text: &str| Node::from_text(text, &node.origin);
    Ok(match (part(name).choice(SECURITY_OPTIONS)?, value.trim()) {
        ("no-new-privileges", value) if value.is_empty() || part(value).flag()? => {
            "no-new-privileges".into()
        }
        ("no-new-privileges", _) => "no-new-privileges=false".into(),
        (name, "") => {
            let problem = node.problem(format!("`{name}` needs a value"));
            return Err(problem.fix(format!("write it as \"{name}=VALUE\"")));
        }
        ("systempaths", value) => format!("systempaths={}", part(value).choice(&["unconfined"])?),
        ("seccomp", file) if !["unconfined", "builtin"].contains(&file) => {
            let path = paths::resolve(file, folder);
            check_profile(&path).map_err(|message| node.problem(message))?;
            format!("seccomp={path}")
        }
        (name, value) => format!("{name}={value}"),
    })
}

fn check_profile(path: &str) -> Result<(), String> {
    let profile = source::read(path.as_ref()).map_err(|problem| problem.message)?;
    match serde_json::from_str::<serde_json::Value>(&profile.text) {
        Ok(_) => Ok(()),
        Err(error) => Err(format!("{} is not a seccomp profile: {error}", profile.name)),
    }
}

/// Each as `NAME:ADDRESS`.
pub fn extra_hosts(node: &Node) -> Result<Vec<Setting>, Problem> {
    let host = |name: &str, address: &str, written: &Node| {
        let pair = format!("{name}:{}", address.trim_matches(['[', ']']));
        Setting::new(Value::Text(pair), &written.origin)
    };
    if !node.is_table() {
        return node.each(|item| match item.text()?.split_once(['=', ':']) {
            Some((name, address)) => Ok(host(name, address, item)),
            None => Err(item.expected("NAME:ADDRESS")),
        });
    }
    let mut hosts = Vec::new();
    for entry in node.dotted(&|_| false)? {
        for address in entry.node.list()? {
            hosts.push(host(&entry.key, &address, &entry.node));
        }
    }
    Ok(hosts)
}

pub fn ulimit(node: &Node) -> Result<Ulimit, Problem> {
    if !node.is_table() {
        let limit = node.integer()?;
        return Ok(Ulimit { soft: limit, hard: limit });
    }
    read_table(node, |fields| {
        let soft = fields.require("soft", "1024", Node::integer);
        let hard = fields.require("hard", "1024", Node::integer);
        Some(Ulimit { soft: soft?, hard: hard? })
    })
}

/// A table of networks to make, or a list of those to join.
pub fn networks(node: &Node) -> Result<Value, Problem> {
    if node.is_table() {
        return value::table(node, |described| network(described).map(Value::Network));
    }
    let mut joined = IndexMap::new();
    for item in node.items() {
        let network = Value::Network(Network::external());
        joined.insert(item.text()?, Setting::new(network, &item.origin));
    }
    Ok(Value::Table(joined))
}

fn network(node: &Node) -> Result<Network, Problem> {
    read_table(node, |fields| {
        let options = fields.get("driver_opts", value::map);
        Some(Network {
            external: fields.flag("external"),
            internal: fields.flag("internal"),
            enable_ipv6: fields.flag("enable_ipv6"),
            subnets: fields.get("subnets", Node::list).unwrap_or_default(),
            driver_opts: options.as_ref().and_then(FromValue::from_value).unwrap_or_default(),
            aliases: fields.get("aliases", Node::list).unwrap_or_default(),
            ..Network::default()
        })
    })
}
