//! The values that Compose and `docker run` have their own spellings for.

use indexmap::IndexMap;

use super::document::{Node, read_table};
use super::problem::Problem;
use super::{paths, source, values};
use crate::model::config::{Device, Network, PODMAN_MOUNT_OPTIONS, Ulimit, Volume, VolumeType};

pub const PROPAGATIONS: &[&str] = &["private", "rprivate", "shared", "rshared", "slave", "rslave"];

pub fn capabilities(node: &Node) -> Result<Vec<&'static str>, Problem> {
    let all = || crate::protocol::CAPABILITIES.split(' ').chain(["ALL"]);
    let known = |written: &String| {
        let upper = written.to_uppercase().replace('-', "_");
        let name = upper.strip_prefix("CAP_").unwrap_or(&upper);
        let unknown =
            || node.problem(format!("unknown capability `{written}`")).suggest(name, all());
        all().find(|known| *known == name).ok_or_else(unknown)
    };
    node.names()?.iter().map(known).collect()
}

fn expanded(node: &Node) -> Result<String, Problem> {
    paths::variables(&values::template(node)?, &node.origin)
}

pub fn volume(node: &Node) -> Result<Volume, Problem> {
    let mut volume = if node.is_table() { long_volume(node)? } else { short_volume(node)? };
    if !volume.target.starts_with('/') && !volume.target.starts_with("{{") {
        return Err(node
            .problem(format!("the path inside the sandbox, `{}`, is not absolute", volume.target))
            .fix("write it as \"./data:/data\""));
    }
    if volume.kind == VolumeType::Bind {
        let source = volume.source.as_deref();
        let source = source.ok_or_else(|| node.problem("a bind mount needs a `source`"))?;
        volume.source = Some(paths::resolve(source, &node.origin));
    }
    Ok(volume)
}

fn kind_of(source: Option<&str>) -> VolumeType {
    if source.is_some_and(paths::looks_like_path) { VolumeType::Bind } else { VolumeType::Volume }
}

fn short_volume(node: &Node) -> Result<Volume, Problem> {
    let text = expanded(node)?;
    let (source, target, options) = match text.split(':').collect::<Vec<_>>()[..] {
        [target] => (None, target, ""),
        [source, target] if !source.is_empty() => (Some(source), target, ""),
        [source, target, options] if !source.is_empty() => (Some(source), target, options),
        _ => return Err(node.expected("SOURCE:TARGET or SOURCE:TARGET:OPTIONS")),
    };
    let (kind, source) = (kind_of(source), source.map(Into::into));
    let mut volume = Volume { kind, source, target: target.into(), ..Volume::default() };
    for option in options.split(',').map(str::trim) {
        match option {
            "ro" | "RO" => volume.read_only = true,
            "" | "rw" | "RW" | "cached" | "delegated" | "consistent" => {}
            _ if ["z", "Z", "nocopy"].contains(&option)
                || PROPAGATIONS.contains(&option)
                || PODMAN_MOUNT_OPTIONS.contains(&option) =>
            {
                volume.options.push(option.into())
            }
            _ => {
                return Err(node
                    .problem(format!("unknown mount option `{option}`"))
                    .suggest(option, ["ro", "rw", "z", "Z", "nocopy"].iter().chain(PROPAGATIONS)));
            }
        }
    }
    Ok(volume)
}

fn long_volume(node: &Node) -> Result<Volume, Problem> {
    let bind = |node: &Node| {
        read_table(node, |fields| {
            let recursive = fields.get("recursive", |node| {
                node.choice(&["enabled", "disabled", "writable", "readonly"])
            });
            let propagation =
                fields.get("propagation", |node| node.choice(PROPAGATIONS)).map(String::from);
            fields.get("create_host_path", Node::flag);
            let recursive = recursive.map(|mode| format!("recursive={mode}"));
            Some([recursive, propagation, fields.get("selinux", Node::text)])
        })
    };
    let named = |node: &Node| {
        read_table(node, |fields| {
            let nocopy =
                fields.get("nocopy", Node::flag).filter(|set| *set).map(|_| "nocopy".to_owned());
            let subpath = fields.get("subpath", Node::text).map(|path| format!("subpath={path}"));
            Some([nocopy, subpath, None])
        })
    };
    let tmpfs = |node: &Node| {
        read_table(node, |fields| {
            let size = fields.get("size", values::size).map(|bytes| format!("size={bytes}"));
            Some([size, fields.get("mode", Node::integer).map(|mode| format!("mode={mode}")), None])
        })
    };
    read_table(node, |fields| {
        let source = fields.get("source", expanded);
        let kind = match fields.get("type", |node| node.choice(&["bind", "volume", "tmpfs"])) {
            Some("bind") => VolumeType::Bind,
            Some("tmpfs") => VolumeType::Tmpfs,
            Some(_) => VolumeType::Volume,
            None => kind_of(source.as_deref()),
        };
        fields.get("consistency", Node::text);
        let sections =
            [fields.get("bind", bind), fields.get("volume", named), fields.get("tmpfs", tmpfs)];
        let options = sections.into_iter().flatten().flatten().flatten().collect();
        let read_only = fields.get("read_only", Node::flag).unwrap_or_default();
        let target = fields.require("target", "\"/data\"", expanded)?;
        Some(Volume { kind, source, read_only, options, target })
    })
}

