//! The one parser of mounts: `SOURCE:TARGET:OPTIONS`, Compose's table, and the CSV of `--mount`,
//! which dev containers and their images' labels use too.

use std::path::Path;

use serde_json::json;

use super::document::{Node, read_table};
use super::problem::Problem;
use super::{paths, scalars};
use crate::model::mount::{Mount, MountKind, MountOption, Recursion, short_parts};
use crate::model::origin::Located;

const PROPAGATIONS: &[&str] = &["private", "rprivate", "shared", "rshared", "slave", "rslave"];
const PODMAN_OPTIONS: &[&str] =
    &["bind", "rbind", "copy", "dev", "nodev", "exec", "noexec", "suid", "nosuid"];

/// The short form or the table. A relative source starts in `folder`.
pub fn read(node: &Node, folder: &Path) -> Result<Mount, Problem> {
    let mut mount = if node.is_table() { long_form(node)? } else { short_form(node)? };
    if !mount.target.starts_with('/') && !mount.target.starts_with("{{") {
        let message = format!("the path inside the sandbox, `{}`, is not absolute", mount.target);
        return Err(node.problem(message).fix("write it as \"./data:/data\""));
    }
    if mount.kind == MountKind::Bind {
        let Some(source) = &mount.source else {
            return Err(node.problem("a bind mount needs a `source`"));
        };
        mount.source = Some(paths::resolve(source, folder));
    }
    if node.origin.form.is_expanded() {
        for option in &mut mount.options {
            if *option == MountOption::PrivateLabel {
                *option = MountOption::SparedPrivateLabel;
            }
        }
    }
    Ok(mount)
}

fn expanded(node: &Node) -> Result<String, Problem> {
    paths::variables(&node.scalar()?, &node.origin)
}

fn kind_of(source: Option<&str>) -> MountKind {
    if source.is_some_and(paths::looks_like_path) { MountKind::Bind } else { MountKind::Volume }
}

fn short_form(node: &Node) -> Result<Mount, Problem> {
    let text = expanded(node)?;
    let parts: Vec<_> = text.split(':').collect();
    let (source, target, options) = match parts[..] {
        [target] => (None, target, ""),
        [source, target] if !source.is_empty() => (Some(source), target, ""),
        [source, target, options] if !source.is_empty() => (Some(source), target, options),
        _ => return Err(node.expected("SOURCE:TARGET or SOURCE:TARGET:OPTIONS")),
    };
    let mut mount = Mount {
        kind: kind_of(source),
        source: source.map(Into::into),
        target: target.into(),
        ..Mount::default()
    };
    // One variable may stand for the source and the target together.
    let written = node.as_written();
    if let [written_source, _, ..] = short_parts(&written)[..] {
        mount.written_source = Some(Located::new(written_source.into(), &node.origin));
    }
    for word in options.split(',').map(str::trim) {
        match word {
            "ro" | "RO" => mount.read_only = true,
            "" | "rw" | "RW" | "cached" | "delegated" | "consistent" => {}
            _ => mount.options.push(short_option(word, node)?),
        }
    }
    Ok(mount)
}

