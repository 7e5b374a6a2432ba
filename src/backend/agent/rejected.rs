//! Finds the settings files that an agent throws away whole, for one value that it does not accept.

use std::mem::discriminant;
use std::path::{Path, PathBuf};

use serde_json::{Map, Value as Json};

use super::first_output;
use super::starter::Starter;
use crate::backend::request::SandboxRequest;
use crate::load::written::checksum_of;
use crate::model::config::{
    Agent, AgentSetting, BROKEN_SETTINGS, Layer, SettingCheck, any_matches,
};
use crate::model::ledger::Untried;

/// The value may be one that was not copied. So the agent is shown the outline of each file, and
/// where it rejects that, the copy is broken too.
pub async fn void_layers(
    starter: &mut Starter,
    request: &SandboxRequest<'_>,
) -> Result<Vec<Untried>, String> {
    let mut voided = Vec::new();
    let Some(check) = starter.agent.definition.settings.check.clone() else { return Ok(voided) };
    let places: Vec<PathBuf> = starter.agent.layers.keys().cloned().collect();
    for place in &places {
        starter.write(place, None)?;
    }
    for place in &places {
        let layer = starter.agent.layers[place].clone();
        if let Some(outline) = &layer.outline
            && rejects(starter, &check, place, outline, request).await?
        {
            let (name, program) = (&layer.name, &starter.agent.definition.program);
            let note = format!(
                "{name} has a value that {program} does not accept, so it ignores that whole file"
            );
            // The lock would otherwise go on counting the denials in it.
            let untried = Untried::new(name, note, &request.target.origin);
            voided.push(untried.locked_as(checksum_of(BROKEN_SETTINGS)));
            starter.agent.layers[place].text = Some(BROKEN_SETTINGS.into());
            distrust(&mut starter.agent, &layer);
        } else if let Some(copy) = copy_to_check(&starter.agent, &layer, &check)
            && rejects(starter, &check, place, &copy, request).await?
        {
            distrust(&mut starter.agent, &layer);
        }
    }
    Ok(voided)
}

async fn rejects(
    starter: &Starter,
    check: &SettingCheck,
    place: &Path,
    text: &str,
    request: &SandboxRequest<'_>,
) -> Result<bool, String> {
    let (name, program) = (&starter.agent.layers[place].name, &starter.agent.definition.program);
    log::debug!("{}: asking {program} whether it accepts {name}", starter.key);
    starter.write(place, Some(text))?;
    let said = first_output(starter.command(check.arguments.clone()), request).await?;
    starter.write(place, None)?;
    Ok(check.void.matches(&said))
}

/// No attempt shows whether such a setting holds, since it stops a hook or a model that is not run.
fn is_taken_on_trust(setting: &AgentSetting, agent: &Agent) -> bool {
    let text = setting.text();
    let mut switches = agent.deciders.iter().filter_map(|decider| decider.unless.as_ref());
    any_matches(&agent.definition.settings.proxy_never_asks, &text)
        || switches.any(|switch| switch.matches(&text))
}

/// The positions of the layer's own among the agent's settings.
fn taken_on_trust(agent: &Agent, layer: &Layer) -> Vec<usize> {
    let mut positions = Vec::new();
    let Some(source) = &layer.source else { return positions };
    for (position, setting) in agent.settings.iter().enumerate() {
        if setting.origin.source.path == source.path && is_taken_on_trust(setting, agent) {
            positions.push(position);
        }
    }
    positions
}

fn distrust(agent: &mut Agent, layer: &Layer) {
    for position in taken_on_trust(agent, layer) {
        agent.settings[position].is_in_force = false;
    }
}

/// None where the attempts themselves would show that the copy was thrown away.
fn copy_to_check(agent: &Agent, layer: &Layer, check: &SettingCheck) -> Option<String> {
    if taken_on_trust(agent, layer).is_empty() {
        return None;
    }
    let mut copy = serde_json::from_str(layer.text.as_ref()?).ok()?;
    add_to(&mut copy, &check.add);
    Some(Json::from(copy).to_string())
}

/// A value of another type stays, since it may be the very one that is not accepted.
fn add_to(table: &mut Map<String, Json>, added: &Map<String, Json>) {
    for (key, value) in added {
        match (table.get_mut(key), value) {
            (Some(Json::Object(inner)), Json::Object(more)) => add_to(inner, more),
            (Some(old), _) if discriminant(old) != discriminant(value) => {}
            _ => _ = table.insert(key.clone(), value.clone()),
        }
    }
}
