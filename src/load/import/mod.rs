//! `from`: a posture read afresh from the configuration that people already have.

use super::node::Node;
use super::problem::Problems;
use crate::model::target::Posture;

pub fn read(from: &Node, problems: &mut Problems) -> Posture {
    if from.entries().unwrap_or_default().iter().any(|entry| entry.name() == "manifest") {
        return super::manifest::read(from, problems);
    }
    problems.add(from.problem("this kind of `from` is not supported"));
    Posture::new()
}
