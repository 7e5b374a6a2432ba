//! Containers, networks and volumes of a run's own, which are removed however it ends.

use std::collections::HashMap;
use std::time::Duration;

use bollard::Docker;
use bollard::errors::Error;
use bollard::query_parameters::{RemoveContainerOptionsBuilder, RemoveVolumeOptions};

use crate::backend::engine::{explain, is_not_found};
use crate::backend::undo::Undo;
use crate::backend::util::new_name;
use crate::owner::{OWNER_LABEL, Owner};

const RETRY_PAUSE: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug)]
pub enum Kind {
    Container,
    Network,
    Volume,
}

pub struct Made<T> {
    pub name: String,
    /// What the daemon answered.
    pub answer: T,
}

pub fn labels() -> Option<HashMap<String, String>> {
    Some([(OWNER_LABEL.to_owned(), Owner::this_run().to_string())].into())
}

impl Kind {
    pub fn describe(self, name: &str) -> String {
        match self {
            Self::Container => format!("the container {name}"),
            Self::Network => format!("the network {name}"),
            Self::Volume => format!("the volume {name}"),
        }
    }

    /// Has `make` create one under a new name. Unless it is to be kept, `undo` removes it.
    pub async fn create<T: Clone + 'static>(
        self,
        client: &Docker,
        keep: bool,
        undo: &Undo,
        make: impl AsyncFnOnce(Docker, String) -> Result<T, Error> + 'static,
    ) -> Result<Made<T>, String> {
        let name = new_name();
        log::debug!("creating {}", self.describe(&name));
        let make = {
            let client = client.clone();
            let name = name.clone();
            async move { make(client, name).await.map_err(explain) }
        };
        let unmake = {
            let client = client.clone();
            let name = name.clone();
            async move { if keep { Ok(()) } else { self.remove(&client, &name).await } }
        };
        let answer = undo.guard(format!("remove {}", self.describe(&name)), make, unmake).await?;
        Ok(Made { name, answer })
    }

    /// It has succeeded if the thing was not there.
    pub async fn remove(self, client: &Docker, name: &str) -> Result<(), String> {
        log::debug!("removing {}", self.describe(name));
        // Rootless Podman may fail while it is still taking a container's network down.
        if self.remove_once(client, name).await.is_ok() {
            return Ok(());
        }
        tokio::time::sleep(RETRY_PAUSE).await;
        self.remove_once(client, name).await
    }

    async fn remove_once(self, client: &Docker, name: &str) -> Result<(), String> {
        let with_volumes = RemoveContainerOptionsBuilder::new().force(true).v(true).build();
        let outcome = match self {
            Self::Container => client.remove_container(name, Some(with_volumes)).await,
            Self::Network => client.remove_network(name).await,
            Self::Volume => client.remove_volume(name, None::<RemoveVolumeOptions>).await,
        };
        match outcome {
            Err(error) if !is_not_found(&error) => Err(explain(error)),
            _ => Ok(()),
        }
    }
}
