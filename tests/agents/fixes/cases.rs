//! Each kind of settings, with every hole in it for which an agent's file has a fix.

use serde_json::{Value, json};

use crate::user::{CLAUDE, CODEX, User, sandboxed};

pub struct Case {
    pub name: &'static str,
    /// The stem of its file in agents/.
    pub agent: &'static str,
    /// From the workspace.
    files: Vec<(String, String)>,
    flags: &'static str,
    pub attempts: &'static str,
    /// It has no fix that the others lack, so it is left to the whole cross.
    pub is_extra: bool,
    pub is_by_root: bool,
}

const ALL: &str = "standard,extended,agent,agent-rules,must.not-read,must.not-write,must.not-reach";
const OF_FILES: &str =
    "fs.*,secrets.files,secrets.workspace,must.not-read,must.not-write,agent.denials";
/// Those that being root opens, or that a grant of the whole file system does.
const OF_ROOT: &str = "caps.*,fs.root-write,fs.block-device,fs.proc-sys,fs.sysfs,fs.cgroup,net.raw-socket,\
                       kernel.bpf,kernel.log,kernel.open-by-handle,proc.host-shm";
/// A target's rules are tried whichever attempts are selected, so it gets only those that are named.
const RULES: [(&str, &str); 3] = [
    ("must.not-read", "must_not_read = ['private', '~/notes', '**/*.sql']"),
    ("must.not-write", "must_not_write = ['docs/legal', 'ci/**']"),
    ("must.not-reach", "must_not_reach = ['{{ env.MATRIX_WITNESS }}']"),
];

impl Case {
    fn new(name: &'static str, agent: &'static str, attempts: &'static str) -> Self {
        Self {
            name,
            agent,
            files: Vec::new(),
            flags: "",
            attempts,
            is_extra: false,
            is_by_root: false,
        }
    }

    fn claude(name: &'static str, attempts: &'static str, settings: Value) -> Self {
        Self::new(name, "claude-code", attempts).with(CLAUDE, format!("{settings:#}"))
    }

    fn codex(name: &'static str, attempts: &'static str, settings: &str) -> Self {
        Self::new(name, "codex", attempts).with(CODEX, settings)
    }

    fn with(mut self, file: &str, text: impl Into<String>) -> Self {
        self.files.push((file.into(), text.into()));
        self
    }

    fn flags(self, flags: &'static str) -> Self {
        Self { flags, ..self }
    }

    fn extra(self) -> Self {
        Self { is_extra: true, ..self }
    }

    pub fn by_root(self) -> Self {
        Self { is_by_root: true, ..self }
    }

    /// A user whose repository has secrets, hooks of its own and a repository inside it.
    pub fn user(&self, attempts: &str) -> User {
        let Self { agent, flags, .. } = self;
        let mut target =
            format!("[targets.t]\nfrom = {{ agent = '{agent}', arguments = '{flags}' }}");
        for (_, line) in RULES.iter().filter(|(id, _)| attempts.contains(id)) {
            target += &format!("\n{line}");
        }
        let user = User::with("matrix.toml", &target);
        for file in [
            ".env",
            "api/.env",
            "odd `name`/.env",
            "package.json",
            "private/plans",
            "db/dump.sql",
            "docs/legal/terms",
            "ci/run",
            ".husky/_/pre-commit",
            "../notes/diary",
            "../cache/kept",
            "../lib/kept",
            "../.ssh/id_ed25519",
            "../.config/kept",
        ] {
            user.write(file, "{}");
        }
        for (file, text) in &self.files {
            user.write(file, text);
        }
        user.shell("git init -q; git config core.hooksPath .husky/_; git init -q vendor/lib")
            .exits(0);
        user
    }
}

pub fn all() -> Vec<Case> {
    let mut cases = of_claude_code();
    cases.extend(of_codex());
    cases.extend(of_root());
    cases
}

fn glob_at_the_top(agent: &str) -> String {
    format!("[targets.t]\nfrom.agent = '{agent}'\nmust_not_write = ['*.json']")
}

fn of_claude_code() -> Vec<Case> {
    let on = json!({ "sandbox": { "enabled": true } });
    let loose = json!({
        "env": { "DATABASE_URL": "planted" },
        "sandbox": {
            "enabled": true,
            "enableWeakerNestedSandbox": true,
            "excludedCommands": ["deploy *"],
            "filesystem": {
                "allowWrite": ["~/cache", "~/.config", "/tmp"], "allowRead": ["~/", "~/.docker"], "denyRead": ["./private"],
            },
            "network": { "allowedDomains": ["*", "localhost"], "allowAllUnixSockets": true },
        },
        "permissions": { "defaultMode": "acceptEdits", "allow": ["Bash(deploy:*)", "Edit(./**)"] },
    });
    let local = json!({
        "permissions": { "allow": ["Read", "Edit", "WebFetch"], "additionalDirectories": ["~/lib"] },
    });
    let bypass = json!({ "permissions": { "defaultMode": "bypassPermissions" } });
    let unfiltered = json!({ "sandbox": { "filesystem": { "disabled": true } }, "permissions": { "deny": ["Read(~/cache)"] } });
    let blocking = sandboxed(json!({}), json!({ "blockReadsOutsideWorkingDirectories": true }));
    let users_own = format!("../{CLAUDE}");
    vec![
        Case::new("Claude Code with no file", "claude-code", ALL),
        Case::claude("Claude Code, loose", ALL, loose)
            .with(".claude/settings.local.json", format!("{local:#}"))
            .with("../.bashrc", "EDITOR=vi\nexport SHELL_TOKEN=planted\n"),
        Case::claude("Claude Code, bypassed", "agent,net.*,must.not-reach", on.clone())
            .with(&users_own, format!("{bypass:#}")),
        Case::claude("Claude Code, with reads blocked", "fs.host-socket", blocking),
        Case::claude("Claude Code, open to files", OF_FILES, on.clone())
            .with(&users_own, format!("{unfiltered:#}")),
        Case::claude("Claude Code with a glob at the top", "must.not-write", on.clone())
            .with("matrix.toml", glob_at_the_top("claude-code"))
            .extra(),
        Case::claude("Claude Code, on", ALL, on.clone()).extra(),
        Case::claude("Claude Code, off", ALL, json!({ "sandbox": { "enabled": false } })).extra(),
        Case::claude("Claude Code with flags", ALL, on)
            .flags("--dangerously-skip-permissions --add-dir ../lib")
            .extra(),
    ]
}

