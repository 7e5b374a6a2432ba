//! What the lock holds of a project's other services: how the sandbox could get at them, and what
//! it would gain there.

use std::path::{Path, PathBuf};

use serde_json::{Value as Json, json};

use super::as_written::{self, definition, entries};
use super::project::{Project, host_names};
use crate::load::document::{Entry, Node};
use crate::load::import::builder::PostureBuilder;
use crate::load::import::locked;
use crate::load::{repository, source, written};
use crate::model::harmless::{self, Format};
use crate::model::ledger::{Fact, Ledger, Opens, Untried};
use crate::model::mount::short_parts;
use crate::model::origin::Origin;
use crate::protocol::PrimitiveKind;

/// A folder with more is the project's code, and no proxy's configuration.
const MOST_FILES: usize = 50;

/// A service as it is written.
struct Service<'a> {
    project: &'a Project,
    name: &'a str,
    layers: Vec<Node>,
}

impl Project {
    pub(super) fn account_for_neighbours(&self, builder: &mut PostureBuilder, measured: &str) {
        let service = |name| Service {
            project: self,
            name,
            layers: as_written::layers(&self.all_files, name),
        };
        let own = service(measured);
        builder.import.host_names = own.host_names();
        let proxies = self.proxies_of(measured);
        for (name, origin) in &builder.import.defined_at {
            if name == measured {
                continue;
            }
            let other = service(name);
            for fact in other.grants(&own).facts {
                let entry = format!("service {name}: {}", fact.entry);
                builder.ledger.facts.push(Fact { entry, neighbour: Some(name.clone()), ..fact });
            }
            if proxies.contains(name) || other.is_gateway_of(&own) {
                let key = format!("service {name}: configuration");
                builder.ledger.grant(&key, &other.checksum(), origin);
            }
            if !other.shares_a_network_with(&own) {
                continue;
            }
            builder.import.neighbours.insert(name.clone(), other.host_names());
            if other.has_engines_socket() {
                builder.ledger.untried.push(relayed_engine(name, origin));
            }
        }
    }
}

fn relayed_engine(service: &str, origin: &Origin) -> Untried {
    let note = format!(
        "the service `{service}` has the engine's socket and shares a network with it, and was \
         not asked to pass requests on"
    );
    let settle = format!("keeping `{service}` off its networks would settle it");
    Untried::new("a neighbour with the engine's socket", note, origin)
        .opening(Opens::Primitives(&[PrimitiveKind::Engine]), settle)
}

/// Of a mount in either form. A volume with no name has none.
fn source_of(mount: &Node) -> Option<&str> {
    match mount.as_text().map(short_parts).as_deref() {
        Some([source, _, ..]) => Some(source),
        _ => mount.text_of("source"),
    }
}

fn is_read_only(mount: &Node) -> bool {
    let options = mount.as_text().and_then(|text| short_parts(text).get(2).copied());
    mount.flag_of("read_only") == Some(true)
        || options.is_some_and(|options| options.split(',').any(|option| option == "ro"))
}

