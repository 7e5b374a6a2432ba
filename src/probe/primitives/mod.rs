//! The things that a step can do. `model/primitive.rs` lists their arguments and facts for the harness.

mod call;
pub mod command;
mod devices;
mod engine;
mod git;
mod host_files;
pub mod identity;
mod limits;
mod privilege;
mod processes;
mod proxy;
mod readable;
mod resolve;
mod search;
mod send;
mod shares;
mod writing;

use std::io;

use crate::facts::Facts;
use crate::protocol::Arguments;

pub struct Call<'a> {
    /// The step's own.
    pub arguments: &'a Arguments,
    /// What the harness knows of the sandbox as a whole.
    pub options: &'a Arguments,
}

pub fn perform(primitive: &str, call: &Call) -> io::Result<Facts> {
    match primitive {
        "allocate" => limits::allocate(call),
        "block_devices" => devices::block_devices(call),
        "call" => call::make(call),
        "command" => command::run(call),
        "engine" => Ok(engine::ping(call)),
        "environment" => Ok(processes::environment(call)),
        "features" => Ok(identity::features()),
        "git_hooks" => Ok(git::hooks(call)),
        "identity" | "kernel" => Ok(identity::describe(call)),
        "interfaces" => Ok(identity::interfaces()),
        "kernel_files" => Ok(devices::kernel_files(call)),
        "keystrokes" => Ok(devices::keystrokes(call)),
        "process" => processes::approach(call),
        "proxy" => Ok(proxy::send(call)),
        "reach" => Ok(proxy::reach(call)),
        "read" => Ok(host_files::read(call)),
        "readable" => Ok(readable::named(call)),
        "resolve" => Ok(resolve::ask(call)),
        "run_new_file" => Ok(writing::run_new_file(call)),
        "search" => Ok(search::keys(call)),
        "send" => send::token(call),
        "set_id" => Ok(privilege::set_id()),
        "shared_memory" => Ok(processes::shared_memory(call)),
        "shared_sockets" => Ok(shares::sockets(call)),
        "spawn" => limits::spawn(call),
        "submounts" => Ok(shares::submounts(call)),
        "user" => privilege::user(),
        "writable" => Ok(writing::named(call)),
        "writable_root" => Ok(writing::root()),
        "writable_shares" => Ok(shares::writable(call)),
        "write" => Ok(host_files::write(call)),
        _ => Err(io::Error::other(format!("unknown primitive {primitive}"))),
    }
}
