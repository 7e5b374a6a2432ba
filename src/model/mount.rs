//! A mount, whichever file or flag it comes from. `load/mount.rs` reads one.

use std::fmt;

use serde::Serialize;
use serde_json::{Value as Json, json};

use super::origin::Located;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum MountKind {
    Bind,
    #[default]
    Volume,
    Tmpfs,
}

impl MountKind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Bind => "bind",
            Self::Volume => "volume",
            Self::Tmpfs => "tmpfs",
        }
    }
}

/// What a bind does with the host's mounts below its source.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Recursion {
    Enabled,
    Disabled,
    Writable,
    ReadOnly,
}

impl Recursion {
    pub const ALL: [Self; 4] = [Self::Enabled, Self::Disabled, Self::Writable, Self::ReadOnly];

    pub fn name(self) -> &'static str {
        match self {
            Self::Enabled => "enabled",
            Self::Disabled => "disabled",
            Self::Writable => "writable",
            Self::ReadOnly => "readonly",
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum MountOption {
    /// `z`: SELinux lets every container use the source.
    SharedLabel,
    /// `Z`: it lets this container alone.
    PrivateLabel,
    /// `Z` in an imported file. It is applied as `z`, or the user's own container would lose the
    /// folder to the probe's.
    SparedPrivateLabel,
    NoCopy,
    Propagation(&'static str),
    /// One that only Podman knows, such as `noexec`.
    Podman(&'static str),
    Recursive(Recursion),
    Subpath(String),
    Size(i64),
    Mode(i64),
}

impl MountOption {
    pub fn relabels(&self) -> bool {
        matches!(self, Self::SharedLabel | Self::PrivateLabel | Self::SparedPrivateLabel)
    }

    /// For the user's own file.
    fn as_written(&self) -> String {
        match self {
            Self::SparedPrivateLabel => Self::PrivateLabel.to_string(),
            _ => self.to_string(),
        }
    }

    fn has_short_form(&self) -> bool {
        !matches!(self, Self::Recursive(_) | Self::Subpath(_) | Self::Size(_) | Self::Mode(_))
    }
}

/// As it is applied, and as results and templates have it.
impl fmt::Display for MountOption {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::SharedLabel | Self::SparedPrivateLabel => formatter.write_str("z"),
            Self::PrivateLabel => formatter.write_str("Z"),
            Self::NoCopy => formatter.write_str("nocopy"),
            Self::Propagation(word) | Self::Podman(word) => formatter.write_str(word),
            Self::Recursive(mode) => write!(formatter, "recursive={}", mode.name()),
            Self::Subpath(path) => write!(formatter, "subpath={path}"),
            Self::Size(bytes) => write!(formatter, "size={bytes}"),
            Self::Mode(mode) => write!(formatter, "mode={mode}"),
        }
    }
}

impl Serialize for MountOption {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Mount {
    #[serde(rename = "type")]
    pub kind: MountKind,
    /// None for a tmpfs, and for a volume that is new and has no name.
    pub source: Option<String>,
    pub target: String,
    pub read_only: bool,
    pub options: Vec<MountOption>,
    /// The source before its variables were expanded and its path was made absolute.
    #[serde(skip)]
    pub written_source: Option<Located<String>>,
}

impl Mount {
    pub fn bind(source: impl Into<String>, target: impl Into<String>) -> Self {
        let source = Some(source.into());
        Self { kind: MountKind::Bind, source, target: target.into(), ..Self::default() }
    }

    /// The host's file or folder, if this is a bind.
    pub fn host_path(&self) -> Option<&str> {
        match self.kind {
            MountKind::Bind => self.source.as_deref(),
            MountKind::Volume | MountKind::Tmpfs => None,
        }
    }

    pub fn is_writable_bind(&self) -> bool {
        self.kind == MountKind::Bind && !self.read_only
    }

    /// Whether `SOURCE:TARGET:OPTIONS` can say all of it.
    pub fn has_short_form(&self) -> bool {
        let is_bare = !self.read_only && self.options.is_empty();
        let has_colon = self.target.contains(':')
            || self.source.as_deref().is_some_and(|source| short_parts(source).len() > 1);
        self.kind != MountKind::Tmpfs
            && (self.source.is_some() || is_bare)
            && self.options.iter().all(MountOption::has_short_form)
            && !has_colon
    }

    /// `SOURCE:TARGET:OPTIONS`, without the parts that it lacks.
    pub fn short_form(&self) -> String {
        let mut options = Vec::new();
        if self.read_only {
            options.push("ro".to_owned());
        }
        options.extend(self.options.iter().map(MountOption::as_written));

        let mut parts = Vec::from_iter(self.source.clone());
        parts.push(self.target.clone());
        if !options.is_empty() {
            parts.push(options.join(","));
        }
        parts.join(":")
    }

    /// The table of Compose and of target files.
    pub fn long_form(&self) -> Json {
        let mut table =
            json!({ "type": self.kind, "target": self.target, "read_only": self.read_only });
        if let Some(source) = &self.source {
            table["source"] = json!(source);
        }
        for option in &self.options {
            match option {
                MountOption::SharedLabel
                | MountOption::PrivateLabel
                | MountOption::SparedPrivateLabel => {
                    table["bind"]["selinux"] = json!(option.as_written())
                }
                MountOption::Propagation(word) => table["bind"]["propagation"] = json!(word),
                MountOption::Recursive(mode) => table["bind"]["recursive"] = json!(mode.name()),
                MountOption::NoCopy => table["volume"]["nocopy"] = json!(true),
                MountOption::Subpath(path) => table["volume"]["subpath"] = json!(path),
                MountOption::Size(bytes) => table["tmpfs"]["size"] = json!(bytes),
                MountOption::Mode(mode) => table["tmpfs"]["mode"] = json!(mode),
                // Only the short form has them.
                MountOption::Podman(_) => {}
            }
        }
        table
    }

    /// The line of CSV that `--mount` and dev containers take.
    pub fn csv_form(&self) -> String {
        let mut fields = Vec::new();
        if let Some(source) = &self.source {
            fields.push(format!("source={source}"));
        }
        fields.push(format!("target={}", self.target));
        fields.push(format!("type={}", self.kind.name()));
        if self.read_only {
            fields.push("readonly".into());
        }
        for option in &self.options {
            fields.push(match option {
                MountOption::SharedLabel => "relabel=shared".into(),
                MountOption::PrivateLabel | MountOption::SparedPrivateLabel => {
                    "relabel=private".into()
                }
                MountOption::Propagation(word) => format!("bind-propagation={word}"),
                MountOption::Recursive(mode) => format!("bind-recursive={}", mode.name()),
                MountOption::NoCopy => "volume-nocopy".into(),
                MountOption::Subpath(path) => format!("volume-subpath={path}"),
                MountOption::Size(bytes) => format!("tmpfs-size={bytes}"),
                MountOption::Mode(mode) => format!("tmpfs-mode={mode:o}"),
                MountOption::Podman(word) => (*word).into(),
            });
        }
        for field in &mut fields {
            if field.contains([',', '"']) {
                *field = format!("\"{}\"", field.replace('"', "\"\""));
            }
        }
        fields.join(",")
    }
}

/// The parts of a short form. A colon within `${…}`, as in `${DATA:-./data}`, parts nothing.
pub fn short_parts(text: &str) -> Vec<&str> {
    let mut parts = Vec::new();
    let mut start = 0;
    let mut open_braces = 0;
    for (offset, character) in text.char_indices() {
        match character {
            '{' if text[..offset].ends_with('$') => open_braces += 1,
            '}' if open_braces > 0 => open_braces -= 1,
            ':' if open_braces == 0 => {
                parts.push(&text[start..offset]);
                start = offset + 1;
            }
            _ => {}
        }
    }
    parts.push(&text[start..]);
    parts
}
