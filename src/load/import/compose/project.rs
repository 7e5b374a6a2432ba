//! A Compose project as Compose resolves it, with the places of its keys.

use serde_json::Value as Json;

use super::locations::KeyLocations;
use super::tool::Request;
use crate::load::document::yaml;
use crate::load::import::json::{fields, list};
use crate::load::problem::Problem;
use crate::load::source;
use crate::model::origin::Origin;

pub struct Project {
    pub(super) request: Request,
    pub(super) model: Json,
    pub(super) locations: KeyLocations,
    /// The start of the first file.
    pub(super) origin: Origin,
}

/// As they are written, whether or not they are switched on.
pub fn services_in(files: &[std::path::PathBuf]) -> Vec<String> {
    let mut locations = KeyLocations::default();
    let sources = files.iter().flat_map(|file| source::read(file));
    sources.filter(|it| yaml::check_limits(it).is_ok()).for_each(|source| locations.add(&source));
    let names: std::collections::BTreeSet<_> = locations.services().cloned().collect();
    names.into_iter().collect()
}

/// The hosts in a service's proxy variables.
fn proxies(service: &Json) -> Vec<&str> {
    let is_proxy =
        |name: &str| ["http_proxy", "https_proxy", "all_proxy"].contains(&&*name.to_lowercase());
    let urls = fields(&service["environment"]).filter(|(name, _)| is_proxy(name));
    let places =
        urls.filter_map(|(_, url)| url.as_str()?.rsplit(['@']).next()?.rsplit("//").next());
    places.filter_map(|place| place.split([':', '/']).next()).collect()
}

impl Project {
    pub fn resolve(request: &Request) -> Result<Self, Problem> {
        let sources =
            request.files.iter().map(|file| source::read(file)).collect::<Result<Vec<_>, _>>()?;
        let first = sources.first().ok_or_else(|| Problem::new("no Compose file is named"))?;
        let mut locations = KeyLocations::default();
        for source in &sources {
            yaml::check_limits(source)?;
            locations.add(source);
        }
        let model = request.model().map_err(|problem| {
            let missing = request
                .services
                .iter()
                .find(|name| problem.message.ends_with(&format!("no such service: {name}")));
            let mut known: Vec<_> = locations.services().collect();
            known.sort();
            missing.map_or(problem.clone(), |name| problem.suggest(name, known))
        })?;
        let origin = Origin { source: first.clone(), span: 0..0 };
        let mut project = Self { request: request.clone(), model, locations, origin };
        if project.services().is_empty() {
            return Err(Problem::new(format!("{} has no service that is switched on", first.name))
                .fix("name a profile in COMPOSE_PROFILES, or the service in a target's `from`"));
        }
        // Compose leaves out what was not asked for, and a service may need it all the same.
        let is_absent = |name: &&String| project.service(name).is_null();
        let leans_on_others = |name: &String| {
            let service = project.service(name);
            !proxies(service).is_empty()
                || service["build"].to_string().contains("service:")
                || service["build"].is_null() && sources.iter().any(|it| it.text.contains("build:"))
        };
        if !request.services.is_empty()
            && project.locations.services().any(|name| is_absent(&name))
            && project.services().iter().any(leans_on_others)
        {
            let all =
                Request { services: Vec::new(), ..request.clone() }.model().unwrap_or_default();
            for (section, entries) in fields(&all) {
                for (name, entry) in fields(entries) {
                    let known = &mut project.model[section][name];
                    *known = if known.is_null() { entry.clone() } else { known.take() };
                }
            }
        }
        Ok(project)
    }

    /// The services that `name` has as its proxies, by any of their names.
    pub(super) fn proxies_of(&self, name: &str) -> Vec<String> {
        let hosts = proxies(self.service(name));
        let is_named = |other: &String| {
            let service = self.service(other);
            let aliases = fields(&service["networks"]).flat_map(|(_, its)| list(&its["aliases"]));
            let names = aliases.chain([&service["container_name"], &service["hostname"]]);
            names.filter_map(Json::as_str).chain([&**other]).any(|it| hosts.contains(&it))
        };
        self.services().into_iter().filter(|other| other != name && is_named(other)).collect()
    }

    pub fn services(&self) -> Vec<String> {
        let services = self.model["services"].as_object().into_iter().flatten();
        // One with a provider is no container.
        services.filter(|(_, it)| it["provider"].is_null()).map(|(name, _)| name.clone()).collect()
    }

    pub(super) fn at(&self, path: &[&str]) -> &Origin {
        self.locations.find(path).unwrap_or(&self.origin)
    }

    pub(super) fn service(&self, name: &str) -> &Json {
        &self.model["services"][name]
    }
}
