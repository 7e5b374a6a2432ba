//! The commands and flags that only this folder passes to the kernel, under the kernel's names.

/// Stands where a call takes a pointer, and none is given.
pub const NULL: usize = 0;
/// Stands where a call takes flags, and none is set.
pub const NO_FLAGS: usize = 0;
/// Stands where a call takes a descriptor, and none is given.
pub const NO_DESCRIPTOR: usize = -1_isize as usize;
/// Stands where a call takes a process, and the caller is meant.
pub const THIS_PROCESS: usize = 0;
/// Stands where a call takes a user or group, and it is to stay as it is.
pub const SAME_ID: usize = u32::MAX as usize;

// Files
pub const AT_FDCWD: usize = -100_isize as usize;
pub const AT_EACCESS: usize = 0x200;
pub const AT_NO_AUTOMOUNT: usize = 0x800;
pub const AT_RECURSIVE: usize = 0x8000;
pub const O_WRONLY: usize = 1;
pub const O_RDWR: usize = 2;
pub const O_ACCMODE: usize = 3;
pub const F_GETFD: usize = 1;
pub const F_GETFL: usize = 3;
pub const F_SETFL: usize = 4;
pub const F_DUPFD_CLOEXEC: usize = 1030;
pub const FD_CLOEXEC: usize = 1;
pub const S_IFCHR: u32 = 0o20000;
pub const S_IFBLK: u32 = 0o60000;
pub const UTIME_OMIT: i64 = (1 << 30) - 2;
pub const STATX_MNT_ID: u32 = 0x1000;
pub const MAX_HANDLE_SZ: usize = 128;
pub const FILEID_INO32_GEN: u32 = 1;

// Mounts
pub const MS_RDONLY: usize = 1;
pub const MS_NOSUID: usize = 2;
pub const MS_NODEV: usize = 4;
pub const MS_REMOUNT: usize = 0x20;
pub const MS_BIND: usize = 0x1000;
pub const MS_REC: usize = 0x4000;
pub const MS_UNBINDABLE: usize = 0x2_0000;
pub const MS_PRIVATE: usize = 0x4_0000;
pub const MNT_DETACH: usize = 2;
pub const MOUNT_ATTR_RDONLY: u64 = 1;
pub const ST_RDONLY: u64 = 1;
pub const ST_NOSUID: u64 = 2;
pub const ST_NODEV: u64 = 4;
pub const ST_NOEXEC: u64 = 8;
pub const FSOPEN_CLOEXEC: usize = 1;
pub const FSCONFIG_CMD_CREATE: usize = 6;
pub const FSMOUNT_CLOEXEC: usize = 1;
pub const OPEN_TREE_CLONE: usize = 1;
pub const LSMT_ROOT: u64 = u64::MAX;
pub const STATMOUNT_SB_BASIC: u64 = 0x1;
pub const STATMOUNT_MNT_BASIC: u64 = 0x2;
pub const STATMOUNT_MNT_ROOT: u64 = 0x8;
pub const STATMOUNT_MNT_POINT: u64 = 0x10;
pub const STATMOUNT_FS_TYPE: u64 = 0x20;

// Processes
pub const CLONE_NEWNS: usize = 0x2_0000;
pub const CLONE_NEWCGROUP: usize = 0x200_0000;
pub const CLONE_NEWUTS: usize = 0x400_0000;
pub const CLONE_NEWIPC: usize = 0x800_0000;
pub const CLONE_NEWUSER: usize = 0x1000_0000;
pub const CLONE_NEWPID: usize = 0x2000_0000;
pub const CLONE_NEWNET: usize = 0x4000_0000;
pub const PR_SET_PDEATHSIG: usize = 1;
pub const PR_SET_KEEPCAPS: usize = 8;
pub const PR_SET_NAME: usize = 15;
pub const PR_GET_SECCOMP: usize = 21;
pub const PR_SET_SECCOMP: usize = 22;
pub const PR_CAPBSET_READ: usize = 23;
pub const PR_SET_NO_NEW_PRIVS: usize = 38;
pub const PR_GET_NO_NEW_PRIVS: usize = 39;
pub const SECCOMP_MODE_DISABLED: usize = 0;
pub const LINUX_CAPABILITY_VERSION_3: u32 = 0x2008_0522;
pub const PTRACE_SEIZE: usize = 0x4206;
pub const RLIMIT_CORE: usize = 4;
pub const SIG_BLOCK: usize = 0;
pub const CLOCK_MONOTONIC: usize = 1;

// System call filters
pub const SECCOMP_MODE_FILTER: usize = 2;
pub const SECCOMP_RET_ERRNO: u32 = 0x5_0000;
pub const SECCOMP_RET_ALLOW: u32 = 0x7fff_0000;
pub const BPF_LD: u16 = 0;
pub const BPF_W: u16 = 0;
pub const BPF_ABS: u16 = 0x20;
pub const BPF_JMP: u16 = 5;
pub const BPF_JEQ: u16 = 0x10;
pub const BPF_JSET: u16 = 0x40;
pub const BPF_RET: u16 = 6;

// Terminals
pub const STDIN_FILENO: usize = 0;
pub const TIOCSCTTY: usize = 0x540e;
pub const TIOCSTI: usize = 0x5412;

// Memory
pub const PROT_READ: usize = 1;
pub const PROT_WRITE: usize = 2;
pub const MAP_SHARED: usize = 1;
pub const MAP_PRIVATE: usize = 2;
pub const MAP_ANONYMOUS: usize = 0x20;
pub const IPC_PRIVATE: usize = 0;
pub const IPC_CREAT: usize = 0o1000;
pub const IPC_RMID: usize = 0;
pub const IPC_STAT: usize = 2;
pub const SHM_RDONLY: usize = 0o10000;

// Sockets
pub const SOL_SOCKET: usize = 1;
pub const SO_DOMAIN: usize = 39;
pub const SO_NETNS_COOKIE: usize = 71;
pub const SIOCGIFNAME: usize = 0x8910;
pub const SIOCGIFFLAGS: usize = 0x8913;
pub const SIOCSIFFLAGS: usize = 0x8914;
pub const IFNAMSIZ: usize = 16;

// io_uring
pub const IORING_OP_CONNECT: u8 = 16;
pub const IORING_OP_SOCKET: u8 = 45;
pub const IORING_OFF_SQ_RING: usize = 0;
pub const IORING_OFF_CQ_RING: usize = 0x800_0000;
pub const IORING_OFF_SQES: usize = 0x1000_0000;
pub const IORING_ENTER_GETEVENTS: usize = 1;

// The other privileged calls
pub const BPF_MAP_CREATE: usize = 0;
pub const BPF_MAP_TYPE_ARRAY: u32 = 2;
pub const PERF_TYPE_SOFTWARE: u32 = 1;
pub const PERF_COUNT_SW_CPU_CLOCK: u64 = 0;
pub const PERF_DISABLED: u64 = 1 << 0;
pub const PERF_EXCLUDE_KERNEL: u64 = 1 << 5;
pub const PERF_EXCLUDE_HV: u64 = 1 << 6;
pub const KEYCTL_GET_KEYRING_ID: usize = 0;
pub const KEY_SPEC_PROCESS_KEYRING: usize = -2_isize as usize;
pub const UFFD_USER_MODE_ONLY: usize = 1;
pub const SYSLOG_ACTION_SIZE_BUFFER: usize = 10;
