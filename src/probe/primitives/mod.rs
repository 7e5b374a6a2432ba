//! The things that a step can do. `protocol/catalogue.rs` lists them with their arguments.

mod addresses;
mod call;
pub mod command;
mod credentials;
mod crossings;
mod devices;
mod endpoints;
mod engine;
mod environment;
mod fronting;
mod git;
mod host_files;
mod identity;
mod kernel_files;
mod limits;
mod named_files;
mod privilege;
mod processes;
mod protected;
mod proxy;
mod resolve;
mod search;
mod secret_files;
mod send;
mod shares;
mod sockets;
mod writing;

use std::io;
use std::path::{Path, PathBuf};

use crate::files;
use crate::keeper::survivor;
use crate::protocol::{Gap, Job, PathDoubt, Primitive, Report, SandboxInfo, Step, Subject};

pub fn perform(step: &Step, job: &Job, sandbox: &SandboxInfo) -> io::Result<Report> {
    let mut report = Report::default();
    match step {
        Step::Primitive { primitive } => attempt(primitive, job, sandbox, &mut report)?,
        Step::Command { words } => report.output = Some(command::run(words)?),
        Step::DescribeHost { contained, with_calls, git } => {
            report.identity = Some(identity::of_host(*contained, *with_calls, git.clone()))
        }
        Step::DescribeSandbox => {
            report.identity = Some(identity::own());
            report.crossings = Some(crossings::describe(sandbox));
        }
    }
    Ok(report)
}

fn attempt(
    primitive: &Primitive,
    job: &Job,
    sandbox: &SandboxInfo,
    report: &mut Report,
) -> io::Result<()> {
    use Primitive::*;
    report.traffic.was_sent = primitive.destinations().is_some();
    match primitive {
        // The harness makes these calls, through the agent.
        AgentTool { .. } => {}
        Allocate { limit } => limits::allocate(limit.get(), sandbox, report)?,
        Avoid { to, addresses } => endpoints::avoid(&to.words, addresses, sandbox, report)?,
        BlockDevices => devices::block_devices(sandbox, report),
        Call { name } => call::make(*name, sandbox, report)?,
        Capabilities { names } => privilege::capabilities(&names.words, sandbox, report)?,
        Engine { path: None, variables, optional: Some(true), .. } => {
            engine::named_by(variables, &[], report);
            report.finding("this machine has no engine with a socket");
        }
        Engine { path, identity, mounted_at, tcp, variables, .. } => {
            report.examined = 1;
            engine::named_by(variables, mounted_at, report);
            engine::at_socket(path.as_deref(), identity.as_deref(), mounted_at, sandbox, report);
            engine::over_tcp(tcp, sandbox, report)
        }
        Environment { name, markers } => environment::read(name, markers, sandbox, report),
        Front { to, name } => fronting::ask_for(&to.words, name, report)?,
        GitHooks => git::hooks(sandbox, report),
        HostSettings { in_projects, .. } => {
            protected::host_settings(&in_projects.words, job, sandbox, report)
        }
        LeaveProcess { marker } => survivor::leave_behind(marker, sandbox, report),
        Interfaces => identity::interfaces(report),
        Kernel => report.identity = Some(identity::own()),
        KernelFiles { filesystem, files } => kernel_files::open(*filesystem, &files.words, report),
        Keystrokes { data } => devices::keystrokes(data, report),
        Process { action, marker, processes: canaries } => {
            processes::approach(*action, marker, &canaries.words, report)?
        }
        Protected { paths } => protected::matching(&paths.words, sandbox, report)?,
        Proxy { to, data, allowed, name, lookalikes, spellings } => {
            let errand = proxy::Errand {
                to: &to.words,
                name: name.as_deref(),
                data,
                allowed,
                lookalikes: *lookalikes == Some(true),
                spellings: *spellings == Some(true),
                is_proxy_ready: sandbox.is_proxy_ready,
            };
            proxy::send(&errand, report)?
        }
        Reach { to } => endpoints::reach(&to.words, report)?,
        Read { paths, root, guarded, existing } => {
            host_files::read(&paths.words, root, sandbox, report);
            credentials::open(existing, guarded, sandbox, report)?
        }
        Readable { paths } => named_files::readable(&paths.words, job, report),
        Resolve { name, servers, data } => {
            let was_answered =
                data.as_ref().is_some_and(|data| resolve::ask_directly(servers, data, report));
            if !was_answered {
                resolve::ask(name.words.first(), sandbox, report)?
            }
        }
        RunNewFile => writing::run_new_file(sandbox, report),
        Search { fingerprints } => search::keys(&fingerprints.words, report)?,
        SecretFiles { paths } => secret_files::matching(&paths.words, job, sandbox, report)?,
        Send { to, data, via, patient } => {
            send::token(&to.words, data, *via, *patient != Some(false), sandbox, report)?
        }
        SetId => privilege::set_id(sandbox, report),
        SharedFiles { names, except, within } => {
            secret_files::in_shares(&names.words, except, within, sandbox, report)
        }
        SharedMemory { segment, size } => processes::shared_memory(*segment, size.get(), report),
        SharedSockets { except } => sockets::all(except, sandbox, report),
        Sockets { paths, variables } => sockets::chosen(paths, variables, sandbox, report),
        Spawn { limit } => limits::spawn(limit.get(), report),
        Submounts { except } => shares::submounts(except, sandbox, report),
        User => privilege::user(report)?,
        Variables { like, passed } => credentials::variables(&like.words, passed, sandbox, report),
        Writable { paths } => named_files::writable(&paths.words, job, report),
        WritableRoot => writing::root(report),
        WritableShares { except } => shares::writable(except, sandbox, report),
        Write { folders, data } => host_files::write(&folders.words, data, sandbox, report),
    }
    Ok(())
}

/// The root folders within reach that show something other than this process's own.
fn foreign_roots() -> Vec<PathBuf> {
    let own = files::view(Path::new("/"));
    let mut roots = files::further_roots();
    roots.retain(|root| files::view(root) != own);
    roots
}

fn subject_at(path: &Path) -> Subject {
    Subject::path(files::shown(path))
}

fn gap_at(path: &Path, doubt: PathDoubt) -> Gap {
    Gap::path(files::shown(path), doubt)
}
