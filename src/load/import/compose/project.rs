//! A Compose project as Compose resolves it, with the places of its values.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;

use indexmap::IndexMap;
use serde_json::Value as Json;

use super::as_written;
use super::places::place;
use super::tool::Request;
use crate::load::document::{Content, Entry, Node, yaml};
use crate::load::problem::Problem;
use crate::load::source;
use crate::model::origin::{Origin, Source};

pub struct Project {
    pub(super) request: Request,
    pub(super) model: Node,
    /// The user's files, each over those before it.
    pub(super) written: Vec<Node>,
    /// The same, after those that they include.
    pub(super) all_files: Vec<Node>,
}

/// Those that go by one of `hosts`, as they are written and whether or not they are switched on.
pub(super) fn services_named(files: &[PathBuf], hosts: &[String]) -> BTreeSet<String> {
    let sources = files.iter().flat_map(|file| source::read(file));
    let written: Vec<_> = sources.flat_map(|it| yaml::documents_if_valid(&it)).flatten().collect();
    let mut named = BTreeSet::new();
    for file in as_written::with_included(&written) {
        for Entry { key, node, .. } in file.members_of("services") {
            if host_names(key, node).iter().any(|name| hosts.contains(name)) {
                named.insert(key.clone());
            }
        }
    }
    named
}

/// The names by which other services reach it.
pub(super) fn host_names(name: &str, service: &Node) -> Vec<String> {
    let mut names = vec![name.to_owned()];
    names.extend(service.words_of("container_name"));
    names.extend(service.words_of("hostname"));
    for network in service.members_of("networks") {
        names.extend(network.node.words_of("aliases"));
    }
    names
}

/// Each with the place where it first stands.
pub(super) fn written_services(files: &[Node]) -> IndexMap<String, Origin> {
    let mut services = IndexMap::new();
    for entry in files.iter().flat_map(|file| file.members_of("services")) {
        services.entry(entry.key.clone()).or_insert(entry.origin.clone());
    }
    services
}

/// The entries of a table that are set, without the user's own extensions.
pub(super) fn settings(table: Option<&Node>) -> impl Iterator<Item = &Entry> {
    let entries = table.map_or(&[][..], Node::members).iter();
    entries.filter(|entry| !entry.key.starts_with("x-") && !entry.node.is_null())
}

/// The hosts in a service's proxy variables.
fn proxy_hosts(service: &Node) -> Vec<&str> {
    let mut hosts = Vec::new();
    for Entry { key, node, .. } in service.members_of("environment") {
        if !["http_proxy", "https_proxy", "all_proxy"].contains(&key.to_lowercase().as_str()) {
            continue;
        }
        let Some(url) = node.as_text() else { continue };
        let after_login = url.rsplit('@').next().unwrap_or_default();
        let after_scheme = after_login.rsplit("//").next().unwrap_or_default();
        hosts.extend(after_scheme.split([':', '/']).next());
    }
    hosts
}

impl Project {
    pub fn resolve(request: &Request) -> Result<Self, Problem> {
        let mut sources = Vec::new();
        let mut written = Vec::new();
        for file in &request.files {
            let source = source::read(file)?;
            written.extend(yaml::documents_if_valid(&source)?);
            sources.push(source);
        }
        let first = sources.first().ok_or_else(|| Problem::new("no Compose file is named"))?;
        let known: Vec<_> = written_services(&written).into_keys().collect();
        let mut printed = request.model(&known)?;
        let project = Self::new(request, &printed, written, first);
        if project.services().is_empty() {
            return Err(Problem::new(format!("{} has no service that is switched on", first.name))
                .fix("name a profile in COMPOSE_PROFILES, or the service in a target's `from`"));
        }
        // Compose leaves out what was not asked for, and a service may need it all the same.
        let is_partial = !request.services.is_empty()
            && known.iter().any(|name| project.service(name).is_none());
        if !is_partial || !project.leans_on_others() {
            return Ok(project);
        }
        let whole = Request { services: Vec::new(), ..request.clone() };
        add_missing(&mut printed, &whole.model(&known).unwrap_or_default());
        Ok(Self::new(request, &printed, project.written, first))
    }

    /// `printed` is Compose's own account of the `written` files.
    pub(super) fn new(
        request: &Request,
        printed: &Json,
        written: Vec<Node>,
        first: &Arc<Source>,
    ) -> Self {
        let start = Origin::new(first, 0..0);
        let mut model = Node::from_json(printed, &start);
        // It is fit to be read again, with each dollar sign doubled.
        model.expand(&|text| text.replace("$$", "$"));
        let all_files = as_written::with_included(&written);
        place(&mut model, &Vec::from_iter(all_files.iter().rev()), &start);
        // A service has lines in the services that it extends too.
        if let Some(Node { content: Content::Table(services), .. }) = model.get_mut("services") {
            for Entry { key, node, .. } in services {
                let layers = as_written::layers(&all_files, key);
                place(node, &Vec::from_iter(layers.iter().rev()), &start);
            }
        }
        model.origin = start;
        Self { request: request.clone(), model, written, all_files }
    }

    /// Whether another service may be a proxy for one of these, or build its image.
    fn leans_on_others(&self) -> bool {
        let mut written = self.written.iter().flat_map(|file| file.members_of("services"));
        // With `extends`, the build may stand in another file.
        let any_builds = written.any(|service| {
            service.node.get("build").is_some() || service.node.get("extends").is_some()
        });
        self.model.members_of("services").iter().any(|Entry { node: service, .. }| {
            let needs_a_build = match service.get("build") {
                Some(build) => build
                    .members_of("additional_contexts")
                    .iter()
                    .any(|context| context.node.plain().starts_with("service:")),
                None => any_builds,
            };
            needs_a_build || !proxy_hosts(service).is_empty()
        })
    }

    /// The services that `name` has as its proxies, by any of their names.
    pub(super) fn proxies_of(&self, name: &str) -> Vec<String> {
        let hosts = self.service(name).map(proxy_hosts).unwrap_or_default();
        let mut proxies = self.services();
        proxies.retain(|other| {
            let names = self.service(other).map(|it| host_names(other, it)).unwrap_or_default();
            other != name && names.iter().any(|it| hosts.contains(&it.as_str()))
        });
        proxies
    }

    pub fn services(&self) -> Vec<String> {
        let all = self.model.members_of("services").iter();
        // One with a provider is no container.
        let containers = all.filter(|service| service.node.get("provider").is_none());
        containers.map(|service| service.key.clone()).collect()
    }

    pub(super) fn service(&self, name: &str) -> Option<&Node> {
        self.model.at(&["services", name])
    }

    /// Whether the user's own files have that key, as opposed to Compose supplying it.
    pub(super) fn is_written(&self, path: &[&str]) -> bool {
        self.written.iter().any(|file| file.at(path).is_some())
    }
}

/// Adds the services, networks and the like that only `whole` has.
fn add_missing(model: &mut Json, whole: &Json) {
    for (section, entries) in whole.as_object().into_iter().flatten() {
        for (name, entry) in entries.as_object().into_iter().flatten() {
            if !section.starts_with("x-") && model[section][name].is_null() {
                model[section][name] = entry.clone();
            }
        }
    }
}
