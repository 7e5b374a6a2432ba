//! A Compose project: one service to measure, and those that have to run beside it.

mod as_written;
mod build;
mod ledger;
mod neighbours;
mod places;
mod project;
mod resources;
mod service;
#[cfg(test)]
pub(crate) mod tests;
mod tool;

use std::path::PathBuf;

use indexmap::IndexMap;

use super::builder::PostureBuilder;
use crate::load::document::{Entry, Node};
use crate::load::problem::Problem;
use crate::load::written;
use crate::model::config::{Condition, ContainerConfig, Service};
use crate::model::ledger::Untried;
use crate::model::mount::Mount;
pub use project::Project;
pub use tool::{FILES, Request, with_overrides};

/// Changes to the services that start beside the one that is measured.
#[derive(Clone, Default)]
pub struct Companions {
    pub with: Vec<String>,
    pub without: Vec<String>,
    /// Those that the target's rules name. A rule about a service can be tried only if that runs.
    pub hosts: Vec<String>,
}

impl Companions {
    /// With each service of the files that is among the hosts.
    pub fn for_files(&self, files: &[PathBuf]) -> Self {
        let mut all = self.clone();
        if !self.hosts.is_empty() {
            let named = project::services_named(files, &self.hosts);
            all.with.extend(named.into_iter().filter(|name| !self.without.contains(name)));
        }
        all
    }
}

/// What the measured service asks of another.
struct Need {
    /// It fails without it.
    is_required: bool,
    condition: Condition,
}

/// In the order in which they start.
type Needs = IndexMap<String, Need>;

impl Project {
    pub fn builder(
        &self,
        name: &str,
        companions: &Companions,
        ignore: &[String],
    ) -> Result<PostureBuilder, Problem> {
        for extra in &companions.with {
            self.require(extra)?;
        }
        let mut builder = self.single_service(name, ignore)?;
        self.list_services(name, &mut builder);
        self.account_for(&mut builder, name);
        self.account_for_neighbours(&mut builder, name);
        for left_out in &companions.without {
            if self.service(left_out).is_none() {
                let problem = Problem::new(format!("`{name}` does not depend on `{left_out}`"));
                return Err(problem.suggest(left_out, self.services()));
            }
            let note = format!("measured without the service `{left_out}`");
            let origin = &builder.import.defined_at[left_out];
            let untried = Untried::new(format!("the service {left_out}"), note, origin);
            builder.ledger.untried.push(untried.locked_as(written::checksum_of(left_out)));
        }
        for (other, need) in self.needs(name, companions) {
            let beside = self.single_service(&other, ignore)?.finish(&mut builder.problems);
            add_service(&mut builder, other, &need, ContainerConfig::of(&beside));
        }
        Ok(builder)
    }

    fn require(&self, name: &str) -> Result<&Node, Problem> {
        self.service(name).ok_or_else(|| {
            Problem::new(format!("there is no service `{name}`")).suggest(name, self.services())
        })
    }

    /// Those that were not asked for count too, though Compose leaves them out.
    fn list_services(&self, measured: &str, builder: &mut PostureBuilder) {
        let mut places = project::written_services(&self.all_files);
        for name in self.services() {
            let origin = self.service(&name).map_or(&self.model.origin, |it| &it.origin).clone();
            places.entry(name).or_insert(origin);
        }
        builder.import.defined =
            places.keys().map(|name| (name.clone(), name == measured)).collect();
        builder.import.defined_at = places;
    }

    fn needs(&self, name: &str, companions: &Companions) -> Needs {
        let mut needs = Needs::new();
        self.add_dependencies(name, companions, &mut needs);
        let mut proxies = self.proxies_of(name);
        proxies.retain(|proxy| !companions.without.contains(proxy));
        for extra in companions.with.iter().chain(&proxies).filter(|extra| *extra != name) {
            self.add_dependencies(extra, companions, &mut needs);
            let need = Need { is_required: true, condition: Condition::Started };
            needs.entry(extra.clone()).or_insert(need);
        }
        needs.shift_remove(name);
        needs
    }

    /// Each service comes after those that it needs. Compose has already refused any cycle.
    fn add_dependencies(&self, name: &str, companions: &Companions, needs: &mut Needs) {
        let Some(service) = self.service(name) else { return };
        for Entry { key: other, node: how, .. } in service.members_of("depends_on") {
            if companions.without.contains(other) || !self.services().contains(other) {
                continue;
            }
            if !needs.contains_key(other) {
                self.add_dependencies(other, companions, needs);
            }
            let condition = match how.text_of("condition") {
                Some("service_healthy") => Condition::Healthy,
                Some("service_completed_successfully") => Condition::Completed,
                _ => Condition::Started,
            };
            let need = needs.entry(other.clone()).or_insert(Need { is_required: false, condition });
            need.is_required |= how.flag_of("required") != Some(false);
            need.condition = need.condition.max(condition);
        }
    }
}

fn add_service(builder: &mut PostureBuilder, name: String, need: &Need, config: ContainerConfig) {
    // Its folders are mounted read-only, so the way to the host through its processes would look
    // closed.
    if let Some(pid) = builder.posture.get("pid").cloned()
        && pid.value.as_text() == Some(&format!("service:{name}"))
        && config.volumes.iter().any(Mount::is_writable_bind)
    {
        let why = format!("the host folders of `{name}` cannot be left writable");
        builder.refuse("pid", &why, &Node::from_text(&name, &pid.origin));
    }
    let ignored = config.untried.iter().map(|untried| &untried.note);
    for note in config.import.notes.iter().chain(ignored) {
        builder.import.note(format!("{name}: {note}"));
    }
    let service = Service { name, required: need.is_required, condition: need.condition, config };
    builder.import.services.push(service);
}
