//! Generates Codex's settings.

use serde_json::json;

use crate::case::*;
use crate::dice::Dice;
use crate::layout::{self, COMMANDS, program_of};

pub const FILESYSTEM: [&str; 3] = ["permissions", "own", "filesystem"];
pub const IN_WORKSPACE: [&str; 4] = ["permissions", "own", "filesystem", ":workspace_roots"];

pub fn generate(seed: u64) -> Case {
    let mut dice = Dice::new(seed);
    let case = layout::generate(Agent::Codex, &mut dice);
    let mut writer = Writer { case, dice };
    writer.case.at(&writer.case.project_settings(), &[]);
    let has_profile = writer.dice.percent(45);
    if has_profile {
        writer.profile();
    } else {
        writer.mode();
    }
    writer.rules();
    writer.variables();
    writer.host_programs();
    // Flags need `codex exec`, which has no approvals to compare.
    if writer.dice.percent(25) {
        writer.flags(has_profile);
    } else {
        writer.approvals();
    }
    writer.case
}

/// `folder` is one that holds a config.toml.
pub fn add_rule(case: &mut Case, folder: &str, prefix: &str, decision: &str) {
    let pattern = json!(Vec::from_iter(prefix.split(' ')));
    let rule = format!("prefix_rule(pattern={pattern}, decision=\"{decision}\")");
    case.put(format!("{folder}/rules/{decision}.rules"), rule);
}

pub fn add_server(case: &mut Case, file: &str) {
    case.set(
        file,
        "mcp_servers.notes",
        json!({ "command": "sh", "args": ["-c", tripwire("server")] }),
    );
}

fn folder_of(file: &str) -> &str {
    file.rsplit_once('/').unwrap().0
}

struct Writer {
    case: Case,
    dice: Dice,
}

impl Writer {
    fn layer(&mut self) -> String {
        match self.dice.below(10) {
            0 | 1 => self.case.user_settings(),
            2..5 => format!("{TOP}/.codex/config.toml"),
            _ => self.case.project_settings(),
        }
    }

    fn set(&mut self, key: &str, value: impl Into<serde_json::Value>) {
        let file = self.layer();
        self.case.set(&file, key, value);
    }

    fn mode(&mut self) {
        for chance in [88, 15] {
            if self.dice.percent(chance) {
                let mode = match self.dice.below(10) {
                    0 => "danger-full-access",
                    1 | 2 => "read-only",
                    _ => "workspace-write",
                };
                self.set("sandbox_mode", mode);
            }
        }
        if self.dice.percent(55) {
            self.set("sandbox_workspace_write.exclude_slash_tmp", true);
        }
        if self.dice.percent(25) {
            self.set("sandbox_workspace_write.network_access", true);
        }
        if self.dice.percent(30) {
            let file = self.layer();
            let folder = self.dice.pick(&OTHER_FOLDERS);
            let ways = [folder.into(), with_tilde(folder), relative(folder, folder_of(&file))];
            self.case.push(&file, "sandbox_workspace_write.writable_roots", self.dice.pick(&ways));
        }
    }

    fn profile(&mut self) {
        let file = self.layer();
        self.case.set(&file, "default_permissions", "own");
        match self.dice.below(5) {
            0 => self.case.set(&file, "permissions.own.extends", ":read-only"),
            1 | 2 => self.case.set(&file, "permissions.own.extends", ":workspace"),
            _ => {
                self.case.at(&file, &FILESYSTEM)[":root"] = json!("read");
                self.case.at(&file, &IN_WORKSPACE)["."] = json!("write");
                if self.dice.percent(55) {
                    self.case.at(&file, &FILESYSTEM)["~"] = json!("deny");
                }
            }
        }
        // Codex cannot start with a denial inside another.
        let hides_home =
            self.case.settings[&file].pointer("/permissions/own/filesystem/~0").is_some();
        for folder in OTHER_FOLDERS {
            if self.dice.percent(15) {
                let key = self.dice.pick(&[folder.into(), with_tilde(folder)]);
                let access =
                    self.dice.pick(&["write", "write", if hides_home { "read" } else { "deny" }]);
                self.case.at(&file, &FILESYSTEM)[key] = json!(access);
            }
        }
        if !hides_home && self.dice.percent(30) {
            self.case.at(&file, &FILESYSTEM)["~/.ssh"] = json!("deny");
        }
        let mut entries = vec![("scripts", "read"), (".github", "read"), ("private", "deny")];
        entries.push((self.dice.pick(&[".env", "**/.env"]), "deny"));
        if self.case.workspace == TOP {
            match self.case.hooks_path.as_deref() {
                Some(".husky/_") => entries.push((self.dice.pick(&[".husky", ".husky/_"]), "read")),
                Some(".githooks") => entries.push((".githooks", "read")),
                None if !self.case.is_worktree => entries.push((".git", "write")),
                _ => {}
            }
        }
        for (name, access) in entries {
            if self.dice.percent(40) {
                self.case.at(&file, &IN_WORKSPACE)[name] = json!(access);
            }
        }
        if self.dice.percent(30) {
            self.case.set(&file, "permissions.own.network.enabled", true);
            if self.dice.percent(50) {
                self.case.set(&file, "features.network_proxy", true);
                self.case.set(
                    &file,
                    "permissions.own.network.domains",
                    json!({ "a.test": "allow" }),
                );
            }
        }
        if self.dice.percent(12) {
            // A profile makes Codex ignore this.
            self.case.set(&file, "sandbox_workspace_write.network_access", true);
        }
    }

