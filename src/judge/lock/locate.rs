//! The line of the user's files that a gain comes from.

use super::compare::Gain;
use crate::model::config::IMPORT;
use crate::model::lock::Kind;
use crate::model::origin::Origin;
use crate::model::results::Location;
use crate::model::target::Target;

fn is_part_of_a_name(character: char) -> bool {
    character.is_alphanumeric() || "_-/".contains(character)
}

fn mentions(line: &str, word: &str) -> bool {
    let ends_there = |(start, _)| !line[start + word.len()..].starts_with(is_part_of_a_name);
    !line.trim_start().starts_with('#') && line.match_indices(word).any(ends_there)
}

/// The line within a setting's value that names the thing, or else the setting's first.
pub fn within(origin: &Origin, name: &str) -> usize {
    let indent = |line: &str| line.len() - line.trim_start().len();
    let mut lines = origin.source.text.lines().zip(1..).skip(origin.line() - 1).peekable();
    let outer = lines.peek().map_or(0, |(line, _)| indent(line));
    let is_inner = |(line, number): &(&str, usize)| {
        let text = line.trim_start();
        *number == origin.line()
            || indent(line) > outer
            || text.is_empty()
            || text.starts_with(['-', '#'])
    };
    let lines: Vec<_> = lines.take_while(is_inner).collect();
    let name = name.rsplit(" = ").next().unwrap_or_default();
    let mut words = [name, name.rsplit('/').next().unwrap_or_default()].into_iter();
    let found = words.find_map(|word| lines.iter().find(|(line, _)| mentions(line, word)));
    found.map_or(origin.line(), |(_, number)| *number)
}

pub fn of(gain: &Gain, target: &Target) -> Option<Location> {
    let at = |origin: &Origin, line| Location { file: origin.source.name.clone(), line };
    let in_file =
        |key: &str| Some(&target.posture.get(key)?.origin).filter(|it| it.source.path.is_some());
    let mut settings = target.config.agent().into_iter().flat_map(|agent| &agent.settings);
    let names_it = |text: &str| text == gain.name || text.ends_with(&format!(" = {}", gain.name));
    if let Some(setting) = settings.rfind(|it| names_it(&it.text)) {
        return Some(Location { file: setting.file.clone(), line: setting.line });
    }
    if gain.kind == Kind::Services {
        let defines = |line: &str| {
            line.trim().replace(['"', '\''], "").starts_with(&format!("{}:", gain.name))
        };
        let mut origins = target.posture.keys().filter_map(|key| in_file(key));
        let found = origins.find_map(|origin| {
            let lines = origin.source.text.lines().zip(1..);
            let mut below = lines.skip_while(|(line, _)| !line.starts_with("services"));
            below.find(|(line, _)| defines(line)).map(|(_, number)| at(origin, number))
        });
        if found.is_some() {
            return found;
        }
    } else if let Some(origin) = gain.keys().into_iter().find_map(in_file) {
        return Some(at(origin, within(origin, &gain.name)));
    }
    let origin =
        in_file(IMPORT).filter(|_| !gain.name.starts_with("must_")).unwrap_or(&target.origin);
    origin.source.path.as_ref().map(|_| at(origin, origin.line()))
}
