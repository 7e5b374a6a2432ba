//! Kubernetes manifests, and the checks that only Kubernetes targets need.

mod checks;
mod settings;
mod workload;

use super::document::yaml;
use super::document::{Node, read_table};
use super::problem::{Problem, Problems};
use super::{paths, source};
use crate::model::config::SandboxKind;
use crate::model::target::{Posture, Target};
pub use checks::check;

/// `from = { manifest = FILE, name = WORKLOAD, container = CONTAINER }`.
pub fn read(from: &Node, problems: &mut Problems) -> Posture {
    problems.take(posture(from)).unwrap_or_else(|| settings::backend_alone(&from.origin))
}

fn posture(from: &Node) -> Result<Posture, Problem> {
    let (file, name, container) = read_table(from, |fields| {
        let (name, container) =
            (fields.get("name", Node::text), fields.get("container", Node::text));
        Some((fields.require("manifest", "\"deploy.yaml\"", Node::text)?, name, container))
    })?;
    let path = paths::resolve(&paths::variables(&file, &from.origin)?, &from.origin);
    let source = source::read(path.as_ref()).map_err(|problem| from.problem(problem.message))?;
    let documents = yaml::documents(&source)?;
    let template = workload::template(&documents, name.as_deref(), container.as_deref(), from)?;
    settings::posture(template, &source)
}

/// Manifests are often templates for envsubst or Helm, and no cluster would fill that in.
pub fn check_image(target: &Target) -> Result<(), Problem> {
    let (SandboxKind::Pod(pod), Some(setting)) =
        (&target.config.sandbox, target.posture.get("image"))
    else {
        return Ok(());
    };
    let Some(image) = pod.image.as_ref().filter(|name| name.contains(['$', '{', '<'])) else {
        return Ok(());
    };
    let problem =
        Problem::at(&setting.origin, format!("`{image}` stands for an image, and is not one"));
    Err(problem.fix("name the image with --image, or with `image` in the target"))
}
