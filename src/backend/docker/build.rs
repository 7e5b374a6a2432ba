//! Builds an image with the engine's own command line, which alone knows all that a Dockerfile may
//! say.

use futures_util::StreamExt;

use super::image;
use crate::backend::engine::{Engine, Image};
use crate::backend::process;
use crate::backend::request::SandboxRequest;
use crate::backend::sandbox::{Chunk, Failure};
use crate::load::paths::find_program;
use crate::model::config::{Build, ContainerConfig};
use crate::protocol::checksum;
use crate::text;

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

async fn run(
    build: &Build,
    engine: &Engine,
    request: &SandboxRequest<'_>,
) -> Result<String, Failure> {
    (request.progress)(format!("building {}", build.context));
    let (stage, address) = (&request.resources.stage, &engine.endpoint.address);
    let failed = |error: std::io::Error| format!("cannot build {}: {error}", build.image);
    let scratch = stage.scratch().map_err(failed)?;
    let (id_file, dockerfile) = (scratch.join("id"), scratch.join("Dockerfile"));
    let mut words = match find_program("podman").filter(|_| engine.is_podman) {
        Some(_) => vec!["podman".into(), format!("--url={address}")],
        None if find_program("docker").is_some() => vec!["docker".to_owned()],
        None => {
            let why = "building the image takes the docker command, which is not installed";
            return Err(Failure::Unavailable(why.into()));
        }
    };
    let cli = words[0].clone();
    words.extend(["build".into(), "--force-rm".into(), format!("--tag={}", build.image)]);
    words.push(format!("--iidfile={}", id_file.display()));
    if let Some(inline) = &build.inline {
        std::fs::write(&dockerfile, inline).map_err(failed)?;
        words.push(format!("--file={}", dockerfile.display()));
    }
    words.extend(build.flags.iter().chain([&build.context]).cloned());
    // A name of this project's own, since the dev container CLI tells no id.
    let name = format!("{}-{:.12}", build.image, checksum(format!("{build:?}").as_bytes()));
    if let Some(file) = &build.devcontainer {
        // Neither flag lets it write to the user's folder.
        let is_locked = ["devcontainer-lock.json", ".devcontainer-lock.json"]
            .iter()
            .any(|it| file.with_file_name(it).exists());
        let lock = if is_locked { "--frozen-lockfile" } else { "--no-lockfile" };
        let (file, own) = (file.display().to_string(), scratch.display().to_string());
        let flags = [
            ["--workspace-folder", &build.context],
            ["--config", &file],
            ["--image-name", &name],
            ["--docker-path", &cli],
            ["--user-data-folder", &own],
        ];
        words = ["devcontainer", "build", lock]
            .iter()
            .chain(flags.as_flattened())
            .map(|it| it.to_string())
            .collect();
    }
    let mut command = process::launcher(&stage.probe(), &words);
    // Otherwise the CLI finds the same daemon by itself, with its context's certificates.
    if request.target.config.engine().is_some() || engine.endpoint.socket().is_some() {
        command.env("DOCKER_HOST", address).env_remove("DOCKER_CONTEXT");
    }
    let mut started = process::start(command, request.undo)?;
    let mut printed = Vec::new();
    while let Some(Chunk::Stdout(bytes) | Chunk::Stderr(bytes)) = started.output.next().await {
        printed.extend(bytes);
        printed.drain(..printed.len().saturating_sub(1 << 16));
    }
    if !started.process.wait().await.success() {
        let arguments = build.flags.iter().filter_map(|flag| flag.strip_prefix("--build-arg="));
        // The dev container CLI ends with a long line that gives the command and not the cause.
        let printed =
            printed.split(|byte| *byte == b'\n').filter(|line| !line.starts_with(b"{\"outcome\""));
        let printed = Vec::from_iter(printed).join(&b'\n');
        let said = last_words(&printed, arguments.filter_map(|pair| Some(pair.split_once('=')?.1)));
        return Err(format!("cannot build {}: {said}", build.image).into());
    }
    if build.devcontainer.is_some() {
        return Ok(name);
    }
    Ok(std::fs::read_to_string(id_file).map_err(failed)?.trim().to_owned())
}

/// The end of a program's output, fit for results that get published.
pub fn last_words<'a>(printed: &[u8], secrets: impl IntoIterator<Item = &'a str>) -> String {
    // Hiding values as short as `1` would leave nothing to read.
    let mut secrets: Vec<_> = secrets.into_iter().filter(|secret| secret.len() > 3).collect();
    secrets.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
    let printed = String::from_utf8_lossy(printed).into_owned();
    text::tail(&secrets.iter().fold(printed, |printed, secret| printed.replace(secret, "[hidden]")))
}
