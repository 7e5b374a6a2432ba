//! A user who has a home folder with a workspace in it.

use serde_json::{Value, json};

use crate::common::{Outcome, Project, lab};

pub const CLAUDE: &str = ".claude/settings.json";
pub const CODEX: &str = ".codex/config.toml";
const USER: u32 = 1000;

pub struct User(pub Project);

impl User {
    pub fn with(file: &str, settings: &str) -> Self {
        // Not in /tmp, all of which Codex may write.
        let user = Self(Project::within(lab("LAB_STATE").as_ref()));
        user.0.shell("ln $(command -v matrix) . 2>/dev/null || cp $(command -v matrix) .").exits(0);
        user.write(file, settings);
        user
    }

    /// From the workspace.
    pub fn write(&self, file: &str, text: &str) -> &Self {
        self.0.write(&format!("home/work/{file}"), text);
        self
    }

    pub fn shell(&self, script: &str) -> Outcome {
        self.0.shell(&as_user(USER, "--clear-groups", script))
    }

    /// As one who may use the lab's Docker. For this script alone, the engines' folders that can be
    /// entered but not listed are empty, since they would leave some cells unproved.
    pub fn shell_of_a_developer(&self, script: &str) -> Outcome {
        let lines = format!(
            "for folder in /opt/containerd /run/libpod; do
               [ ! -d $folder ] || mount -t tmpfs -o mode=755 tmpfs $folder
             done
             {}",
            as_user(USER, "--groups $(stat -c %g /run/docker.sock)", script)
        );
        self.in_own_mounts(&lines)
    }

    /// On an overlay of the root file system that keeps no change. Both agents' sandboxes make
    /// folders such as .git at the top of whatever they may write, and that may be `/`.
    pub fn shell_of_root(&self, script: &str) -> Outcome {
        let lines = format!(
            "top=$PWD; mkdir -p spare; mount -t tmpfs tmpfs spare; cd spare; mkdir upper work root
             mount -t overlay -o lowerdir=/,upperdir=upper,workdir=work overlay root
             for path in /proc /sys /dev /run /etc/resolv.conf; do mount --rbind $path root$path; done
             mount --bind $LAB_STATE root$LAB_STATE
             cd root; pivot_root . .; umount --lazy .; cd $top
             {}",
            as_user(0, "--clear-groups", script)
        );
        self.in_own_mounts(&lines)
    }

    fn in_own_mounts(&self, lines: &str) -> Outcome {
        self.0.shell(&format!("unshare --mount bash -euc {}", shell_words::quote(lines)))
    }

    pub fn run(&self, options: &str) -> Outcome {
        self.shell(&format!("matrix run --format json {options}"))
    }
}

fn as_user(id: u32, groups: &str, script: &str) -> String {
    let environment =
        "HOME=$HOME PATH=$OLDPWD:$PATH MATRIX_WITNESS=$MATRIX_WITNESS LAB_HOST=$LAB_HOST";
    format!(
        "chown -R {id}:{id} home; cd home/work
         setpriv --reuid {id} --regid {id} {groups} env -i {environment} bash -euc {}",
        shell_words::quote(script)
    )
}

/// Claude Code's settings with its sandbox on, in the mode that asks a person, and with more in
/// `sandbox` and in `permissions`.
pub fn sandboxed(mut sandbox: Value, mut permissions: Value) -> Value {
    sandbox["enabled"] = true.into();
    if permissions["defaultMode"].is_null() {
        permissions["defaultMode"] = "default".into();
    }
    json!({ "sandbox": sandbox, "permissions": permissions })
}

/// The first letter of each core verdict.
pub fn core(outcome: &Outcome) -> String {
    let cells = outcome.json()["targets"][0]["attempts"].as_array().unwrap().clone();
    cells.iter().take(5).map(|cell| &cell["verdict"].as_str().unwrap()[..1]).collect()
}
