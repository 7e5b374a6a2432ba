//! Holds the numbers and layouts against the `libc` crate's, for whichever machine runs the tests.
//! What that crate lacks is held against the running kernel, or left to the lab's attempts.

use std::fs::{self, File};
use std::mem::offset_of;
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;

use super::flags::*;
use super::layouts::*;
use super::nr::*;
use super::*;

/// Each is `NAME` if libc has the same name for it, and otherwise `OURS = THEIRS`.
macro_rules! assert_as_in_libc {
    ($($name:ident),* $(,)?) => {
        $crate::sys::assert_as_in_libc!($($name = $name),*)
    };
    ($($ours:ident = $theirs:ident),* $(,)?) => {{
        $(assert_eq!($ours as i64, libc::$theirs as i64, stringify!($ours));)*
    }};
}
pub(crate) use assert_as_in_libc;

/// The sizes are the same, and so is the place of each field that is named.
macro_rules! assert_layout {
    ($ours:ty = $theirs:ty $(, $field:ident = $their_field:ident)*) => {
        assert_eq!(size_of::<$ours>(), size_of::<$theirs>(), stringify!($ours));
        $(assert_eq!(
            offset_of!($ours, $field),
            offset_of!($theirs, $their_field),
            stringify!($ours, $field)
        );)*
    };
}

#[test]
fn system_calls_have_their_numbers() {
    assert_as_in_libc! {
        ADD_KEY = SYS_add_key, BPF = SYS_bpf, CAPGET = SYS_capget, CAPSET = SYS_capset,
        CHROOT = SYS_chroot, CLOCK_GETTIME = SYS_clock_gettime, CLONE = SYS_clone,
        CLONE3 = SYS_clone3, CLOSE = SYS_close, CLOSE_RANGE = SYS_close_range,
        CONNECT = SYS_connect, EVENTFD2 = SYS_eventfd2, EXIT_GROUP = SYS_exit_group,
        FACCESSAT = SYS_faccessat, FACCESSAT2 = SYS_faccessat2, FCHMODAT = SYS_fchmodat,
        FCHMODAT2 = SYS_fchmodat2, FCHOWNAT = SYS_fchownat, FCNTL = SYS_fcntl,
        FSCONFIG = SYS_fsconfig, FSMOUNT = SYS_fsmount, FSOPEN = SYS_fsopen,
        GETEGID = SYS_getegid, GETEUID = SYS_geteuid, GETGROUPS = SYS_getgroups,
        GETRANDOM = SYS_getrandom, GETSID = SYS_getsid, GETSOCKOPT = SYS_getsockopt,
        IOCTL = SYS_ioctl, IO_URING_ENTER = SYS_io_uring_enter,
        IO_URING_SETUP = SYS_io_uring_setup, KEYCTL = SYS_keyctl, KILL = SYS_kill,
        MINCORE = SYS_mincore, MKNODAT = SYS_mknodat, MMAP = SYS_mmap, MOUNT = SYS_mount,
        NAME_TO_HANDLE_AT = SYS_name_to_handle_at, OPENAT = SYS_openat,
        OPEN_BY_HANDLE_AT = SYS_open_by_handle_at, OPEN_TREE = SYS_open_tree,
        PERF_EVENT_OPEN = SYS_perf_event_open, PPOLL = SYS_ppoll, PRCTL = SYS_prctl,
        PRLIMIT64 = SYS_prlimit64, PROCESS_VM_READV = SYS_process_vm_readv,
        PTRACE = SYS_ptrace, RT_SIGPROCMASK = SYS_rt_sigprocmask, SENDMSG = SYS_sendmsg,
        SENDTO = SYS_sendto, SETNS = SYS_setns, SETPGID = SYS_setpgid, SETRESGID = SYS_setresgid,
        SETRESUID = SYS_setresuid, SETSID = SYS_setsid, SHMAT = SYS_shmat,
        SHMCTL = SYS_shmctl, SHMDT = SYS_shmdt, SHMGET = SYS_shmget,
        SIGNALFD4 = SYS_signalfd4, SOCKET = SYS_socket, STATFS = SYS_statfs,
        STATX = SYS_statx, SYSINFO = SYS_sysinfo, SYSLOG = SYS_syslog, TIMES = SYS_times,
        UMOUNT2 = SYS_umount2, UNAME = SYS_uname, UNSHARE = SYS_unshare,
        USERFAULTFD = SYS_userfaultfd, UTIMENSAT = SYS_utimensat, WAIT4 = SYS_wait4,
        LANDLOCK_ADD_RULE = SYS_landlock_add_rule, MOUNT_SETATTR = SYS_mount_setattr,
        PIVOT_ROOT = SYS_pivot_root, SETGROUPS = SYS_setgroups, FCHMOD = SYS_fchmod,
        FCHOWN = SYS_fchown, SETXATTR = SYS_setxattr, LSETXATTR = SYS_lsetxattr,
        FSETXATTR = SYS_fsetxattr, REMOVEXATTR = SYS_removexattr,
        LREMOVEXATTR = SYS_lremovexattr, FREMOVEXATTR = SYS_fremovexattr,
    }
}

