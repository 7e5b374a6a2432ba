//! Kubernetes manifests, and the checks that only Kubernetes targets need.

mod checks;
mod objects;
mod pod_ledger;
mod settings;
mod shape;
mod workload;
mod written;

use std::path::Path;
use std::sync::Arc;

use super::document::{Node, yaml};
use super::import::request::Part;
use super::problem::Problem;
use super::source;
use crate::model::config::{PLACEHOLDERS, SandboxKind};
use crate::model::ledger::Ledger;
use crate::model::origin::{Form, Origin, Source};
use crate::model::posture::Posture;
use crate::model::target::Target;
pub(super) use checks::check;
use objects::Objects;
pub use objects::{directions, selects};
use pod_ledger::Pod;
pub use pod_ledger::{WRITABLE, misnamed_mount};
pub use settings::backend_alone;
pub use workload::Choice;
use workload::{Container, Workload};
pub use written::{OWN_PROFILE, SHARED_IN_POD, WrittenPod};

/// A part for each container that is chosen. `asked_at` is where the file was named.
pub fn read(
    source: &Arc<Source>,
    choice: &Choice,
    asked_at: &Origin,
) -> Result<Vec<Part>, Problem> {
    let documents = yaml::documents(source)?;
    let objects = Objects::of(&documents);
    let whole = Origin::new(source, 0..0).in_form(Form::Manifest);
    let at = if asked_at.source.path.is_some() { asked_at } else { &whole };
    let mut parts = Vec::new();
    for container in workload::chosen(&objects, choice).map_err(|problem| problem.or_at(at))? {
        let posture = posture(&container, &objects, &whole).map_err(|problem| problem.or_at(at));
        let mut part = Part::of_outcome(&container.name, &container.node.origin, posture);
        if !part.problems.0.is_empty() {
            part.posture = backend_alone(&whole);
        }
        parts.push(part);
    }
    Ok(parts)
}

fn posture(container: &Container, objects: &Objects, whole: &Origin) -> Result<Posture, Problem> {
    let template = container.template().in_form(Form::Manifest);
    let mut posture = settings::posture(&template, whole)?;
    Pod { template: &template, objects, has_keys: true }.account_for(posture.ledger_mut());
    objects.account_for(posture.ledger_mut(), &container.workload, &template);
    Ok(posture)
}

/// None for a file that has no Kubernetes object, which most YAML files show without being parsed.
fn documents_of(file: &Path) -> Option<Vec<Node>> {
    let source = source::read(file).ok().filter(|source| source.text.contains("apiVersion"))?;
    let documents = yaml::documents(&source).ok()?;
    documents.iter().any(|document| document.text_of("apiVersion").is_some()).then_some(documents)
}

pub fn has_objects(file: &Path) -> bool {
    documents_of(file).is_some()
}

/// A patch of Kustomize's, or a template of Helm's, has none.
pub fn has_whole_pod(file: &Path) -> bool {
    let documents = documents_of(file).unwrap_or_default();
    let objects = Objects::of(&documents);
    objects.0.iter().copied().filter_map(Workload::of).any(|workload| workload.is_whole())
}

/// For the `pod_template` of one of our own files.
pub fn account_for_template(ledger: &mut Ledger, template: &Node) {
    Pod { template, objects: &Objects::default(), has_keys: false }.account_for(ledger);
}

/// Manifests are often templates for envsubst or Helm, and no cluster would fill that in.
pub fn check_image(target: &Target) -> Result<(), Problem> {
    if let SandboxKind::Pod(pod) = &target.config.sandbox
        && let Some(image) = &pod.image
        && image.contains(PLACEHOLDERS)
        && let Some(origin) = target.posture.origin("image")
    {
        let problem = Problem::at(origin, format!("`{image}` stands for an image, and is not one"));
        return Err(problem.fix("name the image with --image, or with `image` in the target"));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::load::document::source_of;
    use crate::model::config::PodConfig;

    const MANIFEST: &str = "kind: Service
---
kind: Deployment
metadata: { name: web, namespace: team }
spec:
  template:
    spec:
      hostPID: true
      hostNetwork: false
      serviceAccount: old
      serviceAccountName: new
      containers:
        - name: proxy
          image: one
        - name: app
          image: two
          resources: { limits: { memory: 1Ki } }
          securityContext: { capabilities: { add: [NET_ADMIN] }, runAsUser: 7 }
      initContainers:
        - { name: migrate, image: three }
        - { name: mesh, image: four, restartPolicy: Always }";

    fn import(container: Option<&str>) -> Result<Vec<Part>, Problem> {
        let source = source_of("deploy.yaml", MANIFEST);
        let choice = Choice { name: None, container: container.map(Into::into) };
        read(&source, &choice, &Origin::new(&source, 0..0))
    }

    #[test]
    fn the_chosen_containers_settings_become_keys_with_their_own_lines() {
        let posture = import(Some("app")).unwrap().remove(0).posture;
        let pod = PodConfig::of(&posture);
        assert_eq!(
            [pod.image, pod.pid, pod.network],
            [Some("two".into()), Some("host".into()), None]
        );
        assert_eq!(pod.service_account.as_deref(), Some("new"));
        assert_eq!((pod.mem_limit, pod.cap_add), (1024, vec!["NET_ADMIN".into()]));
        let lines =
            ["namespace", "image", "cap_add"].map(|key| posture.origin(key).unwrap().line());
        assert_eq!(lines, [4, 16, 18]);
        let rest = &pod.pod_template.unwrap()["spec"]["containers"][0];
        assert!(rest["image"].is_null() && rest["securityContext"]["runAsUser"] == 7, "{rest}");
    }

    #[test]
    fn each_container_that_keeps_running_is_a_part() {
        let parts = import(None).unwrap();
        let seen = parts.iter().map(|part| (&*part.name, part.posture.read::<String>("image")));
        let expected = [("web/proxy", "one"), ("web/app", "two"), ("web/mesh", "four")];
        assert_eq!(Vec::from_iter(seen), expected.map(|(name, image)| (name, image.into())));
        let untried = parts[2].posture.ledger.untried.iter().map(|it| it.name.as_str());
        let others = ["the container proxy", "the container app", "the container migrate"];
        assert_eq!(Vec::from_iter(untried), others);
        let typo = import(Some("ap")).err().unwrap();
        assert_eq!(typo.fix.unwrap(), "did you mean `app`?");
    }
}
