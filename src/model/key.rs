//! What one row of the key table says of a setting. The rows are in config/, and `keys.rs` finds
//! them.

use serde::Serialize;

use super::lock;
use super::value::Value;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Backend {
    #[default]
    Docker,
    Command,
    Kubernetes,
    Sourced,
}

impl Backend {
    pub const ALL: [Self; 4] = [Self::Docker, Self::Command, Self::Kubernetes, Self::Sourced];

    pub const fn name(self) -> &'static str {
        match self {
            Self::Docker => "docker",
            Self::Command => "command",
            Self::Kubernetes => "kubernetes",
            Self::Sourced => "sourced",
        }
    }
}

pub const EVERY: &[Backend] = &Backend::ALL;
pub const MEASURED: &[Backend] = &[Backend::Docker, Backend::Command, Backend::Kubernetes];
pub const CONTAINER: &[Backend] = &[Backend::Docker, Backend::Kubernetes];
pub const DOCKER: &[Backend] = &[Backend::Docker];
pub const POD: &[Backend] = &[Backend::Kubernetes];
pub const WRAPPER: &[Backend] = &[Backend::Command];
pub const SOURCED: &[Backend] = &[Backend::Sourced];

/// How a value may be written. `load/value.rs` reads each kind.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Text,
    Flag,
    /// A whole number.
    Count,
    Decimal,
    /// Bytes, with or without a unit.
    Size,
    /// Seconds, with or without a unit.
    Duration,
    Choice(&'static [&'static str]),
    List,
    /// A list that means something only as a whole.
    Words,
    /// A list, or one string with commas between the items.
    Names,
    /// A table, or a list of `NAME=VALUE`.
    Map,
    Path,
    Capabilities,
    Mounts,
    Devices,
    SecurityOptions,
    ExtraHosts,
    Ulimits,
    Networks,
    /// A string for /bin/sh, or a list that runs as it is.
    Command,
    /// The same in a sandbox, where this machine's paths mean nothing.
    CommandInside,
    /// A command, or a list of tables that each hold one.
    Steps,
    /// A table of commands.
    Hooks,
    /// Anything, kept as it is.
    Raw,
}

impl Kind {
    /// Whether its items can be added and taken away one at a time.
    pub fn is_list(self) -> bool {
        use Kind::*;
        matches!(
            self,
            List | Names | Capabilities | Mounts | Devices | SecurityOptions | ExtraHosts
        )
    }

    /// Whether a second flag or property adds to the first. Otherwise it replaces it.
    pub fn adds_up(self) -> bool {
        self.is_list() || matches!(self, Self::Map | Self::Ulimits)
    }
}

/// What a setting does to the boundary.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Effect {
    /// It can give the sandbox more than it would have.
    Grants,
    /// Taking it away loosens the sandbox.
    Guards,
    /// A number whose rise loosens the sandbox.
    Limits,
    Neutral,
}

/// What a key has to do with the sandbox.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    /// Nothing: it says how a row is named, chosen, run and reported.
    Describes,
    /// It says where the sandbox is, and so applies to one that is running too.
    Locates,
    /// Without it, this would be another sandbox, so `explain` never takes it away.
    Identifies,
    Shapes,
}

/// Whether a value, or an item of one, is to be locked.
pub type Counts = fn(&str) -> bool;

/// Which of a key's values matrix.lock holds, each as `KEY = VALUE` in the list for its effect.
#[derive(Clone, Copy, Debug)]
pub enum Locked {
    Always,
    If(Counts),
    /// The lock holds what was measured in its place, or version 1 of the lock has no word for it.
    Never,
}

/// What a key is called outside our own files. Of several names, the first is the one we write.
#[derive(Debug)]
pub struct Spelling {
    /// Other names that our own files may use.
    pub aliases: &'static [&'static str],
    /// Of `docker run`, without the dashes.
    pub flags: &'static [&'static str],
    pub short_flag: Option<char>,
    /// Below a Compose service, with dots between the levels.
    pub compose: &'static [&'static str],
    /// The property of a dev container, a Feature or an image's label.
    pub property: Option<&'static str>,
    /// JSON pointers into a pod template whose first container is the one that is measured.
    pub manifest: &'static [&'static str],
}

#[derive(Debug)]
pub struct Key {
    pub name: &'static str,
    pub about: &'static str,
    pub kind: Kind,
    /// The backends that honour it. On any other it is an error, never ignored.
    pub backends: &'static [Backend],
    pub effect: Effect,
    /// The values that guard, although the key as a whole grants.
    pub guards_if: Option<fn(&str) -> bool>,
    pub role: Role,
    pub locked: Locked,
    /// The list in which version 2 of the lock holds those of its values that count, besides.
    pub locked_since_2: Option<(lock::Kind, Counts)>,
    pub spelling: Spelling,
    /// A target that extends another gets it from there.
    pub is_inherited: bool,
    /// `$NAME` in it is expanded on loading. Paths, mounts and maps always have that.
    pub has_variables: bool,
    /// `{{ }}` in it is expanded when the row runs.
    pub has_templates: bool,
    /// Leaving this switch out is not the same as turning it off.
    pub has_no_default: bool,
}

