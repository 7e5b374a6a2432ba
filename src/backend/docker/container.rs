//! One container's life: create, connect, attach, start, remove.

use bollard::Docker;
use bollard::container::LogOutput;
use bollard::errors::Error;
use bollard::exec::StartExecResults;
use bollard::models::{
    ContainerCreateBody, ContainerInspectResponse, ExecConfig, NetworkConnectRequest,
    NetworkingConfig,
};
use bollard::query_parameters::{
    AttachContainerOptionsBuilder, CreateContainerOptionsBuilder, UploadToContainerOptionsBuilder,
};
use bytes::Bytes;
use futures_util::{Stream, StreamExt};
use tokio::io::AsyncWriteExt;

use super::network::Attachment;
use super::owned::{self, Kind, Made};
use crate::backend::engine::explain;
use crate::backend::sandbox::{Chunk, Input, Output};
use crate::backend::undo::Undo;
use crate::backend::util::archive;
use crate::model::config::File;
use crate::protocol;

/// How much is kept of what a container prints in place of starting the probe.
const COMPLAINT_LIMIT: usize = 4096;

#[derive(Clone)]
pub struct Container {
    pub client: Docker,
    pub name: String,
    /// What the daemon said it would not apply.
    pub warnings: Vec<String>,
}

pub fn output(stream: impl Stream<Item = Result<LogOutput, Error>> + 'static) -> Output {
    let chunk = |message| match message {
        Ok(LogOutput::StdErr { message }) => Chunk::Stderr(message),
        Ok(other) => Chunk::Stdout(other.into_bytes()),
        Err(error) => Chunk::Stderr(explain(error).into()),
    };
    // A broken connection may repeat its error without end.
    let mut broken = false;
    let is_whole = move |message: &Result<_, _>| {
        let was_whole = !broken;
        broken = message.is_err();
        std::future::ready(was_whole)
    };
    stream.take_while(is_whole).map(chunk).boxed_local()
}

