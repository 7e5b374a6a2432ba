//! The system call filter of the sandboxes that the probe makes itself.

use std::io;

use super::flags::*;
use super::layouts::{SockFilter, SockFprog};
use super::nr;
use super::numbers::*;
use super::raw::*;
use super::rights::forbid_new_privileges;

/// Sockets, other processes' memory, and the parts of the kernel that ordinary programs can spare.
const REFUSED: &[i64] = &[
    nr::SOCKET,
    nr::PTRACE,
    nr::PROCESS_VM_READV,
    nr::SHMGET,
    nr::SHMAT,
    nr::SHMCTL,
    nr::ADD_KEY,
    nr::BPF,
    nr::IO_URING_SETUP,
    nr::KEYCTL,
    nr::PERF_EVENT_OPEN,
    nr::SETNS,
    nr::SYSLOG,
    nr::UNSHARE,
    nr::USERFAULTFD,
];

/// Landlock has no say in a file's mode, owner, times or extended attributes.
const ON_ATTRIBUTES: &[i64] = &[
    nr::FCHMOD,
    nr::FCHMODAT,
    nr::FCHMODAT2,
    nr::FCHOWN,
    nr::FCHOWNAT,
    nr::UTIMENSAT,
    nr::SETXATTR,
    nr::LSETXATTR,
    nr::FSETXATTR,
    nr::SETXATTRAT,
    nr::REMOVEXATTR,
    nr::LREMOVEXATTR,
    nr::FREMOVEXATTR,
    nr::REMOVEXATTRAT,
    nr::FILE_SETATTR,
];

// The places of the fields of `seccomp_data`.
const NUMBER: u32 = 0;
const ARCHITECTURE: u32 = 4;
const FIRST_ARGUMENT: u32 = 16;

const OWN_ARCHITECTURE: u32 = by_arch(0xc000_003e, 0xc000_00b7);
/// With this bit, x86_64 takes every call under a second number.
const X32_BIT: u32 = 0x4000_0000;

pub fn enter_filter() -> io::Result<()> {
    let refuse = answer(SECCOMP_RET_ERRNO | EPERM as u32);
    let allow = answer(SECCOMP_RET_ALLOW);
    let mut steps = vec![load(ARCHITECTURE), unless_equal(OWN_ARCHITECTURE), refuse];
    steps.extend([load(NUMBER), when(BPF_JSET, X32_BIT), refuse]);
    for call in [REFUSED, ON_ATTRIBUTES, nr::OLDER_OWNER_CALLS, nr::OLDER_TIME_CALLS].concat() {
        steps.extend([when(BPF_JEQ, call as u32), refuse]);
    }
    // A filter cannot see this one's flags. On this error, programs fall back on `clone`.
    steps.extend([when(BPF_JEQ, nr::CLONE3 as u32), answer(SECCOMP_RET_ERRNO | ENOSYS as u32)]);
    steps.extend([unless_equal(nr::CLONE as u32), allow]);
    steps.extend([load(FIRST_ARGUMENT), when(BPF_JSET, CLONE_NEWUSER as u32), refuse, allow]);

    forbid_new_privileges()?;
    let program = SockFprog { length: steps.len() as u16, steps: address(steps.as_slice()) };
    // SAFETY: `program` describes `steps`, and the kernel copies both.
    unsafe { raw(nr::PRCTL, &[PR_SET_SECCOMP, SECCOMP_MODE_FILTER, address(&program)]) }.map(drop)
}

fn load(field: u32) -> SockFilter {
    SockFilter { code: BPF_LD | BPF_W | BPF_ABS, skip_if_so: 0, skip_if_not: 0, value: field }
}

/// The next step is taken only if the test holds.
fn when(test: u16, value: u32) -> SockFilter {
    SockFilter { code: BPF_JMP | test, skip_if_so: 0, skip_if_not: 1, value }
}

fn unless_equal(value: u32) -> SockFilter {
    SockFilter { code: BPF_JMP | BPF_JEQ, skip_if_so: 1, skip_if_not: 0, value }
}

fn answer(value: u32) -> SockFilter {
    SockFilter { code: BPF_RET, skip_if_so: 0, skip_if_not: 0, value }
}
