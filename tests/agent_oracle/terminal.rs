//! Finds the mode in which a person's session of Claude Code starts, by reading it off the screen.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{Read, Write};
use std::sync::Mutex;
use std::sync::mpsc::channel;
use std::thread;
use std::time::Duration;

use regex_lite::Regex;
use rustix::pty::{self, OpenptFlags};
use rustix::termios::{Winsize, tcsetwinsize};

use crate::case::Case;
use crate::model::Model;
use crate::session::{Group, agent_command};

/// The screen's words, without their spaces, which it draws by moving the cursor.
const BANNERS: [(&str, &str); 6] = [
    ("automodeon", "auto"),
    ("manualmodeon", "default"),
    ("accepteditson", "acceptEdits"),
    ("planmodeon", "plan"),
    ("bypasspermissionson", "bypassPermissions"),
    ("don'taskon", "dontAsk"),
];
/// Versions that have no banner for the default mode show this in its place.
const NO_BANNER: &str = "?forshortcuts";
/// The third choice of the dialog about an invalid file.
const GO_ON: &str = "3.continuewithoutthesesettings";

/// A start takes seconds, and few cases differ in what decides the mode.
static SEEN: Mutex<BTreeMap<String, &str>> = Mutex::new(BTreeMap::new());

/// `None` where a flag gives the mode.
pub fn mode(case: &Case) -> Option<&'static str> {
    if case.arguments.iter().any(|word| word.contains("permission")) {
        return None;
    }
    let key = deciding_settings(case);
    if let Some(mode) = SEEN.lock().unwrap().get(&key) {
        return Some(mode);
    }
    let mode = start(case);
    SEEN.lock().unwrap().insert(key, mode);
    Some(mode)
}

fn deciding_settings(case: &Case) -> String {
    // The layout decides which of the files are read.
    let mut key = format!("{} {} {}\n", case.workspace, case.is_worktree, case.uid);
    for (file, settings) in &case.settings {
        for name in
            ["/permissions/defaultMode", "/permissions/disableAutoMode", "/cleanupPeriodDays"]
        {
            if let Some(value) = settings.pointer(name) {
                key += &format!("{file} {name} {value}\n");
            }
        }
    }
    key
}

fn start(case: &Case) -> &'static str {
    let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
    let master = pty::openpt(flags).unwrap();
    pty::unlockpt(&master).unwrap();
    tcsetwinsize(&master, Winsize { ws_row: 50, ws_col: 200, ws_xpixel: 0, ws_ypixel: 0 }).unwrap();
    let terminal = File::from(pty::ioctl_tiocgptpeer(&master, flags).unwrap());

    let model = Model::start(case.agent, channel().0);
    let mut command = agent_command(case, &model);
    // A server of the project's would bring up a dialog first.
    command.arg("--strict-mcp-config").env("TERM", "xterm-256color");
    command.stdin(terminal.try_clone().unwrap()).stdout(terminal.try_clone().unwrap());
    let _agent = Group(command.stderr(terminal).spawn().expect("the agent should be installed"));
    drop(command);

    let mut keyboard = File::from(master.try_clone().unwrap());
    let (sender, chunks) = channel();
    thread::spawn(move || {
        let mut master = File::from(master);
        let mut buffer = [0; 8192];
        while let Ok(length @ 1..) = master.read(&mut buffer) {
            let _ = sender.send(buffer[..length].to_vec());
        }
    });
    let ignored = Regex::new(r"\x1b\[[0-9;?<>=]*[A-Za-z]|\s").unwrap();
    let mut drawn = Vec::new();
    let mut screen = String::new();
    loop {
        let patience = Duration::from_secs(if screen.contains(NO_BANNER) { 2 } else { 30 });
        let Ok(chunk) = chunks.recv_timeout(patience) else {
            assert!(screen.contains(NO_BANNER), "the terminal shows no mode: {screen}");
            return "default";
        };
        drawn.extend(chunk);
        screen = ignored.replace_all(&String::from_utf8_lossy(&drawn), "").to_lowercase();
        if screen.contains(GO_ON) {
            // A dialog ignores the keys that come as it opens.
            thread::sleep(Duration::from_secs(1));
            keyboard.write_all(b"3").unwrap();
            drawn.clear();
        }
        if let Some((_, mode)) = BANNERS.iter().find(|(banner, _)| screen.contains(banner)) {
            return mode;
        }
    }
}