impl Container {
    pub async fn create(
        client: &Docker,
        mut body: ContainerCreateBody,
        networks: &[Attachment],
        keep: bool,
        undo: &Undo,
    ) -> Result<Self, String> {
        body.labels = owned::labels();
        // An older daemon takes one network on creation, and the others afterwards.
        if let Some(Attachment { network, settings }) = networks.first().cloned() {
            body.host_config.get_or_insert_default().network_mode = Some(network.clone());
            let endpoints_config = Some([(network, settings)].into());
            body.networking_config = Some(NetworkingConfig { endpoints_config });
        }
        let image = body.image.clone().unwrap_or_default();
        let make = async |client: Docker, name: String| {
            let options = CreateContainerOptionsBuilder::new().name(&name).build();
            Ok(client.create_container(Some(options), body).await?.warnings)
        };
        let Made { name, answer: mut warnings } =
            Kind::Container.create(client, keep, undo, make).await?;
        log::debug!("the container {name} is of the image {image}");
        if keep {
            warnings.push(format!("kept the container {name}"));
        }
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

    pub async fn copy_files(&self, files: &[File]) -> Result<(), String> {
        for File { path, content, mode, owner } in files {
            let failed = |why: String| format!("cannot copy {path} into the container: {why}");
            let entry = (path.trim_start_matches('/'), content.as_bytes());
            let packed = archive(&[entry], *mode, *owner).map_err(|why| failed(why.to_string()))?;
            self.upload("/", packed.into()).await.map_err(failed)?;
        }
        Ok(())
    }

    async fn upload(&self, folder: &str, archive: Bytes) -> Result<(), String> {
        log::debug!("copying files into {folder} of the container {}", self.name);
        // Podman would give the files to the container's user.
        let options =
            UploadToContainerOptionsBuilder::new().path(folder).copy_uidgid("false").build();
        let body = bollard::body_full(archive);
        self.client.upload_to_container(&self.name, Some(options), body).await.map_err(explain)
    }

    pub async fn inspect(&self) -> Result<ContainerInspectResponse, String> {
        self.client.inspect_container(&self.name, None).await.map_err(explain)
    }

    /// Attaches first, so that no output is missed whatever the log driver.
    pub async fn start(&self, with_input: bool) -> Result<(Output, Input), String> {
        let options = AttachContainerOptionsBuilder::new().stream(true).stdout(true).stderr(true);
        let options = options.stdin(with_input).build();
        let attached =
            self.client.attach_container(&self.name, Some(options)).await.map_err(explain)?;
        self.start_detached().await?;
        Ok((output(attached.output), attached.input))
    }

    pub async fn start_detached(&self) -> Result<(), String> {
        log::debug!("starting the container {}", self.name);
        self.client.start_container(&self.name, None).await.map_err(explain)
    }

    /// Runs a command in it, and returns the command's id and output.
    pub async fn exec(
        &self,
        command: Vec<String>,
        user: Option<&str>,
        input: Option<&[u8]>,
    ) -> Result<(String, Output), String> {
        // Any word of the command may be a variable's value.
        log::debug!("running a command in the container {}", self.name);
        let config = ExecConfig {
            cmd: Some(command),
            user: user.map(Into::into),
            attach_stdin: Some(input.is_some()),
            attach_stdout: Some(true),
            attach_stderr: Some(true),
            ..ExecConfig::default()
        };
        let id = self.client.create_exec(&self.name, config).await.map_err(explain)?.id;
        let StartExecResults::Attached { output: said, input: mut stdin } =
            self.client.start_exec(&id, None).await.map_err(explain)?
        else {
            return Err("the daemon did not attach".into());
        };
        if let Some(bytes) = input {
            // If the command did not start, its exit code says so.
            let _ = stdin.write_all(bytes).await;
            let _ = stdin.shutdown().await;
        }
        Ok((id, output(said)))
    }

    pub async fn exit_code(&self, exec: &str) -> Option<i64> {
        self.client.inspect_exec(exec).await.ok()?.exit_code
    }
}

pub fn how_it_ended(exit_code: Option<i64>) -> String {
    exit_code.map_or("no word from the daemon".into(), |code| format!("exit code {code}"))
}

/// Waits until the probe's `sleep` role has started. The error is the end of what was said instead.
pub async fn until_asleep(mut output: Output) -> Result<(), Output> {
    let mut said = Vec::new();
    while let Some(Chunk::Stdout(bytes) | Chunk::Stderr(bytes)) = output.next().await {
        said.drain(..said.len().saturating_sub(COMPLAINT_LIMIT));
        said.extend(bytes);
        if protocol::contains(&said, protocol::ASLEEP.as_bytes()) {
            return Ok(());
        }
        tokio::task::consume_budget().await;
    }
    Err(futures_util::stream::iter([Chunk::Stderr(said.into())]).boxed_local())
}

#[cfg(test)]
mod tests {
    use futures_util::{FutureExt, stream};

    use super::*;

    fn printing(pieces: &[&str]) -> Output {
        let chunks = pieces.iter().map(|piece| Chunk::Stdout(piece.to_string().into()));
        stream::iter(Vec::from_iter(chunks)).boxed_local()
    }

    fn texts(output: Output) -> Vec<Bytes> {
        let bytes = output.map(|(Chunk::Stdout(bytes) | Chunk::Stderr(bytes))| bytes);
        bytes.collect().now_or_never().unwrap()
    }

    #[test]
    fn a_broken_connection_is_reported_once() {
        let errors = stream::repeat_with(|| Err(Error::DockerStreamError { error: "gone".into() }));
        assert_eq!(texts(output(errors.take(3))), ["gone"]);
    }

    #[tokio::test]
    async fn the_probe_is_heard_across_chunks_or_else_the_complaint_is_kept() {
        let (start, end) = protocol::ASLEEP.split_at(2);
        assert!(until_asleep(printing(&["banner", start, end])).await.is_ok());
        let complaint = until_asleep(printing(&["no ", "shell"])).await.unwrap_err();
        assert_eq!(texts(complaint), ["no shell"]);
    }
}