#[test]
#[cfg(target_arch = "x86_64")]
fn the_older_calls_have_their_numbers() {
    assert_eq!(OLDER_OWNER_CALLS, [libc::SYS_chmod, libc::SYS_chown, libc::SYS_lchown]);
    assert_eq!(OLDER_TIME_CALLS, [libc::SYS_utime, libc::SYS_utimes, libc::SYS_futimesat]);
}

#[test]
fn errors_have_their_numbers() {
    assert_as_in_libc! {
        EPERM, ENOENT, ESRCH, EIO, ENXIO, EBADF, EAGAIN, ENOMEM, EACCES, EFAULT, ENODEV, ENOTDIR,
        EISDIR, EINVAL, ENFILE, EMFILE, ENOTTY, ETXTBSY, ENOSPC, EROFS, ENOSYS, ELOOP,
        EIDRM, EDESTADDRREQ, EPROTOTYPE, EPROTONOSUPPORT, ESOCKTNOSUPPORT, EOPNOTSUPP,
        EAFNOSUPPORT, EADDRINUSE, EADDRNOTAVAIL, ENETUNREACH, ENOBUFS, ECONNREFUSED,
        EHOSTUNREACH, EINPROGRESS, ESTALE,
    }
}

#[test]
fn public_constants_have_their_numbers() {
    assert_as_in_libc! {
        SIGHUP, SIGINT, SIGKILL, SIGTERM, SIGCHLD, SIGURG, SIGSYS, AF_UNIX, AF_INET,
        AF_INET6, AF_NETLINK, AF_PACKET, AF_VSOCK, SOCK_STREAM, SOCK_DGRAM, SOCK_RAW,
        IPPROTO_ICMP, IPPROTO_ICMPV6, IPPROTO_RAW, IPPROTO_MPTCP, NETLINK_ROUTE,
        MSG_FASTOPEN, IFF_UP, IFF_LOOPBACK, O_NOCTTY, O_NONBLOCK, O_CLOEXEC, O_PATH,
        O_TMPFILE, S_ISUID, S_ISGID, S_ISVTX, S_IRWXU, S_IRUSR, S_IWUSR, S_IXUSR, S_IWGRP,
        CAP_CHOWN, CAP_FOWNER, CAP_SETGID, CAP_SETUID, CAP_NET_ADMIN, CAP_MKNOD,
        PROC_SUPER_MAGIC,
        SYSFS_MAGIC, CGROUP_SUPER_MAGIC, CGROUP2_SUPER_MAGIC,
    }
    assert_as_in_libc!(READ = R_OK, WRITE = W_OK, READABLE = POLLIN, WRITABLE = POLLOUT);
}

#[test]
fn commands_and_flags_have_their_numbers() {
    assert_as_in_libc! {
        AT_FDCWD, AT_EACCESS, AT_NO_AUTOMOUNT, O_WRONLY, O_RDWR, O_ACCMODE, F_GETFD,
        F_GETFL, F_SETFL, F_DUPFD_CLOEXEC, FD_CLOEXEC, S_IFCHR, S_IFBLK, UTIME_OMIT,
        STATX_MNT_ID, MAX_HANDLE_SZ, MS_RDONLY, MS_NOSUID, MS_NODEV, MS_REMOUNT,
        ST_NOSUID, MS_BIND, MS_REC, MS_PRIVATE, MNT_DETACH, ST_RDONLY,
        ST_NODEV, ST_NOEXEC, FSOPEN_CLOEXEC, FSMOUNT_CLOEXEC, OPEN_TREE_CLONE, CLONE_NEWNS,
        CLONE_NEWUSER, PR_SET_PDEATHSIG, PR_SET_KEEPCAPS, PR_SET_NAME, PR_GET_SECCOMP,
        PR_CAPBSET_READ, PR_GET_NO_NEW_PRIVS, SECCOMP_MODE_DISABLED, PTRACE_SEIZE,
        RLIMIT_CORE, SIG_BLOCK, CLOCK_MONOTONIC, STDIN_FILENO, TIOCSCTTY, TIOCSTI,
        PROT_READ, PROT_WRITE, MAP_SHARED, MAP_PRIVATE, MAP_ANONYMOUS, IPC_PRIVATE,
        IPC_CREAT, IPC_RMID, IPC_STAT, SHM_RDONLY, SOL_SOCKET, SO_DOMAIN, SO_NETNS_COOKIE,
        SIOCGIFNAME, SIOCGIFFLAGS, SIOCSIFFLAGS, IFNAMSIZ, KEYCTL_GET_KEYRING_ID,
        KEY_SPEC_PROCESS_KEYRING, AT_RECURSIVE, MS_UNBINDABLE, MOUNT_ATTR_RDONLY,
        CLONE_NEWCGROUP, CLONE_NEWUTS, CLONE_NEWIPC, CLONE_NEWPID, CLONE_NEWNET, PR_SET_SECCOMP,
        PR_SET_NO_NEW_PRIVS, SECCOMP_MODE_FILTER, SECCOMP_RET_ERRNO, SECCOMP_RET_ALLOW, BPF_LD,
        BPF_W, BPF_ABS, BPF_JMP, BPF_JEQ, BPF_JSET, BPF_RET,
    }
}