impl PartialEq for Key {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

/// Starts a row. `keys!` gives it its name and its description.
pub const fn key(kind: Kind, effect: Effect, backends: &'static [Backend]) -> Key {
    Key {
        name: "",
        about: "",
        kind,
        backends,
        effect,
        guards_if: None,
        role: Role::Shapes,
        locked: Locked::Always,
        locked_since_2: None,
        spelling: Spelling {
            aliases: &[],
            flags: &[],
            short_flag: None,
            compose: &[],
            property: None,
            manifest: &[],
        },
        is_inherited: true,
        has_variables: false,
        has_templates: matches!(
            kind,
            Kind::Command | Kind::CommandInside | Kind::Steps | Kind::Hooks
        ),
        has_no_default: false,
    }
}

impl Key {
    pub const fn named(self, name: &'static str, about: &'static str) -> Self {
        Self { name, about, ..self }
    }

    pub const fn role(self, role: Role) -> Self {
        Self { role, ..self }
    }

    pub const fn guards_if(self, guards: fn(&str) -> bool) -> Self {
        Self { guards_if: Some(guards), ..self }
    }

    pub const fn locked_if(self, counts: fn(&str) -> bool) -> Self {
        Self { locked: Locked::If(counts), ..self }
    }

    pub const fn never_locked(self) -> Self {
        Self { locked: Locked::Never, ..self }
    }

    pub const fn since_2_in(self, list: lock::Kind, counts: Counts) -> Self {
        Self { locked_since_2: Some((list, counts)), ..self }
    }

    /// For a key of which it is not known which way a change goes.
    pub const fn exact_since_2(self) -> Self {
        self.since_2_in(lock::Kind::Exact, |_| true)
    }

    pub const fn not_inherited(self) -> Self {
        Self { is_inherited: false, ..self }
    }

    pub const fn with_variables(self) -> Self {
        Self { has_variables: true, ..self }
    }

    pub const fn with_templates(self) -> Self {
        Self { has_templates: true, ..self }
    }

    pub const fn with_no_default(self) -> Self {
        Self { has_no_default: true, ..self }
    }

    pub const fn aliases(mut self, names: &'static [&'static str]) -> Self {
        self.spelling.aliases = names;
        self
    }

    pub const fn flags(mut self, names: &'static [&'static str]) -> Self {
        self.spelling.flags = names;
        self
    }

    pub const fn short_flag(mut self, letter: char) -> Self {
        self.spelling.short_flag = Some(letter);
        self
    }

    pub const fn compose(mut self, names: &'static [&'static str]) -> Self {
        self.spelling.compose = names;
        self
    }

    pub const fn property(mut self, name: &'static str) -> Self {
        self.spelling.property = Some(name);
        self
    }

    pub const fn manifest(mut self, pointers: &'static [&'static str]) -> Self {
        self.spelling.manifest = pointers;
        self
    }

    /// The effect of one value or item.
    pub fn effect_of(&self, value: &Value) -> Effect {
        match (self.guards_if, value.as_text()) {
            (Some(guards), Some(text)) if guards(text) => Effect::Guards,
            _ => self.effect,
        }
    }

    /// Whether it is a rule of the target's own, such as `must_not_read`.
    pub fn is_ban(&self) -> bool {
        self.role == Role::Describes && self.effect == Effect::Guards
    }
}

/// Declares rows of the key table, and the struct from which a backend reads them.
///
/// Each of the `rows` is a key and a field. `shared` are fields for keys that have their row
/// elsewhere, and `parts` are fields that stand for no one key.
macro_rules! keys {
    (
        $(#[$attribute:meta])*
        pub struct $struct:ident;
        rows { $($name:ident: $type:ty = $row:expr, $about:literal;)* }
        $(shared { $($shared:ident: $shared_type:ty,)* })?
        $(parts { $($(#[$part_attribute:meta])* $part:ident: $part_type:ty = $make:expr;)* })?
    ) => {
        $(#[$attribute])*
        #[derive(Clone, Debug, Default, serde::Serialize)]
        pub struct $struct {
            $(#[doc = $about] pub $name: $type,)*
            $($(pub $shared: $shared_type,)*)?
            $($($(#[$part_attribute])* pub $part: $part_type,)*)?
        }

        impl $struct {
            pub const KEYS: &[$crate::model::key::Key] =
                &[$($row.named(stringify!($name), $about)),*];

            pub fn of(posture: &$crate::model::posture::Posture) -> Self {
                Self {
                    $($name: posture.read(stringify!($name)),)*
                    $($($shared: posture.read(stringify!($shared)),)*)?
                    $($($part: $make(posture),)*)?
                }
            }
        }
    };
}
pub(super) use keys;
