//! What the stages of a row share.

use crate::backend::undo::Undo;
use crate::backend::{Resources, Site};
use crate::host::outside::Outside;
use crate::plan::RowPlan;

pub struct Context<'a> {
    pub resources: &'a Resources,
    pub outside: &'a Outside,
    pub plan: &'a RowPlan,
    pub site: &'a dyn Site,
    pub undo: &'a Undo,
}
