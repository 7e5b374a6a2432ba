//! A pod's settings as keys, wherever they are written, and each edit of them in the spelling of
//! the file that it belongs in.

use std::path::{Path, PathBuf};

use serde_json::json;

use super::field::{self, Field, Owner};
use super::spelling;
use crate::causes::format::{Format, TargetFile};
use crate::load::document::Node;
use crate::load::manifest::WrittenPod;
use crate::load::posture;
use crate::load::problem::Problems;
use crate::model::cluster::ClusterView;
use crate::model::config::SandboxKind;
use crate::model::edit::{self, Edit};
use crate::model::exposure::Exposure;
use crate::model::origin::{Form, Origin};
use crate::model::posture::Posture;
use crate::model::project::Project;
use crate::model::results::Row;
use crate::model::target::Target;
use crate::plan;

/// The cluster adds a volume whose name starts so, for the service account's token.
const ADDED_FOR_TOKEN: &str = "kube-api-access-";
/// A target's key adds to what its pod has of these, and takes the place of any other.
const ADDING_UP: [&str; 3] = ["environment", "security_opt", "volumes"];

/// Where a pod's fields are written.
#[derive(Clone, Copy, PartialEq)]
pub enum Home {
    Manifest,
    /// In the `pod_template` of a target file.
    Template,
    /// Nowhere, since keys say it all.
    Keys,
    /// In a manifest that is not at hand.
    Running,
}

pub struct Pod<'a> {
    pub target: &'a Target,
    pub home: Home,
    pub written: WrittenPod,
    /// What its fields say.
    pub of_fields: Posture,
    /// The same, with the target's own keys laid over it.
    pub settings: Posture,
    pub must_write: Vec<PathBuf>,
    pub must_reach: Vec<String>,
    pub exposure: Option<&'a Exposure>,
    pub cluster: Option<&'a ClusterView>,
}

/// One setting that is to blame, and the steps that mend it.
#[derive(Clone)]
pub struct Change {
    /// The key that stands for the setting.
    pub key: &'static str,
    pub cause: String,
    pub origin: Origin,
    pub steps: Vec<Step>,
    pub purpose: Purpose,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    Unmounts,
    RemovesAGrant,
    AddsAGuard,
}

#[derive(Clone, Debug, PartialEq)]
#[allow(clippy::large_enum_variant, reason = "a fix has only a few of them")]
pub enum Step {
    /// In the target file.
    Key(Edit),
    Field(Field),
    /// What has to be done to the cluster or its nodes.
    Elsewhere(String),
}

impl<'a> Pod<'a> {
    /// None for any other kind of sandbox. `row` is what was measured of it.
    pub fn of(target: &'a Target, row: Option<&'a Row>, project: &Project) -> Option<Self> {
        let cluster = row.and_then(|row| row.about.cluster.as_deref());
        let (home, written) = match &target.config.sandbox {
            SandboxKind::Pod(config) => in_files(target, config.pod_template.as_ref())?,
            SandboxKind::RunningPod(_) => (Home::Running, running(cluster?)?),
            _ => return None,
        };
        let mut of_fields = written.as_keys()?;
        if home == Home::Manifest {
            // The target has unset these.
            for key in written.imported()?.keys().filter(|key| !target.posture.has(key.name)) {
                of_fields.remove(key.name);
            }
        }
        let mut settings = of_fields.clone();
        for (key, setting) in target.posture.iter() {
            if ADDING_UP.contains(&key.name) {
                settings.add(key, setting.clone());
            } else {
                settings.set(key, setting.clone());
            }
        }
        let scope = plan::scope(target, &project.settings);
        let folder = target.posture.read::<Option<String>>("working_dir");
        let folder = folder.as_deref().or(written.container().text_of("workingDir"));
        let folder = Path::new(folder.unwrap_or("/"));
        let must_write = scope.words(&target.config.must_write).unwrap_or_default();
        Some(Self {
            must_write: must_write.iter().map(|path| folder.join(path)).collect(),
            must_reach: scope.words(&target.config.must_reach).unwrap_or_default(),
            exposure: row.and_then(|row| row.about.exposure.as_ref()),
            target,
            home,
            written,
            of_fields,
            settings,
            cluster,
        })
    }

    /// Whether the target file has the last word on what the edit changes.
    fn belongs_in_keys(&self, edit: &Edit) -> bool {
        let whole =
            self.settings.get(edit.key.name).filter(|_| !ADDING_UP.contains(&edit.key.name));
        match edit.old(&self.settings).or(whole) {
            Some(old) => old.origin.form != Form::Manifest,
            None => matches!(self.home, Home::Keys | Home::Template),
        }
    }

    /// None if a pod cannot be given it.
    pub fn change(&self, edit: &Edit) -> Option<Change> {
        if self.belongs_in_keys(edit) { self.of_key(edit) } else { self.of_fields(edit) }
    }

    pub fn of_key(&self, edit: &Edit) -> Option<Change> {
        let mut problems = Problems::default();
        posture::check(&edit::vary(self.target, [edit]), &mut problems);
        problems.or(()).ok()?;
        let file = TargetFile::beside(self.target);
        let old = edit.old(&self.target.posture);
        Some(Change {
            key: edit.key.name,
            cause: old.map_or_else(|| lacking(edit.key.name), |_| file.quote(edit)),
            origin: old.map_or(file.home(), |old| &old.origin).clone(),
            steps: vec![Step::Key(edit.clone())],
            purpose: purpose_of(edit),
        })
    }

