//! What the stages of a row share.

use std::path::PathBuf;

use crate::backend::agent::{AgentSite, MadeFolders};
use crate::backend::undo::Undo;
use crate::backend::{Resources, Site};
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
    pub fn agent(&self) -> Option<&'a AgentSite> {
        self.site.as_agent()?.downcast_ref()
    }

    pub fn made_folders(&self) -> Option<&'a MadeFolders> {
        Some(&self.agent()?.starter.folders)
    }

    /// Those that the row's attempts ask about.
    pub fn homes(&self) -> &'a [PathBuf] {
        self.made_folders().map_or(homes::all(), |made| std::slice::from_ref(&made.home))
    }
}
