//! Finds, pulls or builds the image of a sandbox.

use std::collections::BTreeMap;
use std::time::Duration;

use bollard::query_parameters::CreateImageOptionsBuilder;
use futures_util::{StreamExt, TryStreamExt};
use indicatif::HumanBytes;

use super::login;
use crate::backend::engine::{Engine, Image, explain, is_not_found};
use crate::backend::sandbox::Failure;
use crate::backend::util::with_tag;
use crate::harness::probe::{self, ARCHITECTURE};

/// A pull may take any time, as long as it keeps moving.
const STALL: Duration = Duration::from_secs(120);

/// With no name, the image holds the probe alone and nothing is pulled.
pub async fn ensure(
    engine: &Engine,
    name: Option<&str>,
    progress: &dyn Fn(String),
) -> Result<Image, Failure> {
    let own = format!("{}:{}", probe::IMAGE_REPOSITORY, probe::image_tag());
    let wanted = name.unwrap_or(&own);
    let fetch = async {
        let found = match engine.client.inspect_image(wanted).await {
            Err(error) if is_not_found(&error) => {
                match name {
                    Some(name) => pull(engine, name, progress).await?,
                    None => import(engine, wanted).await?,
                }
                engine.client.inspect_image(wanted).await
            }
            found => found,
        };
        let found = found
            .map_err(|error| format!("cannot inspect the image {wanted}: {}", explain(error)))?;
        let other = found.architecture.unwrap_or_default();
        if !["", ARCHITECTURE].contains(&other.as_str()) {
            let why =
                format!("the image {wanted} is for {other}, and the probe is for {ARCHITECTURE}");
            return Err(why.into());
        }
        let config = found.config.unwrap_or_default();
        Ok(Image {
            name: wanted.into(),
            user: config.user.filter(|user| !user.is_empty()),
            entrypoint: config.entrypoint.unwrap_or_default(),
            command: config.cmd.unwrap_or_default(),
            environment: config.env.unwrap_or_default(),
            labels: config.labels.unwrap_or_default(),
        })
    };
    engine.images.get(wanted, fetch).await
}

async fn import(engine: &Engine, name: &str) -> Result<(), String> {
    let options = CreateImageOptionsBuilder::new().from_src("-").repo(name).build();
    let archive = bollard::body_full(probe::image_archive());
    let importing = engine.client.create_image(Some(options), Some(archive), None);
    let imported = importing.try_for_each(async |_| Ok(())).await;
    imported.map_err(|error| format!("cannot build the probe's image: {}", explain(error)))
}

async fn pull(engine: &Engine, name: &str, progress: &dyn Fn(String)) -> Result<(), String> {
    progress(format!("pulling {name}"));
    // A pull with no tag would fetch every tag.
    let options = CreateImageOptionsBuilder::new().from_image(&with_tag(name, "latest")).build();
    let login = login::credentials(name).await;
    let mut updates = std::pin::pin!(engine.client.create_image(Some(options), None, login));
    let mut layers = BTreeMap::new();
    let stalled = |_| format!("the pull of {name} stalled");
    while let Some(update) = tokio::time::timeout(STALL, updates.next()).await.map_err(stalled)? {
        let update = update.map_err(|error| format!("cannot pull {name}: {}", explain(error)))?;
        if let (Some("Downloading"), Some(layer), Some(detail)) =
            (update.status.as_deref(), update.id, update.progress_detail)
        {
            let sizes = [detail.current, detail.total];
            layers.insert(layer, sizes.map(|bytes| bytes.unwrap_or_default().unsigned_abs()));
            let sum = |index: usize| HumanBytes(layers.values().map(|sizes| sizes[index]).sum());
            progress(format!("pulling {name}: {} of {}", sum(0), sum(1)));
        }
    }
    Ok(())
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