    pub fn of_fields(&self, edit: &Edit) -> Option<Change> {
        let fields = spelling::fields(edit, &self.written)?;
        let mut change = self.of_field(edit.key.name, fields.first()?.clone());
        if let Some(old) = edit.old(&self.of_fields) {
            change.cause = spelling::quote(edit.key, &old.value);
            change.origin = old.origin.clone();
        }
        change.steps = fields.into_iter().map(Step::Field).collect();
        Some(Change { purpose: purpose_of(edit), ..change })
    }

    /// The cause is taken to be that the field is missing, or that it is there to be removed.
    pub fn of_field(&self, key: &'static str, field: Field) -> Change {
        let first_key = |entries: &serde_json::Value| entries.as_object()?.keys().next().cloned();
        let (cause, purpose) = match &field.operation {
            field::Operation::Set(entries) => {
                (lacking(&first_key(entries).unwrap_or_default()), Purpose::AddsAGuard)
            }
            field::Operation::Add(item) if item.is_string() => {
                let (item, list) = (field::in_flow(item), field.path.join("."));
                (format!("default: there is no `{item}` in `{list}`"), Purpose::AddsAGuard)
            }
            _ => (format!("`{}`", field.path.join(".")), Purpose::RemovesAGrant),
        };
        let origin = field.origin(&self.written);
        Change { key, cause, origin, steps: vec![Step::Field(field)], purpose }
    }

    /// What to do. A step in another file than `from` names its line.
    pub fn words(&self, steps: &[Step], from: &Origin) -> String {
        let mut all = Vec::new();
        let mut container = Some(self.written.container_name());
        for step in steps {
            let (mut words, origin) = match step {
                Step::Key(edit) => {
                    let file = TargetFile::beside(self.target);
                    let old = edit.old(&self.target.posture);
                    (file.fix(edit), old.map_or(file.home(), |old| &old.origin).clone())
                }
                Step::Field(field) => {
                    let name = if field.owner == Owner::Pod { None } else { container.take() };
                    (self.field_words(field, name), field.origin(&self.written))
                }
                Step::Elsewhere(words) => (words.clone(), from.clone()),
            };
            if origin.source.name != from.source.name
                && let Some(line) = line_of(&origin)
            {
                words += &format!(" ({line})");
            }
            all.push(words);
        }
        all.join(", and ")
    }

    fn field_words(&self, field: &Field, container: Option<&str>) -> String {
        let words = field.words(container);
        match self.home {
            Home::Template => format!("in `pod_template`, {words}"),
            Home::Keys => {
                let template = field::applied(&[field], &self.written);
                TargetFile::beside(self.target).fix(&spelling::template_edit(template))
            }
            Home::Manifest | Home::Running => words,
        }
    }

    pub fn removal(&self, key: &'static str, list: &str, item: &Node) -> Change {
        let operation = field::Operation::RemoveItem(item.to_json());
        self.of_field(key, Field::new(Owner::Container, list, operation))
    }
}

/// Standard input has lines too, though it is no file. A running pod has none.
pub fn line_of(origin: &Origin) -> Option<String> {
    match origin.location() {
        Some(location) => Some(format!("{}:{}", location.file, location.line)),
        None if origin.source.text.is_empty() => None,
        None => Some(format!("line {} of {}", origin.line(), origin.source.name)),
    }
}

fn lacking(name: &str) -> String {
    format!("default: there is no `{name}`")
}

fn purpose_of(edit: &Edit) -> Purpose {
    match edit.operation {
        edit::Operation::Remove(_) if edit.mount().is_some() => Purpose::Unmounts,
        edit::Operation::Set(_) | edit::Operation::Add(_) => Purpose::AddsAGuard,
        _ => Purpose::RemovesAGrant,
    }
}

fn in_files(target: &Target, template: Option<&serde_json::Value>) -> Option<(Home, WrittenPod)> {
    let Some((template, origin)) = template.zip(target.posture.origin("pod_template")) else {
        let bare = json!({ "spec": { "containers": [{ "name": "sandbox" }] } });
        let pod = WrittenPod::of(Node::from_json(&bare, &target.origin), "sandbox")?;
        return Some((Home::Keys, pod));
    };
    let container = template["spec"]["containers"][0]["name"].as_str()?;
    if origin.form == Form::Manifest {
        return Some((Home::Manifest, WrittenPod::in_manifest(origin, container)?));
    }
    Some((Home::Template, WrittenPod::of(Node::from_json(template, origin), container)?))
}

/// Without the mount that the cluster has added, which no manifest has.
fn running(cluster: &ClusterView) -> Option<WrittenPod> {
    let mut pod = cluster.pod.clone();
    for container in pod["spec"]["containers"].as_array_mut()? {
        if let Some(mounts) = container.get_mut("volumeMounts").and_then(|it| it.as_array_mut()) {
            mounts.retain(|it| {
                !it["name"].as_str().is_some_and(|it| it.starts_with(ADDED_FOR_TOKEN))
            });
        }
    }
    WrittenPod::of(Node::from_json(&pod, &Origin::named("the running pod")), &cluster.container)
}
