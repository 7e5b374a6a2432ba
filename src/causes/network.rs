//! What a sandbox needs its network for, so that no advice takes that away.

use std::net::IpAddr;

use super::Blame;
use crate::model::attempt::Attempt;
use crate::model::config::{Imported, SandboxKind};
use crate::model::edit::{Edit, Operation};
use crate::model::engine::EngineKind;
use crate::model::origin::Location;
use crate::model::posture::Posture;
use crate::model::project::Project;
use crate::model::resources::Network;
use crate::model::results::Cause;
use crate::model::settings::endpoint_host;
use crate::model::target::Target;
use crate::model::value::Value;
use crate::protocol::some_of;

/// In a remedy's `networks`, it stands for each that the service has.
const EACH_NETWORK: &str = "*";

pub enum Need {
    /// Endpoints beyond the project, which it or a service that it serves has to reach.
    Outside(Vec<String>),
    /// Endpoints on the host's loopback, which it reaches by sharing the host's network.
    Host(Vec<String>),
    /// The other services on its networks.
    Neighbours(Vec<String>),
}

impl Need {
    pub fn of(target: &Target, project: &Project) -> Option<Self> {
        let has_own_loopback = match target.config.sandbox {
            SandboxKind::Container(_) => {
                target.posture.value("network").and_then(Value::as_text) != Some("host")
            }
            SandboxKind::Wrapper(_) => false,
            _ => true,
        };
        let mut on_host = target.config.must_reach.clone();
        on_host.retain(|endpoint| endpoint_host(endpoint).is_some_and(is_loopback));
        if !has_own_loopback && !on_host.is_empty() {
            return Some(Self::Host(on_host));
        }
        let served = project.targets.iter().filter(|other| is_started_by(target, other));
        let mut endpoints = outside_endpoints(target);
        endpoints.extend(served.flat_map(|other| outside_endpoints(other)));
        if !endpoints.is_empty() {
            return Some(Self::Outside(endpoints));
        }
        let neighbours = &target.posture.imported()?.neighbours;
        (!neighbours.is_empty()).then(|| Self::Neighbours(neighbours.keys().cloned().collect()))
    }

    pub fn names(&self) -> &[String] {
        match self {
            Self::Outside(names) | Self::Host(names) | Self::Neighbours(names) => names,
        }
    }

    pub fn is_broken_by(&self, edit: &Edit) -> bool {
        match edit.key.name {
            "network" if matches!(self, Self::Host(_)) => true,
            "network" => edit.new_value().and_then(Value::as_text) == Some("none"),
            "networks" => matches!(self, Self::Outside(_)),
            _ => false,
        }
    }

    /// For a hole that only such an edit would close.
    pub(super) fn blame(
        &self,
        attempt: &Attempt,
        engine: EngineKind,
        location: Option<Location>,
    ) -> Blame {
        let names = some_of(self.names());
        if let Self::Outside(_) = self
            && let Some(remedy) = attempt.remedies.iter().find(|it| it.posture.has("networks"))
        {
            let mut fix = format!(
                "{names} has to stay in reach, so let only that through, with an internal network \
                 and an allow-list proxy"
            );
            if remedy.posture.has("dns") && engine.forwards_dns_from_internal_networks() {
                fix += ", and make 127.0.0.1 its DNS server";
            }
            return Blame::Fixable(Cause { text: "its network".into(), location, fix });
        }
        let text = format!("its network, which it needs for {names}");
        let fix = format!("it needs a network to stay in touch with {names}, so accept this");
        Blame::Unfixable(Cause { text, location, fix })
    }
}

fn is_loopback(host: &str) -> bool {
    host == "localhost" || host.parse().is_ok_and(|address: IpAddr| address.is_loopback())
}

fn is_started_by(service: &Target, other: &Target) -> bool {
    let (Some(own), Some(others)) = (service.posture.imported(), other.posture.imported()) else {
        return false;
    };
    let Some(Imported::Compose { service: name, .. }) = &own.form else { return false };
    own.folder == others.folder && others.services.iter().any(|started| started.name == *name)
}

fn outside_endpoints(target: &Target) -> Vec<String> {
    let neighbours = target.posture.imported().into_iter().flat_map(|it| it.neighbours.values());
    let hosts = Vec::from_iter(neighbours.flatten());
    let is_near = |host: &str| hosts.iter().any(|known| *known == host) || is_loopback(host);
    let mut endpoints = target.config.must_reach.clone();
    endpoints.retain(|endpoint| !endpoint_host(endpoint).is_some_and(is_near));
    endpoints
}

/// What a remedy asks of each network, if that is what it sets.
pub fn asked_of_each(wanted: &Value) -> Option<&Network> {
    match &wanted.as_table()?.get(EACH_NETWORK)?.value {
        Value::Network(network) => Some(network),
        _ => None,
    }
}

/// The posture's networks, with what is `asked` of each. None unless all are the project's own to
/// change.
pub fn changed(asked: &Network, posture: &Posture) -> Option<Value> {
    let mut networks = posture.value("networks")?.as_table()?.clone();
    for setting in networks.values_mut() {
        let Value::Network(network) = &mut setting.value else { return None };
        if network.external {
            return None;
        }
        network.internal |= asked.internal;
        network.driver_opts.extend(asked.driver_opts.clone());
    }
    Some(Value::Table(networks))
}

/// What the edit changes of each network, as Compose's top level has it. None for any other edit.
pub fn definitions(edit: &Edit, posture: &Posture) -> Option<serde_json::Value> {
    let ("networks", Operation::Set(new)) = (edit.key.name, &edit.operation) else { return None };
    let old = posture.value("networks")?.as_table()?;
    let mut changes = serde_json::json!({});
    for (name, setting) in new.as_table()? {
        let (Value::Network(new), Value::Network(old)) = (&setting.value, &old.get(name)?.value)
        else {
            return None;
        };
        if new.internal != old.internal {
            changes[name]["internal"] = new.internal.into();
        }
        for (option, value) in &new.driver_opts {
            if old.driver_opts.get(option) != Some(value) {
                changes[name]["driver_opts"][option] = value.clone().into();
            }
        }
    }
    Some(changes)
}
