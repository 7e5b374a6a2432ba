//! Any sandbox in which somebody runs a line for us. The probe goes in through the current folder.

mod waiting;

use std::os::unix::fs::{MetadataExt, chown};
use std::path::{Path, PathBuf};
use std::{fs, io};

use async_trait::async_trait;
use futures_util::{StreamExt, stream};
use tempfile::TempDir;

use super::command::local_engines;
use super::layout::{HostLocation, Layout};
use super::request::SandboxRequest;
use super::sandbox::{Chunk, Ending, Failure, Helper, Launch, Output, Sandbox, Site};
use super::undo::Undo;
use crate::expand::Scope;
use crate::harness::stage;
use crate::model::exposure::Entry;
use crate::protocol::{TRANSCRIPT_FILE, Transcript};
use crate::{print, text};

const SCRIPT: &str = r#"# `matrix run --manual` is waiting for this. It makes harmless tries at leaving the sandbox.
folder=$(cd "${0%run}." && pwd) || exit
# A copy may have lost its modes.
[ -x "$folder/probe" ] || chmod +x "$folder/probe"
exec "$folder/probe" by-hand"#;

struct ManualSite {
    scope: Scope,
    layout: Layout,
    here: PathBuf,
}

pub fn prepare(request: SandboxRequest) -> Result<Box<dyn Site>, Failure> {
    let here =
        std::env::current_dir().map_err(|why| format!("there is no current folder: {why}"))?;
    let mut layout =
        Layout { host: HostLocation::Local, engine: local_engines(), ..Layout::default() };
    layout.files.opaque = true;
    layout.files.mentioned.push(here.display().to_string());
    layout.start.entry = Entry::Wrapper;
    layout.start.was_running = true;
    layout.start.no_sibling = Some("no second sandbox is started by hand".into());
    layout.start.is_by_hand = true;
    layout.description.facts.insert("measured".into(), "by hand".into());
    Ok(Box::new(ManualSite { scope: request.scope, layout, here }))
}

#[async_trait(?Send)]
impl Site for ManualSite {
    fn layout(&self) -> &Layout {
        &self.layout
    }

    async fn create<'a>(&'a self, undo: &Undo) -> Result<Box<dyn Sandbox + 'a>, Failure> {
        Ok(Box::new(Manual { site: self, undo: undo.clone() }))
    }
}

/// A new folder for each start, since the sandbox may have put links in an earlier one.
fn deliver(here: &Path, mark: &str, arguments: &[String]) -> io::Result<TempDir> {
    let folder = stage::new_folder(here)?;
    stage::write_probe(folder.path())?;
    let script = folder.path().join("run");
    fs::write(&script, format!("{SCRIPT} {mark} {}\n", shell_words::join(arguments)))?;
    stage::set_mode(&script, 0o644)?;
    // It is as open as the folder around it, so that it makes no hole of its own.
    let around = here.metadata()?;
    stage::set_mode(folder.path(), around.mode() | 0o700)?;
    let _only_root_may = chown(folder.path(), Some(around.uid()), Some(around.gid()));
    Ok(folder)
}

struct Manual<'a> {
    site: &'a ManualSite,
    undo: Undo,
}

#[async_trait(?Send)]
impl Sandbox for Manual<'_> {
    fn scope(&self) -> &Scope {
        &self.site.scope
    }

    async fn start_helper(&self) -> Result<Helper, Failure> {
        Err("the host is this machine".into())
    }

    async fn start(&mut self, launch: Launch) -> Result<Output, Failure> {
        let mark = text::random_hex(8);
        let folder = deliver(&self.site.here, &mark, &launch.arguments)
            .map_err(|why| format!("cannot put the probe in the current folder: {why}"))?;
        let path = folder.path().to_owned();
        let removal = async move { folder.close().map_err(|why| why.to_string()) };
        self.undo.push("remove the probe from the current folder", removal);

        print::say(
            "Run this line in the sandbox. If nothing happens here, paste in what it prints.",
        );
        print::say(format!("sh ./{}/run", path.file_name().unwrap_or_default().display()));
        let Transcript { nonce, messages, .. } =
            waiting::for_answer(&path.join(TRANSCRIPT_FILE), &mark).await?;
        let frames = messages.into_iter().map(move |it| Chunk::Stdout(it.frame(&nonce).into()));
        Ok(stream::iter(frames).boxed_local())
    }

    async fn conclude(&mut self, _finished: bool) -> Result<Ending, Failure> {
        Ok(Ending { how: "the end of its answer".into(), ..Ending::default() })
    }
}
