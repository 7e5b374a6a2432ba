//! A devcontainer.json. The probe runs as the tools that attach to the container do.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use serde_json::{Value as Json, json};

use super::builder::PostureBuilder;
use super::document::Document;
use super::json::{fields, list, map_texts, pairs, plain, words};
use super::{compose, docker_run, mount};
use crate::expand::variables;
use crate::load::paths::find_program;
use crate::load::problem::Problem;
use crate::load::source::repository_of;
use crate::model::config::{Build, Devcontainer, Imported, LIFECYCLE, WrittenMount};
use crate::model::origin::Origin;
use crate::text;

#[rustfmt::skip]
const APPLIED: &[&str] = &[
    "build", "capAdd", "containerEnv", "containerUser", "context", "dockerComposeFile",
    "dockerFile", "features", "image", "init", "mounts", "overrideCommand", "privileged",
    "remoteEnv", "remoteUser", "runArgs", "runServices", "securityOpt", "service",
    "updateRemoteUserUID", "workspaceFolder", "workspaceMount",
];
/// They set up the editor, or let traffic in.
#[rustfmt::skip]
const IRRELEVANT: &[&str] = &[
    "$schema", "appPort", "customizations", "extensions", "forwardPorts", "hostRequirements",
    "name", "otherPortsAttributes", "overrideFeatureInstallOrder",
    "portsAttributes", "secrets", "settings", "shutdownAction", "userEnvProbe", "waitFor",
];

/// With `lifecycle`, its own commands are run in the container before the probe.
pub fn read(path: &Path, ignore: &[String], lifecycle: bool) -> Result<PostureBuilder, Problem> {
    let file = if path.is_dir() {
        let found = super::found::devcontainers(path).into_iter().next();
        found.unwrap_or(path.join("devcontainer.json"))
    } else {
        path.into()
    };
    let (mut document, workspace) = (Document::read(&file)?, workspace_of(&file));
    let uses_compose = document.text("dockerComposeFile").is_some();
    // The tools mount the whole repository, so that git works inside.
    let mounted = repository_of(&workspace).unwrap_or(&workspace);
    let mounted_at = Path::new("/workspaces").join(mounted.file_name().unwrap_or_default());
    let usual: PathBuf = if uses_compose {
        "/".into()
    } else {
        let below = workspace.strip_prefix(mounted).unwrap_or(&workspace);
        mounted_at.join(below).components().collect()
    };
    let inside = document.text("workspaceFolder").map_or(usual.clone(), |folder| {
        variables::in_workspace(&folder, &workspace, &usual).into()
    });
    document.values =
        map_texts(&document.values, &|text| variables::in_workspace(text, &workspace, &inside));

    let form = Imported::Devcontainer { file: file.clone() };
    let mut builder = if uses_compose {
        from_compose(&document, ignore)?
    } else {
        PostureBuilder::new(form.clone(), &workspace, &document.origin, ignore)
    };
    let compose = builder.import.form.replace(form).filter(|_| uses_compose);
    builder.origin = document.origin.clone();
    let mut mounts = written_mounts(&document);
    check_keys(&document, &mut builder);
    if !uses_compose {
        image(&document, &mut builder)?;
        match document.text("workspaceMount") {
            Some(mount) if mount.is_empty() => {}
            Some(mount) => {
                docker_run::apply_mount(&mut builder, &mount, document.at("workspaceMount"))
            }
            None => {
                let bind = json!({ "type": "bind", "source": mounted, "target": mounted_at });
                builder.apply("volumes", "", &bind, &document.origin);
                let property = "workspaceMount".into();
                mounts.insert(0, WrittenMount { target: mounted_at, property, offset: None });
            }
        }
    }
    apply_shared(&document, uses_compose, &mut builder);
    let (arguments, at) = (words(&document.values["runArgs"]), document.at("runArgs"));
    if let Some(stray) = docker_run::apply(&mut builder, &arguments, at)?.first() {
        let problem = Problem::at(at, format!("`{stray}` in `runArgs` is not a flag"));
        return Err(problem.fix("give each flag and each value a string of its own"));
    }
    let mut metadata = features(&document, &workspace, &inside, &mut builder)?;
    let commands = LIFECYCLE.iter().map(|key| (*key, document.values[key].clone()));
    metadata.push(commands.collect());
    let described = Devcontainer {
        workspace,
        inside,
        lifecycle,
        metadata,
        compose,
        mounts,
        ..Devcontainer::default()
    };
    attach(&document, described, &mut builder);
    Ok(builder)
}

/// The folder that holds `.devcontainer`, or else the file.
fn workspace_of(file: &Path) -> PathBuf {
    let settings =
        file.ancestors().skip(1).take(2).find(|folder| folder.ends_with(".devcontainer"));
    settings.unwrap_or(file).parent().unwrap_or(file).into()
}

