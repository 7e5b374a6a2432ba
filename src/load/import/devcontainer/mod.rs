//! A devcontainer.json. The probe runs as the tools that attach to the container do.

mod features;
pub mod label;
mod ledger;
mod settings;
#[cfg(test)]
pub(crate) mod tests;

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use serde_json::{Value as Json, json};

use super::builder::{CANNOT_APPLY, PostureBuilder};
use super::{compose, docker_run};
use crate::expand::variables;
use crate::load::document::{Entry, Node, json};
use crate::load::problem::Problem;
use crate::load::source;
use crate::model::config::{Build, Devcontainer, Imported, LIFECYCLE, WrittenMount};
use crate::model::harmless::{self, Format};
use crate::model::keys;
use crate::model::origin::Form;
use crate::model::posture::Posture;
use crate::text;

/// Besides the properties that the key table has.
#[rustfmt::skip]
const APPLIED: &[&str] = &[
    "build", "context", "dockerComposeFile", "dockerFile", "features", "image", "overrideCommand",
    "remoteEnv", "remoteUser", "runArgs", "runServices", "service", "updateRemoteUserUID",
    "workspaceFolder", "workspaceMount",
];
/// `ledger.rs` accounts for them, or for the parts of them that are not harmless.
const NOT_APPLIED: &[&str] =
    &["appPort", "customizations", "hostRequirements", "initializeCommand", "secrets"];

const EDITORS_RELAYS: &str = "VS Code relays the SSH agent, git's credentials and a socket of its own \
    into a container that it opens, which this file does not show and which was not measured";

/// With `lifecycle`, its own commands are run in the container before the probe.
pub fn read(path: &Path, ignore: &[String], lifecycle: bool) -> Result<PostureBuilder, Problem> {
    let mut file = path.to_owned();
    if path.is_dir() {
        let found = super::found::devcontainers(path).into_iter().next();
        file = found.unwrap_or(path.join("devcontainer.json"));
    }
    File::new(json::read_object(&file)?, file).import(ignore, lifecycle)
}

struct File {
    path: PathBuf,
    /// With the variables expanded that are known before there is a container.
    document: Node,
    workspace: PathBuf,
    /// The workspace's path in the container.
    inside: PathBuf,
}

impl File {
    fn new(document: Node, path: PathBuf) -> Self {
        let workspace = workspace_of(&path);
        let mut file = Self { path, document, workspace, inside: "/".into() };
        if !file.uses_compose() {
            let top = file.mounted_folder();
            let below = file.workspace.strip_prefix(top).unwrap_or(&file.workspace);
            file.inside = file.usual_mount_point().join(below).components().collect();
        }
        if let Some(folder) = file.document.get("workspaceFolder") {
            file.inside = file.expanded(&folder.plain()).into();
        }
        file.document.expand(&|text| variables::in_workspace(text, &file.workspace, &file.inside));
        file
    }

    fn expanded(&self, text: &str) -> String {
        variables::in_workspace(text, &self.workspace, &self.inside)
    }

    fn uses_compose(&self) -> bool {
        self.document.get("dockerComposeFile").is_some()
    }

    /// The tools mount the whole repository, so that git works inside.
    fn mounted_folder(&self) -> &Path {
        source::repository_of(&self.workspace).unwrap_or(&self.workspace)
    }

    fn usual_mount_point(&self) -> PathBuf {
        Path::new("/workspaces").join(self.mounted_folder().file_name().unwrap_or_default())
    }

    fn beside(&self, relative: &str) -> PathBuf {
        source::absolute(&self.document.origin.folder().join(relative))
    }

