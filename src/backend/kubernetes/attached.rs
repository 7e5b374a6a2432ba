//! A pod that is already running. It is probed as its own user, and the probe is taken out again.

use async_trait::async_trait;
use futures_util::{FutureExt, StreamExt};
use kube::api::{Patch, PatchParams};
use serde_json::json;
use tokio::io::AsyncWriteExt;

use super::cluster::{self, Cluster, ask};
use super::object::{items, status, text};
use super::pod::Pod;
use super::sandbox::PodSandbox;
use super::spec::restricted;
use super::{endpoints, exec};
use crate::backend::request::SandboxRequest;
use crate::backend::sandbox::{Chunk, Failure, Layout, Sandbox, Site};
use crate::backend::undo::Undo;
use crate::backend::util::new_name;
use crate::harness::probe;
use crate::model::config::RunningPod;

/// Takes the file's name, its size and the folders to try. Running it empty finds `noexec` mounts.
const COPY: &str = r#"size=$1; shift
for folder; do
  file=$folder/$0
  if (: >"$file" && chmod 700 "$file" && "$file") 2>/dev/null && head -c "$size" >"$file"; then
    echo "$file"; exit
  fi
  rm -f "$file" 2>/dev/null
done
echo "no folder takes a program" >&2; exit 1"#;

struct RunningSite<'a> {
    request: SandboxRequest<'a>,
    pod: Pod,
    layout: Layout,
}

pub fn preview(running: &RunningPod) -> String {
    format!("attach to the pod {}{}", running.container, cluster::preview(&running.cluster))
}

pub async fn prepare<'a>(
    request: SandboxRequest<'a>,
    running: &RunningPod,
) -> Result<Box<dyn Site + 'a>, Failure> {
    let (cluster, name) = (Cluster::connect(&running.cluster).await?, running.container.as_str());
    let (name, wanted) = name.split_once('/').map_or((name, None), |(pod, rest)| (pod, Some(rest)));
    let object = match cluster::get(&cluster.pods(), name).await {
        Err(refusal) if refusal.is_not_found() => {
            let namespace = &cluster.namespace;
            return Err(Failure::Unavailable(format!("there is no pod `{name}` in {namespace}")));
        }
        found => found?,
    };
    let containers = items(&object["spec"]["containers"]).iter();
    let names: Vec<_> = containers.map(|container| text(&container["name"])).collect();
    let container = match (wanted, names.as_slice()) {
        (None, [only]) => (*only).to_owned(),
        (Some(wanted), _) if names.contains(&wanted) => wanted.to_owned(),
        _ => {
            let names = names.join(", ");
            return Err(format!("write `{name}/CONTAINER`, with one of these: {names}").into());
        }
    };
    if !status(&object, &container)["state"]["running"].is_object() {
        return Err(Failure::Unavailable(format!("`{name}/{container}` is not running")));
    }
    let pod = Pod { cluster, object: object.into(), container };
    let no_sibling = Some("no second sandbox is started beside a running pod".into());
    let layout = Layout { no_sibling, was_running: true, ..endpoints::layout(&pod) };
    Ok(Box::new(RunningSite { request, pod, layout }))
}

#[async_trait(?Send)]
impl Site for RunningSite<'_> {
    fn layout(&self) -> &Layout {
        &self.layout
    }

    async fn create<'a>(&'a self, undo: &Undo) -> Result<Box<dyn Sandbox + 'a>, Failure> {
        let path = match copy_in(&self.pod, undo).await {
            Ok(path) => path,
            Err(first) => self.lend(undo).await.map_err(|second| {
                let tried = format!("an ephemeral container ({second}) nor by a shell ({first})");
                format!("the probe got in neither by {tried}")
            })?,
        };
        Ok(Box::new(PodSandbox::begin(&self.request, self.pod.clone(), path, undo).await?))
    }
}

/// Leaves no trace, but takes a shell and a folder to write in.
async fn copy_in(pod: &Pod, undo: &Undo) -> Result<String, String> {
    let inside = pod.clone();
    let copy = async move {
        let (name, size) = (format!(".{}", new_name()), probe::PROGRAM.len().to_string());
        let scratch = inside.mounts().filter(|(_, volume)| volume["emptyDir"].is_object());
        let folders = ["/dev", "/tmp", "/var/tmp"].into_iter();
        let folders = folders.chain(scratch.map(|(mount, _)| text(&mount["mountPath"])));
        let command: Vec<_> =
            ["/bin/sh", "-c", COPY, &name, &size].into_iter().chain(folders).collect();
        let said =
            exec::start(&inside, &command).await?.fed(probe::PROGRAM).await?.finish().await?;
        Ok(said.trim().to_owned())
    };
    let copy = copy.boxed_local().shared();
    let (pod, copied) = (pod.clone(), copy.clone());
    undo.push("take the probe out of the pod", async move {
        let Ok(path) = copied.await else { return Ok(()) };
        exec::start(&pod, &[&path, "remove"]).await?.finish().await.map(drop)
    });
    copy.await
}

impl RunningSite<'_> {
    /// Starts an ephemeral container among the pod's processes, whose copy of the probe can then be
    /// run through /proc. The kernel allows that only between processes of one user and group.
    async fn lend(&self, undo: &Undo) -> Result<String, String> {
        let user = self.pod.runs_as("runAsUser").unwrap_or(self.pod.cluster.spare_user().await);
        let guess = (user, self.pod.runs_as("runAsGroup").unwrap_or(0));
        let (path, actual) = self.lend_as(guess, undo).await?;
        match exec::start(&self.pod, &[&path, "sleep", "0"]).await?.finish().await {
            // The image names the user, which only its running process shows.
            Err(_) if actual != guess => Ok(self.lend_as(actual, undo).await?.0),
            tried => tried.map(|_| path),
        }
    }

    /// The probe's path, and the user and group of the container's first process.
    async fn lend_as(&self, ids: (i64, i64), undo: &Undo) -> Result<(String, (i64, i64)), String> {
        let (name, limit) = (new_name(), self.request.time_limit());
        let addition = json!({ "spec": { "ephemeralContainers": [{
            "name": name,
            "image": self.pod.cluster.probe_image,
            "command": [probe::PATH, "sleep", (limit.as_secs() + 1).to_string()],
            "targetContainerName": self.pod.container,
            "securityContext": restricted(ids.0, ids.1),
        }] } });
        let (pods, options) = (self.pod.cluster.pods(), PatchParams::default());
        let addition = Patch::Strategic(addition);
        let added =
            pods.patch_subresource("ephemeralcontainers", self.pod.name(), &options, &addition);
        ask(added).await.map_err(|refusal| refusal.to_string())?;
        let lender = Pod { container: name, ..self.pod.clone() }.once_running(limit).await;
        let lender = lender.map_err(|failure| failure.to_string())?;
        let exec::Process { mut input, mut output, .. } =
            exec::start(&lender, &[probe::PATH, "lend"]).await?;
        let Some(Chunk::Stdout(said)) = output.next().await else {
            return Err("it did not report".into());
        };
        undo.push("end the ephemeral container", async move {
            input.shutdown().await.map_err(|error| error.to_string())?;
            output.count().await;
            Ok(())
        });
        let said = String::from_utf8_lossy(&said);
        let numbers: Vec<i64> = said.split_whitespace().filter_map(|id| id.parse().ok()).collect();
        let [process, user, group] = numbers[..] else {
            return Err("its report cannot be read".into());
        };
        Ok((format!("/proc/{process}/root{}", probe::PATH), (user, group)))
    }
}
