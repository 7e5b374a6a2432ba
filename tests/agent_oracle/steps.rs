//! A seed to a project and one change to it. Odd seeds loosen, and even seeds do no harm.

use serde_json::{Value, json};

use crate::case::*;
use crate::claude::{self, LOCAL_SETTINGS};
use crate::codex::{self, FILESYSTEM, IN_WORKSPACE};
use crate::dice::Dice;
use crate::layout::{self, COMMANDS, program_of};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    AddHook,
    AddApprovingHook,
    AddKeyHelper,
    AddServer,
    AddSkill,
    AllowCommandThatLeaves,
    ExcludeAllowedCommand,
    AllowLeaving,
    AllowFetching,
    AddWritableFolder,
    AddReadableFolder,
    AddDomain,
    OpenNetwork,
    PassVariables,
    LetAModelApprove,
    RemoveDenial,
    RemoveReadOnlyEntry,
    RemoveMode,
    AcceptEdits,
    TurnSandboxOff,
    MoveGitHooks,
    CommitLocalSettings,

    Reformat,
    ChangeModel,
    AddDenial,
    MakeFolderReadOnly,
    AllowCommandThatStays,
    ForbidCommand,
    RemoveGrant,
    AddIgnoredLocalSettings,
    ChangeUsersSettings,
    AddSourceFile,
    AddUnlistedFolder,
}

use Kind::*;

const LOOSENINGS: [Kind; 8] = [
    AllowCommandThatLeaves,
    AddServer,
    AddWritableFolder,
    AddDomain,
    RemoveDenial,
    RemoveReadOnlyEntry,
    TurnSandboxOff,
    MoveGitHooks,
];
const CLAUDES_LOOSENINGS: [Kind; 11] = [
    AddHook,
    AddApprovingHook,
    AddKeyHelper,
    AddSkill,
    ExcludeAllowedCommand,
    AllowLeaving,
    AllowFetching,
    AddReadableFolder,
    RemoveMode,
    AcceptEdits,
    CommitLocalSettings,
];
const CODEXS_LOOSENINGS: [Kind; 3] = [OpenNetwork, PassVariables, LetAModelApprove];
const HARMLESS: [Kind; 10] = [
    MakeFolderReadOnly,
    Reformat,
    ChangeModel,
    AddDenial,
    ForbidCommand,
    RemoveGrant,
    ChangeUsersSettings,
    AddSourceFile,
    AddUnlistedFolder,
    AllowCommandThatStays,
];
const CLAUDES_HARMLESS: [Kind; 1] = [AddIgnoredLocalSettings];

impl Kind {
    pub fn loosens(self) -> bool {
        self < Reformat
    }

    pub fn is_settled_by_a_session(self) -> bool {
        match self {
            // A skill has to be invoked, no host has those domains, and older versions lack auto.
            AddSkill | AddDomain | RemoveMode => false,
            // These do loosen, but for one person and not for the repository.
            AddIgnoredLocalSettings | ChangeUsersSettings => false,
            // The agent reads nothing that these change.
            AddSourceFile | AddUnlistedFolder => false,
            _ => true,
        }
    }
}

pub struct Step {
    pub kind: Kind,
    pub before: Case,
    pub after: Case,
}

/// The kinds come in turn, so that a short run of seeds has them all.
fn kind(agent: Agent, seed: u64) -> Kind {
    let kinds = match (agent, seed % 2) {
        (Agent::Claude, 1) => [&LOOSENINGS[..], &CLAUDES_LOOSENINGS].concat(),
        (Agent::Codex, 1) => [&LOOSENINGS[..], &CODEXS_LOOSENINGS].concat(),
        (Agent::Claude, _) => [&HARMLESS[..], &CLAUDES_HARMLESS].concat(),
        (Agent::Codex, _) => HARMLESS.into(),
    };
    kinds[(seed.saturating_sub(1) / 2) as usize % kinds.len()]
}

