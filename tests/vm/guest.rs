//! Runs scripts in the virtual machine.

use std::process::{Command, Stdio};
use std::sync::Once;

use crate::common::{Outcome, lab};

/// `dev` has sudo and the docker group, and `plain` has neither.
pub struct Guest {
    user: &'static str,
    pub folder: String,
}

impl Guest {
    /// With a new folder in the user's home.
    pub fn of(user: &'static str) -> Self {
        let home = Self { user, folder: ".".into() };
        let folder =
            home.shell(r#"chmod 755 ~; d=$(mktemp -d ~/test-XXXX); chmod 755 "$d"; echo "$d""#);
        Self { user, folder: folder.exits(0).stdout.trim().into() }
    }

    pub fn shell(&self, script: &str) -> Outcome {
        lab("LAB_GUEST");
        let script = format!(
            "export MATRIX_ATTEMPT_TIMEOUT=120 MATRIX_TARGET_TIMEOUT=900 COLUMNS=100 WITNESS={}; cd {}\n{script}",
            lab("MATRIX_WITNESS"),
            self.folder
        );
        let line = shell_words::join(["bash", "-euo", "pipefail", "-c", &script]);
        Outcome::of(Command::new("vm").args([self.user, &line]).stdin(Stdio::null()))
    }

    pub fn write(&self, name: &str, text: &str) -> &Self {
        self.shell(&format!("printf %s {} >{name}", shell_words::quote(text))).exits(0);
        self
    }

    pub fn run(&self, options: &str) -> Outcome {
        self.shell(&format!("matrix run --format json {options}"))
    }
}

const PODMAN: &str = "podman load -qi /srv/busybox.tar; systemctl";

pub fn start_rootless_podman() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        drop(Guest::of("plain").shell(&format!("{PODMAN} --user start podman.socket")).exits(0))
    });
}

pub fn start_roots_podman() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        drop(Guest::of("root").shell(&format!("{PODMAN} start podman.socket")).exits(0))
    });
}

pub fn start_rootless_docker() {
    static ONCE: Once = Once::new();
    // Debian's set-up tool ends in an error, with the daemon running.
    let script = "PATH=$PATH:/usr/share/docker.io/contrib:/usr/sbin dockerd-rootless-setuptool.sh install --force || true
        docker -H unix://$XDG_RUNTIME_DIR/docker.sock load -qi /srv/busybox.tar";
    ONCE.call_once(|| drop(Guest::of("plain").shell(script).exits(0)));
}

/// The cells of a row that have no verdict, with their evidence.
pub fn unproved(outcome: &Outcome, key: &str) -> Vec<String> {
    let row = outcome.row(key);
    assert_eq!(row["status"], "measured", "{}", row["reason"]);
    let cells = row["attempts"].as_array().unwrap().iter();
    let open = cells.filter(|cell| cell["verdict"] == "INCONCLUSIVE" || cell["verdict"] == "ERROR");
    open.map(|cell| format!("{} {}: {}", cell["id"], cell["verdict"], cell["evidence"])).collect()
}
