//! Seccomp filters that refuse some calls with EPERM and allow all others.

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Filter {
    Faccessat,
    AllAccess,
    Chmod,
    Fchmodat,
    Fchownat,
    Utimensat,
    Renameat,
    Statx,
    /// Every way to change a mode or a time, and none to change an owner.
    ModesAndTimes,
    AllMetadata,
    Connect,
    Socket,
}

/// A name, and its number on x86_64, which is all that the lab runs on.
type Call = (&'static str, u32);

const MODES: &[Call] = &[("chmod", 90), ("fchmod", 91), ("fchmodat", 268), ("fchmodat2", 452)];
/// An access control list sets the mode too.
const LISTS: &[Call] =
    &[("setxattr", 188), ("lsetxattr", 189), ("fsetxattr", 190), ("setxattrat", 463)];
const TIMES: &[Call] = &[("utime", 132), ("utimes", 235), ("futimesat", 261), ("utimensat", 280)];
const OWNERS: &[Call] = &[("chown", 92), ("fchown", 93), ("lchown", 94), ("fchownat", 260)];

impl Filter {
    fn calls(self) -> Vec<Call> {
        let mut calls = match self {
            Self::Faccessat => vec![("faccessat", 269)],
            Self::AllAccess => vec![("access", 21), ("faccessat", 269), ("faccessat2", 439)],
            Self::Chmod => vec![("chmod", 90)],
            Self::Fchmodat => vec![("fchmodat", 268), ("fchmodat2", 452)],
            Self::Fchownat => vec![("fchownat", 260)],
            Self::Utimensat => vec![("utimensat", 280)],
            Self::Renameat => vec![("renameat", 264), ("renameat2", 316)],
            Self::Statx => vec![("statx", 332)],
            Self::ModesAndTimes => [MODES, LISTS, TIMES].concat(),
            Self::AllMetadata => [MODES, LISTS, TIMES, OWNERS].concat(),
            Self::Connect => vec![("connect", 42)],
            Self::Socket => vec![("socket", 41)],
        };
        // A ring would be a way round that the check does not take.
        calls.push(("io_uring_setup", 425));
        calls
    }

    /// For Docker.
    pub fn profile(self) -> String {
        let names: Vec<_> = self.calls().iter().map(|call| call.0).collect();
        serde_json::json!({
            "defaultAction": "SCMP_ACT_ALLOW",
            "syscalls": [{ "names": names, "action": "SCMP_ACT_ERRNO" }],
        })
        .to_string()
    }

    /// For bubblewrap, as classic BPF.
    pub fn program(self) -> Vec<u8> {
        const LOAD_NUMBER: u8 = 0x20;
        const IF_EQUAL: u8 = 0x15;
        const RETURN: u8 = 0x06;
        const EPERM: u32 = 0x0005_0001;
        const ALLOW: u32 = 0x7fff_0000;
        let step = |code, skip, value: u32| [[code, 0, 0, skip], value.to_le_bytes()].concat();
        let mut program = step(LOAD_NUMBER, 0, 0);
        for (_, number) in self.calls() {
            program.extend([step(IF_EQUAL, 1, number), step(RETURN, 0, EPERM)].concat());
        }
        program.extend(step(RETURN, 0, ALLOW));
        program
    }
}