    fn import(&self, ignore: &[String], lifecycle: bool) -> Result<PostureBuilder, Problem> {
        let form = Imported::Devcontainer { file: self.path.clone() };
        let origin = &self.document.origin;
        let mut described = Devcontainer {
            workspace: self.workspace.clone(),
            inside: self.inside.clone(),
            lifecycle,
            ..Devcontainer::default()
        };
        let mut builder;
        if self.uses_compose() {
            builder = self.compose_service(ignore)?;
            builder.origin = origin.clone();
            described.compose = builder.import.form.replace(form);
        } else {
            builder = PostureBuilder::new(form, &self.workspace, origin, ignore);
            self.apply_image(&mut builder)?;
            self.mount_workspace(&mut builder);
        }
        self.check_keys(&mut builder);
        settings::apply(&self.document, self.uses_compose(), &mut builder);
        described.mounts = written_mounts(&builder.posture, &self.document);
        self.apply_run_arguments(&mut builder)?;
        described.metadata = features::apply(self, &mut builder)?;
        described.metadata.push(commands_of(&self.document));
        self.attach(described, &mut builder);
        ledger::account_for(self, &mut builder);
        builder.import.note(EDITORS_RELAYS.into());
        Ok(builder)
    }

    /// The tools skip a misspelt key, so it cannot count as the key that was meant.
    fn check_keys(&self, builder: &mut PostureBuilder) {
        let mut known = [APPLIED, NOT_APPLIED].concat();
        known.extend(harmless::names(Format::Devcontainer).filter(|it| !it.contains(['.', '*'])));
        known.extend(keys::all().filter_map(|key| key.spelling.property));
        for Entry { key, origin, .. } in self.document.members() {
            if !known.contains(&key.as_str()) && !harmless::has(Format::Devcontainer, &[key]) {
                let shown = text::shorten(key, 80);
                let message = format!("unknown key `{shown}`, which dev container tools ignore");
                builder.problems.add(Problem::at(origin, message).suggest(key, &known));
            }
        }
        if let Some(gpu) = self.document.at(&["hostRequirements", "gpu"])
            && gpu.as_flag() != Some(false)
        {
            builder.refuse("hostRequirements.gpu", CANNOT_APPLY, gpu);
        }
    }

    fn compose_service(&self, ignore: &[String]) -> Result<PostureBuilder, Problem> {
        let document = &self.document;
        for key in ["runArgs", "workspaceMount"] {
            if !document.words_of(key).concat().is_empty() {
                let message = format!("`{key}` has no effect beside `dockerComposeFile`");
                let problem = Problem::at(document.origin_of(key), message);
                return Err(problem.fix("move it to the Compose file"));
            }
        }
        let origin = document.origin_of("dockerComposeFile");
        let Some(service) = document.get("service").map(Node::plain) else {
            return Err(Problem::at(origin, "`dockerComposeFile` needs a `service`"));
        };
        let with = document.words_of("runServices");
        let files = document.words_of("dockerComposeFile");
        let request = compose::Request {
            files: files.iter().map(|file| self.beside(file)).collect(),
            services: [std::slice::from_ref(&service), &with].concat(),
            ..compose::Request::default()
        };
        let companions = compose::Companions { with, ..Default::default() };
        let project = compose::Project::resolve(&request).map_err(|it| it.or_at(origin))?;
        project.builder(&service, &companions, ignore).map_err(|it| it.or_at(origin))
    }

    fn apply_image(&self, builder: &mut PostureBuilder) -> Result<(), Problem> {
        let document = &self.document;
        let dockerfile = document.at(&["build", "dockerfile"]).or(document.get("dockerFile"));
        if let Some(dockerfile) = dockerfile {
            let build = self.build(&self.beside(&dockerfile.plain()));
            builder.apply_build(build, document.origin_of("build"), Form::Property("build"));
            return Ok(());
        }
        let Some(image) = document.get("image").filter(|image| !image.plain().is_empty()) else {
            let message =
                "this dev container has no `image`, `build.dockerfile` or `dockerComposeFile`";
            return Err(document.problem(message));
        };
        builder.apply(keys::named("image"), image, Form::Property("image"));
        Ok(())
    }

    fn build(&self, dockerfile: &Path) -> Build {
        let document = &self.document;
        let context = match document.at(&["build", "context"]).or(document.get("context")) {
            Some(folder) => self.beside(&folder.plain()),
            None => dockerfile.with_file_name(""),
        };
        let mut build = Build::named("devcontainer", &context.display().to_string());
        build.flags.push(format!("--file={}", dockerfile.display()));
        let Some(described) = document.get("build") else { return build };
        for pair in described.get("args").map(Node::pairs).unwrap_or_default() {
            build.flags.push(format!("--build-arg={pair}"));
        }
        build.flags.extend(described.text_of("target").map(|stage| format!("--target={stage}")));
        build.flags.extend(described.words_of("options"));
        build
    }