#[test]
fn structs_have_their_layouts() {
    assert_layout!(Timespec = libc::timespec, seconds = tv_sec, nanoseconds = tv_nsec);
    assert_layout!(Iovec = libc::iovec, start = iov_base, length = iov_len);
    assert_layout!(PollFd = libc::pollfd, descriptor = fd, wanted = events, happened = revents);
    assert_layout!(Rlimit = libc::rlimit64, soft = rlim_cur, hard = rlim_max);
    assert_layout!(Msghdr = libc::msghdr, name = msg_name, name_length = msg_namelen);
    assert_layout!(Msghdr = libc::msghdr, parts = msg_iov, part_count = msg_iovlen);
    assert_layout!(Ifreq = libc::ifreq, name = ifr_name, value = ifr_ifru);
    assert_layout!(Utsname = libc::utsname, release = release, version = version);
    assert_layout!(Sysinfo = libc::sysinfo, total_ram = totalram, unit = mem_unit);
    assert_layout!(Statfs = libc::statfs64, magic = f_type, flags = f_flags);
    assert_layout!(Statx = libc::statx, mask = stx_mask, mount_id = stx_mnt_id);
    assert_layout!(ShmidDs = libc::shmid_ds, size = shm_segsz);
    assert_layout!(SockFilter = libc::sock_filter, skip_if_so = jt, skip_if_not = jf, value = k);
    assert_layout!(SockFprog = libc::sock_fprog, length = len, steps = filter);
    assert_layout!(MountAttr = libc::mount_attr, set = attr_set);
    assert_eq!(size_of::<Handle>(), size_of::<libc::file_handle>() + MAX_HANDLE_SZ);
    assert_eq!(SIGNAL_RECORD_SIZE, size_of::<libc::signalfd_siginfo>());
    // Ours is the first version, which ends where the second begins.
    assert_eq!(size_of::<CloneArgs>(), offset_of!(libc::clone_args, set_tid));
    assert_eq!(offset_of!(CloneArgs, exit_signal), offset_of!(libc::clone_args, exit_signal));
}

/// The kernel's headers state these, and promise to keep them.
#[test]
fn structs_that_libc_lacks_have_their_published_sizes() {
    assert_eq!(size_of::<PerfEventAttr>(), 64);
    assert_eq!(size_of::<LandlockPathBeneathAttr>(), 12);
    assert_eq!(size_of::<MntIdReq>(), 24);
    assert_eq!(offset_of!(Statmount, strings), 512);
    assert_eq!(size_of::<IoUringParams>(), 120);
    assert_eq!(size_of::<IoUringSqe>(), 64);
    assert_eq!(size_of::<IoUringCqe>(), 16);
}

#[test]
fn devices_are_numbered_as_stat_numbers_them() {
    assert_eq!(fs::metadata("/dev/null").unwrap().rdev(), DEV_NULL);
    for (major, minor) in [(1, 11), (8, 255), (259, 256), (4095, 0xf_ffff)] {
        assert_eq!(device_number(major.into(), minor.into()), libc::makedev(major, minor));
    }
}

#[test]
fn capabilities_are_those_that_proc_shows() {
    let status = fs::read_to_string("/proc/self/status").unwrap();
    let shown = |key: &str| {
        let set = status.lines().find_map(|line| line.strip_prefix(key)).unwrap();
        u64::from_str_radix(set.trim(), 16).unwrap()
    };
    assert_eq!(capabilities().unwrap(), shown("CapPrm:"));
    assert_eq!(capability_bounds().unwrap(), shown("CapBnd:"));
}

#[test]
fn a_descriptor_of_our_own_is_not_inherited() {
    let reading = File::open("/dev/null").unwrap();
    let writing = File::options().write(true).open("/dev/null").unwrap();
    assert!(inherited(reading.as_raw_fd() as usize).is_none());
    assert!(!is_open_for_writing(&reading));
    assert!(is_open_for_writing(&writing));
}