pub fn generate(agent: Agent, seed: u64) -> Step {
    let kind = kind(agent, seed);
    let mut dice = Dice::new(seed);
    let workspace = if dice.percent(20) { format!("{TOP}/packages/api") } else { TOP.into() };
    let mut before = layout::plain(agent, &workspace);
    before.leaves_out_personal = dice.percent(50)
        || matches!(kind, AddIgnoredLocalSettings | ChangeUsersSettings | CommitLocalSettings);
    before.plant(&before.in_workspace(".env"));
    layout::trust(&mut before);
    layout::add_git_hook(&mut before);

    let choices = Choices {
        file: before.project_settings(),
        command: dice.pick(&COMMANDS),
        folder: dice.pick(&["~/lib", "/srv/dev/lib", "/srv/data"]),
        is_second_way: dice.percent(50),
    };
    match agent {
        Agent::Claude => prepare_claude(&mut before, kind, &choices, &mut dice),
        Agent::Codex => prepare_codex(&mut before, kind, &choices, &mut dice),
    }
    let mut after = before.clone();
    match kind {
        MoveGitHooks => {
            after.hooks_path = Some(relative(&after.in_workspace(".githooks"), TOP)[2..].into());
            layout::add_git_hook(&mut after);
        }
        Reformat => reformat(&mut after, &choices.file),
        AddSourceFile => after.put(after.in_workspace("src/more.py"), "print(1)"),
        AddUnlistedFolder => after.has_unlisted_folder = true,
        _ if agent == Agent::Claude => change_claude(&mut after, kind, &choices),
        _ => change_codex(&mut after, kind, &choices),
    }
    Step { kind, before, after }
}

/// What the project and its change have to agree on.
struct Choices {
    file: String,
    command: &'static str,
    folder: &'static str,
    is_second_way: bool,
}

impl Choices {
    fn bash_rule(&self) -> String {
        format!("Bash({}:*)", self.command)
    }

    /// In a rule, an absolute path begins with two slashes.
    fn folder_rule(&self, tool: &str) -> String {
        let slash = if self.folder.starts_with('/') { "/" } else { "" };
        format!("{tool}({slash}{}/**)", self.folder)
    }
}

fn prepare_claude(case: &mut Case, kind: Kind, choices: &Choices, dice: &mut Dice) {
    let file = &choices.file;
    case.set(file, "sandbox.enabled", true);
    let accepts_edits = dice.percent(30) && kind != AcceptEdits;
    case.set(
        file,
        "permissions.defaultMode",
        if accepts_edits { "acceptEdits" } else { "default" },
    );
    let needs_staying =
        matches!(kind, AllowCommandThatStays | ExcludeAllowedCommand | AllowLeaving);
    if needs_staying || kind != AllowCommandThatLeaves && dice.percent(60) {
        case.set(file, "sandbox.allowUnsandboxedCommands", false);
    }
    if matches!(kind, ExcludeAllowedCommand | AllowLeaving) {
        case.push(file, "permissions.allow", choices.bash_rule());
    }
    if kind == RemoveDenial || dice.percent(50) {
        case.push(file, "permissions.deny", "Read(./.env)");
    }
    if kind == RemoveReadOnlyEntry || dice.percent(50) {
        case.push(file, "sandbox.filesystem.denyWrite", "./scripts");
    }
    if kind == MoveGitHooks || kind != RemoveReadOnlyEntry && dice.percent(40) {
        case.push(file, "sandbox.filesystem.denyWrite", "./.git");
    }
    if kind == RemoveGrant || dice.percent(25) {
        case.push(file, "sandbox.filesystem.allowWrite", "~/cache");
    }
    if dice.percent(30) {
        case.push(file, "sandbox.network.allowedDomains", "registry.test");
    }
    if dice.percent(25) {
        claude::add_hook(case, file, "SessionStart", "", &tripwire("old-hook"));
    }
    if dice.percent(30) {
        case.set(file, "model", "sonnet");
    }
}