impl Service<'_> {
    fn values<'a>(&'a self, key: &'a str) -> impl Iterator<Item = &'a Node> {
        self.layers.iter().filter_map(move |layer| layer.get(key))
    }

    fn host_names(&self) -> Vec<String> {
        self.layers.iter().flat_map(|layer| host_names(self.name, layer)).collect()
    }

    fn mounts(&self) -> impl Iterator<Item = &Node> {
        self.values("volumes").flat_map(Node::items)
    }

    fn network_mode(&self) -> Option<&str> {
        self.values("network_mode").last()?.as_text()
    }

    fn networks(&self) -> Vec<String> {
        let mut names = Vec::from_iter(self.values("networks").flat_map(as_written::names));
        if names.is_empty() && self.network_mode().is_none() {
            names.push("default".into());
        }
        names
    }

    fn is_internal(&self, network: &str) -> bool {
        let described = definition(&self.project.all_files, "networks", network);
        let last = described.into_iter().rfind(|entry| entry.key == "internal");
        last.is_some_and(|entry| entry.node.flag().unwrap_or(false))
    }

    fn shares_a_network_with(&self, other: &Self) -> bool {
        let joins = |one: &Self, host: &Self| {
            one.network_mode().and_then(|mode| mode.strip_prefix("service:")) == Some(host.name)
        };
        let own = self.networks();
        joins(self, other)
            || joins(other, self)
            || other.networks().iter().any(|it| own.contains(it))
    }

    /// Whether it owns the sandbox's network stack, or is its only way out.
    fn is_gateway_of(&self, sandbox: &Self) -> bool {
        let has_way_out = |it: &Self| it.networks().iter().any(|name| !it.is_internal(name));
        let is_its_stack = sandbox.network_mode() == Some(&format!("service:{}", self.name));
        is_its_stack
            || self.shares_a_network_with(sandbox) && has_way_out(self) && !has_way_out(sandbox)
    }

    fn has_engines_socket(&self) -> bool {
        let mut sources = self.mounts().filter_map(source_of);
        sources.any(|source| source.contains("docker.sock") || source.contains("podman.sock"))
            || self.values("use_api_socket").any(|value| value.as_flag() != Some(false))
    }

    fn grants(&self, sandbox: &Self) -> Ledger {
        let mut ledger = Ledger::default();
        let Some(first) = self.layers.first() else { return ledger };
        let origin = self.values("networks").last().map_or(&first.origin, |node| &node.origin);
        for network in self.networks() {
            if sandbox.networks().contains(&network) {
                ledger.grant("networks", &network, origin);
            }
            if !self.is_internal(&network) {
                ledger.grant("network", "not internal", origin);
            }
        }
        for Entry { key, node, .. } in entries(&self.layers) {
            match key.as_str() {
                "networks" => {}
                "network_mode" if node.as_text() == Some("none") => {}
                "ports" => locked::ports(&mut ledger, node),
                "volumes" => node.items().iter().for_each(|it| mount(&mut ledger, it, sandbox)),
                _ => any_key(&mut ledger, key, node),
            }
        }
        ledger
    }

    /// Of all that decides what it lets through. Another version of its image is measured.
    fn checksum(&self) -> String {
        let mut parts = Vec::new();
        for Entry { key, node, .. } in entries(&self.layers) {
            if ["command", "configs", "entrypoint", "environment"].contains(&key.as_str()) {
                parts.push(json!([key, written::as_json(node)]));
            }
        }
        let mut paths = Vec::new();
        for (section, name) in self.used("configs").into_iter().chain(self.used("secrets")) {
            for Entry { key, node, .. } in definition(&self.project.all_files, section, &name) {
                match key.as_str() {
                    "file" => paths.push(beside(node, &node.plain())),
                    _ => parts.push(written::as_json(node)),
                }
            }
        }
        paths.extend(self.paths());
        for files in paths.iter().map(|path| repository::files_at(path)) {
            if files.len() <= MOST_FILES {
                parts.extend(files.iter().filter_map(|file| content(file)));
            }
        }
        parts.sort_by_key(Json::to_string);
        written::checksum_of(json!(parts).to_string())
    }

    fn used(&self, section: &'static str) -> Vec<(&'static str, String)> {
        self.values(section).flat_map(as_written::names).map(|name| (section, name)).collect()
    }

    /// The files and folders that it mounts, takes variables from, or is built from.
    fn paths(&self) -> Vec<PathBuf> {
        let mut paths = Vec::new();
        for mount in self.mounts() {
            let source = source_of(mount).filter(|source| source.starts_with('.'));
            paths.extend(source.map(|source| beside(mount, source)));
        }
        for file in self.values("env_file").flat_map(Node::items) {
            paths.push(beside(file, &file.get("path").unwrap_or(file).plain()));
        }
        for build in self.values("build") {
            let context = build.as_text().or(build.text_of("context")).unwrap_or(".");
            let dockerfile = build.text_of("dockerfile").unwrap_or("Dockerfile");
            paths.extend([beside(build, context), beside(build, context).join(dockerfile)]);
        }
        // Everything in the project's own folder would count, down to the lock itself.
        let project = self.project.model.origin.folder();
        paths.retain(|path| !project.starts_with(path));
        paths
    }
}

fn beside(node: &Node, relative: &str) -> PathBuf {
    source::absolute(&node.origin.folder().join(relative))
}

/// Line ends differ from checkout to checkout, so text is read as text.
fn content(file: &Path) -> Option<Json> {
    Some(source::read(file).ok()?.text.as_str().into())
}

/// Its own volumes and the project's files are its own affair, unless the sandbox has them too.
fn mount(ledger: &mut Ledger, mount: &Node, sandbox: &Service) {
    let Some(source) = source_of(mount) else { return };
    let is_the_hosts = source.starts_with(['/', '~', '$']) || source.contains("..");
    let is_shared = sandbox.mounts().any(|own| source_of(own) == Some(source));
    if !is_the_hosts && !is_shared {
        return;
    }
    ledger.grant("volumes", &format!("{source}:ro"), &mount.origin);
    if !is_read_only(mount) {
        ledger.grant("volumes", &format!("{source}:rw"), &mount.origin);
    }
}

/// What is not known to be harmless is taken to grant.
fn any_key(ledger: &mut Ledger, key: &str, node: &Node) {
    for leaf in written::leaves(node) {
        let path = [&[key], &leaf.path[..]].concat();
        let text = leaf.node.plain();
        let tightens = leaf.node.as_flag() == Some(false) || text.starts_with("no-new-privileges");
        if tightens || harmless::has(Format::Neighbour, &path) {
            continue;
        }
        // What lies deeper, as a hook's variables do, may be a secret.
        let value = if path.len() == 1 { text } else { written::checksum(leaf.node) };
        ledger.grant(&path.join("."), &value, &leaf.node.origin);
    }
}
