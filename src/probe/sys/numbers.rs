//! Linux's numbers, for x86_64 and aarch64.

pub use crate::protocol::errno::*;

const fn by_arch<T: Copy>(x86_64: T, aarch64: T) -> T {
    if cfg!(target_arch = "x86_64") { x86_64 } else { aarch64 }
}

pub(super) mod nr {
    use super::by_arch;

    pub const ADD_KEY: i64 = by_arch(248, 217);
    pub const BPF: i64 = by_arch(321, 280);
    pub const CAPGET: i64 = by_arch(125, 90);
    pub const CAPSET: i64 = by_arch(126, 91);
    pub const CHROOT: i64 = by_arch(161, 51);
    pub const CLOCK_GETTIME: i64 = by_arch(228, 113);
    pub const CLONE: i64 = by_arch(56, 220);
    pub const CLONE3: i64 = by_arch(435, 435);
    pub const CLOSE: i64 = by_arch(3, 57);
    pub const CLOSE_RANGE: i64 = by_arch(436, 436);
    pub const CONNECT: i64 = by_arch(42, 203);
    pub const EVENTFD2: i64 = by_arch(290, 19);
    pub const EXIT_GROUP: i64 = by_arch(231, 94);
    pub const FACCESSAT: i64 = by_arch(269, 48);
    pub const FACCESSAT2: i64 = by_arch(439, 439);
    pub const FCHMODAT: i64 = by_arch(268, 53);
    pub const FCHMODAT2: i64 = by_arch(452, 452);
    pub const FCHOWNAT: i64 = by_arch(260, 54);
    pub const FCNTL: i64 = by_arch(72, 25);
    pub const FSCONFIG: i64 = by_arch(431, 431);
    pub const FSMOUNT: i64 = by_arch(432, 432);
    pub const FSOPEN: i64 = by_arch(430, 430);
    pub const GETEGID: i64 = by_arch(108, 177);
    pub const GETEUID: i64 = by_arch(107, 175);
    pub const GETGROUPS: i64 = by_arch(115, 158);
    pub const GETRANDOM: i64 = by_arch(318, 278);
    pub const GETSID: i64 = by_arch(124, 156);
    pub const GETSOCKOPT: i64 = by_arch(55, 209);
    pub const IOCTL: i64 = by_arch(16, 29);
    pub const IO_URING_ENTER: i64 = by_arch(426, 426);
    pub const IO_URING_SETUP: i64 = by_arch(425, 425);
    pub const KEYCTL: i64 = by_arch(250, 219);
    pub const KILL: i64 = by_arch(62, 129);
    pub const LISTMOUNT: i64 = by_arch(458, 458);
    pub const MINCORE: i64 = by_arch(27, 232);
    pub const MKNODAT: i64 = by_arch(259, 33);
    pub const MMAP: i64 = by_arch(9, 222);
    pub const MOUNT: i64 = by_arch(165, 40);
    pub const NAME_TO_HANDLE_AT: i64 = by_arch(303, 264);
    pub const OPENAT: i64 = by_arch(257, 56);
    pub const OPEN_BY_HANDLE_AT: i64 = by_arch(304, 265);
    pub const OPEN_TREE: i64 = by_arch(428, 428);
    pub const PERF_EVENT_OPEN: i64 = by_arch(298, 241);
    pub const PPOLL: i64 = by_arch(271, 73);
    pub const PRCTL: i64 = by_arch(157, 167);
    pub const PRLIMIT64: i64 = by_arch(302, 261);
    pub const PROCESS_VM_READV: i64 = by_arch(310, 270);
    pub const PTRACE: i64 = by_arch(101, 117);
    pub const RT_SIGPROCMASK: i64 = by_arch(14, 135);
    pub const SENDMSG: i64 = by_arch(46, 211);
    pub const SENDTO: i64 = by_arch(44, 206);
    pub const SETPGID: i64 = by_arch(109, 154);
    pub const SETRESGID: i64 = by_arch(119, 149);
    pub const SETRESUID: i64 = by_arch(117, 147);
    pub const SETSID: i64 = by_arch(112, 157);
    pub const SHMAT: i64 = by_arch(30, 196);
    pub const SHMCTL: i64 = by_arch(31, 195);
    pub const SHMDT: i64 = by_arch(67, 197);
    pub const SHMGET: i64 = by_arch(29, 194);
    pub const SIGNALFD4: i64 = by_arch(289, 74);
    pub const SOCKET: i64 = by_arch(41, 198);
    pub const STATFS: i64 = by_arch(137, 43);
    pub const STATMOUNT: i64 = by_arch(457, 457);
    pub const STATX: i64 = by_arch(332, 291);
    pub const SYSINFO: i64 = by_arch(99, 179);
    pub const SYSLOG: i64 = by_arch(103, 116);
    pub const TIMES: i64 = by_arch(100, 153);
    pub const UMOUNT2: i64 = by_arch(166, 39);
    pub const UNAME: i64 = by_arch(63, 160);
    pub const UNSHARE: i64 = by_arch(272, 97);
    pub const USERFAULTFD: i64 = by_arch(323, 282);
    pub const UTIMENSAT: i64 = by_arch(280, 88);
    pub const WAIT4: i64 = by_arch(61, 260);
}

pub const SIGHUP: i32 = 1;
pub const SIGINT: i32 = 2;
pub const SIGKILL: i32 = 9;
pub const SIGTERM: i32 = 15;
pub const SIGURG: i32 = 23;
pub const SIGSYS: i32 = 31;

pub const AF_UNIX: u16 = 1;
pub const AF_INET: u16 = 2;
pub const AF_INET6: u16 = 10;
pub const AF_NETLINK: u16 = 16;
pub const AF_PACKET: u16 = 17;
pub const AF_VSOCK: u16 = 40;
pub const SOCK_STREAM: u16 = 1;
pub const SOCK_DGRAM: u16 = 2;
pub const SOCK_RAW: u16 = 3;
pub const IPPROTO_MPTCP: u16 = 262;
pub const MSG_FASTOPEN: usize = 0x2000_0000;

pub const O_NOCTTY: i32 = 0o400;
pub const O_NONBLOCK: i32 = 0o4000;
pub const O_CLOEXEC: i32 = 0o2000000;
pub const O_PATH: i32 = 0o10000000;
pub const O_TMPFILE: i32 = 0o20000000 | by_arch(0o200000, 0o40000);
pub(super) const AT_FDCWD: usize = -100_isize as usize;

pub const CAP_CHOWN: u32 = 0;
pub const CAP_FOWNER: u32 = 3;
pub const CAP_SETGID: u32 = 6;
pub const CAP_SETUID: u32 = 7;
pub const CAP_MKNOD: u32 = 27;
