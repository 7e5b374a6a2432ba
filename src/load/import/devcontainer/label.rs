//! The settings that an image carries for dev container tools. They can be read only once the
//! engine has the image.

use serde_json::Value as Json;

use super::{commands_of, settings};
use crate::expand::variables;
use crate::load::document::Node;
use crate::load::import::builder::PostureBuilder;
use crate::load::problem::Problems;
use crate::model::config::Devcontainer;
use crate::model::keys;
use crate::model::origin::{Form, Origin};
use crate::model::posture::Posture;

pub const NAME: &str = "devcontainer.metadata";

/// One entry for each Feature and file that went into the image. A later one wins.
pub struct Label {
    entries: Vec<Node>,
}

impl Label {
    pub fn parse(text: Option<&str>) -> Result<Self, String> {
        let json = text.map_or(Ok(Json::Null), serde_json::from_str);
        let json = json.map_err(|why| format!("the image's label {NAME} cannot be read: {why}"))?;
        let whole = Node::from_json(&json, &Origin::named(format!("the image's label {NAME}")));
        Ok(Self { entries: whole.items().to_vec() })
    }

    pub fn names_feature(&self, id: &str) -> bool {
        self.entries.iter().any(|entry| entry.text_of("id") == Some(id))
    }

    pub fn container_user(&self) -> Option<String> {
        self.last("containerUser").map(Node::plain)
    }

    /// Those of its Features, as scripts.
    pub fn entrypoints(&self) -> Vec<&str> {
        self.entries.iter().filter_map(|entry| entry.text_of("entrypoint")).collect()
    }

    pub fn lifecycle_commands(&self) -> Vec<Json> {
        self.entries.iter().map(commands_of).collect()
    }

    fn last(&self, property: &str) -> Option<&Node> {
        self.entries.iter().rev().find_map(|entry| entry.get(property))
    }

    /// The posture of a dev container, with these settings merged in.
    pub fn under(&self, posture: &Posture, described: &Devcontainer) -> Result<Posture, String> {
        let Some(import) = &posture.import else { return Ok(posture.clone()) };
        let mut builder =
            PostureBuilder::resume(posture.clone(), (*import.value).clone(), &import.origin);
        let keeps_usual_user = !described.names_remote_user
            && builder.text("user") == described.container_user.as_deref();
        for entry in self.entries.iter().rev() {
            let entry = with_known_mounts(entry, described)?;
            settings::add_layer(&entry, described.compose.is_some(), &mut builder);
            note_grants(&entry, &mut builder);
        }
        if keeps_usual_user && let Some(user) = self.last("remoteUser") {
            builder.apply(keys::named("user"), user, Form::Property("remoteUser"));
        }
        let mut problems = Problems::default();
        let merged = builder.finish(&mut problems);
        let Some(problem) = problems.0.into_iter().next() else { return Ok(merged) };
        let fix = problem.fix.map(|fix| format!("; {fix}")).unwrap_or_default();
        Err(format!("in the image's label {NAME}, {}{fix}", problem.message))
    }
}

/// Only the mounts get the host's variables. An image must not choose which of them the probe's
/// container is given.
fn with_known_mounts(entry: &Node, described: &Devcontainer) -> Result<Node, String> {
    let mut entry = entry.clone();
    let Some(mounts) = entry.get_mut("mounts") else { return Ok(entry) };
    mounts.expand(&|text| variables::in_workspace(text, &described.workspace, &described.inside));
    if let Some(unknown) = mounts.items().iter().find(|mount| mount.plain().contains("${")) {
        let mount = unknown.as_written();
        return Err(format!(
            "the image's label {NAME} has the mount {mount}, which matrix cannot apply"
        ));
    }
    Ok(entry)
}

fn note_grants(entry: &Node, builder: &mut PostureBuilder) {
    let mut added = vec!["privileged", "capAdd", "securityOpt", "mounts"];
    added.retain(|property| entry.get(property).is_some_and(|it| it.as_flag() != Some(false)));
    if !added.is_empty() {
        builder.import.note(format!("the image's label {NAME} adds {}", added.join(", ")));
    }
}
