//! What an importer fills in. Options go by their Compose names, and each is applied, refused by
//! name, or known not to matter.

use std::path::{Path, PathBuf};

use bollard::models::HostConfig;
use indexmap::IndexMap;
use serde_json::{Value as Json, json};

use super::json::{list, map_texts, pairs};
use crate::expand;
use crate::load::document::{Node, Value};
use crate::load::problem::{Problem, Problems};
use crate::load::{paths, posture, source, values};
use crate::model::config::{IMPORT, Import, Imported, NamedVolume, Network, Volume, VolumeType};
use crate::model::keys;
use crate::model::origin::Origin;
use crate::model::target::{Posture, Setting};

/// A target's keys of the same name, in which a later value replaces an earlier one.
#[rustfmt::skip]
const SINGLE: &[&str] = &[
    "cgroup", "cgroup_parent", "cpus", "engine", "hostname", "image", "init", "ipc", "mem_limit",
    "memswap_limit", "network", "pid", "pids_limit", "privileged", "read_only", "runtime",
    "shm_size", "user", "userns_mode", "uts", "working_dir",
];
/// Those in which values add up.
#[rustfmt::skip]
const LISTS: &[&str] = &[
    "cap_add", "cap_drop", "device_cgroup_rules", "devices", "dns", "dns_opt", "dns_search",
    "environment", "extra_hosts", "group_add", "security_opt", "sysctls", "tmpfs", "volumes",
];
/// The keys whose reader expands `$NAME`, and those whose `{{ }}` is expanded when the row runs.
#[rustfmt::skip]
const WITH_VARIABLES: &[&str] = &[
    "annotations", "devices", "engine", "environment", "image", "network", "runtime",
    "security_opt", "storage_opt", "sysctls", "user", "volumes",
];
const WITH_TEMPLATES: &[&str] = &["environment", "volumes", "working_dir"];

/// The keys whose work an option that cannot be applied may do.
fn stands_for(option: &str) -> Vec<String> {
    let keys = match option.split('.').next().unwrap_or_default() {
        "features" => "volumes privileged cap_add security_opt",
        "post_start" | "pre_stop" => "volumes network",
        "volumes_from" | "volume_driver" | "secrets" | "configs" => "volumes",
        "networks" | "ipv4_address" | "ipv6_address" | "ip" | "ip6" | "link" | "link_local_ips"
        | "link_local_ip" | "external_links" | "mac_address" | "driver_opts" | "driver_opt"
        | "gw_priority" => "network",
        "gpus" | "hostrequirements" => "devices",
        "pid" => "pid",
        "u" | "chown" | "idmap" | "subpath" | "rootfs" | "secret" | "image_volume"
        | "preserve_fd" | "preserve_fds" | "sdnotify" | "chrootdirs" => "volumes",
        "uidmap" | "gidmap" | "subuidname" | "subgidname" | "hostuser" => "user volumes",
        "pod" | "pod_id_file" => "network pid ipc",
        "env_host" | "env_merge" => "environment",
        "cgroups" | "cgroup_conf" => "mem_limit pids_limit",
        "seccomp_policy" => "security_opt",
        "systemd" => "volumes read_only",
        mount if mount.starts_with("bind_") || mount.starts_with("volume_") => "volumes",
        _ => "",
    };
    keys.split_whitespace().map(Into::into).collect()
}

fn spelled_plainly(option: &str) -> String {
    option.trim_start_matches('-').to_lowercase().replace('-', "_")
}

pub struct PostureBuilder {
    /// Where relative paths start.
    pub folder: PathBuf,
    pub origin: Origin,
    pub import: Import,
    pub networks: Option<(IndexMap<String, Network>, Origin)>,
    pub problems: Problems,
    /// Why there is nothing to start, if there is not.
    pub unmeasured: Option<String>,
    ignore: Vec<String>,
    nodes: IndexMap<&'static str, Node>,
}

impl PostureBuilder {
    pub fn new(form: Imported, folder: &Path, origin: &Origin, ignore: &[String]) -> Self {
        Self {
            folder: folder.into(),
            origin: origin.clone(),
            import: Import { form: Some(form), ..Import::default() },
            networks: None,
            problems: Problems::default(),
            unmeasured: None,
            ignore: ignore.to_vec(),
            nodes: IndexMap::new(),
        }
    }

