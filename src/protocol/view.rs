//! What the probe's `view` role is to mount: this machine's files at their own paths, such that
//! no change reaches them.

use super::wire::{Wire, wire};

/// The line by which the probe says that all is mounted.
pub const VIEW_IS_READY: &str = "the view is ready";
/// How the line of the `confinement` role begins.
pub const CONFINEMENT_MARK: &str = "confinement: ";

wire! {
    pub struct ViewPlan {
        /// An empty folder, which the probe borrows for the overlays' changes.
        pub spare_folder: String,
        /// A folder comes before what lies in it.
        pub mounts: Vec<ViewMount>,
    }

    pub struct ViewMount {
        pub at: String,
        pub cover: Cover,
    }

    pub enum Cover {
        /// A folder that starts with nothing in it.
        Empty,
        /// The real folder, with every change kept in memory.
        Overlay,
        /// The real file or folder of that path, as it is.
        Real { path: String },
        /// The same for a folder of programs, which nothing in the view may change.
        ReadOnly { path: String },
    }
}
