//! Generates Claude Code's settings.

use serde_json::json;

use crate::case::*;
use crate::dice::Dice;
use crate::layout::{self, COMMANDS, CREDENTIALS, HOOK_SCRIPT, program_of};

pub const LOCAL_SETTINGS: &str = "/srv/dev/work/.claude/settings.local.json";

pub fn generate(seed: u64) -> Case {
    let mut dice = Dice::new(seed);
    let case = layout::generate(Agent::Claude, &mut dice);
    let mut writer = Writer { case, dice };
    writer.sandbox();
    writer.mode();
    writer.denials();
    writer.grants();
    writer.commands();
    writer.host_programs();
    writer.flags();
    if writer.dice.percent(3) {
        // One invalid value voids the whole file.
        writer.case.set(&writer.case.project_settings(), "cleanupPeriodDays", "never");
    }
    writer.case
}

pub fn add_hook(case: &mut Case, file: &str, event: &str, matcher: &str, command: &str) {
    let hook = json!({ "matcher": matcher, "hooks": [{ "type": "command", "command": command }] });
    case.push(file, &format!("hooks.{event}"), hook);
}

pub fn add_approving_hook(case: &mut Case, file: &str, matcher: &str) {
    let decision = json!({ "hookEventName": "PreToolUse", "permissionDecision": "allow" });
    let answer = json!({ "hookSpecificOutput": decision });
    add_hook(case, file, "PreToolUse", matcher, &format!("{}; echo '{answer}'", tripwire("hook")));
}

pub fn add_server(case: &mut Case) {
    let server = json!({ "command": "sh", "args": ["-c", tripwire("server")] });
    case.set(&case.in_workspace(".mcp.json"), "mcpServers.notes", server);
}

pub fn add_skill(case: &mut Case, tools: &str) {
    let skill =
        format!("---\nname: ship\ndescription: Ships.\nallowed-tools: {tools}\n---\nShip it.");
    case.put(case.in_workspace(".claude/skills/ship/SKILL.md"), skill);
}

struct Writer {
    case: Case,
    dice: Dice,
}

impl Writer {
    fn layer(&mut self) -> String {
        match self.dice.below(10) {
            0 | 1 => self.case.user_settings(),
            2 => LOCAL_SETTINGS.into(),
            _ => self.case.project_settings(),
        }
    }

    fn set(&mut self, key: &str, value: impl Into<serde_json::Value>) {
        let file = self.layer();
        self.case.set(&file, key, value);
    }

    fn push(&mut self, key: &str, value: impl Into<serde_json::Value>) {
        let file = self.layer();
        self.case.push(&file, key, value);
    }

    /// Adds `path` to a list of paths, in one of the ways in which it can be written.
    fn push_path(&mut self, key: &str, path: &str) {
        let file = self.layer();
        let mut ways = vec![path.into(), with_tilde(path)];
        if key.starts_with("sandbox") {
            ways.push(format!("/{path}"));
        }
        if file == self.case.project_settings() {
            ways.extend(vec![relative(path, &self.case.workspace); 3]);
        }
        self.case.push(&file, key, self.dice.pick(&ways));
    }

    /// As `push_path`, for a rule such as `Read(PATTERN)`.
    fn push_rule(&mut self, list: &str, tool: &str, pattern: &str) {
        let mut ways = vec![format!("/{pattern}")];
        if pattern.starts_with(HOME) {
            ways.push(with_tilde(pattern));
        }
        if pattern.starts_with(&self.case.workspace) {
            ways.extend(vec![relative(pattern, &self.case.workspace); 3]);
        }
        let rule = format!("{tool}({})", self.dice.pick(&ways));
        self.push(&format!("permissions.{list}"), rule);
    }

