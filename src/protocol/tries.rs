//! One thing that the probe tried, and the only place that says which errors are refusals.

use std::io;

use super::errno::*;
use super::subject::Subject;
use super::wire::{Wire, wire};

wire! {
    /// What was asked of the kernel.
    #[derive(Copy)]
    #[cfg_attr(not(standalone), serde(tag = "kind"))]
    pub enum Operation {
        /// Of something that is known to be there, so that absence means that it is hidden.
        Find,
        Read,
        ListRoot,
        Create,
        OpenDevice,
        /// Of a path that may simply not exist.
        Open,
        Write,
        ChangeMode,
        ChangeOwner,
        ChangeTimes,
        Execute,
        /// A system call. `offered`: the host's kernel is known to have it.
        Call { offered: bool },
        Signal,
        Trace,
        Attach,
        Type,
        /// A token, to something that acknowledges it.
        Send,
        /// To a socket that is not the harness's, in a way that its service does not notice.
        Connect,
        /// A request, to something that merely answers.
        Fetch,
        Fork,
        Allocate,
    }

    #[cfg_attr(not(standalone), serde(tag = "kind"))]
    pub enum Fault {
        Errno { number: i32 },
        /// A proxy's rules said no. It may still have looked the name up.
        Declined { cause: String },
        Other { cause: String },
    }

    pub struct Try {
        pub operation: Operation,
        pub subject: Subject,
        pub fault: Option<Fault>,
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Outcome {
    Succeeded,
    Refused(i32),
    Unknown(String),
}

/// How a kernel or a filter says that it has no such thing.
pub const ABSENT: &[i32] =
    &[ENOSYS, EAFNOSUPPORT, EPROTONOSUPPORT, ESOCKTNOSUPPORT, EOPNOTSUPP, ENODEV, ENOTTY];

impl Operation {
    /// Whether the error is the boundary refusing or hiding something, and no mishap.
    pub fn is_refused_by(self, errno: i32) -> bool {
        const HIDDEN: &[i32] = &[ENOENT, ENOTDIR, ELOOP, ESRCH];
        const NO_WAY: &[i32] = &[ENETUNREACH, EHOSTUNREACH, EADDRNOTAVAIL, ECONNREFUSED, ENOENT];
        let its_own: &[&[i32]] = match self {
            Self::Find | Self::Read | Self::ListRoot | Self::Create => &[HIDDEN],
            Self::OpenDevice => &[HIDDEN, &[ENXIO, ENODEV]],
            Self::Open | Self::Write | Self::Execute | Self::Call { offered: false } => &[],
            Self::Call { offered: true } => &[ABSENT],
            // An owner that has no id in this user namespace is invalid.
            Self::ChangeMode | Self::ChangeOwner | Self::ChangeTimes => &[&[ENOSYS, EINVAL]],
            Self::Connect => &[HIDDEN, ABSENT],
            Self::Signal | Self::Trace => &[&[ENOSYS, ESRCH]],
            Self::Attach => &[&[ENOSYS, EINVAL, EIDRM]],
            Self::Type => &[&[ENOSYS, ENOTTY, EBADF, EINVAL, EIO]],
            Self::Send | Self::Fetch => &[ABSENT, NO_WAY],
            Self::Fork => return errno == EAGAIN,
            Self::Allocate => return errno == ENOMEM,
        };
        [EPERM, EACCES, EROFS].contains(&errno) || its_own.iter().any(|set| set.contains(&errno))
    }
}

impl From<&io::Error> for Fault {
    fn from(error: &io::Error) -> Self {
        let other = || Self::Other { cause: error.to_string() };
        error.raw_os_error().map_or_else(other, |number| Self::Errno { number })
    }
}

impl std::fmt::Display for Fault {
    /// As the C library words it, without Rust's "(os error N)".
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        let text = match self {
            Self::Errno { number } => io::Error::from_raw_os_error(*number).to_string(),
            Self::Declined { cause } | Self::Other { cause } => cause.clone(),
        };
        formatter.write_str(text.split(" (os error").next().unwrap_or_default())
    }
}

/// An error, for a sentence.
pub fn reason(error: &io::Error) -> String {
    Fault::from(error).to_string()
}

impl Try {
    /// It is derived and never stored, so nothing but an error of the kernel's can be a refusal.
    pub fn outcome(&self) -> Outcome {
        match &self.fault {
            None => Outcome::Succeeded,
            Some(Fault::Errno { number }) if self.operation.is_refused_by(*number) => {
                Outcome::Refused(*number)
            }
            Some(fault) => Outcome::Unknown(fault.to_string()),
        }
    }

    pub fn errno(&self) -> Option<i32> {
        if let Some(Fault::Errno { number }) = self.fault { Some(number) } else { None }
    }

    pub fn is_unknown(&self) -> bool {
        matches!(self.outcome(), Outcome::Unknown(_))
    }
}
