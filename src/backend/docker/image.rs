//! Finds, pulls or builds the image of a sandbox.

use std::collections::BTreeMap;
use std::time::Duration;

use bollard::models::ProgressDetail;
use bollard::query_parameters::CreateImageOptionsBuilder;
use futures_util::{StreamExt, TryStreamExt};
use indicatif::HumanBytes;

use super::login;
use crate::backend::engine::{Engine, Image, explain, is_not_found};
use crate::backend::request::Activity;
use crate::backend::sandbox::Failure;
use crate::backend::util::with_tag;
use crate::harness::probe::{self, ARCHITECTURE};

/// A pull may take any time, as long as it keeps moving.
const STALL: Duration = Duration::from_secs(120);

/// With no name, the image holds the probe alone and nothing is pulled.
pub async fn ensure(
    engine: &Engine,
    name: Option<&str>,
    progress: &dyn Fn(Activity),
) -> Result<Image, Failure> {
    if let Some(name) = name {
        return engine.images.get(name, fetch(engine, name, Source::Registry, progress)).await;
    }
    let own = format!("{}:{}", probe::IMAGE_REPOSITORY, probe::image_tag());
    engine.images.get(&own, fetch(engine, &own, Source::Probe, progress)).await
}

/// Where an image comes from if the engine lacks it.
enum Source {
    Registry,
    Probe,
}

async fn fetch(
    engine: &Engine,
    name: &str,
    source: Source,
    progress: &dyn Fn(Activity),
) -> Result<Image, Failure> {
    let mut found = engine.client.inspect_image(name).await;
    if found.as_ref().is_err_and(is_not_found) {
        match source {
            Source::Registry => pull(engine, name, progress).await?,
            Source::Probe => import(engine, name).await?,
        }
        found = engine.client.inspect_image(name).await;
    }
    let found =
        found.map_err(|error| format!("cannot inspect the image {name}: {}", explain(error)))?;
    let built_for = found.architecture.unwrap_or_default();
    if !built_for.is_empty() && built_for != ARCHITECTURE {
        let why =
            format!("the image {name} is for {built_for}, and the probe is for {ARCHITECTURE}");
        return Err(why.into());
    }
    let config = found.config.unwrap_or_default();
    Ok(Image {
        name: name.into(),
        user: config.user.filter(|user| !user.is_empty()),
        entrypoint: config.entrypoint.unwrap_or_default(),
        command: config.cmd.unwrap_or_default(),
        environment: config.env.unwrap_or_default(),
        labels: config.labels.unwrap_or_default(),
    })
}

async fn import(engine: &Engine, name: &str) -> Result<(), String> {
    log::debug!("importing the image {name}");
    let options = CreateImageOptionsBuilder::new().from_src("-").repo(name).build();
    let archive = bollard::body_full(probe::image_archive());
    let importing = engine.client.create_image(Some(options), Some(archive), None);
    let imported = importing.try_for_each(async |_| Ok(())).await;
    imported.map_err(|error| format!("cannot build the probe's image: {}", explain(error)))
}

async fn pull(engine: &Engine, name: &str, progress: &dyn Fn(Activity)) -> Result<(), String> {
    log::debug!("pulling the image {name}");
    progress(Activity::Pull(name.into()));
    // A pull with no tag would fetch every tag.
    let options = CreateImageOptionsBuilder::new().from_image(&with_tag(name, "latest")).build();
    let login = login::credentials(name).await;
    let mut updates = std::pin::pin!(engine.client.create_image(Some(options), None, login));
    let mut layers = BTreeMap::new();
    let stalled = |_| format!("the pull of {name} stalled");
    while let Some(update) = tokio::time::timeout(STALL, updates.next()).await.map_err(stalled)? {
        let update = update.map_err(|error| format!("cannot pull {name}: {}", explain(error)))?;
        if update.status.as_deref() == Some("Downloading")
            && let Some(layer) = update.id
            && let Some(detail) = update.progress_detail
        {
            layers.insert(layer, detail);
            progress(Activity::Other(format!("pulling {name}: {}", downloaded(&layers))));
        }
    }
    Ok(())
}

fn downloaded(layers: &BTreeMap<String, ProgressDetail>) -> String {
    let done = layers.values().filter_map(|layer| layer.current).map(i64::unsigned_abs).sum();
    let total = layers.values().filter_map(|layer| layer.total).map(i64::unsigned_abs).sum();
    format!("{} of {}", HumanBytes(done), HumanBytes(total))
}

#[cfg(test)]
mod tests {
    use super::login::registry;
    use super::*;

    #[test]
    fn a_port_is_not_a_tag() {
        assert_eq!(
            ["a", "host:5000/a", "a:1", "a@sha256:0"].map(|name| with_tag(name, "latest")),
            ["a:latest", "host:5000/a:latest", "a:1", "a@sha256:0"]
        );
        assert_eq!(registry("host:5000/a"), "host:5000");
        assert_eq!(registry("library/a"), registry("a"));
    }
}
