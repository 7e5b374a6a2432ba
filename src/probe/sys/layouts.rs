//! The structs that the kernel reads and fills in, which are alike on x86_64 and aarch64.
//!
//! Each is named after the kernel's own. Fields that the probe has no use for are lumped together.

use std::os::fd::RawFd;

use super::flags::IFNAMSIZ;

#[repr(C)]
#[derive(Default)]
pub struct Timespec {
    pub seconds: i64,
    pub nanoseconds: i64,
}

#[repr(C)]
pub struct Iovec {
    pub start: usize,
    pub length: usize,
}

#[repr(C)]
pub struct PollFd {
    pub descriptor: RawFd,
    pub wanted: i16,
    pub happened: i16,
}

#[repr(C)]
pub struct Rlimit {
    pub soft: u64,
    pub hard: u64,
}

#[repr(C)]
#[derive(Default)]
pub struct Msghdr {
    pub name: usize,
    /// An `int` and its padding, which is the same on a little-endian machine.
    pub name_length: usize,
    pub parts: usize,
    pub part_count: usize,
    pub _control_and_flags: [usize; 3],
}

#[repr(C)]
#[derive(Default)]
pub struct Ifreq {
    pub name: [u8; IFNAMSIZ],
    /// The start of a union: the index as an `int`, or the flags as a `short`.
    pub value: u32,
    pub _rest: [u32; 5],
}

const UTS_FIELD: usize = 65;

#[repr(C)]
pub struct Utsname {
    _system_and_node: [u8; 2 * UTS_FIELD],
    pub release: [u8; UTS_FIELD],
    pub version: [u8; UTS_FIELD],
    _machine_and_domain: [u8; 2 * UTS_FIELD],
}

impl Utsname {
    pub const EMPTY: Self = Self {
        _system_and_node: [0; _],
        release: [0; _],
        version: [0; _],
        _machine_and_domain: [0; _],
    };
}

#[repr(C)]
#[derive(Default)]
pub struct Sysinfo {
    _uptime_and_loads: [u64; 4],
    pub total_ram: u64,
    _other_amounts: [u64; 8],
    /// The bytes in one unit of `total_ram`.
    pub unit: u32,
}

#[repr(C)]
#[derive(Default)]
pub struct Statfs {
    pub magic: u64,
    _sizes_and_id: [u64; 9],
    pub flags: u64,
    _spare: [u64; 4],
}

#[repr(C)]
#[derive(Default)]
pub struct Statx {
    /// Which fields were filled in.
    pub mask: u32,
    _as_in_stat: [u64; 17],
    pub mount_id: u64,
    _rest: [u64; 13],
}

#[repr(C)]
#[derive(Default)]
pub struct ShmidDs {
    _permissions: [u64; 6],
    pub size: usize,
    _rest: [u64; 7],
}

#[repr(C)]
pub struct CapHeader {
    pub version: u32,
    pub process: i32,
}

/// 32 capabilities of each set.
#[repr(C)]
#[derive(Default)]
pub struct CapData {
    _effective: u32,
    pub permitted: u32,
    _inheritable: u32,
}

/// The first version of the struct.
#[repr(C)]
#[derive(Default)]
pub struct CloneArgs {
    pub flags: u64,
    pub _places_for_ids: [u64; 3],
    pub exit_signal: u64,
    pub _stack_and_tls: [u64; 3],
}

/// As much of `union bpf_attr` as it takes to create a map.
#[repr(C)]
pub struct BpfMapAttr {
    pub kind: u32,
    pub key_size: u32,
    pub value_size: u32,
    pub max_entries: u32,
}

/// The first version of the struct.
#[repr(C)]
#[derive(Default)]
pub struct PerfEventAttr {
    pub kind: u32,
    pub size: u32,
    pub config: u64,
    pub _sampling: [u64; 3],
    pub flags: u64,
    pub _rest: [u64; 2],
}

/// The first version of the struct.
#[repr(C)]
pub struct MntIdReq {
    size: u32,
    _spare: u32,
    mount_id: u64,
    parameter: u64,
}

impl MntIdReq {
    pub fn new(mount_id: u64, parameter: u64) -> Self {
        Self { size: size_of::<Self>() as u32, _spare: 0, mount_id, parameter }
    }
}

/// With room for its strings. `kind`, `root` and `point` say where each begins in `strings`.
#[repr(C)]
pub struct Statmount {
    _size_and_mask: [u64; 2],
    pub major: u32,
    pub minor: u32,
    _magic_and_flags: [u32; 3],
    pub kind: u32,
    _unique_ids: [u64; 2],
    /// The id that the mount table has.
    pub old_id: u32,
    _parent_and_propagation: [u32; 11],
    pub root: u32,
    pub point: u32,
    _spare: [u64; 50],
    pub strings: [u8; 16 * 1024 - 512],
}

impl Statmount {
    pub fn empty() -> Self {
        // SAFETY: every field is made of integers.
        unsafe { std::mem::zeroed() }
    }
}

#[repr(C)]
#[derive(Default)]
pub struct IoUringParams {
    _sizes_and_flags: [u32; 10],
    _submission_head: u32,
    /// Where the tail's counter lies in the ring of submissions.
    pub submission_tail: u32,
    _other_submission_offsets: [u32; 8],
    _completion_counters: [u32; 5],
    /// Where the entries begin in the ring of completions.
    pub completions: u32,
    _other_completion_offsets: [u32; 4],
}

/// What its fields mean depends on the operation.
#[repr(C)]
#[derive(Default)]
pub struct IoUringSqe {
    pub opcode: u8,
    pub _flags_and_priority: [u8; 3],
    pub fd: i32,
    pub off: u64,
    pub addr: u64,
    pub len: u32,
    pub _rest: [u32; 9],
}

#[repr(C)]
pub struct IoUringCqe {
    _user_data: u64,
    /// What the call would have returned, or its error number negated.
    pub result: i32,
    _flags: u32,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct SockFilter {
    pub code: u16,
    pub skip_if_so: u8,
    pub skip_if_not: u8,
    pub value: u32,
}

#[repr(C)]
pub struct SockFprog {
    pub length: u16,
    pub steps: usize,
}

#[repr(C)]
pub struct LandlockRulesetAttr {
    pub files: u64,
    pub tcp: u64,
    pub scopes: u64,
}

#[repr(C, packed)]
pub struct LandlockPathBeneathAttr {
    pub rights: u64,
    pub folder: RawFd,
}

#[repr(C)]
#[derive(Default)]
pub struct MountAttr {
    pub set: u64,
    pub _rest: [u64; 3],
}
