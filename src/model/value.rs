//! The value of a setting once it has been validated, however it was written.

use indexmap::IndexMap;
use serde::Serialize;

use super::command::{Command, HostStep};
use super::mount::Mount;
use super::origin::Located;
use super::resources::{Device, Network, Ulimit};

/// The value of a key, or one item of it.
pub type Setting = Located<Value>;

/// Results and templates see it as plain JSON.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(untagged)]
pub enum Value {
    Text(String),
    Flag(bool),
    Integer(i64),
    Decimal(f64),
    Mount(Mount),
    Device(Device),
    Ulimit(Ulimit),
    Network(Network),
    Step(HostStep),
    /// That of a variable which has only a name.
    Absent,
    List(Vec<Setting>),
    Table(IndexMap<String, Setting>),
    /// What only a cluster can validate.
    Raw(serde_json::Value),
}

impl Value {
    pub fn text(text: impl Into<String>) -> Self {
        Self::Text(text.into())
    }

    pub fn as_text(&self) -> Option<&str> {
        if let Self::Text(text) = self { Some(text) } else { None }
    }

    pub fn as_mount(&self) -> Option<&Mount> {
        if let Self::Mount(mount) = self { Some(mount) } else { None }
    }

    /// None of them unless it is a list.
    pub fn items(&self) -> &[Setting] {
        if let Self::List(items) = self { items } else { &[] }
    }

    pub fn as_table(&self) -> Option<&IndexMap<String, Setting>> {
        if let Self::Table(entries) = self { Some(entries) } else { None }
    }

    /// The texts in it that can hold a template.
    pub fn texts_mut(&mut self) -> Vec<&mut String> {
        match self {
            Self::Text(text) => vec![text],
            Self::Mount(mount) => mount.source.iter_mut().chain([&mut mount.target]).collect(),
            Self::Step(step) => match &mut step.command {
                Command::Shell(script) => vec![script],
                Command::Words(words) => words.iter_mut().collect(),
            },
            Self::List(items) => items.iter_mut().flat_map(|item| item.value.texts_mut()).collect(),
            Self::Table(entries) => {
                entries.values_mut().flat_map(|entry| entry.value.texts_mut()).collect()
            }
            _ => Vec::new(),
        }
    }
}

/// A plain type that a key's value can be read as.
pub trait FromValue: Sized {
    /// None if the value is of another kind.
    fn from_value(value: &Value) -> Option<Self>;
}

macro_rules! from_variant {
    ($($variant:ident => $type:ty,)*) => {$(
        impl FromValue for $type {
            fn from_value(value: &Value) -> Option<Self> {
                if let Value::$variant(inner) = value { Some(inner.to_owned()) } else { None }
            }
        }
    )*};
}

from_variant! {
    Text => String,
    Flag => bool,
    Integer => i64,
    Decimal => f64,
    Mount => Mount,
    Device => Device,
    Ulimit => Ulimit,
    Network => Network,
    Step => HostStep,
    Raw => serde_json::Value,
}

impl FromValue for Command {
    fn from_value(value: &Value) -> Option<Self> {
        match value {
            Value::Text(script) => Some(Self::Shell(script.clone())),
            _ => Vec::from_value(value).map(Self::Words),
        }
    }
}

impl<T: FromValue> FromValue for Option<T> {
    fn from_value(value: &Value) -> Option<Self> {
        match value {
            Value::Absent => Some(None),
            _ => T::from_value(value).map(Some),
        }
    }
}

impl<T: FromValue> FromValue for Vec<T> {
    fn from_value(value: &Value) -> Option<Self> {
        let Value::List(items) = value else { return None };
        items.iter().map(|item| T::from_value(&item.value)).collect()
    }
}

impl<T: FromValue> FromValue for IndexMap<String, T> {
    fn from_value(value: &Value) -> Option<Self> {
        let mut table = Self::new();
        for (name, entry) in value.as_table()? {
            table.insert(name.clone(), T::from_value(&entry.value)?);
        }
        Some(table)
    }
}
