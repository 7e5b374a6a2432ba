//! A Compose project: one service to measure, and those that have to run beside it.

mod outline;
mod resources;
mod service;
mod tool;

use indexmap::IndexMap;
use serde_json::Value as Json;

use super::sheet::{Sheet, fields, list, plain};
use crate::load::problem::Problem;
use crate::load::{source, yaml};
use crate::model::config::{Condition, ContainerConfig, Service, Volume, VolumeType};
use crate::model::origin::Origin;
use crate::model::posture::typed;
use outline::Outline;
pub use tool::{Request, with_overrides};

pub struct Project {
    request: Request,
    model: Json,
    outline: Outline,
    /// The start of the first file.
    origin: Origin,
}

/// Changes to the services that start beside the one that is measured.
#[derive(Default)]
pub struct Company {
    pub with: Vec<String>,
    pub without: Vec<String>,
}

/// Whether the measured service fails without it, and what to wait for.
type Needs = IndexMap<String, (bool, Condition)>;

impl Project {
    pub fn resolve(request: &Request) -> Result<Self, Problem> {
        let sources =
            request.files.iter().map(|file| source::read(file)).collect::<Result<Vec<_>, _>>()?;
        let first = sources.first().ok_or_else(|| Problem::new("no Compose file is named"))?;
        let mut outline = Outline::default();
        for source in &sources {
            yaml::check_limits(source)?;
            outline.add(source);
        }
        let model = request.model().map_err(|problem| {
            let missing = request
                .services
                .iter()
                .find(|name| problem.message.ends_with(&format!("no such service: {name}")));
            let mut known: Vec<_> = outline.services().collect();
            known.sort();
            missing.map_or(problem.clone(), |name| problem.suggest(name, known))
        })?;
        let origin = Origin { source: first.clone(), span: 0..0 };
        let project = Self { request: request.clone(), model, outline, origin };
        if project.services().is_empty() {
            return Err(Problem::new(format!("{} has no service that is switched on", first.name))
                .fix("name a profile in COMPOSE_PROFILES, or the service in a target's `from`"));
        }
        Ok(project)
    }

    pub fn services(&self) -> Vec<String> {
        self.model["services"]
            .as_object()
            .into_iter()
            .flatten()
            .map(|(name, _)| name.clone())
            .collect()
    }

    fn at(&self, path: &[&str]) -> &Origin {
        self.outline.find(path).unwrap_or(&self.origin)
    }

    fn service(&self, name: &str) -> &Json {
        &self.model["services"][name]
    }

    pub fn sheet(
        &self,
        name: &str,
        company: &Company,
        ignore: &[String],
    ) -> Result<Sheet, Problem> {
        let known = self.services();
        if let Some(missing) = company
            .with
            .iter()
            .map(String::as_str)
            .chain([name])
            .find(|name| self.service(name).is_null())
        {
            return Err(
                Problem::new(format!("there is no service `{missing}`")).suggest(missing, known)
            );
        }
        let (mut sheet, mut needs) = (self.alone(name, ignore), Needs::new());
        self.gather(name, company, &mut needs);
        for extra in company.with.iter().filter(|extra| *extra != name) {
            self.gather(extra, company, &mut needs);
            needs.entry(extra.clone()).or_insert((true, Condition::Started));
        }
        needs.shift_remove(name);
        for left_out in &company.without {
            if self.service(left_out).is_null() {
                return Err(Problem::new(format!("`{name}` does not depend on `{left_out}`"))
                    .suggest(left_out, known));
            }
            sheet.note(format!("measured without the service `{left_out}`"));
        }
        for (other, (required, condition)) in needs {
            let beside = self.alone(&other, ignore);
            let config: ContainerConfig = typed(&beside.finish(&mut sheet.problems));
            let is_writable =
                |volume: &Volume| volume.kind == VolumeType::Bind && !volume.read_only;
            // Its folders are mounted read-only, so the way to the host through its processes would look closed.
            if sheet.text("pid") == Some(format!("service:{other}"))
                && config.volumes.iter().any(is_writable)
            {
                let why = format!("the host folders of `{other}` cannot be left writable");
                sheet.refuse("pid", &why, self.at(&["services", name, "pid"]));
            }
            config.import.notes.iter().for_each(|note| sheet.note(format!("{other}: {note}")));
            sheet.import.services.push(Service { name: other, required, condition, config });
        }
        Ok(sheet)
    }

    /// Each service after those that it needs. Compose has already refused any cycle.
    fn gather(&self, name: &str, company: &Company, needs: &mut Needs) {
        for (other, how) in self.service(name)["depends_on"].as_object().into_iter().flatten() {
            if company.without.contains(other) || self.service(other).is_null() {
                continue;
            }
            if !needs.contains_key(other) {
                self.gather(other, company, needs);
            }
            let condition = match how["condition"].as_str() {
                Some("service_healthy") => Condition::Healthy,
                Some("service_completed_successfully") => Condition::Completed,
                _ => Condition::Started,
            };
            let need = needs.entry(other.clone()).or_insert((false, condition));
            *need = (need.0 || how["required"] != false, need.1.max(condition));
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