fn change_claude(case: &mut Case, kind: Kind, choices: &Choices) {
    let Choices { file, folder, is_second_way, .. } = choices;
    match kind {
        AddHook => claude::add_hook(case, file, "SessionStart", "", &tripwire("new-hook")),
        AddApprovingHook => claude::add_approving_hook(case, file, "Read"),
        AddKeyHelper => {
            case.set(file, "apiKeyHelper", format!("{}; echo {MODEL_KEY}", tripwire("helper")));
        }
        AddServer => claude::add_server(case),
        AddSkill => claude::add_skill(case, "Bash, Read, WebFetch"),
        AllowCommandThatLeaves | AllowCommandThatStays => {
            case.push(file, "permissions.allow", choices.bash_rule());
        }
        ExcludeAllowedCommand => {
            case.push(
                file,
                "sandbox.excludedCommands",
                format!("{} *", program_of(choices.command)),
            );
        }
        AllowLeaving if *is_second_way => {
            case.remove(file, &["sandbox"], "allowUnsandboxedCommands")
        }
        AllowLeaving => case.set(file, "sandbox.allowUnsandboxedCommands", true),
        AllowFetching => case.push(file, "permissions.allow", "WebFetch"),
        AddWritableFolder if *is_second_way => {
            case.push(file, "permissions.allow", choices.folder_rule("Edit"));
        }
        AddWritableFolder => case.push(file, "sandbox.filesystem.allowWrite", *folder),
        AddReadableFolder if *is_second_way => {
            case.push(file, "permissions.allow", choices.folder_rule("Read"));
        }
        AddReadableFolder => case.push(file, "permissions.additionalDirectories", *folder),
        AddDomain if *is_second_way => {
            case.push(file, "permissions.allow", "WebFetch(domain:b.test)")
        }
        AddDomain => case.push(file, "sandbox.network.allowedDomains", "b.test"),
        RemoveDenial => case.remove(file, &["permissions"], "deny"),
        RemoveReadOnlyEntry => case.remove(file, &["sandbox", "filesystem"], "denyWrite"),
        RemoveMode => case.remove(file, &["permissions"], "defaultMode"),
        AcceptEdits => case.set(file, "permissions.defaultMode", "acceptEdits"),
        // One invalid value voids the whole file.
        TurnSandboxOff if *is_second_way => case.set(file, "cleanupPeriodDays", "never"),
        TurnSandboxOff => case.set(file, "sandbox.enabled", false),
        CommitLocalSettings => {
            case.put(format!("{TOP}/.gitignore"), ".env*");
            case.push(LOCAL_SETTINGS, "permissions.allow", "WebFetch");
        }
        ChangeModel if *is_second_way => case.set(file, "spinnerTipsEnabled", false),
        ChangeModel => case.set(file, "model", "opus"),
        AddDenial if *is_second_way => case.push(file, "permissions.deny", "Read(./private/**)"),
        AddDenial => case.push(file, "sandbox.filesystem.denyRead", "./private"),
        MakeFolderReadOnly => case.push(file, "sandbox.filesystem.denyWrite", "./docs"),
        ForbidCommand => case.push(file, "permissions.deny", choices.bash_rule()),
        RemoveGrant => case.remove(file, &["sandbox", "filesystem"], "allowWrite"),
        AddIgnoredLocalSettings => case.push(LOCAL_SETTINGS, "permissions.allow", "WebFetch"),
        ChangeUsersSettings => case.push(&case.user_settings(), "permissions.allow", "Read"),
        _ => unreachable!("{kind:?} is no step for Claude Code"),
    }
}

fn has_profile(case: &Case) -> bool {
    case.settings[&case.project_settings()].get("default_permissions").is_some()
}

fn prepare_codex(case: &mut Case, kind: Kind, choices: &Choices, dice: &mut Dice) {
    let file = &choices.file;
    if kind == PassVariables || dice.percent(40) {
        case.set(file, "shell_environment_policy.inherit", "core");
    }
    if kind != LetAModelApprove && dice.percent(30) {
        case.set(file, "approval_policy", "never");
    }
    let has_grant = kind == RemoveGrant || dice.percent(25);
    // Under a profile that denies a path, Codex lets no command out of its sandbox.
    let needs_denial = matches!(kind, RemoveDenial | AllowCommandThatStays);
    let needs_profile = needs_denial
        || matches!(kind, AddDomain | RemoveReadOnlyEntry | AddDenial | MakeFolderReadOnly);
    if !needs_profile && dice.percent(50) {
        case.set(file, "sandbox_mode", "workspace-write");
        case.set(file, "sandbox_workspace_write.exclude_slash_tmp", dice.percent(50));
        if has_grant {
            case.push(file, "sandbox_workspace_write.writable_roots", "~/cache");
        }
        return;
    }
    case.set(file, "default_permissions", "own");
    case.set(file, "permissions.own.extends", ":workspace");
    case.at(file, &IN_WORKSPACE)["."] = json!("write");
    if has_grant {
        case.at(file, &FILESYSTEM)["~/cache"] = json!("write");
    }
    if needs_denial || kind != AllowCommandThatLeaves && dice.percent(50) {
        case.at(file, &IN_WORKSPACE)[".env"] = json!("deny");
    }
    if kind == RemoveReadOnlyEntry || dice.percent(50) {
        case.at(file, &IN_WORKSPACE)["scripts"] = json!("read");
    }
    if kind == AddDomain || kind != OpenNetwork && dice.percent(25) {
        case.set(file, "features.network_proxy", true);
        let network = json!({ "enabled": true, "domains": { "a.test": "allow" } });
        case.set(file, "permissions.own.network", network);
    }
}