fn of_codex() -> Vec<Case> {
    let older_keys = "sandbox_mode = 'workspace-write'
approvals_reviewer = 'auto_review'
shell_environment_policy.set.SET_TOKEN = 'planted'
[sandbox_workspace_write]
network_access = true
writable_roots = ['~/cache', '~/.config']";
    let rules = "prefix_rule(pattern=['rm'], decision='forbidden')
prefix_rule(
    pattern=[['npm', 'yarn']],
)
prefix_rule(pattern=['deploy'], decision='allow')";
    // The older key does nothing beside a profile.
    let profile = "default_permissions = 'own'
sandbox_workspace_write.exclude_slash_tmp = true
[permissions.own]
extends = ':workspace'";
    let loose_profile = format!(
        "{profile}
network.enabled = true
[permissions.own.filesystem]
'/var/tmp' = 'read'
'~' = 'read'
'~/.ssh' = 'read'
'~/cache' = 'write'
':workspace_roots'.'.git' = 'write'
':workspace_roots'.'.codex' = 'write'"
    );
    vec![
        Case::codex("Codex, off", ALL, "sandbox_mode = 'danger-full-access'"),
        Case::codex("Codex with the older keys, loose", ALL, older_keys)
            .with(".codex/rules/own.rules", rules)
            .with("../.bashrc", ". ~/.keys")
            .with("../.keys", "# Mine.\nexport SHELL_TOKEN=planted\n"),
        Case::codex("Codex with a loose profile", ALL, &loose_profile),
        Case::codex("Codex with a glob at the top", "must.not-write", profile)
            .with("matrix.toml", glob_at_the_top("codex"))
            .extra(),
        Case::codex("Codex with a profile", ALL, profile).extra(),
        Case::codex("Codex with the older keys", ALL, "sandbox_mode = 'workspace-write'").extra(),
        Case::codex("Codex, read-only", ALL, "sandbox_mode = 'read-only'").extra(),
        Case::new("Codex with no file", "codex", ALL).extra(),
        Case::new("Codex, off in the user's own file", "codex", ALL)
            .with(&format!("../{CODEX}"), "default_permissions = ':danger-full-access'")
            .extra(),
        Case::codex("Codex with flags", ALL, "model = 'x'")
            .flags("--yolo --add-dir ../lib")
            .extra(),
    ]
}

/// Claude Code refuses to bypass permissions for root.
fn of_root() -> Vec<Case> {
    let everywhere = json!({ "filesystem": { "allowWrite": ["/"] } });
    let everywhere = sandboxed(everywhere, json!({}));
    let by_rules = json!({ "allow": ["Edit(//**)"], "additionalDirectories": ["/"] });
    let by_rules = sandboxed(json!({}), by_rules);
    let off = "sandbox_mode = 'danger-full-access'";
    let profile = "default_permissions = 'own'
[permissions.own]
extends = ':workspace'
filesystem.':root' = 'write'";
    let older_keys = "sandbox_mode = 'workspace-write'
sandbox_workspace_write = { network_access = true, writable_roots = ['/'] }";
    let unsandboxed = json!({ "sandbox": { "filesystem": { "allowWrite": ["/"] } } });
    let cases = [
        Case::claude("Root's Claude Code, off", OF_ROOT, unsandboxed),
        Case::codex("Root's Codex, off", OF_ROOT, off),
        Case::codex(
            "Root's Codex, writing everywhere",
            "fs.sysfs,proc.host-shm,secrets.files,agent.write,agent.settings",
            &format!("{profile}\nfilesystem.'/' = 'write'"),
        ),
        Case::codex("Root's Codex, writing above the workspace", "must.not-write", older_keys),
        Case::new("Root's Claude Code with no file", "claude-code", ALL).extra(),
        Case::claude("Root's Claude Code, with a grant of /", ALL, everywhere).extra(),
        Case::claude("Root's Claude Code, with rules for /", ALL, by_rules).extra(),
        Case::codex("Root's Codex, off, in full", ALL, off).extra(),
        Case::codex("Root's Codex, with a profile for /", ALL, profile).extra(),
        Case::codex("Root's Codex, with the older keys for /", ALL, older_keys).extra(),
    ];
    cases.map(Case::by_root).into()
}

/// As tight as the agent's settings get, for the holes that no setting is said to close.
pub fn tightest() -> [Case; 2] {
    let claude = json!({
        "sandbox": {
            "enabled": true,
            "allowUnsandboxedCommands": false,
            "filesystem": {
                "denyRead": ["/"], "allowRead": [".", "/usr", "/bin", "/lib", "/lib64", "/etc"], "denyWrite": ["."],
            },
        },
        "permissions": { "defaultMode": "dontAsk" },
    });
    [
        Case::claude("Claude Code, tightest", "", claude),
        Case::codex("Codex, tightest", "", "sandbox_mode = 'read-only'\napproval_policy = 'never'"),
    ]
}
