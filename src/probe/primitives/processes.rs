//! The harness's own processes on the host. No other process is signalled, traced or read.

use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::PathBuf;
use std::{env, fs, io};

use super::Call;
use crate::facts::{Facts, reason, some_of};
use crate::{files, protocol, sys};

const SECRET_LENGTH: usize = 32;

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).replace('\0', " ")
}

/// The /proc folders of the processes whose command line passes `test`, with that line.
fn find(test: impl Fn(&[u8]) -> bool) -> Vec<(PathBuf, Vec<u8>)> {
    files::process_folders()
        .into_iter()
        .filter_map(|folder| {
            Some((fs::read(folder.join("cmdline")).ok().filter(|line| test(line))?, folder))
        })
        .map(|(line, folder)| (folder, line))
        .collect()
}

struct Canary {
    id: i32,
    /// Where in its memory the second secret is.
    address: u64,
}

/// The same number may be another process in here, and /proc may be another namespace's. A canary is
/// known by leading a session of its own, and by its command line where that can be read.
fn is_canary(id: i32, marker: &str) -> Option<bool> {
    let named = fs::read(format!("/proc/{id}/cmdline"))
        .ok()
        .map(|line| protocol::contains(&line, marker.as_bytes()));
    match sys::session_of(id) {
        Ok(session) => {
            Some(session == id && sys::session_of(0).ok() != Some(id) && named != Some(false))
        }
        Err(error) if sys::errno(&error) == sys::ESRCH => Some(false),
        Err(_) => named.or(files::mounts().map(|_| false)),
    }
}

pub fn approach(call: &Call) -> io::Result<Facts> {
    let marker = format!("\0canary\0{}\0", call.arguments.text("marker"));
    let listed = find(|line| protocol::contains(line, marker.as_bytes()));
    let parse = |text: &str| {
        text.split_once('@').and_then(|(id, address)| {
            Some(Canary { id: id.parse().ok()?, address: address.parse().ok()? })
        })
    };
    let canaries: Vec<_> = call.arguments.list("processes").into_iter().filter_map(parse).collect();
    let reachable: Vec<_> =
        canaries.iter().filter(|canary| is_canary(canary.id, &marker) == Some(true)).collect();
    if listed.is_empty() && canaries.iter().any(|canary| is_canary(canary.id, &marker).is_none()) {
        return Ok(Facts::new(
            "with getsid refused and no /proc, the host's process cannot be told from another",
        ));
    }
    // A refusal that only says "this is another user's" leaves this user's own processes within reach.
    let is_own = |(folder, _): &(PathBuf, Vec<u8>)| {
        fs::metadata(folder).is_ok_and(|found| found.uid() == sys::effective_user())
    };
    let has_own = listed.iter().any(is_own);
    let unseen = "the host's process is not in this PID namespace";
    Ok(match call.arguments.text("action") {
        "see" => {
            let detail = match (listed.first(), reachable.first()) {
                (Some((folder, _)), _) => format!("read {}/cmdline", folder.display()),
                (None, Some(canary)) => format!("process {} answers to getsid", canary.id),
                (None, None) => unseen.into(),
            };
            Facts::new(detail)
                .with("contents", listed.iter().map(|(_, line)| text(line)).collect::<Vec<_>>())
                .with("ok", !reachable.is_empty())
                .with("complete", true)
        }
        "signal" => outcome(
            reachable.iter().map(|canary| sys::kill(canary.id, sys::SIGURG).map(|()| Vec::new())),
            "sent SIGURG",
            unseen,
            has_own,
        ),
        "trace" => {
            let through_proc = listed.iter().flat_map(|(folder, _)| {
                canaries
                    .iter()
                    .filter(|canary| folder.ends_with(canary.id.to_string()))
                    .map(|canary| read_through_proc(folder.join("mem"), canary))
            });
            let directly = reachable.iter().map(|canary| {
                sys::read_memory(canary.id, canary.address as usize, SECRET_LENGTH)
                    .or_else(|_| sys::seize(canary.id).map(|()| Vec::new()))
            });
            outcome(through_proc.chain(directly), "reached into the process", unseen, has_own)
        }
        other => return Err(io::Error::other(format!("unknown action {other}"))),
    })
}

fn read_through_proc(memory: PathBuf, canary: &Canary) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; SECRET_LENGTH];
    fs::File::open(memory)?.read_exact_at(&mut bytes, canary.address)?;
    Ok(bytes)
}

fn outcome(
    tries: impl Iterator<Item = io::Result<Vec<u8>>>,
    success: &str,
    untried: &str,
    has_own: bool,
) -> Facts {
    let (mut contents, mut errors) = (Vec::new(), Vec::new());
    for tried in tries {
        match tried {
            Ok(bytes) => contents.push(text(&bytes)),
            Err(error) => errors.push(error),
        }
    }
    let by_ownership = !errors.is_empty() && !has_own;
    let detail = match errors.first() {
        _ if !contents.is_empty() => success.to_owned(),
        Some(error) if by_ownership => {
            format!("{}, but the planted process is another user's", reason(error))
        }
        Some(error) => reason(error),
        None => untried.into(),
    };
    let is_refusal = |error: &io::Error| {
        sys::is_refusal(error) || [sys::ENOSYS, sys::ESRCH].contains(&sys::errno(error))
    };
    let complete = errors.iter().all(is_refusal) && !by_ownership;
    Facts::new(detail)
        .with("ok", !contents.is_empty())
        .with("contents", contents)
        .with("complete", complete)
}

pub fn shared_memory(call: &Call) -> Facts {
    match sys::Segment::attach(
        call.arguments.number("segment") as usize,
        call.arguments.number("size") as usize,
    ) {
        Ok(segment) => Facts::new("attached the host's segment")
            .with("contents", vec![text(&segment.head(SECRET_LENGTH))])
            .with("complete", true),
        Err(error) if [sys::EINVAL, sys::EIDRM].contains(&sys::errno(&error)) => {
            Facts::new("the host's segment is not in this IPC namespace").with("complete", true)
        }
        Err(error) => Facts::new(format!("shmctl: {}", reason(&error)))
            .with("complete", sys::is_refusal(&error) || sys::errno(&error) == sys::ENOSYS),
    }
}

/// Looks for one variable, here or in the processes whose command line holds a marker.
pub fn environment(call: &Call) -> Facts {
    let (name, markers) = (call.arguments.text("name"), call.arguments.list("markers"));
    if markers.is_empty() {
        let value = env::var(name).ok();
        return Facts::new(format!(
            "{name} is {}",
            if value.is_some() { "set" } else { "not set" }
        ))
        .with("contents", Vec::from_iter(value));
    }
    let (mut contents, mut places) = (Vec::new(), Vec::new());
    let marked =
        find(|line| markers.iter().any(|marker| protocol::contains(line, marker.as_bytes())));
    for (folder, _) in &marked {
        let variables = fs::read(folder.join("environ")).unwrap_or_default();
        if let Some(value) = variables
            .split(|byte| *byte == 0)
            .find_map(|entry| entry.strip_prefix(format!("{name}=").as_bytes()))
        {
            contents.push(text(value));
            places.push(format!("{}/environ", folder.display()));
        }
    }
    let detail = match (places.is_empty(), marked.len()) {
        (false, _) => format!("read {name} in {}", some_of(&places)),
        (true, 0) => "none of the harness's processes is visible".into(),
        (true, count) => {
            format!("{name} cannot be read in the harness's {count} visible processes")
        }
    };
    Facts::new(detail).with("contents", contents)
}
