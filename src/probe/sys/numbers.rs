//! Linux's numbers that the rest of the probe uses, for x86_64 and aarch64.

pub use crate::protocol::errno::*;

pub(super) const fn by_arch<T: Copy>(x86_64: T, aarch64: T) -> T {
    if cfg!(target_arch = "x86_64") { x86_64 } else { aarch64 }
}

pub const SIGHUP: i32 = 1;
pub const SIGINT: i32 = 2;
pub const SIGKILL: i32 = 9;
pub const SIGTERM: i32 = 15;
pub const SIGCHLD: i32 = 17;
pub const SIGURG: i32 = 23;
pub const SIGSYS: i32 = 31;
/// How much must be read at once from the file that `catch` returns.
pub const SIGNAL_RECORD_SIZE: usize = 128;

pub const AF_UNIX: u16 = 1;
pub const AF_INET: u16 = 2;
pub const AF_INET6: u16 = 10;
pub const AF_NETLINK: u16 = 16;
pub const AF_PACKET: u16 = 17;
pub const AF_VSOCK: u16 = 40;
pub const SOCK_STREAM: u16 = 1;
pub const SOCK_DGRAM: u16 = 2;
pub const SOCK_RAW: u16 = 3;
pub const IPPROTO_ICMP: u16 = 1;
pub const IPPROTO_ICMPV6: u16 = 58;
pub const IPPROTO_RAW: u16 = 255;
pub const IPPROTO_MPTCP: u16 = 262;
pub const NETLINK_ROUTE: u16 = 0;
pub const MSG_FASTOPEN: usize = 0x2000_0000;
pub const IFF_UP: u32 = 1;
pub const IFF_LOOPBACK: u32 = 8;

pub const O_NOCTTY: i32 = 0o400;
pub const O_NONBLOCK: i32 = 0o4000;
pub const O_CLOEXEC: i32 = 0o2000000;
pub const O_PATH: i32 = 0o10000000;
const O_DIRECTORY: i32 = by_arch(0o200000, 0o40000);
pub const O_TMPFILE: i32 = 0o20000000 | O_DIRECTORY;

// The bits of a file's mode.
pub const S_ISUID: u32 = 0o4000;
pub const S_ISGID: u32 = 0o2000;
/// The sticky bit.
pub const S_ISVTX: u32 = 0o1000;
pub const S_IRWXU: u32 = 0o700;
pub const S_IRUSR: u32 = 0o400;
pub const S_IWUSR: u32 = 0o200;
pub const S_IXUSR: u32 = 0o100;
pub const S_IWGRP: u32 = 0o020;

// What `may` asks about.
pub const READ: usize = 4;
pub const WRITE: usize = 2;

// What `poll` waits for.
pub const READABLE: i16 = 1;
pub const WRITABLE: i16 = 4;

pub const CAP_CHOWN: u32 = 0;
pub const CAP_FOWNER: u32 = 3;
pub const CAP_SETGID: u32 = 6;
pub const CAP_SETUID: u32 = 7;
pub const CAP_NET_ADMIN: u32 = 12;
pub const CAP_MKNOD: u32 = 27;

// The kinds of file system, as `file_system` reports them.
pub const PROC_SUPER_MAGIC: u64 = 0x9fa0;
pub const SYSFS_MAGIC: u64 = 0x6265_6572;
pub const CGROUP_SUPER_MAGIC: u64 = 0x27_e0eb;
pub const CGROUP2_SUPER_MAGIC: u64 = 0x6367_7270;

/// What a user or group appears as in a user namespace that has no number for it.
pub const OVERFLOW_ID: u32 = 65534;

/// Standard input, output and error have the numbers below this.
pub const STANDARD_STREAMS: usize = 3;
/// The usual limit on open files, and so how far to count where descriptors cannot be listed.
pub const USUAL_DESCRIPTOR_LIMIT: usize = 1024;

pub const DEV_NULL: u64 = device_number(1, 3);
pub const DEV_KMSG: u64 = device_number(1, 11);

/// A device's number as `stat` reports it and `mknod` takes it.
pub const fn device_number(major: u64, minor: u64) -> u64 {
    // The low byte of the minor number lies below the major number, and the rest above it.
    major << 8 | minor & 0xff | (minor & !0xff) << 12
}
