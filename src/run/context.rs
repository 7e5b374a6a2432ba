//! What the stages of a row share.

use std::path::PathBuf;
use std::time::Duration;

use crate::backend::undo::Undo;
use crate::backend::{Layout, Resources, Site};
use crate::host::homes;
use crate::host::outside::Outside;
use crate::plan::RowPlan;

pub struct Context<'a> {
    pub resources: &'a Resources,
    pub outside: &'a Outside,
    pub plan: &'a RowPlan,
    pub site: &'a dyn Site,
    pub undo: &'a Undo,
}

impl<'a> Context<'a> {
    pub fn key(&self) -> &'a str {
        &self.plan.target.key
    }

    pub fn layout(&self) -> &'a Layout {
        self.site.layout()
    }

    /// For the whole row.
    pub fn time_limit(&self) -> Duration {
        self.resources.settings.time_limit(&self.plan.target.config)
    }

    /// Those that the row's attempts ask about.
    pub fn homes(&self) -> &'a [PathBuf] {
        match self.site.view() {
            Some(view) => std::slice::from_ref(&view.home),
            None if self.layout().is_alone() => &[],
            None => homes::all(),
        }
    }
}
