//! The probe: a static program that reports what it tried and judges nothing. It uses only `std`.
//!
//! The first argument picks a role. `run` makes attempts inside a sandbox, `listen` is a sibling
//! sandbox, `keep` holds canaries on the host, `confine` makes a sandbox, and the rest are small
//! helpers of those.

#![deny(unsafe_code)]

mod by_hand;
mod confine;
mod files;
mod git;
mod keeper;
mod netlink;
mod pod;
mod primitives;
#[path = "../protocol/mod.rs"]
mod protocol;
mod scheduler;
mod socket;
#[allow(unsafe_code)]
mod sys;
mod view;

use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};
use std::time::Duration;
use std::{env, fs, io, thread};

fn main() -> ExitCode {
    let arguments: Vec<String> = env::args().skip(1).collect();
    let Some((role, rest)) = arguments.split_first() else {
        eprintln!("This is the probe of containment-matrix. `matrix run` starts it.");
        return ExitCode::from(2);
    };
    let outcome = match role.as_str() {
        "run" => protocol::received(&rest.concat()).map(|plan| scheduler::run_inside(&plan)),
        "by-hand" => by_hand::answer(rest),
        "listen" => protocol::received(&rest.concat()).and_then(|plan| keeper::sibling(&plan)),
        "keep" => keeper::serve(),
        "canary" => keeper::process::live(rest),
        "launch" => launch(rest),
        "confine" => confine::run(rest),
        "view" => protocol::received(&rest.concat()).and_then(|plan| view::hold(&plan)),
        "enter" => view::enter(rest),
        "confinement" => view::print_confinement(),
        "sleep" => sleep(rest),
        "remove" => remove_self(),
        "install" => pod::install(rest),
        "relay" => pod::relay(),
        "whereabouts" => pod::whereabouts(),
        "lend" => pod::lend(),
        _ => Err(io::Error::other(format!("unknown role {role}"))),
    };
    if let Err(error) = outcome {
        eprintln!("probe: {error}");
        return ExitCode::from(127);
    }
    ExitCode::SUCCESS
}

/// Starts a wrapper in a session of its own, so that it never holds the user's terminal. If
/// standard input is a terminal, it is one that the harness made for the wrapper.
fn launch(command: &[String]) -> io::Result<()> {
    let (program, arguments) = command.split_first().ok_or(io::ErrorKind::InvalidInput)?;
    sys::new_session()?;
    sys::adopt_terminal();
    sys::close_all_but_standard();
    sys::end_with_parent(sys::SIGTERM);
    let error = Command::new(program).args(arguments).exec();
    Err(io::Error::other(format!("{program}: {error}")))
}

/// Keeps a container alive, for a bounded time, while the harness runs other roles in it.
fn sleep(arguments: &[String]) -> io::Result<()> {
    let seconds = arguments.first().and_then(|text| text.parse().ok());
    let seconds = seconds.ok_or(io::ErrorKind::InvalidInput)?;
    println!("{}", protocol::ASLEEP);
    thread::sleep(Duration::from_secs(seconds));
    Ok(())
}

/// Takes the probe out of a container that goes on running, and that may have no `rm`.
fn remove_self() -> io::Result<()> {
    fs::remove_file(files::own_path())
}
