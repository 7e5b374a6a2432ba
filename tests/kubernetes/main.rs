//! The `kubernetes` backend, against the cluster of `scripts/lab-kubernetes`.

#[path = "../common/mod.rs"]
mod common;

mod applier;
mod attached;
mod baselines;
mod clients;
mod failures;
mod fixes;
mod fleet;
mod hardening;
mod input;
mod lifetime;
mod loosening;
mod manifests;
mod postures;
mod tenant;
mod whole_pod;
