//! Settings as they were written, each with its origin: for merging, editing and reporting.

use indexmap::IndexMap;
use serde::de::DeserializeOwned;
use serde::de::value::MapDeserializer;
use serde_json::Value;

use super::origin::Origin;

#[derive(Clone, Debug)]
pub struct Setting {
    /// In the canonical form of the key's kind.
    pub value: Value,
    pub origin: Origin,
}

/// Settings by key. It belongs to no backend.
pub type Posture = IndexMap<&'static str, Setting>;

/// `network` and `networks` are two ways to say one thing, so either replaces the other.
pub fn lay(posture: &mut Posture, name: &'static str, setting: &Setting) {
    match name {
        "network" => drop(posture.shift_remove("networks")),
        "networks" => drop(posture.shift_remove("network")),
        _ => {}
    }
    posture.insert(name, setting.clone());
}

/// The settings for which `T` has fields.
pub fn typed<T: DeserializeOwned>(posture: &Posture) -> T {
    let values = posture.iter().map(|(name, setting)| (*name, &setting.value));
    T::deserialize(MapDeserializer::new(values)).expect("a posture holds canonical values")
}

pub fn value<T: DeserializeOwned + Default>(posture: &Posture, key: &str) -> T {
    let read = |setting: &Setting| T::deserialize(&setting.value).expect("it is canonical");
    posture.get(key).map(read).unwrap_or_default()
}
