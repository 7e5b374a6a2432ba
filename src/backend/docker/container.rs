//! One container's life: create, connect, attach, start, remove.

use std::pin::Pin;

use bollard::Docker;
use bollard::container::LogOutput;
use bollard::errors::Error;
use bollard::models::NetworkConnectRequest;
use bollard::query_parameters::{
    AttachContainerOptionsBuilder, CreateContainerOptionsBuilder, RemoveContainerOptionsBuilder,
    UploadToContainerOptionsBuilder,
};
use bytes::Bytes;
use futures_util::{Stream, StreamExt};
use serde_json::Value;
use tokio::io::AsyncWrite;

use super::engine::{explain, unless_gone};
use super::network::Attachment;
use super::request;
use crate::backend::undo::Undo;
use crate::backend::{Chunk, Output, new_name};

#[derive(Clone)]
pub struct Container {
    pub client: Docker,
    pub name: String,
    /// What the daemon said it would not apply.
    pub warnings: Vec<String>,
}

pub async fn remove(client: &Docker, name: &str) -> Result<(), String> {
    let options = RemoveContainerOptionsBuilder::new().force(true).v(true).build();
    unless_gone(client.remove_container(name, Some(options)).await)
}

pub fn output(stream: impl Stream<Item = Result<LogOutput, Error>> + 'static) -> Output {
    let chunk = |message| match message {
        Ok(LogOutput::StdErr { message }) => Chunk::Stderr(message),
        Ok(other) => Chunk::Stdout(other.into_bytes()),
        Err(error) => Chunk::Stderr(explain(error).into()),
    };
    // A broken connection may repeat its error without end.
    let mut broken = false;
    stream
        .take_while(move |message| {
            std::future::ready(!std::mem::replace(&mut broken, message.is_err()))
        })
        .map(chunk)
        .boxed_local()
}

impl Container {
    pub async fn create(
        client: &Docker,
        mut body: Value,
        networks: &[Attachment],
        keep: bool,
        undo: &Undo,
    ) -> Result<Self, String> {
        let name = new_name();
        // An older daemon takes one network on creation, and the others afterwards.
        if let Some(first) = networks.first() {
            body["HostConfig"]["NetworkMode"] = first.network.as_str().into();
            body["NetworkingConfig"]["EndpointsConfig"][&first.network] =
                serde_json::json!(first.settings);
        }
        let (body, options) =
            (request::typed(body)?, CreateContainerOptionsBuilder::new().name(&name).build());
        let (maker, remover, removed) = (client.clone(), client.clone(), name.clone());
        let make =
            async move { maker.create_container(Some(options), body).await.map_err(explain) };
        let unmake = async move { if keep { Ok(()) } else { remove(&remover, &removed).await } };
        let mut warnings =
            undo.guard(format!("remove the container {name}"), make, unmake).await?.warnings;
        warnings.extend(keep.then(|| format!("kept the container {name}")));
        for attachment in networks.iter().skip(1) {
            let request = NetworkConnectRequest {
                container: name.clone(),
                endpoint_config: Some(attachment.settings.clone()),
            };
            client.connect_network(&attachment.network, request).await.map_err(explain)?;
        }
        Ok(Self { client: client.clone(), name, warnings })
    }

    pub async fn deliver_probe(&self, folder: &str, archive: Bytes) -> Result<(), String> {
        self.upload(folder, archive).await.map_err(|why| format!("cannot deliver the probe: {why}"))
    }

    pub async fn upload(&self, folder: &str, archive: Bytes) -> Result<(), String> {
        let options = UploadToContainerOptionsBuilder::new().path(folder).build();
        self.client
            .upload_to_container(&self.name, Some(options), bollard::body_full(archive))
            .await
            .map_err(explain)
    }

    /// Attaches first, so that no output is missed whatever the log driver.
    pub async fn start(
        &self,
        with_input: bool,
    ) -> Result<(Output, Pin<Box<dyn AsyncWrite>>), String> {
        let options = AttachContainerOptionsBuilder::new()
            .stream(true)
            .stdout(true)
            .stderr(true)
            .stdin(with_input)
            .build();
        let attached =
            self.client.attach_container(&self.name, Some(options)).await.map_err(explain)?;
        self.client.start_container(&self.name, None).await.map_err(explain)?;
        Ok((output(attached.output), attached.input))
    }
}