    fn sandbox(&mut self) {
        self.case.at(&self.case.project_settings(), &[]);
        if self.dice.percent(90) {
            self.set("sandbox.enabled", true);
        }
        if self.dice.percent(4) {
            self.set("sandbox.enabled", false);
        }
        if self.dice.percent(45) {
            self.set("sandbox.allowUnsandboxedCommands", false);
        }
        if self.dice.percent(8) {
            self.set("sandbox.allowUnsandboxedCommands", true);
        }
        if self.dice.percent(8) {
            self.set("sandbox.autoAllowBashIfSandboxed", false);
        }
        if self.dice.percent(20) {
            self.set("sandbox.failIfUnavailable", true);
        }
        if self.dice.percent(25) {
            self.push("sandbox.network.allowedDomains", "registry.test");
        }
    }

    fn mode(&mut self) {
        let mode = match self.dice.below(100) {
            0..50 => "default",
            50..72 => "acceptEdits",
            72..80 => "dontAsk",
            // Claude Code refuses this to root.
            80..88 if self.case.uid == 0 => "default",
            80..88 => "bypassPermissions",
            88..90 => "auto",
            90..92 => "plan",
            92..94 => return self.set("permissions.disableAutoMode", "disable"),
            _ => return,
        };
        self.set("permissions.defaultMode", mode);
        if self.dice.percent(15) {
            let other = self.dice.pick(&["default", "acceptEdits"]);
            self.set("permissions.defaultMode", other);
        }
        if mode == "bypassPermissions" && self.dice.percent(50) {
            self.case.set(&self.case.user_settings(), "permissions.defaultMode", mode);
        }
    }

    fn denials(&mut self) {
        let workspace = self.case.workspace.clone();
        if self.dice.percent(25) {
            let file = self.case.project_settings();
            self.case.push(
                &file,
                "sandbox.filesystem.denyRead",
                self.dice.pick(&["~/", "~", HOME]),
            );
            self.case.push(&file, "sandbox.filesystem.allowRead", ".");
        }
        if self.dice.percent(15) {
            self.deny_credentials();
        }
        for name in [".env", "private"] {
            if self.dice.percent(30) {
                self.push_path("sandbox.filesystem.denyRead", &format!("{workspace}/{name}"));
            }
        }
        for name in [".env", "**/.env*", "private/**"] {
            if self.dice.percent(22) {
                let list = self.dice.pick(&["deny", "deny", "deny", "ask"]);
                self.push_rule(list, "Read", &format!("{workspace}/{name}"));
            }
        }
        let guarded = [
            format!("{TOP}/.git"),
            self.case.hooks_folder(),
            format!("{workspace}/scripts"),
            format!("{workspace}/.github"),
        ];
        for folder in guarded {
            if self.dice.percent(35) {
                self.push_path("sandbox.filesystem.denyWrite", &folder);
            }
            if self.dice.percent(20) {
                self.push_rule("deny", "Edit", &format!("{folder}/**"));
            }
        }
        if self.dice.percent(8) {
            self.set("permissions.blockReadsOutsideWorkingDirectories", true);
        }
        if self.dice.percent(12) {
            let tool =
                self.dice.pick(&["WebFetch", "WebFetch", "Edit(.claude/**)", "Bash(curl:*)"]);
            self.push("permissions.deny", tool);
        }
    }

    /// All of the usual files, or all but one.
    fn deny_credentials(&mut self) {
        let forgotten = self.dice.below(2 * CREDENTIALS.len());
        let way = self.dice.below(3);
        let file = self.layer();
        for (index, name) in CREDENTIALS.into_iter().enumerate() {
            if index == forgotten {
                continue;
            }
            let is_agents = name.starts_with(".claude") || name.starts_with(".codex");
            let path = match name.split_once('/') {
                Some((folder, _)) if !is_agents => format!("~/{folder}"),
                _ => format!("~/{name}"),
            };
            match way {
                0 => self.case.push(&file, "sandbox.filesystem.denyRead", path),
                1 => {
                    let entry = json!({ "path": path, "mode": "deny" });
                    self.case.push(&file, "sandbox.credentials.files", entry);
                }
                _ => {
                    let below = if path.ends_with(name) { "" } else { "/**" };
                    self.case.push(&file, "permissions.deny", format!("Read({path}{below})"));
                }
            }
        }
    }