/// The tools skip a misspelt key, so it cannot count as the key that was meant.
fn check_keys(document: &Document, builder: &mut PostureBuilder) {
    let known = || APPLIED.iter().chain(IRRELEVANT).chain(LIFECYCLE).chain(&["initializeCommand"]);
    for (key, origin) in document.places.iter().filter(|(key, _)| !key.contains('\n')) {
        if key == "initializeCommand" {
            builder.note(format!("`{key}` was not run, since it would run on the host"));
        } else if !known().any(|known| known == key) && !key.starts_with(['/', '_']) {
            let shown = text::shorten(key, 80);
            let message = format!("unknown key `{shown}`, which dev container tools ignore");
            builder.problems.add(Problem::at(origin, message).suggest(key, known()));
        }
    }
    let gpu = &document.values["hostRequirements"]["gpu"];
    if !gpu.is_null() && gpu != false {
        let at = document.at("hostRequirements");
        builder.refuse("hostRequirements.gpu", "matrix cannot apply it", at);
    }
}

fn from_compose(document: &Document, ignore: &[String]) -> Result<PostureBuilder, Problem> {
    let names = |key: &str| words(&document.values[key]);
    if let Some(key) =
        ["runArgs", "workspaceMount"].into_iter().find(|key| !names(key).concat().is_empty())
    {
        let message = format!("`{key}` has no effect beside `dockerComposeFile`");
        return Err(Problem::at(document.at(key), message).fix("move it to the Compose file"));
    }
    let at = document.at("dockerComposeFile");
    let service = document
        .text("service")
        .ok_or_else(|| Problem::at(at, "`dockerComposeFile` needs a `service`"))?;
    let companions = compose::Companions { with: names("runServices"), without: Vec::new() };
    let request = compose::Request {
        files: names("dockerComposeFile").iter().map(|file| document.beside(file)).collect(),
        services: [std::slice::from_ref(&service), &companions.with].concat(),
        ..compose::Request::default()
    };
    let builder = compose::Project::resolve(&request)
        .and_then(|project| project.builder(&service, &companions, ignore));
    builder.map_err(|problem| Problem { origin: problem.origin.or(Some(at.clone())), ..problem })
}

fn image(document: &Document, builder: &mut PostureBuilder) -> Result<(), Problem> {
    let described = &document.values["build"];
    let given = |key: &str, older: &str| {
        described[key].as_str().map(str::to_owned).or(document.text(older))
    };
    let Some(dockerfile) = given("dockerfile", "dockerFile") else {
        let image = document.text("image").filter(|image| !image.is_empty()).ok_or_else(|| {
            Problem::at(
                &document.origin,
                "this dev container has no `image`, `build.dockerfile` or `dockerComposeFile`",
            )
        })?;
        builder.apply("image", "image", &json!(image), document.at("image"));
        return Ok(());
    };
    let dockerfile = document.beside(&dockerfile);
    let context = given("context", "context")
        .map_or(dockerfile.with_file_name(""), |folder| document.beside(&folder));
    let mut build = Build::named("devcontainer", &context.display().to_string());
    build.flags.push(format!("--file={}", dockerfile.display()));
    build.flags.extend(pairs(&described["args"]).iter().map(|pair| format!("--build-arg={pair}")));
    build.flags.extend(described["target"].as_str().map(|stage| format!("--target={stage}")));
    build.flags.extend(list(&described["options"]).iter().map(plain));
    builder.apply("image", "build", &json!(build.image), document.at("build"));
    builder.import.build = Some(build);
    Ok(())
}

/// The properties that a Feature may have too.
fn apply_shared(document: &Document, uses_compose: bool, builder: &mut PostureBuilder) {
    for (key, value) in fields(&document.values).filter(|(_, value)| !value.is_null()) {
        let at = document.at(key);
        match key {
            // False does not take back what a Feature or the Compose file asks for.
            "init" | "privileged" if value == false => {}
            "init" | "privileged" => builder.apply(key, key, value, at),
            "capAdd" => builder.apply("cap_add", key, value, at),
            "securityOpt" => builder.apply("security_opt", key, value, at),
            "containerEnv" => builder.apply("environment", key, value, at),
            "containerUser" => builder.apply("user", key, value, at),
            "mounts" => list(value).iter().for_each(|mount| match mount.as_str() {
                _ if uses_compose => apply_through_compose(&as_volume(mount), at, builder),
                Some(text) => docker_run::apply_mount(builder, text, at),
                // The tools pass on these three fields alone, so no other may tighten the mount
                // here.
                None => {
                    let passed =
                        ["type", "source", "target"].map(|name| (name, mount[name].clone()));
                    builder.apply("volumes", key, &passed.into_iter().collect(), at)
                }
            }),
            _ => {}
        }
    }
}

fn as_volume(mount: &Json) -> Json {
    mount.as_str().map_or_else(|| mount.clone(), |text| mount::parse(text).0)
}

