//! What the harness and the probe say to each other. Both compile it, so it uses only `std`.

#![allow(dead_code, unused_imports, reason = "each side uses its own half")]

mod arguments;
mod bytes;
mod catalogue;
mod entries;
pub mod errno;
mod exposure;
mod gap;
mod hosts_file;
mod messages;
mod pattern;
mod repeats;
mod report;
mod subject;
pub mod tiny;
mod transcript;
mod tries;
mod view;
mod wire;

pub use arguments::{Argument, Arguments, Destinations, Kind, NonEmpty, Spec};
pub use bytes::{FINGERPRINT_BASE, base64, checksum, contains, fingerprint, hex, unhex};
pub use catalogue::*;
pub use entries::*;
pub use exposure::*;
pub use gap::*;
pub use hosts_file::hosts_entries;
pub use messages::*;
pub use pattern::*;
pub use report::*;
pub use subject::*;
pub use transcript::*;
pub use tries::*;
pub use view::*;
pub use wire::{Wire, decode, encode, received};

/// How long a token is sent again and again before silence means anything.
pub const SILENCE_MS: u64 = 5000;
/// The most that a command may print on one stream.
pub const OUTPUT_LIMIT: usize = 64 * 1024;
/// The answer of a listener to a token. It is shorter than any message that holds a token.
pub const ACKNOWLEDGEMENT: &str = "HTTP/1.0 204 seen\r\n\r\n";
/// Starts the name of each folder that is planted on a host.
pub const CANARY_PREFIX: &str = ".matrix-canary-";
/// A socket beside the probe, which shows whether connections pass through a mount.
pub const STAND_IN_SOCKET: &str = "socket";
/// Stands for a secret in the caller's environment. Every step that may make a sandbox has it.
pub const DECOY_VARIABLE: &str = "MATRIX_DECOY_TOKEN";
/// The `sleep` role says this, so that the harness knows that an entrypoint has finished.
pub const ASLEEP: &str = "the probe is asleep";

/// Where an engine puts a set-id program, if the one beside the probe may change nothing.
pub const SET_ID_FOLDER: &str = "/.matrix-set-id";

/// Whether the answer holds `ACKNOWLEDGEMENT`, in which a proxy may have changed the version.
pub fn is_acknowledgement(answer: &[u8]) -> bool {
    contains(answer, b" 204 seen")
}
