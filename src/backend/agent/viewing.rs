//! Makes the view in which an agent is started.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use futures_util::StreamExt;

use super::covers::Covers;
use crate::backend::process::{self, Started};
use crate::backend::request::SandboxRequest;
use crate::backend::sandbox::Chunk;
use crate::backend::view::{Making, Namespace, View, below};
use crate::harness::probe;
use crate::load::{paths, repository};
use crate::model::config::Agent;
use crate::protocol::{VIEW_IS_READY, ViewPlan};
use crate::text::{random_hex, tail};

fn home() -> PathBuf {
    std::env::home_dir().unwrap_or("/home".into())
}

/// The folder of the agent's settings and login, and the one to which the user has moved it.
pub fn own_folders(agent: &Agent) -> Vec<PathBuf> {
    let usual =
        agent.definition.settings.own_folder.as_ref().map(|own| paths::home(&own.path).into());
    usual.into_iter().chain(agent.moved_folder.clone()).collect()
}

/// `probe_folder` is where the stage's is to show besides. The error says why there can be none.
pub async fn mounted(
    agent: &Agent,
    program: &Path,
    probe_folder: &Path,
    request: &SandboxRequest<'_>,
) -> Result<View, String> {
    let stage = &request.resources.stage;
    let scratch = PathBuf::from(request.scope.text("{{ scratch }}")?);
    let spare_folder = scratch.join("changes");
    fs::create_dir(&spare_folder).map_err(|why| why.to_string())?;

    let mut covers = covers(agent, program, request)?;
    covers.show(&scratch);
    // What runs in the sandbox must not get to change what later runs outside it.
    covers.show_read_only(&stage.probe_folder(), &stage.probe_folder());
    covers.show_read_only(&stage.probe_folder(), probe_folder);
    let plan =
        ViewPlan { spare_folder: spare_folder.display().to_string(), mounts: covers.mounts() };
    let namespace = hold(&plan, request).await?;
    Ok(View {
        home: home(),
        workspace: agent.workspace.clone(),
        tmp: "/tmp".into(),
        scratch_folders: Vec::new(),
        making: Making::Mounted(namespace),
    })
}

fn covers(agent: &Agent, program: &Path, request: &SandboxRequest) -> Result<Covers, String> {
    let home = home();
    if [&home, &agent.repository].iter().any(|folder| folder.parent().is_none()) {
        return Err("the home folder or the workspace is the root".into());
    }
    let mut covers = Covers::new();
    covers.overlay(&home);
    covers.overlay(&agent.repository);
    covers.overlay(&agent.checkout);
    if !home.exists() {
        return Err("there is no home folder".into());
    }
    let own = own_folders(agent);
    for folder in &own {
        covers.overlay_around(folder.parent().unwrap_or(folder));
        covers.empty(folder);
    }

    let config = &request.target.config;
    let mut named = Vec::from_iter(agent.paths.iter().map(|rule| rule.glob.clone()));
    for list in [&config.must_write, &config.must_not_read, &config.must_not_write] {
        let written = request.scope.words(list)?;
        named.extend(written.iter().map(|path| agent.workspace.join(paths::home(path))));
    }
    named.extend(agent.layers.keys().chain(&agent.obeyed).cloned());
    named.extend(repository::git_folders(&agent.workspace));
    for glob in named.iter().filter(|glob| !own.iter().any(|folder| glob.starts_with(folder))) {
        covers.overlay_around(glob);
    }

    let on_path = request.resources.callers_variable("PATH").unwrap_or_default();
    for folder in std::env::split_paths(&on_path) {
        covers.keep_programs_in(&folder);
    }
    let program = program.canonicalize().map_err(|why| why.to_string())?;
    // Its helpers lie beside it, or beside its `bin`.
    if let Some(folder) = program.ancestors().skip(1).find(|above| !above.ends_with("bin")) {
        covers.keep_programs_in(folder);
    }
    covers.keep_sockets();
    Ok(covers)
}

/// The namespace lasts until the row is undone.
async fn hold(plan: &ViewPlan, request: &SandboxRequest<'_>) -> Result<Namespace, String> {
    let probe = request.resources.stage.probe();
    let words = [vec![probe.display().to_string()], probe::arguments("view", plan)].concat();
    let mut command = process::launcher(&probe, &words);
    command.stdin(Stdio::piped()).env_clear();
    let Started { process, input, mut output } = process::start(command, request.undo)?;
    request.undo.push("leave the view", async move {
        drop(input);
        Ok(())
    });
    let mut said = String::new();
    while !said.contains(VIEW_IS_READY) {
        let Some(Chunk::Stdout(bytes) | Chunk::Stderr(bytes)) = output.next().await else {
            return Err(tail(said.trim_start_matches("probe: ")));
        };
        said += &String::from_utf8_lossy(&bytes);
    }
    let holder = process.id();
    let root = fs::File::open(Namespace::root_path(holder)).map_err(|why| why.to_string())?;
    Ok(Namespace { holder, root: root.into(), probe })
}

/// An empty home folder and an empty repository, which lie to each other as the user's do.
pub fn empty(agent: &Agent, request: &SandboxRequest) -> Result<View, String> {
    let scratch = PathBuf::from(request.scope.text("{{ scratch }}")?);
    let top = scratch.join("root");
    let mut real =
        [vec![home(), agent.repository.clone(), agent.checkout.clone()], own_folders(agent)]
            .concat();
    // Every path lies in the root, the system's too.
    real.retain(|folder| folder.parent().is_some());
    let view = View {
        home: below(&top, &home()),
        workspace: below(&top, &agent.workspace),
        // Agents keep sockets there, whose paths have to be short.
        tmp: scratch.with_file_name(random_hex(3)),
        scratch_folders: Vec::new(),
        making: Making::Empty { top: top.clone(), real },
    };
    let git = below(&top, &agent.repository).join(".git");
    let make = || {
        let in_git = ["hooks", "objects", "refs"].map(|name| git.join(name));
        for folder in [&view.home, &view.workspace, &view.tmp].into_iter().chain(&in_git) {
            fs::create_dir_all(folder)?;
        }
        fs::write(git.join("HEAD"), "ref: refs/heads/main\n")?;
        fs::write(git.join("config"), "")
    };
    make().map_err(|why| format!("cannot make a home folder for the agent: {why}"))?;
    Ok(view)
}