/// The tools hand Compose `SOURCE:TARGET`, and drop every other field.
fn apply_through_compose(volume: &Json, at: &Origin, builder: &mut PostureBuilder) {
    let ends = Vec::from_iter(["source", "target"].iter().filter_map(|key| volume[key].as_str()));
    builder.apply("volumes", "mounts", &json!(ends.join(":")), at);
    if !volume["read_only"].is_null() {
        builder.note(format!(
            "`readonly` in `mounts` has no effect beside `dockerComposeFile`, so {} is writable",
            plain(&volume["target"])
        ));
    }
}

fn written_mounts(document: &Document) -> Vec<WrittenMount> {
    let of = |property: &'static str| {
        list(&document.values[property]).iter().map(move |mount| WrittenMount {
            target: plain(&as_volume(mount)["target"]).into(),
            property: property.into(),
            offset: Some(document.at(property).span.start),
        })
    };
    of("workspaceMount").chain(of("mounts")).collect()
}

/// A Feature can ask for privileges and mounts. The dev container CLI records them all in the image
/// that it builds. Without that, only a local one can be read, and this gives its settings.
fn features(
    document: &Document,
    workspace: &Path,
    inside: &Path,
    builder: &mut PostureBuilder,
) -> Result<Vec<Json>, Problem> {
    let (at, mut unread, mut local) = (document.at("features"), Vec::new(), Vec::new());
    let is_wanted =
        fields(&document.values["features"]).next().is_some() && !builder.ignores("features");
    if is_wanted && find_program("devcontainer").is_some() {
        let mut build = Build::named("devcontainer", &workspace.display().to_string());
        build.devcontainer = document.origin.source.path.clone();
        builder.apply("image", "features", &json!(build.image), at);
        builder.import.build = Some(build);
        // Should another image be named after all, its label has to show them.
        builder.import.unread_features =
            fields(&document.values["features"]).map(|it| it.0.into()).collect();
        builder.leave_out("features");
        return Ok(local);
    }
    for (name, _) in fields(&document.values["features"]) {
        if !name.starts_with('.') {
            unread.push(name.to_owned());
            continue;
        }
        let mut feature = Document::read(&document.beside(name).join("devcontainer-feature.json"))?;
        feature.values =
            map_texts(&feature.values, &|text| variables::in_workspace(text, workspace, inside));
        // Its variables go into the image as `ENV` lines, which may name the image's own.
        if let Some(variables) = feature.values.get_mut("containerEnv") {
            *variables = map_texts(variables, &|text| text.replace("${", "${containerEnv:"));
        }
        apply_shared(&feature, document.text("dockerComposeFile").is_some(), builder);
        unread.extend(fields(&feature.values["dependsOn"]).map(|(name, _)| name.to_owned()));
        builder.note(format!("the Feature {name} has its settings applied, and was not installed"));
        if !feature.values["entrypoint"].is_null() {
            builder.leave_out("features");
            builder.import.unread_features.push(name.into());
        }
        local.push(LIFECYCLE.iter().map(|key| (*key, feature.values[key].clone())).collect());
    }
    if !unread.is_empty() {
        let why = format!(
            "matrix cannot read what {} asks for. \
             The dev container CLI can: npm install -g @devcontainers/cli",
            unread.join(", ")
        );
        builder.refuse("features", &why, at);
        builder.import.unread_features.extend(unread);
    }
    Ok(local)
}

/// The user, folder and variables of a terminal in the container.
fn attach(document: &Document, described: Devcontainer, builder: &mut PostureBuilder) {
    let own = &document.values["containerEnv"];
    let remote = map_texts(&document.values["remoteEnv"], &|text| {
        variables::devcontainer(text, |name, variable| {
            own.get(variable).filter(|_| name == "containerEnv").map(|value| Some(plain(value)))
        })
    });
    let set: Json = fields(&remote)
        .filter(|(_, value)| !value.is_null())
        .map(|(name, value)| (name, value.clone()))
        .collect();
    if fields(&set).next().is_some() {
        builder.apply("environment", "remoteEnv", &set, document.at("remoteEnv"));
    }
    builder.apply(
        "working_dir",
        "workspaceFolder",
        &json!(described.inside),
        document.at("workspaceFolder"),
    );
    let remote_user = document.text("remoteUser");
    let owner = described.workspace.metadata().ok().map(|found| (found.uid(), found.gid()));
    builder.import.devcontainer = Some(Devcontainer {
        container_user: builder.text("user"),
        names_remote_user: remote_user.is_some(),
        overrides_command: document.values["overrideCommand"]
            .as_bool()
            .unwrap_or(described.compose.is_none()),
        owner: owner
            .filter(|(user, _)| *user != 0 && document.values["updateRemoteUserUID"] != false),
        ..described
    });
    if let Some(user) = remote_user {
        builder.apply("user", "remoteUser", &json!(user), document.at("remoteUser"));
    }
}
