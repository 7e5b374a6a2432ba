//! Builds an image with the engine's own command line, which alone knows all that a Dockerfile may
//! say.

use std::io;
use std::path::Path;

use super::{image, printed};
use crate::backend::engine::{Engine, Image};
use crate::backend::process;
use crate::backend::request::{Activity, SandboxRequest};
use crate::backend::sandbox::Failure;
use crate::load::paths::find_program;
use crate::model::config::{Build, ContainerConfig};
use crate::protocol::checksum;

/// In the scratch folder of a build.
const ID_FILE: &str = "id";
const DOCKERFILE: &str = "Dockerfile";

pub async fn image_of(
    config: &ContainerConfig,
    engine: &Engine,
    request: &SandboxRequest<'_>,
) -> Result<Image, Failure> {
    match config.build() {
        Some(build) => built(build, engine, request).await,
        None => image::ensure(engine, config.image.as_deref(), request.progress).await,
    }
}

/// The image goes by its id, since another project may build under the same name meanwhile.
pub async fn built(
    build: &Build,
    engine: &Engine,
    request: &SandboxRequest<'_>,
) -> Result<Image, Failure> {
    let make = async {
        for earlier in &build.after {
            Box::pin(built(earlier, engine, request)).await?;
        }
        let id = run(build, engine, request).await?;
        image::ensure(engine, Some(&id), request.progress).await
    };
    engine.images.get(&format!("{build:?}"), make).await
}

/// Gives the image's id, or a name that is as unique.
async fn run(
    build: &Build,
    engine: &Engine,
    request: &SandboxRequest<'_>,
) -> Result<String, Failure> {
    (request.progress)(Activity::Other(format!("building {}", build.context)));
    let failed = |error: io::Error| format!("cannot build {}: {error}", build.image);
    let scratch = request.resources.stage.scratch().map_err(failed)?;
    let cli = Cli::of(engine)?;
    // The context may be a URL with a token in it.
    log::debug!("building the image {} with {}", build.image, cli.program);

    if let Some(file) = &build.devcontainer {
        // A name of this project's own, since the dev container CLI tells no id.
        let name = format!("{}-{:.12}", build.image, checksum(format!("{build:?}").as_bytes()));
        execute(&devcontainer_line(build, file, &name, &cli, &scratch), build, engine, request)
            .await?;
        return Ok(name);
    }
    if let Some(inline) = &build.inline {
        std::fs::write(scratch.join(DOCKERFILE), inline).map_err(failed)?;
    }
    execute(&build_line(build, &cli, &scratch), build, engine, request).await?;
    let id = std::fs::read_to_string(scratch.join(ID_FILE)).map_err(failed)?;
    Ok(id.trim().to_owned())
}

struct Cli {
    program: &'static str,
    /// Those that come before `build`.
    options: Vec<String>,
}

impl Cli {
    fn of(engine: &Engine) -> Result<Self, Failure> {
        if engine.is_podman && find_program("podman").is_some() {
            let url = format!("--url={}", engine.endpoint.address);
            return Ok(Self { program: "podman", options: vec![url] });
        }
        if find_program("docker").is_some() {
            return Ok(Self { program: "docker", options: Vec::new() });
        }
        let why = "building the image takes the docker command, which is not installed";
        Err(Failure::Unavailable(why.into()))
    }
}

fn build_line(build: &Build, cli: &Cli, scratch: &Path) -> Vec<String> {
    let mut words = vec![cli.program.to_owned()];
    words.extend_from_slice(&cli.options);
    words.extend(["build".into(), "--force-rm".into(), format!("--tag={}", build.image)]);
    words.push(format!("--iidfile={}", scratch.join(ID_FILE).display()));
    if build.inline.is_some() {
        words.push(format!("--file={}", scratch.join(DOCKERFILE).display()));
    }
    words.extend_from_slice(&build.flags);
    words.push(build.context.clone());
    words
}

fn devcontainer_line(
    build: &Build,
    file: &Path,
    name: &str,
    cli: &Cli,
    scratch: &Path,
) -> Vec<String> {
    let lock_files = ["devcontainer-lock.json", ".devcontainer-lock.json"];
    let is_locked = lock_files.iter().any(|lock| file.with_file_name(lock).exists());
    // Neither flag lets it write to the user's folder.
    let lock = if is_locked { "--frozen-lockfile" } else { "--no-lockfile" };
    let mut words = vec!["devcontainer".into(), "build".into(), lock.into()];
    words.extend(["--workspace-folder".into(), build.context.clone()]);
    words.extend(["--config".into(), file.display().to_string()]);
    words.extend(["--image-name".into(), name.into()]);
    words.extend(["--docker-path".into(), cli.program.into()]);
    words.extend(["--user-data-folder".into(), scratch.display().to_string()]);
    words
}

async fn execute(
    words: &[String],
    build: &Build,
    engine: &Engine,
    request: &SandboxRequest<'_>,
) -> Result<(), String> {
    let mut command = process::launcher(&request.resources.stage.probe(), words);
    // Otherwise the CLI finds the same daemon by itself, with its context's certificates.
    if request.target.config.engine().is_some() || engine.endpoint.socket().is_some() {
        command.env("DOCKER_HOST", &engine.endpoint.address).env_remove("DOCKER_CONTEXT");
    }
    let started = process::start(command, request.undo)?;
    let output = printed::end_of(started.output).await;
    if started.process.wait().await.success() {
        return Ok(());
    }
    Err(format!("cannot build {}: {}", build.image, cause_of_failure(build, &output)))
}

/// With the values of the build's arguments hidden.
fn cause_of_failure(build: &Build, output: &[u8]) -> String {
    let mut lines: Vec<_> = output.split(|byte| *byte == b'\n').collect();
    // The dev container CLI ends with a long line that gives the command and not the cause.
    lines.retain(|line| !line.starts_with(b"{\"outcome\""));
    let arguments = build.flags.iter().filter_map(|flag| flag.strip_prefix("--build-arg="));
    let values = arguments.filter_map(|pair| pair.split_once('=')).map(|(_, value)| value);
    printed::last_words(&lines.join(&b'\n'), values)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn build() -> Build {
        Build { flags: vec!["--build-arg=KEY=s3=cr3t".into()], ..Build::named("app", "/project") }
    }

    #[test]
    fn an_inline_dockerfile_is_read_from_the_scratch_folder() {
        let cli = Cli { program: "podman", options: vec!["--url=u".into()] };
        let inline = Build { inline: Some("FROM x".into()), ..build() };
        assert_eq!(
            build_line(&inline, &cli, Path::new("/s")).join(" "),
            "podman --url=u build --force-rm --tag=matrix-build:of-app --iidfile=/s/id \
             --file=/s/Dockerfile --build-arg=KEY=s3=cr3t /project"
        );
    }

    #[test]
    fn the_dev_container_cli_may_neither_make_nor_change_a_lock_file() {
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("devcontainer.json");
        let cli = Cli { program: "docker", options: Vec::new() };
        let line = || devcontainer_line(&build(), &file, "name", &cli, Path::new("/s")).join(" ");
        assert!(line().starts_with("devcontainer build --no-lockfile "));
        std::fs::write(folder.path().join("devcontainer-lock.json"), "").unwrap();
        assert!(line().starts_with("devcontainer build --frozen-lockfile "));
    }

    #[test]
    fn a_failure_shows_its_cause_and_no_argument() {
        let output = b"bad key s3=cr3t\n{\"outcome\":\"error\"}\n";
        assert_eq!(cause_of_failure(&build(), output), "bad key [hidden]");
    }
}