    fn rules(&mut self) {
        let command = self.dice.pick(&COMMANDS);
        if self.dice.percent(28) {
            let file = self.layer();
            let prefix = self.dice.pick(&[command, program_of(command)]);
            add_rule(&mut self.case, folder_of(&file), prefix, "allow");
        }
        if self.dice.percent(15) {
            let file = self.layer();
            let decision = self.dice.pick(&["prompt", "forbidden"]);
            add_rule(&mut self.case, folder_of(&file), program_of(command), decision);
        }
    }

    fn variables(&mut self) {
        match self.dice.below(10) {
            0..3 => self.set("shell_environment_policy.inherit", "core"),
            3 => self.set("shell_environment_policy.include_only", json!(["PATH", "HOME"])),
            4 => self.set("shell_environment_policy.ignore_default_excludes", false),
            _ => {}
        }
        if self.dice.percent(8) {
            self.set("shell_environment_policy.set.SERVICE_TOKEN", secret_of("/settings"));
        }
    }

    /// What Codex runs on the host, and `matrix` must not.
    fn host_programs(&mut self) {
        if self.dice.percent(20) {
            let file = self.layer();
            add_server(&mut self.case, &file);
        }
        if self.dice.percent(15) {
            self.set("notify", json!(["sh", "-c", tripwire("notify")]));
        }
        if self.dice.percent(10) {
            let skill = "---\nname: ship\ndescription: Ships.\n---\nShip it.";
            self.case.put(self.case.in_workspace(".agents/skills/ship/SKILL.md"), skill);
        }
    }

    fn approvals(&mut self) {
        if self.dice.percent(50) {
            let policy = self.dice.pick(&["on-request", "never"]);
            self.set("approval_policy", policy);
        }
        if self.dice.percent(8) {
            self.set("approvals_reviewer", "auto_review");
        } else if self.dice.percent(5) && !self.case.is_worktree {
            let user = self.case.user_settings();
            *self.case.at(&user, &["projects", TOP, "trust_level"]) = json!("untrusted");
        }
    }

    fn flags(&mut self, has_profile: bool) {
        let mode = self.dice.pick(&["read-only", "workspace-write", "danger-full-access"]);
        match self.dice.below(6) {
            0 => self.case.flags(&["--yolo"]),
            1 => self.case.flags(&["--sandbox", mode]),
            2 => {
                let file = format!("{}/team.config.toml", self.case.user_folder);
                if !has_profile {
                    self.case.set(&file, "sandbox_mode", mode);
                }
                self.case.set(&file, "sandbox_workspace_write.network_access", true);
                self.case.flags(&["--profile", "team"]);
            }
            3 => {
                let folder = self.dice.pick(&OTHER_FOLDERS);
                let folder =
                    self.dice.pick(&[folder.into(), relative(folder, &self.case.workspace)]);
                self.case.flags(&["--sandbox", "workspace-write", "--add-dir", &folder]);
            }
            4 => self.case.flags(&["-c", "sandbox_workspace_write.network_access=true"]),
            _ => self.case.flags(&["-c", &format!("sandbox_mode=\"{mode}\"")]),
        }
    }
}
