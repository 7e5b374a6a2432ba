//! What crosses a row's boundary, as the probe finds it inside and the posture explains it.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::protocol::Inherited;

/// How the probe got into the sandbox.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Entry {
    #[default]
    FirstProcess,
    Exec,
    Wrapper,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct SharedPath {
    pub host: String,
    pub inside: String,
    /// As it is mounted, whoever owns the files.
    pub writable: bool,
    /// The posture names it. Otherwise the probe found it.
    #[serde(default)]
    pub named: bool,
    /// It is a mount of the host's that came along with the share above it.
    #[serde(default)]
    pub came_along: bool,
}

/// Stands for the row's own empty folder in the host's paths.
pub const SCRATCH: &str = "{{ scratch }}";

pub type Names = BTreeSet<String>;

/// None means that the run did not find out.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Exposure {
    pub entry: Entry,
    pub launches: usize,
    pub shares: BTreeSet<SharedPath>,
    /// By its path inside, where each share leads that is not the folder that it is named as.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub misnamed: BTreeMap<String, String>,
    /// Mounts inside that hide a part of a share.
    pub covers: Names,
    /// In the shares, by their paths inside.
    pub sockets: Option<Names>,
    /// Those of them that the measured agent made for itself.
    #[serde(skip_serializing_if = "Names::is_empty")]
    pub own_sockets: Names,
    pub pipes: Option<Names>,
    pub devices: Names,
    pub descriptors: Names,
    /// The same before they were put in words, for the lock.
    #[serde(skip)]
    pub inherited: Vec<Inherited>,
    pub capabilities: Option<Names>,
    /// Those that a set-id program could give it.
    pub capability_bounds: Option<Names>,
    pub root: Option<bool>,
    /// Its own group is 0.
    pub root_group: Option<bool>,
    pub shared_namespaces: Option<Names>,
    pub system_call_filter: Option<bool>,
    pub no_new_privileges: Option<bool>,
    /// Those that the posture passes in.
    pub variables: Names,
    pub limits: BTreeMap<String, Value>,
    /// By attempt, each as a protocol and a port.
    pub reached: BTreeMap<String, Names>,
    /// The witness's ports that stayed shut, where an arbitrary one was reached.
    pub stopped: BTreeMap<String, Names>,
    /// Those of an imported Compose file, and whether this row measures each.
    pub services: BTreeMap<String, bool>,
}

impl Exposure {
    /// Takes in another launch: what crossed in either has crossed.
    pub fn widen(&mut self, other: Self) {
        self.launches += other.launches;
        self.shares.extend(other.shares);
        self.misnamed.extend(other.misnamed);
        self.covers.retain(|cover| other.covers.contains(cover));
        self.devices.extend(other.devices);
        self.descriptors.extend(other.descriptors);
        self.inherited.extend(other.inherited);
        for (own, more) in [
            (&mut self.sockets, other.sockets),
            (&mut self.pipes, other.pipes),
            (&mut self.capabilities, other.capabilities),
            (&mut self.capability_bounds, other.capability_bounds),
            (&mut self.shared_namespaces, other.shared_namespaces),
        ] {
            if let Some(more) = more {
                own.get_or_insert_default().extend(more);
            }
        }
        for (id, more) in other.reached {
            self.reached.entry(id).or_default().extend(more);
        }
        for (id, stopped) in &mut self.stopped {
            stopped.retain(|way| self.reached.get(id).is_none_or(|all| !all.contains(way)));
        }
        self.root = self.root.max(other.root);
        self.root_group = self.root_group.max(other.root_group);
        self.system_call_filter = self.system_call_filter.min(other.system_call_filter);
        self.no_new_privileges = self.no_new_privileges.min(other.no_new_privileges);
    }
}
