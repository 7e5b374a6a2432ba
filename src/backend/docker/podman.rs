//! What `podman run` does by itself, and Podman's API for Docker's clients does not.

use bollard::models::ContainerCreateBody;

use super::container::Container;
use crate::backend::engine::{Engine, Image};
use crate::backend::sandbox::Failure;
use crate::backend::undo::Undo;
use crate::model::config::{ContainerConfig, Imported};

/// Compose and the docker CLI go through the API themselves.
fn is_by_its_cli(config: &ContainerConfig, engine: &Engine) -> bool {
    engine.is_podman
        && match config.import.form {
            Some(Imported::DockerRun) => config.engine.is_some(),
            _ => config.networks.is_empty(),
        }
}

/// Where containers.conf names no network, the API takes a bridge, and the rootless CLI takes pasta
/// or slirp4netns. A container that is never started shows which is the case.
pub async fn choose_network(
    config: &mut ContainerConfig,
    image: &Image,
    engine: &Engine,
    undo: &Undo,
) -> Result<(), Failure> {
    let names_none =
        config.networks.is_empty() && config.network.as_deref().is_none_or(|it| it == "default");
    if !(names_none && is_by_its_cli(config, engine) && engine.is_rootless()) {
        return Ok(());
    }
    let ask = async {
        let (image, cmd) = (Some(image.name.clone()), Some(vec!["none".into()]));
        let body = ContainerCreateBody { image, cmd, ..Default::default() };
        let made = Container::create(&engine.client, body, &[], false, undo).await?;
        let mode = made.inspect().await?.host_config.and_then(|it| it.network_mode);
        Ok(mode.filter(|mode| mode == "bridge").map(|_| "private".into()))
    };
    config.network = engine.usual_network.get("", ask).await?;
    Ok(())
}

/// The CLI passes the caller's proxies on.
pub fn add_proxies(config: &mut ContainerConfig, engine: &Engine) {
    if !is_by_its_cli(config, engine) {
        return;
    }
    for kind in ["http", "https", "ftp", "no"] {
        for name in [format!("{}_PROXY", kind.to_uppercase()), format!("{kind}_proxy")] {
            config.environment.entry(name).or_insert(None);
        }
    }
}

/// What the dev container CLI adds when it finds that its engine is Podman.
pub fn as_devcontainer(config: &mut ContainerConfig, engine: &Engine) {
    if !is_by_its_cli(config, engine) {
        return;
    }
    config.security_opt.push("label=disable".into());
    let user = config.user.as_deref().and_then(|user| user.split(':').next());
    if user.is_some_and(|user| !["root", "0"].contains(&user)) {
        config.userns_mode.get_or_insert("keep-id".into());
    }
}
