//! A Compose project as Compose resolves it, with the places of its keys.

use serde_json::Value as Json;

use super::locations::KeyLocations;
use super::tool::Request;
use crate::load::problem::Problem;
use crate::load::{source, yaml};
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
        let project = Self { request: request.clone(), model, locations, origin };
        if project.services().is_empty() {
            return Err(Problem::new(format!("{} has no service that is switched on", first.name))
                .fix("name a profile in COMPOSE_PROFILES, or the service in a target's `from`"));
        }
        Ok(project)
    }

    pub fn services(&self) -> Vec<String> {
        let services = self.model["services"].as_object().into_iter().flatten();
        services.map(|(name, _)| name.clone()).collect()
    }

    pub(super) fn at(&self, path: &[&str]) -> &Origin {
        self.locations.find(path).unwrap_or(&self.origin)
    }

    pub(super) fn service(&self, name: &str) -> &Json {
        &self.model["services"][name]
    }
}