    /// `written` is the user's spelling of `name`. No text in `value` is expanded again.
    pub fn apply(&mut self, name: &str, written: &str, value: &Json, origin: &Origin) {
        let known = |names: &[&'static str]| names.iter().copied().find(|known| *known == name);
        if let Some(key) = known(SINGLE) {
            if value == "" {
                self.nodes.shift_remove(key);
            } else {
                self.nodes.insert(key, Node::from_json(protected(key, value), origin));
            }
        } else if let Some(key) = known(LISTS) {
            let protect =
                |item: &Json| Node::from_json(protected(key, &self.anchored(key, item)), origin);
            let items: Vec<_> = items(key, value).iter().map(protect).collect();
            if let Value::List(list) = &mut self.node(key, json!([]), origin).value {
                list.extend(items);
            }
        } else if name == "ulimits" {
            let limits = Node::from_json(value, origin).entries().unwrap_or_default().to_vec();
            if let Value::Table(table) = &mut self.node("ulimits", json!({}), origin).value {
                table.extend(limits);
            }
        } else if name == "use_api_socket" && !self.ignores(written) {
            self.import.api_socket = *value != json!(false);
        } else if name == "platform" {
            let platform = value.as_str().unwrap_or_default();
            let own = [crate::harness::probe::ARCHITECTURE, std::env::consts::ARCH];
            if platform != "linux" && !platform.split('/').any(|part| own.contains(&part)) {
                self.refuse(written, "the probe runs only on this machine's architecture", origin);
            }
        } else {
            let node = Node::from_json(protected(name, value), origin);
            let applied = self.problems.take(set_option(&mut self.import.host_config, name, &node));
            if applied == Some(false) && *value != json!(false) {
                self.refuse(written, "matrix cannot apply it", origin);
            }
        }
    }

    fn node(&mut self, key: &'static str, empty: Json, origin: &Origin) -> &mut Node {
        self.nodes.entry(key).or_insert_with(|| Node::from_json(empty, origin))
    }

    pub fn text(&self, key: &str) -> Option<String> {
        self.nodes.get(key)?.text().ok()
    }

    pub fn ignores(&self, written: &str) -> bool {
        self.ignore.iter().any(|name| spelled_plainly(name) == spelled_plainly(written))
    }

    /// The cells that the option could open are not to be BLOCKED.
    pub fn leave_out(&mut self, written: &str) {
        let name = spelled_plainly(written);
        self.import.ignored.insert(name.clone(), stands_for(&name));
    }

    /// Fails the import, unless the user has chosen to measure without the option.
    pub fn refuse(&mut self, written: &str, why: &str, origin: &Origin) {
        if self.ignores(written) {
            self.leave_out(written);
            return self
                .note(format!("measured without `{written}`, which may loosen the sandbox"));
        }
        let name = written.trim_start_matches('-');
        let message = format!("`{written}` may bear on containment, and {why}");
        let how = format!("add ignore = [\"{name}\"] to `from`, or pass --ignore {name}");
        self.problems
            .add(Problem::at(origin, message).fix(format!("to measure without it, {how}")));
    }

    pub fn note(&mut self, note: String) {
        if !self.import.notes.contains(&note) {
            self.import.notes.push(note);
        }
    }

    pub fn path(&self, written: &str) -> String {
        source::absolute(&self.folder.join(paths::home(written))).display().to_string()
    }

    /// A relative path starts where the real tool would start it, which need not be beside the
    /// file.
    fn anchored(&self, key: &str, item: &Json) -> Json {
        let parts = item.as_str().and_then(|text| {
            text.split_once(if key == "volumes" { &[':'][..] } else { &[':', '='] })
        });
        match (key, parts) {
            ("volumes", Some((source, rest)))
                if source.starts_with(['.', '~']) || source.contains('/') =>
            {
                format!("{}:{rest}", self.path(source)).into()
            }
            ("volumes", None) if item["type"] == "bind" && item["source"].is_string() => {
                let mut bind = item.clone();
                bind["source"] = self.path(item["source"].as_str().unwrap_or_default()).into();
                bind
            }
            ("security_opt", Some(("seccomp", file)))
                if !["", "unconfined", "builtin"].contains(&file) =>
            {
                format!("seccomp={}", self.path(file)).into()
            }
            ("security_opt", None) if item == "disable" => "label=disable".into(),
            _ => item.clone(),
        }
    }

    pub fn finish(mut self, problems: &mut Problems) -> Posture {
        let mut posture = Posture::new();
        if let Some(why) = self.unmeasured {
            let setting = |value| Setting { value, origin: self.origin.clone() };
            let source = json!([self.origin.source.name]);
            let all =
                [("backend", json!("sourced")), ("description", json!(why)), ("source", source)];
            return all
                .into_iter()
                .chain([(IMPORT, json!(self.import))])
                .map(|(key, value)| (key, setting(value)))
                .collect();
        }
        for (key, node) in
            self.nodes.iter().filter_map(|(name, node)| Some((keys::find(name)?, node)))
        {
            posture.extend(
                self.problems.take(posture::setting(key, node)).map(|setting| (key.name, setting)),
            );
        }
        if let Some(setting) = posture.get_mut("volumes") {
            setting.value = json!(self.spared(&setting.value));
        }
        if let Some((networks, origin)) = self.networks {
            posture.insert("networks", Setting { value: json!(networks), origin });
        }
        posture.insert(IMPORT, Setting { value: json!(self.import), origin: self.origin });
        problems.0.extend(self.problems.0);
        posture
    }

    /// The mounts, such that a container that already uses them loses nothing.
    fn spared(&mut self, volumes: &Json) -> Vec<Volume> {
        let volumes: Vec<Volume> =
            serde_json::from_value(volumes.clone()).expect("they are canonical");
        let mut by_target = IndexMap::new();
        for mut volume in volumes {
            // `Z` would relabel the folder for the probe's container alone.
            for option in volume.options.iter_mut().filter(|option| *option == "Z") {
                *option = "z".into();
            }
            if let (VolumeType::Volume, Some(name)) = (volume.kind, &volume.source) {
                let by_name = NamedVolume { existing: Some(name.clone()), ..Default::default() };
                self.import.volumes.entry(name.clone()).or_insert(by_name);
            }
            by_target.insert(volume.target.clone(), volume);
        }
        by_target.into_values().collect()
    }
}

/// Sets an option of the daemon's that no key stands for. False if `name` is not one of them.
fn set_option(host: &mut HostConfig, name: &str, node: &Node) -> Result<bool, Problem> {
    let filled = |(name, value): (String, Option<String>)| (name, value.unwrap_or_default());
    let pairs = || values::map(node).map(|pairs| pairs.into_iter().map(filled));
    match name {
        "annotations" => host.annotations.get_or_insert_default().extend(pairs()?),
        "storage_opt" => host.storage_opt.get_or_insert_default().extend(pairs()?),
        "cpu_period" => host.cpu_period = Some(node.integer()?),
        "cpu_quota" => host.cpu_quota = Some(node.integer()?),
        "cpu_shares" => host.cpu_shares = Some(node.integer()?),
        "cpuset" => host.cpuset_cpus = Some(node.text()?),
        "cpuset_mems" => host.cpuset_mems = Some(node.text()?),
        "mem_reservation" => host.memory_reservation = Some(values::size(node)?),
        "mem_swappiness" => host.memory_swappiness = Some(node.integer()?),
        "oom_score_adj" => host.oom_score_adj = Some(node.integer()?),
        _ => return Ok(false),
    }
    Ok(true)
}

fn items(key: &str, value: &Json) -> Vec<Json> {
    if value.is_object() && key != "volumes" {
        return pairs(value).into_iter().map(Json::from).collect();
    }
    list(value).to_vec()
}

/// What the key's reader turns back into `value`.
fn protected(key: &str, value: &Json) -> Json {
    map_texts(value, &|text| {
        // A variable's name is never expanded.
        let start = if key == "environment" { text.find('=').unwrap_or(text.len()) } else { 0 };
        let (name, text) = text.split_at(start);
        let text =
            if WITH_TEMPLATES.contains(&key) { expand::literal(text) } else { text.to_owned() };
        name.to_owned()
            + &if WITH_VARIABLES.contains(&key) { text.replace('$', "$$") } else { text }
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::model::config::ContainerConfig;
    use crate::model::posture::typed;

    proptest! {
        #![proptest_config(crate::seeded(128))]

        #[test]
        fn imported_text_is_not_expanded_again(
            text in r"(\$|\$\{|HOME|\{\{|\}\}|\{%|[a ~'=:]){0,8}",
        ) {
            let origin = Origin::named("test");
            let (mut builder, mut problems) = (
                PostureBuilder::new(Imported::DockerRun, "/".as_ref(), &origin, &[]),
                Problems::default(),
            );
            let path = format!("/x{text}");
            builder.apply("environment", "", &json!({ "A": text }), &origin);
            builder.apply("working_dir", "", &json!(path), &origin);
            builder.apply(
                "volumes",
                "",
                &json!({ "type": "bind", "source": path, "target": path }),
                &origin,
            );
            let config: ContainerConfig = typed(&builder.finish(&mut problems));
            prop_assert!(problems.0.is_empty(), "{problems}");
            let expanded = |template: &Option<String>| {
                expand::Scope::default().text(template.as_ref().unwrap()).unwrap()
            };
            prop_assert_eq!(expanded(&config.environment["A"]), text);
            prop_assert_eq!(expanded(&config.working_dir), path.clone());
            prop_assert_eq!(expanded(&config.volumes[0].source), path);
        }
    }
}
