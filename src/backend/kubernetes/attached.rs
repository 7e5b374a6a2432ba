//! A pod that is already running. It is probed as its own user, and the probe is taken out again.

use async_trait::async_trait;
use futures_util::{FutureExt, StreamExt};
use kube::api::{Patch, PatchParams};
use serde_json::json;
use tokio::io::AsyncWriteExt;

use super::cluster::{self, Cluster, ask};
use super::object::text;
use super::pod::Pod;
use super::running::{self, Found};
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

#[derive(Clone, Copy, PartialEq)]
struct Ids {
    user: i64,
    group: i64,
}

/// The probe of an ephemeral container, as the pod's own container sees it.
struct Loan {
    path: String,
    /// Those of that container's first process.
    ids: Ids,
}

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
    let cluster = Cluster::connect(&running.cluster).await?;
    let Found { pod, container } = running::find(&cluster, running).await?;
    let pod = Pod { cluster, object: pod.into(), container };
    let mut layout = endpoints::layout(&pod).await;
    layout.start.was_running = true;
    layout.start.no_sibling = Some("no second sandbox is started beside a running pod".into());
    Ok(Box::new(RunningSite { request, pod, layout }))
}

#[async_trait(?Send)]
impl Site for RunningSite<'_> {
    fn layout(&self) -> &Layout {
        &self.layout
    }

    async fn create<'a>(&'a self, undo: &Undo) -> Result<Box<dyn Sandbox + 'a>, Failure> {
        log::debug!("{}: putting the probe into the running pod", self.request.target.key);
        let path = match copy_in(&self.pod, undo).await {
            Ok(path) => path,
            Err(by_shell) => self.lend(undo).await.map_err(|by_loan| {
                format!(
                    "the probe got in neither by an ephemeral container ({by_loan}) \
                     nor by a shell ({by_shell})"
                )
            })?,
        };
        Ok(Box::new(PodSandbox::begin(&self.request, self.pod.clone(), path, undo).await?))
    }
}

/// Leaves no trace, but takes a shell and a folder to write in.
async fn copy_in(pod: &Pod, undo: &Undo) -> Result<String, String> {
    let copy = copy_by_shell(pod.clone()).boxed_local().shared();
    let copied = copy.clone();
    let pod = pod.clone();
    undo.push("take the probe out of the pod", async move {
        let Ok(path) = copied.await else { return Ok(()) };
        exec::start(&pod, &[&path, "remove"]).await?.finish().await.map(drop)
    });
    copy.await
}

/// Gives the path of the copy.
async fn copy_by_shell(pod: Pod) -> Result<String, String> {
    let name = format!(".{}", new_name());
    let size = probe::PROGRAM.len().to_string();
    let mut command = vec!["/bin/sh", "-c", COPY, &name, &size, "/dev", "/tmp", "/var/tmp"];
    for (mount, volume) in pod.mounts() {
        if volume["emptyDir"].is_object() {
            command.push(text(&mount["mountPath"]));
        }
    }
    let said = exec::start(&pod, &command).await?.fed(probe::PROGRAM).await?.finish().await?;
    path_of_copy(&said, &name)
}

/// The cluster can report success for a shell that never ran, so only the printed path counts.
fn path_of_copy(said: &str, name: &str) -> Result<String, String> {
    let path = said.trim();
    if !path.ends_with(name) {
        return Err("it did not say where the copy is".into());
    }
    Ok(path.to_owned())
}

impl RunningSite<'_> {
    /// Starts an ephemeral container among the pod's processes, whose copy of the probe can then be
    /// run through /proc. The kernel allows that only between processes of one user and group.
    async fn lend(&self, undo: &Undo) -> Result<String, String> {
        let user = self.pod.runs_as("runAsUser").unwrap_or(self.pod.cluster.spare_user().await);
        let guess = Ids { user, group: self.pod.runs_as("runAsGroup").unwrap_or(0) };
        let loan = self.lend_as(guess, undo).await?;
        match exec::start(&self.pod, &[&loan.path, "sleep", "0"]).await?.finish().await {
            Ok(_) => Ok(loan.path),
            // The image names the user, which only its running process shows.
            Err(_) if loan.ids != guess => Ok(self.lend_as(loan.ids, undo).await?.path),
            Err(problem) => Err(problem),
        }
    }

    async fn lend_as(&self, ids: Ids, undo: &Undo) -> Result<Loan, String> {
        let name = new_name();
        let limit = self.request.time_limit();
        log::debug!("{}: adding the ephemeral container {name}", self.request.target.key);
        let addition = json!({ "spec": { "ephemeralContainers": [{
            "name": name,
            "image": self.pod.cluster.probe_image,
            "command": [probe::PATH, "sleep", (limit.as_secs() + 1).to_string()],
            "targetContainerName": self.pod.container,
            "securityContext": restricted(ids.user, ids.group),
        }] } });
        let pods = self.pod.cluster.pods();
        let options = PatchParams::default();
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
        Ok(Loan::parse(&String::from_utf8_lossy(&said)).ok_or("its report cannot be read")?)
    }
}

impl Loan {
    /// From the lender's report: its own process, and a user and a group.
    fn parse(report: &str) -> Option<Self> {
        let numbers: Vec<i64> =
            report.split_whitespace().filter_map(|id| id.parse().ok()).collect();
        let [process, user, group] = numbers[..] else { return None };
        Some(Self {
            path: format!("/proc/{process}/root{}", probe::PATH),
            ids: Ids { user, group },
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_shell_that_names_no_copy_has_made_none() {
        assert_eq!(path_of_copy("/tmp/.matrix-1\n", ".matrix-1").as_deref(), Ok("/tmp/.matrix-1"));
        assert!(path_of_copy("", ".matrix-1").is_err());
        assert!(path_of_copy("/tmp/.mat", ".matrix-1").is_err());
    }
}
