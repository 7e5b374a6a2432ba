//! Kubernetes manifests, and the checks that only Kubernetes targets need.

use super::node::Node;
use super::problem::{Problem, Problems};
use crate::model::target::{Posture, Target};

pub fn read(from: &Node, problems: &mut Problems) -> Posture {
    problems.add(from.problem("manifests are not supported"));
    Posture::new()
}

pub fn check(target: &Target, problems: &mut Problems) {
    problems.add(Problem::at(&target.origin, "the kubernetes backend is not supported"));
}
