//! What every template and rule about a target may name.

use std::path::Path;
use std::sync::LazyLock;

use serde_json::{Value, json};

use crate::expand::Scope;
use crate::model::config::{Config, ContainerConfig, PodConfig, SandboxKind, WrapperOptions};
use crate::model::keys;
use crate::model::settings::Settings;
use crate::model::target::Target;

pub fn scope(target: &Target, settings: &Settings) -> Scope {
    scope_in(target, settings, &target.origin.folder(), &std::env::home_dir().unwrap_or_default())
}

pub fn scope_in(target: &Target, settings: &Settings, folder: &Path, home: &Path) -> Scope {
    let mut described = with_every_key(json!(target.config));
    if let Some(import) = &target.posture.import {
        described["import"] = json!(import);
    }
    for service in described["import"]["services"].as_array_mut().into_iter().flatten() {
        service["config"] = with_every_key(service["config"].take());
    }
    described["agent"] = json!(target.config.agent().map(|agent| {
        let routes = Vec::from_iter(agent.definition.tools.keys());
        let settings = &agent.definition.settings.layers;
        let layers = Vec::from_iter(agent.layers.keys());
        json!({ "name": agent.name, "routes": routes, "settings": settings, "layers": layers })
    }));
    described["key"] = target.key.as_str().into();
    described["dir"] = folder.display().to_string().into();
    let home = home.display().to_string();
    Scope::default().with("target", described).with("settings", settings).with("home", home)
}

/// A rule runs on any kind of sandbox, so the keys of the other kinds have their defaults.
fn with_every_key(own: Value) -> Value {
    static DEFAULTS: LazyLock<[Value; 3]> = LazyLock::new(|| {
        let sandbox = SandboxKind::Container(ContainerConfig::default().into());
        let container = json!(Config { sandbox, ..Config::default() });
        [container, json!(PodConfig::default()), json!(WrapperOptions::default())]
    });
    let value = |name| {
        let default = || DEFAULTS.iter().find_map(|of_a_kind| of_a_kind.get(name));
        own.get(name).or_else(default).cloned().unwrap_or_default()
    };
    keys::names().chain(["import"]).map(|name| (name, value(name))).collect()
}
