//! The keys of one Compose service.

use serde_json::{Value as Json, json};

use super::project::Project;
use crate::load::import::builder::PostureBuilder;
use crate::load::import::json::{fields, list, pairs, plain, words};
use crate::model::config::{Build, Imported};

/// They name, watch, scale or stop the container, or let traffic in.
#[rustfmt::skip]
const IRRELEVANT: &[&str] = &[
    "attach", "container_name", "depends_on", "develop", "domainname", "expose", "label_file",
    "labels", "links", "logging", "ports", "pre_stop", "profiles", "pull_policy",
    "pull_refresh_after", "restart", "scale", "stdin_open", "stop_grace_period", "stop_signal",
    "tty",
];
/// They change how an image is built or where it goes, and not what is in it.
#[rustfmt::skip]
const IRRELEVANT_TO_BUILD: &[&str] = &[
    "cache_from", "cache_to", "no_cache", "platforms", "provenance", "pull", "sbom", "shm_size",
    "tags", "ulimits",
];

impl Project {
    /// The service, without those that it depends on.
    pub(super) fn single_service(&self, name: &str, ignore: &[String]) -> PostureBuilder {
        let form = Imported::Compose { file: self.request.files[0].clone(), service: name.into() };
        let mut builder =
            PostureBuilder::new(form, &self.origin.folder(), self.at(&["services", name]), ignore);
        self.mount(&mut builder, name, name, false);
        for (key, value) in fields(self.service(name)).filter(|(_, value)| !value.is_null()) {
            let at = self.at(&["services", name, key]);
            match key {
                _ if IRRELEVANT.contains(&key) => {}
                "build" | "volumes" | "volumes_from" | "deploy" => {}
                "command" => builder.import.command = Some(words(value)),
                "entrypoint" => builder.import.entrypoint = Some(words(value)),
                "healthcheck" if value["disable"] == true => {
                    builder.import.health_test = vec!["NONE".into()]
                }
                "healthcheck" => builder.import.health_test = words(&value["test"]),
                "network_mode" => builder.apply("network", key, value, at),
                "networks" => self.join_networks(&mut builder, name),
                "secrets" | "configs" => self.add_files(&mut builder, name, key),
                "models" => builder
                    .note("its models were not started, and it can reach their runner".into()),
                "post_start" => builder.note("`post_start` was not run".into()),
                "devices" => builder.apply(key, key, &list(value).iter().map(device).collect(), at),
                _ => builder.apply(key, key, value, at),
            }
        }
        self.deploy(&mut builder, name);
        self.build(&mut builder, name);
        builder
    }

    /// The second place for limits.
    fn deploy(&self, builder: &mut PostureBuilder, name: &str) {
        for (group, resources) in fields(&self.service(name)["deploy"]["resources"]) {
            for (resource, value) in fields(resources) {
                let option = match (group, resource) {
                    ("limits", "cpus") => "cpus",
                    ("limits", "memory") => "mem_limit",
                    ("limits", "pids") => "pids_limit",
                    ("reservations", "memory") => "mem_reservation",
                    // Only Swarm's scheduler reads it.
                    ("reservations", "cpus") => continue,
                    _ => "",
                };
                let path = ["services", name, "deploy", "resources", group, resource];
                builder.apply(option, &path[2..].join("."), value, self.at(&path));
            }
        }
    }

    fn build(&self, builder: &mut PostureBuilder, name: &str) {
        // Another service may build the image that this one names.
        let builds_it = |other: &String| {
            let (own, its) = (self.service(name), self.service(other));
            !its["build"].is_null()
                && (other == name || own["build"].is_null() && own["image"] == self.image_of(other))
        };
        let Some(maker) = self.services().into_iter().find(builds_it) else { return };
        let build = self.build_of(builder, &maker);
        builder.apply(
            "image",
            "build",
            &json!(build.image),
            self.at(&["services", &maker, "build"]),
        );
        builder.import.build = Some(build);
    }

    /// Where it names none, Compose calls it after the project and the service.
    fn image_of(&self, name: &str) -> String {
        let own = self.service(name)["image"].as_str().map(String::from);
        own.unwrap_or_else(|| format!("{}-{name}", plain(&self.model["name"])))
    }

    /// Compose has already refused any cycle.
    fn build_of(&self, builder: &mut PostureBuilder, name: &str) -> Build {
        let (described, at) = (&self.service(name)["build"], self.at(&["services", name, "build"]));
        let mut build = Build::named(name, &plain(&described["context"]));
        for (key, value) in fields(described) {
            let (flag, values) = match key {
                "context" => continue,
                _ if IRRELEVANT_TO_BUILD.contains(&key) => continue,
                "dockerfile_inline" => {
                    build.inline = Some(plain(value));
                    continue;
                }
                "dockerfile" if described["dockerfile_inline"].is_string() => continue,
                "dockerfile" if build.context.starts_with('/') => {
                    let file = std::path::Path::new(&build.context).join(plain(value));
                    ("file", vec![file.display().to_string()])
                }
                "dockerfile" => ("file", words(value)),
                "args" => ("build-arg", pairs(value)),
                "labels" => ("label", pairs(value)),
                "additional_contexts" => {
                    let mut contexts = pairs(value);
                    for context in &mut contexts {
                        let Some((alias, other)) = context.split_once("=service:") else {
                            continue;
                        };
                        let earlier = self.build_of(builder, other);
                        *context = format!("{alias}=docker-image://{}", earlier.image);
                        build.after.push(earlier);
                    }
                    ("build-context", contexts)
                }
                "extra_hosts" => ("add-host", words(value)),
                "network" | "target" | "ssh" => (key, words(value)),
                "secrets" => {
                    ("secret", list(value).iter().map(|used| self.build_secret(used)).collect())
                }
                _ => {
                    builder.refuse(&format!("build.{key}"), "matrix cannot apply it", at);
                    continue;
                }
            };
            build.flags.extend(values.iter().map(|value| format!("--{flag}={value}")));
        }
        build
    }

    fn build_secret(&self, used: &Json) -> String {
        let name = plain(&used["source"]);
        let (secret, id) =
            (&self.model["secrets"][&name], used["target"].as_str().unwrap_or(&name));
        match secret["file"].as_str() {
            Some(file) => format!("id={id},src={file}"),
            None => format!("id={id},env={}", plain(&secret["environment"])),
        }
    }
}

/// Newer versions of Compose print a device as a table.
fn device(device: &Json) -> Json {
    if !device.is_object() {
        return device.clone();
    }
    let parts =
        ["source", "target", "permissions"].into_iter().filter_map(|part| device[part].as_str());
    parts.collect::<Vec<_>>().join(":").into()
}
