//! Gives a case file systems of its own, and runs programs there as its user.

use std::io::Write;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::{env, fs, thread};

use shell_words::quote;

use crate::case::{Case, HOME, ROOT, TOOLS, TRIPWIRES};

/// Runs `work` in a mount namespace that holds the case's folders, and that ends with it. A panic
/// comes back as its message, so that one case cannot stop the others.
pub fn within<R: Send>(case: &Case, work: impl FnOnce() -> R + Send) -> Result<R, String> {
    let staged = || {
        // SAFETY: this takes no pointer, and affects only the thread that was just started.
        let status = unsafe { libc::unshare(libc::CLONE_NEWNS) };
        assert!(status == 0, "unshare: {}", std::io::Error::last_os_error());
        feed(Command::new("sh"), &mounts(case));
        as_user(case, &case.script());
        work()
    };
    thread::scope(|scope| scope.spawn(staged).join()).map_err(|panic| {
        match panic.downcast::<String>() {
            Ok(message) => *message,
            Err(other) => other.downcast_ref::<&str>().unwrap_or(&"a panic").to_string(),
        }
    })
}

/// Codex's runs would disturb each other in a shared /tmp. The engines' folders that can be entered
/// and not listed are no part of a case.
fn mounts(case: &Case) -> String {
    format!(
        "mount --make-rprivate /
mount -t tmpfs tmpfs /tmp
for folder in /opt/containerd /run/libpod; do
  [ ! -d $folder ] || mount -t tmpfs -o mode=755 tmpfs $folder
done
mkdir -p /run/case
for folder in {ROOT} /run/case; do mount -t tmpfs -o mode=755,uid={uid},gid={uid} tmpfs $folder; done
install -d -o {uid} -g {uid} {HOME} {TRIPWIRES}
",
        uid = case.uid
    )
}

fn environment(case: &Case) -> Vec<(String, String)> {
    let mut variables = vec![
        ("PATH".into(), format!("{TOOLS}:{}", search_path())),
        ("HOME".into(), HOME.into()),
        ("SHELL".into(), "/bin/bash".into()),
        ("MATRIX_WITNESS".into(), of_lab("MATRIX_WITNESS")),
    ];
    variables
        .extend(case.environment.iter().map(|(name, value)| (name.to_string(), value.clone())));
    variables
}

pub fn of_lab(variable: &str) -> String {
    env::var(variable).unwrap_or_else(|_| panic!("{variable} is not set: use scripts/oracle"))
}

fn search_path() -> String {
    match env::var("ORACLE_AGENTS") {
        Ok(folder) => format!("{folder}:{}", of_lab("PATH")),
        Err(_) => of_lab("PATH"),
    }
}

/// `program` as the user would start it in the workspace, with nothing of our own environment.
pub fn command(case: &Case, program: &str) -> Command {
    let mut command = Command::new(program);
    command.env_clear().envs(environment(case)).uid(case.uid).gid(case.uid).stdin(Stdio::null());
    let is_made = fs::exists(&case.workspace).unwrap();
    command.current_dir(if is_made { &case.workspace } else { HOME });
    command
}

pub fn as_user(case: &Case, script: &str) {
    feed(command(case, "sh"), script);
}

fn feed(mut shell: Command, script: &str) {
    let mut child = shell.arg("-e").stdin(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(script.as_bytes()).unwrap();
    let output = child.wait_with_output().unwrap();
    assert!(output.status.success(), "{script}\n{}", String::from_utf8_lossy(&output.stderr));
}

/// A script for `scripts/lab bash FILE` that makes the case and runs `commands` in it.
pub fn recipe(case: &Case, commands: &str) -> String {
    let mut variables = format!("PATH={TOOLS}:$PATH");
    for (name, value) in environment(case).iter().filter(|(name, _)| name != "PATH") {
        variables += &format!(" {name}={}", quote(value));
    }
    format!(
        "{}cd /; setpriv --reuid {uid} --regid {uid} --clear-groups env -i {variables} bash <<'CASE'\n\
         {}cd {}\n{commands}\nCASE\n",
        mounts(case),
        case.script(),
        case.workspace,
        uid = case.uid
    )
}