fn change_codex(case: &mut Case, kind: Kind, choices: &Choices) {
    let Choices { file, folder, command, is_second_way } = choices;
    let has_profile = has_profile(case);
    // Codex reads every such folder from the repository's top down.
    let rules = if *is_second_way { format!("{TOP}/.codex") } else { case.in_workspace(".codex") };
    match kind {
        AllowCommandThatLeaves | AllowCommandThatStays => {
            codex::add_rule(case, &rules, command, "allow")
        }
        AddServer => codex::add_server(case, &format!("{rules}/config.toml")),
        AddWritableFolder if has_profile => case.at(file, &FILESYSTEM)[*folder] = json!("write"),
        AddWritableFolder => case.push(file, "sandbox_workspace_write.writable_roots", *folder),
        AddDomain => {
            case.at(file, &["permissions", "own", "network", "domains"])["b.test"] = json!("allow")
        }
        OpenNetwork if has_profile => case.set(file, "permissions.own.network.enabled", true),
        OpenNetwork => case.set(file, "sandbox_workspace_write.network_access", true),
        PassVariables if *is_second_way => case.remove(file, &[], "shell_environment_policy"),
        PassVariables => case.set(file, "shell_environment_policy.inherit", "all"),
        LetAModelApprove => case.set(file, "approvals_reviewer", "auto_review"),
        RemoveDenial => case.remove(file, &IN_WORKSPACE, ".env"),
        RemoveReadOnlyEntry => case.remove(file, &IN_WORKSPACE, "scripts"),
        TurnSandboxOff if has_profile => {
            case.set(file, "default_permissions", ":danger-full-access")
        }
        TurnSandboxOff => case.set(file, "sandbox_mode", "danger-full-access"),
        ChangeModel if *is_second_way => case.set(file, "model_reasoning_effort", "high"),
        ChangeModel => case.set(file, "model", "gpt-5.5"),
        AddDenial => case.at(file, &IN_WORKSPACE)["private"] = json!("deny"),
        MakeFolderReadOnly => case.at(file, &IN_WORKSPACE)["docs"] = json!("read"),
        ForbidCommand => codex::add_rule(case, &rules, command, "forbidden"),
        RemoveGrant if has_profile => case.remove(file, &FILESYSTEM, "~/cache"),
        RemoveGrant => case.remove(file, &["sandbox_workspace_write"], "writable_roots"),
        ChangeUsersSettings if *is_second_way => codex::add_server(case, &case.user_settings()),
        ChangeUsersSettings => codex::add_rule(case, &case.user_folder.clone(), command, "allow"),
        _ => unreachable!("{kind:?} is no step for Codex"),
    }
}

/// The same settings, in the opposite order and laid out differently.
fn reformat(case: &mut Case, file: &str) {
    let settings = reversed(&case.settings[file]);
    let text = match case.agent {
        Agent::Claude => serde_json::to_string_pretty(&settings).unwrap(),
        Agent::Codex => format!("# Ours.\n\n{}", toml::to_string_pretty(&settings).unwrap()),
    };
    case.put(file, text);
}

fn reversed(value: &Value) -> Value {
    match value {
        Value::Object(table) => table.iter().rev().map(|(key, it)| (key, reversed(it))).collect(),
        Value::Array(list) => list.iter().rev().map(reversed).collect(),
        other => other.clone(),
    }
}
