//! The table of a target's keys. It drives reading, importing, merging, the lock, the spelling of
//! fixes, the schema and the reference page.

use super::config::{ClusterAccess, Config, ContainerConfig, PodConfig, WrapperOptions};
use super::key::{Backend, CONTAINER, EVERY, Effect, Key, Kind, Role, WRAPPER, key};

const BACKENDS: &[&str] = &[
    Backend::Docker.name(),
    Backend::Command.name(),
    Backend::Kubernetes.name(),
    Backend::Sourced.name(),
];

/// These choose the kind of sandbox, and so belong to no one kind.
#[rustfmt::skip]
const CHOOSING: &[Key] = &[
    key(Kind::Choice(BACKENDS), Effect::Neutral, EVERY).role(Role::Describes).named("backend",
        "What starts the sandbox. The default is `docker`."),
    key(Kind::Text, Effect::Neutral, CONTAINER).role(Role::Locates).with_variables()
        .named("container",
        "A running container, or `POD[/CONTAINER]`, to attach to in place of starting one."),
    key(Kind::Command, Effect::Guards, WRAPPER).never_locked().named("command",
        "The wrapper. The probe's command line is appended, unless `{{ probe.command }}` places \
         it."),
];

static TABLE: [&[Key]; 6] = [
    CHOOSING,
    Config::KEYS,
    ContainerConfig::KEYS,
    WrapperOptions::KEYS,
    ClusterAccess::KEYS,
    PodConfig::KEYS,
];

pub fn all() -> impl Iterator<Item = &'static Key> + Clone {
    TABLE.iter().copied().flatten()
}

pub fn names() -> impl Iterator<Item = &'static str> + Clone {
    all().map(|key| key.name)
}

/// By a name that a user wrote.
pub fn find(name: &str) -> Option<&'static Key> {
    all().find(|key| key.name == name || key.spelling.aliases.contains(&name))
}

/// By a name in our own code.
#[track_caller]
pub fn named(name: &str) -> &'static Key {
    find(name).expect("the table has this key")
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn no_two_keys_share_a_spelling() {
        let mut seen = HashSet::new();
        for key in all() {
            let spelling = &key.spelling;
            let short_flag = spelling.short_flag.map(String::from);
            let by_format = [
                ("ours", [&[key.name], spelling.aliases].concat()),
                ("flag", spelling.flags.to_vec()),
                ("short flag", Vec::from_iter(short_flag.as_deref())),
                ("Compose", spelling.compose.to_vec()),
                ("dev container", Vec::from_iter(spelling.property)),
                ("manifest", spelling.manifest.to_vec()),
            ];
            for (format, names) in by_format {
                for name in names {
                    assert!(seen.insert((format, name.to_owned())), "{format}: {name}");
                }
            }
        }
    }

    /// Otherwise a fix could be spelled for one of the two and not for the other.
    #[test]
    fn a_key_that_compose_has_is_a_flag_too() {
        for key in all() {
            let spelling = &key.spelling;
            assert_eq!(spelling.compose.is_empty(), spelling.flags.is_empty(), "{}", key.name);
        }
    }
}