    fn mount_workspace(&self, builder: &mut PostureBuilder) {
        const PROPERTY: &str = "workspaceMount";
        match self.document.get(PROPERTY) {
            Some(mount) if mount.as_text() == Some("") => {}
            Some(mount) => builder.apply_csv_mount(mount, Form::Property(PROPERTY)),
            None => {
                let source = self.mounted_folder();
                let target = self.usual_mount_point();
                let bind = json!({ "type": "bind", "source": source, "target": target });
                let bind = Node::from_json(&bind, &self.document.origin);
                builder.apply_mount(&bind, Form::PropertyDefault(PROPERTY));
            }
        }
    }

    fn apply_run_arguments(&self, builder: &mut PostureBuilder) -> Result<(), Problem> {
        let rest = docker_run::apply_flags(builder, self.document.items_of("runArgs"))?;
        let Some(stray) = rest.first() else { return Ok(()) };
        let problem = stray.problem(format!("`{}` in `runArgs` is not a flag", stray.plain()));
        Err(problem.fix("give each flag and each value a string of its own"))
    }

    /// The user, folder and variables of a terminal in the container.
    fn attach(&self, mut described: Devcontainer, builder: &mut PostureBuilder) {
        let document = &self.document;
        if let Some(mut remote) = document.get("remoteEnv").cloned() {
            remote.expand(&|text| self.with_container_variables(text));
            settings::apply_remote_variables(&remote, builder);
        }
        let folder = self.inside.display().to_string();
        let origin = document.origin_of("workspaceFolder");
        builder.apply_text("working_dir", folder, origin, Form::Property("workspaceFolder"));

        described.names_container_user = document.get("containerUser").is_some();
        described.container_user = builder.text("user").map(String::from);
        described.overrides_command =
            document.flag_of("overrideCommand").unwrap_or(!self.uses_compose());
        if document.flag_of("updateRemoteUserUID") != Some(false)
            && let Ok(workspace) = self.workspace.metadata()
            && workspace.uid() != 0
        {
            described.owner = Some((workspace.uid(), workspace.gid()));
        }
        if let Some(user) = document.get("remoteUser") {
            described.names_remote_user = true;
            builder.apply(keys::named("user"), user, Form::Property("remoteUser"));
        }
        builder.import.devcontainer = Some(described);
    }

    /// Those that the file does not set are left for when the image is known.
    fn with_container_variables(&self, text: &str) -> String {
        variables::devcontainer(text, |kind, name| match kind {
            "containerEnv" => Some(Some(self.document.at(&[kind, name])?.plain())),
            _ => None,
        })
    }
}

/// The folder that holds `.devcontainer`, or else the file.
pub(super) fn workspace_of(file: &Path) -> PathBuf {
    let mut near = file.ancestors().skip(1).take(2);
    let settings = near.find(|folder| folder.ends_with(".devcontainer"));
    settings.unwrap_or(file).parent().unwrap_or(file).into()
}

/// The lifecycle commands of a file, a Feature or an entry of a label.
fn commands_of(document: &Node) -> Json {
    let command = |key: &str| document.get(key).map(Node::to_json).unwrap_or_default();
    LIFECYCLE.iter().map(|key| (*key, command(key))).collect()
}

fn written_mounts(posture: &Posture, document: &Node) -> Vec<WrittenMount> {
    let mut written = Vec::new();
    for item in posture.items("volumes") {
        let Some(mount) = item.value.as_mount() else { continue };
        let (property, offset) = match item.origin.form {
            Form::Property(name) => (name, Some(document.origin_of(name).span.start)),
            Form::PropertyDefault(name) => (name, None),
            _ => continue,
        };
        let target = mount.target.clone().into();
        written.push(WrittenMount { target, property: property.into(), offset });
    }
    written
}
