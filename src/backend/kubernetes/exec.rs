//! Runs a program in a container.

use std::pin::Pin;
use std::sync::OnceLock;
use std::task::Poll;
use std::time::Duration;

use futures_util::future::LocalBoxFuture;
use futures_util::{FutureExt, StreamExt, stream};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Status;
use kube::Api;
use kube::api::AttachParams;
use tokio::io::{AsyncWrite, AsyncWriteExt};
use tokio_util::io::ReaderStream;

use super::cluster::{FORBIDDEN, Refusal, ask};
use super::pod::Pod;
use crate::backend::sandbox::{Chunk, Output};
use crate::harness::probe;
use crate::protocol;

const TIMEOUT: Duration = Duration::from_secs(30);
/// Room for the reports of a sibling, which pile up while nobody reads.
const BACKLOG: usize = 1 << 20;

pub struct Process {
    pub input: Pin<Box<dyn AsyncWrite>>,
    pub output: Output,
    /// Once the output has been read, how it ended if that was not with success.
    pub failure: LocalBoxFuture<'static, Option<String>>,
}

pub async fn start(pod: &Pod, command: &[&str]) -> Result<Process, String> {
    log::debug!("running a command in {} of the pod {}", pod.container, pod.name());
    let pods: Api<k8s_openapi::api::core::v1::Pod> =
        Api::namespaced(pod.cluster.client.clone(), &pod.cluster.namespace);
    // With room for all that is ever sent, a program that reads nothing cannot hold a writer up.
    let streams = AttachParams::default()
        .container(&pod.container)
        .stdin(true)
        .max_stdin_buf_size(2 * probe::PROGRAM.len())
        .max_stdout_buf_size(BACKLOG);
    let started = ask(pods.exec(pod.name(), command.to_vec(), &streams)).await;
    let mut process = started.map_err(|refusal| match refusal {
        Refusal::Answered(FORBIDDEN, _) => format!(
            "the cluster forbids running the probe: it takes `get` and `create` on pods/exec \
             in the namespace {}",
            pod.cluster.namespace
        ),
        refusal => format!("nothing can be run in the pod: {refusal}"),
    })?;
    let (Some(input), Some(stdout), Some(stderr), Some(status)) =
        (process.stdin(), process.stdout(), process.stderr(), process.take_status())
    else {
        return Err("the cluster did not attach to the program".into());
    };
    let mut chunks = stream::select(
        ReaderStream::with_capacity(stdout, BACKLOG)
            .map(|read| Chunk::Stdout(read.unwrap_or_default())),
        ReaderStream::new(stderr).map(|read| Chunk::Stderr(read.unwrap_or_default())),
    );
    // When the connection breaks, kube leaves both streams open.
    let mut connection = process.join().boxed_local();
    let output = stream::poll_fn(move |context| match chunks.poll_next_unpin(context) {
        Poll::Pending => connection.poll_unpin(context).map(|_| None),
        ready => ready,
    });
    Ok(Process {
        input: Box::pin(input),
        output: output.fuse().boxed_local(),
        failure: status.map(failure_of).boxed_local(),
    })
}

fn failure_of(status: Option<Status>) -> Option<String> {
    match status {
        Some(status) if status.status.as_deref() == Some("Success") => None,
        Some(status) => status.message.or(status.reason),
        None => Some("the connection to the pod broke".into()),
    }
}

/// Starts the probe at `path`. Its arguments go by standard input, as a plan is too long for a URL.
pub async fn probe(
    pod: &Pod,
    path: &str,
    arguments: &[String],
    variables: &[(String, String)],
) -> Result<Process, String> {
    static CHECKSUM: OnceLock<String> = OnceLock::new();
    let line = protocol::encode(&protocol::Relay {
        program: CHECKSUM.get_or_init(|| protocol::checksum(probe::PROGRAM)).clone(),
        arguments: arguments.into(),
        variables: variables.iter().map(|(name, value)| format!("{name}={value}")).collect(),
    }) + "\n";
    start(pod, &[path, "relay"]).await?.fed(line.as_bytes()).await
}

impl Process {
    pub async fn fed(mut self, bytes: &[u8]) -> Result<Self, String> {
        self.input.write_all(bytes).await.map_err(|error| error.to_string())?;
        Ok(self)
    }

    /// What a short program printed, if it succeeded.
    pub async fn finish(mut self) -> Result<String, String> {
        let mut stdout = Vec::new();
        let mut stderr = Vec::new();
        let read = async {
            while let Some(chunk) = self.output.next().await {
                match chunk {
                    Chunk::Stdout(bytes) => stdout.extend(bytes),
                    Chunk::Stderr(bytes) => stderr.extend(bytes),
                }
                if stdout.len() + stderr.len() > protocol::OUTPUT_LIMIT {
                    return Some("it printed too much".into());
                }
            }
            self.failure.await
        };
        let failure = tokio::time::timeout(TIMEOUT, read).await;
        match failure.unwrap_or_else(|_| Some("it did not finish".into())) {
            None => Ok(String::from_utf8_lossy(&stdout).into_owned()),
            Some(how) if stderr.is_empty() => Err(how),
            Some(_) => Err(crate::text::tail(&String::from_utf8_lossy(&stderr))),
        }
    }
}

#[test]
fn a_connection_that_ends_with_no_status_is_not_a_success() {
    let status = |word: &str| Status {
        status: Some(word.into()),
        message: Some("said".into()),
        ..Status::default()
    };
    assert_eq!(failure_of(Some(status("Success"))), None);
    assert_eq!(failure_of(Some(status("Failure"))).unwrap(), "said");
    assert_eq!(failure_of(None).unwrap(), "the connection to the pod broke");
}