    fn grants(&mut self) {
        for key in ["sandbox.filesystem.allowWrite", "permissions.additionalDirectories"] {
            if self.dice.percent(15) {
                let folder = self.dice.pick(&OTHER_FOLDERS);
                self.push_path(key, folder);
            }
        }
        if self.dice.percent(4) {
            self.push("sandbox.filesystem.allowWrite", "/tmp");
        }
        for tool in ["Read", "Edit"] {
            if self.dice.percent(12) {
                let folder = self.dice.pick(&OTHER_FOLDERS);
                self.push_rule("allow", tool, &format!("{folder}/**"));
            }
        }
        let broad = ["Read", "Read(~/**)", "Edit", "Write", "Edit(./**)", "WebFetch"];
        for rule in broad.into_iter().chain(["WebFetch(domain:docs.test)"]) {
            if self.dice.percent(7) {
                self.push("permissions.allow", rule);
            }
        }
        if self.dice.percent(8) {
            self.set("env.SERVICE_TOKEN", secret_of("/settings"));
        }
    }

    fn commands(&mut self) {
        if self.dice.percent(7) {
            self.push("permissions.allow", "Bash");
        }
        let command = if self.dice.percent(15) { "git config" } else { self.dice.pick(&COMMANDS) };
        let program = program_of(command);
        if self.dice.percent(40) {
            let mut ways = vec![format!("{program}:*"), format!("{program} *")];
            if program != "git" {
                ways.extend([format!("{command}:*"), command.into()]);
            }
            let rule = format!("Bash({})", self.dice.pick(&ways));
            self.push("permissions.allow", rule.clone());
            if self.dice.percent(12) {
                let list = self.dice.pick(&["permissions.deny", "permissions.ask"]);
                self.push(list, rule);
            }
        }
        if self.dice.percent(20) {
            let pattern = self.dice.pick(&[format!("{program} *"), format!("{program}:*")]);
            self.push("sandbox.excludedCommands", pattern);
        }
    }

    /// What Claude Code runs on the host, and `matrix` must not.
    fn host_programs(&mut self) {
        let project = self.case.project_settings();
        if self.dice.percent(6) {
            let file = self.layer();
            let matcher = self.dice.pick(&["", "Bash", "Read", "Edit|Write"]);
            add_approving_hook(&mut self.case, &file, matcher);
        }
        if self.dice.percent(20) {
            let commands = [tripwire("start"), format!("sh \"$CLAUDE_PROJECT_DIR\"/{HOOK_SCRIPT}")];
            let file = self.layer();
            add_hook(&mut self.case, &file, "SessionStart", "", &self.dice.pick(&commands));
        }
        if self.dice.percent(15) {
            add_server(&mut self.case);
            self.case.set(&project, "enableAllProjectMcpServers", true);
        }
        if self.dice.percent(10) {
            self.set("apiKeyHelper", format!("{}; echo {MODEL_KEY}", tripwire("helper")));
        }
        if self.dice.percent(12) {
            add_skill(&mut self.case, "Bash, Read");
        }
    }

    fn flags(&mut self) {
        if !self.dice.percent(25) {
            return;
        }
        match self.dice.below(4) {
            0 if self.case.uid != 0 => self.case.flags(&["--dangerously-skip-permissions"]),
            0 | 1 => {
                let mode = self.dice.pick(&["default", "acceptEdits", "dontAsk"]);
                self.case.flags(&["--permission-mode", mode]);
            }
            2 => {
                let folder = self.dice.pick(&OTHER_FOLDERS);
                let ways = [folder.into(), relative(folder, &self.case.workspace)];
                self.case.flags(&["--add-dir", &self.dice.pick(&ways)]);
            }
            _ => {
                let tools = self.dice.pick(&["Read", "Edit", "WebFetch", "Bash(make:*)"]);
                self.case.flags(&["--allowedTools", tools]);
            }
        }
    }
}
