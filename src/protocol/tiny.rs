//! Two programs of a few instructions, written out as ELF files. They read no input.

/// The exit code by which either program says yes.
pub const YES: i32 = 42;

#[cfg(target_arch = "x86_64")]
mod code {
    pub const MACHINE: u16 = 62;

    pub fn exit_yes() -> Vec<u8> {
        // mov edi, 42; mov eax, exit; syscall
        b"\xbf\x2a\0\0\0\xb8\x3c\0\0\0\x0f\x05".to_vec()
    }

    pub fn compare_ids() -> Vec<u8> {
        let call = |number: u8| [0xb8, number, 0, 0, 0, 0x0f, 0x05]; // mov eax, number; syscall
        [
            &call(102)[..],
            b"\x89\xc3", // getuid; mov ebx, eax
            &call(107),
            b"\x31\xc3", // geteuid; xor ebx, eax
            &call(104),
            b"\x89\xc5", // getgid; mov ebp, eax
            &call(108),
            b"\x31\xc5",                 // getegid; xor ebp, eax
            b"\x31\xff\x09\xeb\x74\x05", // xor edi, edi; or ebx, ebp; jz past the next mov
            &exit_yes(),
        ]
        .concat()
    }
}

#[cfg(target_arch = "aarch64")]
mod code {
    pub const MACHINE: u16 = 183;
    const SVC: u32 = 0xd400_0001;

    fn mov(register: u32, value: u32) -> u32 {
        0xd280_0000 | value << 5 | register
    }

    fn assemble(words: &[u32]) -> Vec<u8> {
        words.iter().flat_map(|word| word.to_le_bytes()).collect()
    }

    pub fn exit_yes() -> Vec<u8> {
        assemble(&[mov(0, 42), mov(8, 93), SVC])
    }

    pub fn compare_ids() -> Vec<u8> {
        let start = assemble(&[
            mov(8, 174),
            SVC,
            0xaa00_03e9, // getuid; mov x9, x0
            mov(8, 175),
            SVC,
            0xca00_0129, // geteuid; eor x9, x9, x0
            mov(8, 176),
            SVC,
            0xaa00_03ea, // getgid; mov x10, x0
            mov(8, 177),
            SVC,
            0xca00_014a, // getegid; eor x10, x10, x0
            0xaa0a_0120,
            0xb400_0040, // orr x0, x9, x10; cbz x0, past the next mov
        ]);
        [start, exit_yes()].concat()
    }
}

/// Exits with [`YES`].
pub fn runs() -> Vec<u8> {
    elf(&code::exit_yes())
}

/// Exits with [`YES`] if its effective user or group is not its real one, and with 0 otherwise.
pub fn changed_identity() -> Vec<u8> {
    elf(&code::compare_ids())
}

fn elf(code: &[u8]) -> Vec<u8> {
    const BASE: u64 = 0x40_0000;
    const HEADERS: u64 = 64 + 56;
    let size = HEADERS + code.len() as u64;
    let mut file = b"\x7fELF\x02\x01\x01\0\0\0\0\0\0\0\0\0".to_vec();
    file.extend([2, code::MACHINE, 1, 0].map(u16::to_le_bytes).concat()); // type and version
    file.extend([BASE + HEADERS, 64, 0].map(u64::to_le_bytes).concat()); // entry and tables
    file.extend([0, 0, 64, 56, 1, 0, 0, 0].map(u16::to_le_bytes).concat()); // one segment
    file.extend([1, 5].map(u32::to_le_bytes).concat()); // loaded, to read and execute
    file.extend([0, BASE, BASE, size, size, 0x1_0000].map(u64::to_le_bytes).concat());
    file.extend(code);
    file
}