fn short_option(word: &str, node: &Node) -> Result<MountOption, Problem> {
    let among = |words: &[&'static str]| words.iter().copied().find(|known| *known == word);
    if let Some(propagation) = among(PROPAGATIONS) {
        return Ok(MountOption::Propagation(propagation));
    }
    if let Some(option) = among(PODMAN_OPTIONS) {
        return Ok(MountOption::Podman(option));
    }
    match word {
        "z" => Ok(MountOption::SharedLabel),
        "Z" => Ok(MountOption::PrivateLabel),
        "nocopy" => Ok(MountOption::NoCopy),
        _ => {
            let usual = ["ro", "rw", "z", "Z", "nocopy"].iter().chain(PROPAGATIONS);
            Err(node.problem(format!("unknown mount option `{word}`")).suggest(word, usual))
        }
    }
}

fn long_form(node: &Node) -> Result<Mount, Problem> {
    let written_source =
        node.field("source").map(|source| Located::new(source.as_written(), &source.origin));
    read_table(node, |fields| {
        let source = fields.get("source", expanded);
        let kind = match fields.get("type", |node| node.choice(&["bind", "volume", "tmpfs"])) {
            Some("bind") => MountKind::Bind,
            Some("tmpfs") => MountKind::Tmpfs,
            Some(_) => MountKind::Volume,
            None => kind_of(source.as_deref()),
        };
        fields.get("consistency", Node::text);
        let mut options = fields.get("bind", bind_options).unwrap_or_default();
        options.extend(fields.get("volume", volume_options).unwrap_or_default());
        options.extend(fields.get("tmpfs", tmpfs_options).unwrap_or_default());
        let read_only = fields.flag("read_only");
        let target = fields.require("target", "\"/data\"", expanded)?;
        Some(Mount { kind, source, target, read_only, options, written_source })
    })
}

fn bind_options(node: &Node) -> Result<Vec<MountOption>, Problem> {
    let propagation = |node: &Node| node.choice(PROPAGATIONS).map(MountOption::Propagation);
    read_table(node, |fields| {
        fields.flag("create_host_path");
        let mut options = Vec::new();
        options.extend(fields.get("recursive", recursion).flatten());
        options.extend(fields.get("propagation", propagation));
        options.extend(fields.get("selinux", |node| short_option(&node.text()?, node)));
        Some(options)
    })
}

fn recursion(node: &Node) -> Result<Option<MountOption>, Problem> {
    let name = node.choice(&Recursion::ALL.map(Recursion::name))?;
    Ok(Recursion::ALL.into_iter().find(|mode| mode.name() == name).map(MountOption::Recursive))
}

fn volume_options(node: &Node) -> Result<Vec<MountOption>, Problem> {
    read_table(node, |fields| {
        let mut options = Vec::new();
        if fields.flag("nocopy") {
            options.push(MountOption::NoCopy);
        }
        options.extend(fields.get("subpath", Node::text).map(MountOption::Subpath));
        Some(options)
    })
}

fn tmpfs_options(node: &Node) -> Result<Vec<MountOption>, Problem> {
    read_table(node, |fields| {
        let mut options = Vec::new();
        options.extend(fields.get("size", scalars::size).map(MountOption::Size));
        options.extend(fields.get("mode", Node::integer).map(MountOption::Mode));
        Some(options)
    })
}

/// One field of the CSV that `--mount` and `--network` take.
pub struct Field {
    /// In lower case.
    pub name: String,
    pub value: Option<String>,
}

/// Quotes protect a comma.
pub fn csv_fields(line: &str) -> Vec<Field> {
    let mut is_quoted = false;
    let is_separator = |character: char| {
        is_quoted ^= character == '"';
        character == ',' && !is_quoted
    };
    let mut fields = Vec::new();
    for written in line.split(is_separator).filter(|written| !written.is_empty()) {
        let inner = written.trim_start().strip_prefix('"').and_then(|rest| rest.strip_suffix('"'));
        let text = inner.map_or(written.to_owned(), |inner| inner.replace("\"\"", "\""));
        let (name, value) = match text.split_once('=') {
            Some((name, value)) => (name, Some(value.to_owned())),
            None => (text.as_str(), None),
        };
        fields.push(Field { name: name.trim().to_lowercase(), value });
    }
    fields
}

/// A line of CSV as the table that `read` takes.
pub struct Translated {
    pub table: Node,
    /// The names of the fields that a mount cannot hold.
    pub others: Vec<String>,
}

pub fn translate_csv(line: &Node) -> Translated {
    let mut table = json!({ "type": "volume" });
    let mut others = Vec::new();
    for Field { name, value } in csv_fields(&line.plain()) {
        let value = value.unwrap_or_else(|| "true".into());
        match name.as_str() {
            "type" => table["type"] = value.to_lowercase().into(),
            "source" | "src" if value.is_empty() => {}
            "source" | "src" => table["source"] = value.into(),
            "target" | "dst" | "destination" => table["target"] = value.into(),
            "readonly" | "ro" => table["read_only"] = value.into(),
            "bind-propagation" => table["bind"]["propagation"] = value.into(),
            "bind-recursive" => table["bind"]["recursive"] = value.into(),
            "bind-nonrecursive" if ["true", "1"].contains(&value.as_str()) => {
                table["bind"]["recursive"] = "disabled".into();
            }
            "relabel" if value == "private" => table["bind"]["selinux"] = "Z".into(),
            "relabel" => table["bind"]["selinux"] = "z".into(),
            "volume-nocopy" => table["volume"]["nocopy"] = value.into(),
            "volume-subpath" => table["volume"]["subpath"] = value.into(),
            "tmpfs-size" => table["tmpfs"]["size"] = value.into(),
            "tmpfs-mode" => {
                table["tmpfs"]["mode"] = match i64::from_str_radix(&value, 8) {
                    Ok(mode) => mode.into(),
                    Err(_) => format!("{value}, which is not octal").into(),
                };
            }
            "volume-driver" if value == "local" => {}
            "consistency" | "volume-label" => {}
            _ => others.push(name),
        }
    }
    let mut table = Node::from_json(&table, &line.origin);
    if let Some(source) = table.get_mut("source") {
        let mut written = csv_fields(&line.as_written()).into_iter();
        let field = written.rfind(|field| field.name == "source" || field.name == "src");
        source.written = field.and_then(|field| field.value);
    }
    Translated { table, others }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::model::origin::{Form, Origin};

    fn parsed(written: &serde_json::Value) -> Mount {
        let node = Node::from_json(written, &Origin::named("test").in_form(Form::Flag));
        Mount { written_source: None, ..read(&node, "/project".as_ref()).unwrap() }
    }

    fn from_csv(line: &str) -> Mount {
        let translated = translate_csv(&Node::from_text(line, &Origin::named("test")));
        assert_eq!(translated.others, [""; 0]);
        parsed(&translated.table.to_json())
    }

    #[test]
    fn the_three_forms_say_the_same() {
        let expected = Mount { read_only: true, ..Mount::bind("/project/a", "/b") };
        assert_eq!(parsed(&json!("./a:/b:ro")), expected);
        assert_eq!(parsed(&json!({ "source": "./a", "target": "/b", "read_only": 1 })), expected);
        for spelling in ["ro", "readonly", "readonly=1", "ro=true", "READONLY=True"] {
            assert_eq!(from_csv(&format!("type=bind,src=a,dst=/b,{spelling}")), expected);
        }
        assert!(!from_csv("type=bind,src=a,dst=/b,readonly=0").read_only);
    }

    #[test]
    fn a_field_that_cannot_be_applied_is_named() {
        let line = "type=volume,target=/m,volume-opt=device=/etc,volume-driver=nfs";
        let translated = translate_csv(&Node::from_text(line, &Origin::named("test")));
        assert_eq!(translated.others, ["volume-opt", "volume-driver"]);
    }

    fn any_mount() -> impl Strategy<Value = Mount> {
        let options = vec![
            MountOption::Recursive(Recursion::Writable),
            MountOption::Propagation("rshared"),
            MountOption::SparedPrivateLabel,
            MountOption::NoCopy,
            MountOption::Size(4096),
            MountOption::Mode(0o1777),
        ];
        let path = r#"/a[a,:"= é$]{0,6}"#;
        (path, path, any::<bool>(), prop::sample::subsequence(options, 0..3)).prop_map(
            |(source, target, read_only, options)| Mount {
                read_only,
                options,
                ..Mount::bind(source, target)
            },
        )
    }

    proptest! {
        #![proptest_config(crate::seeded(256))]

        #[test]
        fn a_mount_comes_back_from_each_form(mount in any_mount()) {
            prop_assert_eq!(&parsed(&mount.long_form()), &mount);
            prop_assert_eq!(&from_csv(&mount.csv_form()), &mount);
            if mount.has_short_form() {
                prop_assert_eq!(&parsed(&json!(mount.short_form())), &mount);
            }
        }
    }
}
