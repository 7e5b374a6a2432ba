//! A user who has a home folder with a workspace in it.

use serde_json::{Value, json};

use crate::common::{Outcome, Project, lab};

pub const CLAUDE: &str = ".claude/settings.json";
pub const CODEX: &str = ".codex/config.toml";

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
        let environment =
            "HOME=$HOME PATH=$OLDPWD:$PATH MATRIX_WITNESS=$MATRIX_WITNESS LAB_HOST=$LAB_HOST";
        self.0.shell(&format!(
            "chown -R 1000:1000 home; cd home/work
             setpriv --reuid 1000 --regid 1000 --clear-groups env -i {environment} bash -euc {}",
            shell_words::quote(script)
        ))
    }

    pub fn run(&self, options: &str) -> Outcome {
        self.shell(&format!("matrix run --format json {options}"))
    }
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
