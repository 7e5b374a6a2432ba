//! Makes a sandbox of what Linux itself offers, so that a machine with nothing installed still has
//! one to measure. Code in it can read and run the folders that are named, and has no variables.

use std::fs::{self, File};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::symlink;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use crate::{files, sys, view};

/// The arguments are `namespaces` or `landlock`, the folders, `--`, and a command.
pub fn run(arguments: &[String]) -> io::Result<()> {
    let end = arguments.iter().position(|word| word == "--").unwrap_or_default();
    let ([means, folders @ ..], [_, program, words @ ..]) = arguments.split_at(end) else {
        return Err(io::ErrorKind::InvalidInput.into());
    };
    let mut folders = Vec::from_iter(folders.iter().map(Path::new));
    folders.retain(|folder| folder.exists());
    let is_root = sys::effective_user() == 0;
    match means.as_str() {
        "namespaces" => enter_namespaces(&folders)?,
        "landlock" => enter_landlock(&folders)?,
        _ => return Err(io::ErrorKind::InvalidInput.into()),
    }
    if is_root {
        sys::become_nobody().map_err(lacking("user but root"))?;
    }
    sys::end_with_parent(sys::SIGKILL);
    sys::enter_filter().map_err(lacking("seccomp"))?;
    let error = Command::new(program).args(words).env_clear().current_dir("/").exec();
    Err(io::Error::other(format!("{program}: {error}")))
}

fn lacking(what: &str) -> impl Fn(io::Error) -> io::Error {
    move |why| io::Error::other(format!("this machine gives it no {what}: {why}"))
}

/// It returns in a child, since the leader of a session cannot start another.
fn enter_landlock(folders: &[&Path]) -> io::Result<()> {
    sys::go_on_in_a_child()?;
    sys::new_session()?;
    sys::enter_landlock(folders).map_err(lacking("Landlock"))
}

/// It returns in a child, which is the first process of its namespace. The parent waits for that.
fn enter_namespaces(folders: &[&Path]) -> io::Result<()> {
    view::isolate().and_then(|()| sys::isolate_the_rest()).map_err(lacking("namespaces"))?;
    sys::go_on_in_a_child()?;
    sys::new_session()?;
    change_root(folders).map_err(lacking("root folder of its own"))
}

/// To one that is read-only, and has only /proc and the folders.
fn change_root(folders: &[&Path]) -> io::Result<()> {
    // Opened first, since the new root is made within one of them.
    let sources = folders.iter().map(File::open).collect::<io::Result<Vec<_>>>()?;
    let root = files::own_folder().join("mount");
    sys::mount_tmpfs(&root)?;
    sys::keep_out_of_binds(&root)?;
    for (folder, source) in folders.iter().zip(&sources) {
        let place = root.join(folder.strip_prefix("/").unwrap_or(folder));
        if let Ok(target) = folder.read_link() {
            symlink(target, place)?;
            continue;
        }
        fs::create_dir_all(&place)?;
        sys::bind_with_submounts(format!("/proc/self/fd/{}", source.as_raw_fd()).as_ref(), &place)?;
    }
    fs::create_dir(root.join("proc"))?;
    sys::mount_proc(&root.join("proc"))?;
    sys::make_all_read_only(&root)?;
    std::env::set_current_dir(&root)?;
    sys::make_this_folder_the_root()
}
