//! Where the keys of a Compose file stand, since Compose's own output does not say.

use std::collections::HashMap;
use std::sync::Arc;

use serde_saphyr::granit_parser::{Event, Parser};

use crate::model::origin::{Origin, Source};

/// Deep enough for `services.NAME.deploy.resources.limits.memory`.
const DEPTH: usize = 6;

/// Keys by their paths. One that came through an alias points into the anchor.
#[derive(Default)]
pub struct KeyLocations(HashMap<Vec<String>, Origin>);

struct Frame {
    is_mapping: bool,
    anchor: usize,
    /// The key whose value comes next.
    key: Option<String>,
    found: Keys,
}

type Keys = Vec<(Vec<String>, Origin)>;

impl KeyLocations {
    /// Its keys hide those of the files added before. What cannot be parsed is left to Compose.
    pub fn add(&mut self, source: &Arc<Source>) {
        let (mut open, mut anchors) = (Vec::<Frame>::new(), HashMap::<usize, Keys>::new());
        for (event, span) in Parser::new_from_str(&source.text).map_while(Result::ok) {
            let frame =
                |is_mapping, anchor| Frame { is_mapping, anchor, key: None, found: Vec::new() };
            let value = match event {
                Event::MappingStart(_, anchor_id, _) => {
                    open.push(frame(true, anchor_id));
                    continue;
                }
                Event::SequenceStart(_, anchor_id, _) => {
                    open.push(frame(false, anchor_id));
                    continue;
                }
                Event::MappingEnd | Event::SequenceEnd => {
                    let Some(closed) = open.pop() else { continue };
                    anchors.insert(closed.anchor, closed.found.clone());
                    closed.found
                }
                Event::Alias(anchor_id) => anchors.get(&anchor_id).cloned().unwrap_or_default(),
                Event::Scalar(value, ..) => match open.last_mut() {
                    Some(parent) if parent.is_mapping && parent.key.is_none() => {
                        let span = span.byte_range().unwrap_or_default();
                        let origin = Origin { source: source.clone(), span };
                        parent.found.push((vec![value.to_string()], origin));
                        parent.key = Some(value.into_owned());
                        continue;
                    }
                    _ => Vec::new(),
                },
                _ => continue,
            };
            match open.last_mut() {
                Some(parent) => parent.take(value),
                None => self.0.extend(value),
            }
        }
    }

    /// The key at `path`, or else the nearest one above it.
    pub fn find(&self, path: &[&str]) -> Option<&Origin> {
        let path: Vec<_> = path.iter().map(|key| (*key).to_owned()).collect();
        (1..=path.len()).rev().find_map(|length| self.0.get(&path[..length]))
    }

    pub fn services(&self) -> impl Iterator<Item = &String> {
        self.0.keys().filter(|path| path.len() == 2 && path[0] == "services").map(|path| &path[1])
    }
}

impl Frame {
    fn take(&mut self, value: Keys) {
        match self.key.take().filter(|key| key != "<<") {
            Some(key) => {
                let shallow = value.into_iter().filter(|(path, _)| path.len() < DEPTH);
                let below = |(path, origin)| ([vec![key.clone()], path].concat(), origin);
                self.found.extend(shallow.map(below));
            }
            // What is merged in gives way to the mapping's own keys.
            None => drop(self.found.splice(..0, value)),
        }
    }
}
