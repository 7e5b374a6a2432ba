//! What `docker login` stored for an image's registry.

use std::time::Duration;

use bollard::auth::DockerCredentials;
use docker_credential::{DockerCredential, get_credential_from_reader};
use serde_json::Value;

use crate::backend::engine::endpoint::cli_config;

/// A credential helper may wait for its user to unlock a keyring.
const HELPER_TIMEOUT: Duration = Duration::from_secs(120);

/// The name under which Docker Hub's login is stored.
const DOCKER_HUB: &str = "https://index.docker.io/v1/";

pub fn registry(image: &str) -> &str {
    let Some((first, _)) = image.split_once('/') else { return DOCKER_HUB };
    let is_host = first.contains(['.', ':']) || first == "localhost";
    if is_host && first != "docker.io" { first } else { DOCKER_HUB }
}

pub async fn credentials(image: &str) -> Option<DockerCredentials> {
    let given = std::env::var("DOCKER_AUTH_CONFIG").unwrap_or_default();
    let given = serde_json::from_str(&given).unwrap_or_default();
    let registry = registry(image).to_owned();
    let (sender, answer) = tokio::sync::oneshot::channel();
    // Not `spawn_blocking`: the runtime would wait at exit for a helper that hangs.
    std::thread::spawn(move || {
        let login = stored(given, &registry).or_else(|| stored(cli_config(), &registry));
        let _ = sender.send(login);
    });
    tokio::time::timeout(HELPER_TIMEOUT, answer).await.ok()?.ok()?
}

fn stored(mut config: Value, registry: &str) -> Option<DockerCredentials> {
    // As for the docker CLI, a store hides the passwords that were saved before there was one.
    if config["credsStore"].as_str().is_some_and(|store| !store.is_empty()) {
        config["auths"].take();
    }
    let mut login =
        DockerCredentials { serveraddress: Some(registry.into()), ..Default::default() };
    match get_credential_from_reader(config.to_string().as_bytes(), registry).ok()? {
        DockerCredential::IdentityToken(token) => login.identitytoken = Some(token),
        DockerCredential::UsernamePassword(user, password) => {
            login.username = Some(user);
            login.password = Some(password);
        }
    }
    Some(login)
}

#[test]
fn a_login_is_found_for_its_own_registry_alone() {
    let auths = serde_json::json!({ "auths": {
        "https://one.test/v2/": { "auth": "bWU6YTpi" },
        "https://index.docker.io/v1/": { "auth": "bWU6", "identitytoken": "token" },
    } });
    let login = |image| stored(auths.clone(), registry(image));
    assert_eq!(login("one.test/a").unwrap().password.unwrap(), "a:b");
    assert_eq!(login("library/a").unwrap().identitytoken.unwrap(), "token");
    assert_eq!(login("two.test/a"), None);
}
