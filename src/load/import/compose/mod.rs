//! A Compose project: one service to measure, and those that have to run beside it.

mod locations;
mod project;
mod resources;
mod service;
mod tool;

use indexmap::IndexMap;

use super::builder::PostureBuilder;
use crate::load::problem::Problem;
use crate::model::config::{Condition, ContainerConfig, Service, Volume, VolumeType};
use crate::model::posture::typed;
pub use project::{Project, services_in};
pub use tool::{FILES, Request, with_overrides};

/// Changes to the services that start beside the one that is measured.
#[derive(Default)]
pub struct Companions {
    pub with: Vec<String>,
    pub without: Vec<String>,
}

/// Whether the measured service fails without it, and what to wait for.
type Needs = IndexMap<String, (bool, Condition)>;

impl Project {
    pub fn builder(
        &self,
        name: &str,
        companions: &Companions,
        ignore: &[String],
    ) -> Result<PostureBuilder, Problem> {
        let known = self.services();
        let mut named = companions.with.iter().map(String::as_str).chain([name]);
        if let Some(missing) = named.find(|name| self.service(name).is_null()) {
            return Err(
                Problem::new(format!("there is no service `{missing}`")).suggest(missing, known)
            );
        }
        let (mut builder, mut needs) = (self.single_service(name, ignore), Needs::new());
        // Compose leaves out the services that were not asked for.
        let all = self.locations.services().chain(&known);
        builder.import.defined = all.map(|one| (one.to_string(), *one == name)).collect();
        self.gather(name, companions, &mut needs);
        let proxies = self.proxies_of(name);
        let proxies = proxies.iter().filter(|proxy| !companions.without.contains(proxy));
        for extra in companions.with.iter().chain(proxies).filter(|extra| *extra != name) {
            self.gather(extra, companions, &mut needs);
            needs.entry(extra.clone()).or_insert((true, Condition::Started));
        }
        needs.shift_remove(name);
        for left_out in &companions.without {
            if self.service(left_out).is_null() {
                return Err(Problem::new(format!("`{name}` does not depend on `{left_out}`"))
                    .suggest(left_out, known));
            }
            builder.note(format!("measured without the service `{left_out}`"));
        }
        for (other, (required, condition)) in needs {
            let beside = self.single_service(&other, ignore);
            let config: ContainerConfig = typed(&beside.finish(&mut builder.problems));
            let is_writable =
                |volume: &Volume| volume.kind == VolumeType::Bind && !volume.read_only;
            // Its folders are mounted read-only, so the way to the host through its processes would
            // look closed.
            if builder.text("pid") == Some(format!("service:{other}"))
                && config.volumes.iter().any(is_writable)
            {
                let why = format!("the host folders of `{other}` cannot be left writable");
                builder.refuse("pid", &why, self.at(&["services", name, "pid"]));
            }
            config.import.notes.iter().for_each(|note| builder.note(format!("{other}: {note}")));
            builder.import.services.push(Service { name: other, required, condition, config });
        }
        Ok(builder)
    }

    /// Each service after those that it needs. Compose has already refused any cycle.
    fn gather(&self, name: &str, companions: &Companions, needs: &mut Needs) {
        for (other, how) in self.service(name)["depends_on"].as_object().into_iter().flatten() {
            if companions.without.contains(other) || !self.services().contains(other) {
                continue;
            }
            if !needs.contains_key(other) {
                self.gather(other, companions, needs);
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
}