pub fn device(node: &Node) -> Result<Device, Problem> {
    let text = expanded(node)?;
    let is_permissions =
        |text: &str| !text.is_empty() && text.chars().all(|letter| "rwm".contains(letter));
    let (source, target, permissions) = match text.split(':').collect::<Vec<_>>()[..] {
        [source] => (source, source, "rwm"),
        [source, permissions] if is_permissions(permissions) => (source, source, permissions),
        [source, target] => (source, target, "rwm"),
        [source, target, permissions] => (source, target, permissions),
        _ => ("", "", ""),
    };
    if !source.starts_with('/') || !target.starts_with('/') || !is_permissions(permissions) {
        return Err(node.expected("a device such as \"/dev/fuse\" or \"/dev/loop0:/dev/disk:r\""));
    }
    Ok(Device { source: source.into(), target: target.into(), permissions: permissions.into() })
}

/// `NAME=VALUE`, except for a bare `no-new-privileges`. A seccomp profile is named by its absolute
/// path.
pub fn security_option(node: &Node) -> Result<String, Problem> {
    const NAMES: &[&str] = &[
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
    let text = paths::variables(&node.text()?, &node.origin)?;
    let (name, value) = text
        .split_once(['=', ':'])
        .map_or((text.as_str(), ""), |(name, value)| (name, value.trim()));
    let part = |text: &str| Node::from_text(text, node.origin.clone());
    Ok(match (part(name).choice(NAMES)?, value) {
        ("no-new-privileges", value) if value.is_empty() || part(value).flag()? => {
            "no-new-privileges".into()
        }
        ("no-new-privileges", _) => "no-new-privileges=false".into(),
        (name, "") => {
            return Err(node
                .problem(format!("`{name}` needs a value"))
                .fix(format!("write it as \"{name}=VALUE\"")));
        }
        ("systempaths", value) => format!("systempaths={}", part(value).choice(&["unconfined"])?),
        ("seccomp", file) if !["unconfined", "builtin"].contains(&file) => {
            let path = paths::resolve(file, &node.origin);
            let profile =
                source::read(path.as_ref()).map_err(|problem| node.problem(problem.message))?;
            serde_json::from_str::<serde_json::Value>(&profile.text).map_err(|error| {
                node.problem(format!("{} is not a seccomp profile: {error}", profile.name))
            })?;
            format!("seccomp={path}")
        }
        (name, value) => format!("{name}={value}"),
    })
}

pub fn extra_hosts(node: &Node) -> Result<Vec<String>, Problem> {
    let pair = |item: &Node| {
        let text = item.text()?;
        let (name, address) =
            text.split_once(['=', ':']).ok_or_else(|| item.expected("NAME:ADDRESS"))?;
        Ok(format!("{name}:{}", address.trim_matches(['[', ']'])))
    };
    if !node.is_table() {
        return node.each(pair);
    }
    node.dotted(&|_| false)?
        .iter()
        .map(|entry| Ok(format!("{}:{}", entry.key, entry.node.text()?)))
        .collect()
}

pub fn ulimit(node: &Node) -> Result<Ulimit, Problem> {
    if !node.is_table() {
        return node.integer().map(|limit| Ulimit { soft: limit, hard: limit });
    }
    read_table(node, |fields| {
        let [soft, hard] = ["soft", "hard"].map(|name| fields.require(name, "1024", Node::integer));
        Some(Ulimit { soft: soft?, hard: hard? })
    })
}

pub fn networks(node: &Node) -> Result<IndexMap<String, Network>, Problem> {
    if !node.is_table() {
        let external = Network { external: true, ..Network::default() };
        return Ok(node.list()?.into_iter().map(|name| (name, external.clone())).collect());
    }
    values::table_of(node, |network| {
        read_table(network, |fields| {
            Some(Network {
                external: fields.get("external", Node::flag).unwrap_or_default(),
                internal: fields.get("internal", Node::flag).unwrap_or_default(),
                enable_ipv6: fields.get("enable_ipv6", Node::flag).unwrap_or_default(),
                subnets: fields.get("subnets", Node::list).unwrap_or_default(),
                driver_opts: fields.get("driver_opts", values::map).unwrap_or_default(),
                aliases: fields.get("aliases", Node::list).unwrap_or_default(),
                ..Network::default()
            })
        })
    })
}
