//! What a service takes from the top level of its project: networks, volumes, secrets and configs.

use indexmap::IndexMap;
use serde_json::{Value as Json, json};

use super::project::Project;
use crate::load::import::builder::PostureBuilder;
use crate::load::import::json::{fields, list, plain};
use crate::model::config::{File, NamedVolume, Network, Pool};

fn text(value: &Json) -> Option<String> {
    value.as_str().map(str::to_owned)
}

impl Project {
    pub(super) fn join_networks(&self, builder: &mut PostureBuilder, service: &str) {
        let at = self.at(&["services", service, "networks"]);
        let mut joined: Vec<_> =
            self.service(service)["networks"].as_object().into_iter().flatten().collect();
        joined.sort_by_key(|(_, how)| std::cmp::Reverse(how["priority"].as_i64().unwrap_or(0)));
        let mut networks = IndexMap::new();
        for (name, how) in joined {
            let (actual, mut network) = self.network(builder, name);
            network.aliases = self.aliases(service);
            for (key, value) in fields(how) {
                match key {
                    "priority" | "interface_name" => {}
                    "aliases" => network.aliases.extend(list(value).iter().map(plain)),
                    "ipv4_address" | "ipv6_address" if network.external => builder.refuse(
                        key,
                        "on an external network the address belongs to your own container",
                        at,
                    ),
                    "ipv4_address" | "ipv6_address" => network.addresses.push(plain(value)),
                    _ => builder.refuse(key, "matrix cannot apply it", at),
                }
            }
            networks.insert(actual, network);
        }
        builder.networks = Some((networks, at.clone()));
    }

    /// With the name that the posture knows it by.
    fn network(&self, builder: &mut PostureBuilder, name: &str) -> (String, Network) {
        let (described, mut network) = (&self.model["networks"][name], Network::default());
        if described["external"] == true {
            return (
                text(&described["name"]).unwrap_or(name.into()),
                Network { external: true, ..network },
            );
        }
        for (key, value) in fields(described) {
            match key {
                "name" | "labels" | "attachable" | "external" => {}
                "driver" if value == "bridge" => {}
                "enable_ipv4" if value == true => {}
                "internal" => network.internal = value == true,
                "enable_ipv6" => network.enable_ipv6 = value == true,
                "driver_opts" => {
                    network.driver_opts = fields(value)
                        .map(|(name, value)| (name.into(), Some(plain(value))))
                        .collect()
                }
                "ipam" if value["driver"].as_str().is_none_or(|driver| driver == "default") => {
                    for pool in
                        list(&value["config"]).iter().filter(|pool| pool["subnet"].is_string())
                    {
                        let subnet = plain(&pool["subnet"]);
                        let (gateway, ip_range) = (text(&pool["gateway"]), text(&pool["ip_range"]));
                        network.pools.insert(subnet.clone(), Pool { gateway, ip_range });
                        network.subnets.push(subnet);
                    }
                }
                _ => builder.refuse(
                    &format!("networks.{name}.{key}"),
                    "matrix cannot make a private network like that",
                    self.at(&["networks", name, key]),
                ),
            }
        }
        (name.into(), network)
    }

    /// Gives `service` the mounts of `owner`, which is itself or one that `volumes_from` leads to.
    pub(super) fn mount(
        &self,
        builder: &mut PostureBuilder,
        service: &str,
        owner: &str,
        read_only: bool,
    ) {
        let key = if owner == service { "volumes" } else { "volumes_from" };
        let at = self.at(&["services", service, key]);
        for lender in list(&self.service(owner)["volumes_from"]).iter().map(plain) {
            match lender.trim_start_matches("service:").split(':').collect::<Vec<_>>()[..] {
                ["container", ..] => builder.refuse(
                    "volumes_from",
                    "it would hand the probe another container's data",
                    self.at(&["services", owner, "volumes_from"]),
                ),
                [name, "ro"] => self.mount(builder, service, name, true),
                [name, ..] => self.mount(builder, service, name, read_only),
                [] => {}
            }
        }
        let is_lent = fields(&self.model["services"])
            .flat_map(|(_, other)| list(&other["volumes_from"]))
            .any(|lender| plain(lender).split(':').any(|part| part == owner));
        for (index, volume) in list(&self.service(owner)["volumes"]).iter().enumerate() {
            let mut volume = volume.clone();
            if read_only {
                volume["read_only"] = true.into();
            }
            if volume["type"] == "volume" && (is_lent || volume["source"].is_string()) {
                let name = text(&volume["source"]).unwrap_or(format!("{owner}-{index}"));
                builder.import.volumes.insert(name.clone(), self.volume(&name));
                volume["source"] = name.into();
            }
            if let Some(options) = volume.get_mut("volume").and_then(Json::as_object_mut) {
                options.shift_remove("labels");
            }
            builder.apply("volumes", "volumes", &volume, at);
        }
    }

    fn volume(&self, name: &str) -> NamedVolume {
        let described = &self.model["volumes"][name];
        NamedVolume {
            existing: text(&described["name"]),
            driver: text(&described["driver"]),
            options: fields(&described["driver_opts"])
                .map(|(name, value)| (name.into(), plain(value)))
                .collect(),
        }
    }

    /// As Compose does: a file is mounted read-only, and anything else is copied in.
    pub(super) fn add_files(&self, builder: &mut PostureBuilder, service: &str, kind: &str) {
        let at = self.at(&["services", service, kind]);
        for used in list(&self.service(service)[kind]) {
            let name = plain(&used["source"]);
            let described = &self.model[kind][&name];
            let folder = std::path::Path::new(if kind == "secrets" { "/run/secrets" } else { "/" });
            let path = folder.join(used["target"].as_str().unwrap_or(&name)).display().to_string();
            let from_variable = || {
                Some(self.request.variable(described["environment"].as_str()?).unwrap_or_default())
            };
            if let Some(file) = described["file"].as_str() {
                let bind =
                    json!({ "type": "bind", "source": file, "target": path, "read_only": true });
                builder.apply("volumes", kind, &bind, at);
            } else if let Some(content) = text(&described["content"]).or_else(from_variable) {
                let id = |key: &str| plain(&used[key]).parse().unwrap_or(0);
                let octal =
                    used["mode"].as_str().and_then(|mode| u64::from_str_radix(mode, 8).ok());
                let mode = octal.or(used["mode"].as_u64()).unwrap_or(0o444) as u32;
                let owner = (id("uid"), id("gid"));
                builder.import.files.push(File { path, content, mode, owner });
            } else {
                let why = "only Swarm can supply an external one";
                builder.refuse(&format!("{kind}.{name}"), why, at);
            }
        }
    }

    /// The names under which other services look for this one.
    fn aliases(&self, name: &str) -> Vec<String> {
        let links =
            fields(&self.model["services"]).flat_map(|(_, service)| list(&service["links"]));
        let linked = links.filter_map(|link| {
            link.as_str()?.strip_prefix(name)?.strip_prefix(':').map(str::to_owned)
        });
        [name.to_owned()]
            .into_iter()
            .chain(list(&self.service(name)["container_name"]).iter().map(plain))
            .chain(linked)
            .collect()
    }
}
