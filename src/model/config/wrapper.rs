//! The sandbox that a wrapper makes.

use indexmap::IndexMap;
use serde::Serialize;

use crate::model::command::{Command, HostStep};
use crate::model::key::Effect::Neutral;
use crate::model::key::{Kind, WRAPPER, key, keys};
use crate::model::value::{FromValue, Value};

#[derive(Clone, Debug, Serialize)]
pub struct WrapperConfig {
    pub command: Command,
    #[serde(flatten)]
    pub options: WrapperOptions,
}

keys! {
    pub struct WrapperOptions;
    rows {
        create: Vec<HostStep> = key(Kind::Steps, Neutral, WRAPPER), "Steps that make a sandbox.";
        deliver: Vec<HostStep> = key(Kind::Steps, Neutral, WRAPPER),
            "Steps that put the probe into it.";
        destroy: Vec<HostStep> = key(Kind::Steps, Neutral, WRAPPER),
            "Steps that remove it. They always run.";
        probe_path: Option<String> = key(Kind::Text, Neutral, WRAPPER).with_templates(),
            "Where `deliver` puts the probe.";
        host: Option<Host> = key(Kind::Choice(&["local", "remote"]), Neutral, WRAPPER),
            "Whether the sandbox runs on this machine. The default is `remote` with `deliver`, and \
             `local` without.";
        host_helper: Option<Command> = key(Kind::Command, Neutral, WRAPPER),
            "With `--host-helper`, a command that runs its arguments on a remote host, outside the \
             sandbox.";
    }
    shared {
        pids_limit: i64,
        mem_limit: i64,
        environment: IndexMap<String, Option<String>>,
        working_dir: Option<String>,
    }
}

#[derive(Clone, Copy, Debug, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Host {
    Local,
    Remote,
}

impl FromValue for Host {
    fn from_value(value: &Value) -> Option<Self> {
        match value.as_text()? {
            "local" => Some(Self::Local),
            "remote" => Some(Self::Remote),
            _ => None,
        }
    }
}
