//! Two programs of a few instructions, written out as ELF files. They read no input.

/// The exit code by which either program says yes.
pub const YES: i32 = 42;

#[cfg(target_arch = "x86_64")]
mod code {
    use super::YES;

    pub const MACHINE: u16 = 62;
    pub const EXIT: u8 = 60;
    pub const GETUID: u8 = 102;
    pub const GETGID: u8 = 104;
    pub const GETEUID: u8 = 107;
    pub const GETEGID: u8 = 108;

    fn call(number: u8) -> [u8; 7] {
        [0xb8, number, 0, 0, 0, 0x0f, 0x05] // mov eax, number; syscall
    }

    pub fn exit_yes() -> Vec<u8> {
        let set_code = [0xbf, YES as u8, 0, 0, 0]; // mov edi, YES
        [&set_code[..], &call(EXIT)].concat()
    }

    pub fn compare_ids() -> Vec<u8> {
        let mut code = Vec::new();
        code.extend(call(GETUID));
        code.extend(b"\x89\xc3"); // mov ebx, eax
        code.extend(call(GETEUID));
        code.extend(b"\x31\xc3"); // xor ebx, eax
        code.extend(call(GETGID));
        code.extend(b"\x89\xc5"); // mov ebp, eax
        code.extend(call(GETEGID));
        code.extend(b"\x31\xc5"); // xor ebp, eax
        code.extend(b"\x31\xff"); // xor edi, edi
        code.extend(b"\x09\xeb"); // or ebx, ebp
        code.extend(b"\x74\x05"); // jz past the next mov
        code.extend(exit_yes());
        code
    }
}

#[cfg(target_arch = "aarch64")]
mod code {
    use super::YES;

    pub const MACHINE: u16 = 183;
    pub const EXIT: u32 = 93;
    pub const GETUID: u32 = 174;
    pub const GETEUID: u32 = 175;
    pub const GETGID: u32 = 176;
    pub const GETEGID: u32 = 177;

    const X0: u32 = 0;
    const X8: u32 = 8;
    const SVC: u32 = 0xd400_0001;

    fn mov(register: u32, value: u32) -> u32 {
        0xd280_0000 | value << 5 | register
    }

    fn call(number: u32) -> [u32; 2] {
        [mov(X8, number), SVC]
    }

    fn assemble(words: &[u32]) -> Vec<u8> {
        words.iter().flat_map(|word| word.to_le_bytes()).collect()
    }

    pub fn exit_yes() -> Vec<u8> {
        let mut code = vec![mov(X0, YES as u32)];
        code.extend(call(EXIT));
        assemble(&code)
    }

    pub fn compare_ids() -> Vec<u8> {
        let mut code = Vec::new();
        code.extend(call(GETUID));
        code.push(0xaa00_03e9); // mov x9, x0
        code.extend(call(GETEUID));
        code.push(0xca00_0129); // eor x9, x9, x0
        code.extend(call(GETGID));
        code.push(0xaa00_03ea); // mov x10, x0
        code.extend(call(GETEGID));
        code.push(0xca00_014a); // eor x10, x10, x0
        code.push(0xaa0a_0120); // orr x0, x9, x10
        code.push(0xb400_0040); // cbz x0, past the next mov
        [assemble(&code), exit_yes()].concat()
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

/// 64 bits, little-endian, version 1.
const IDENTIFICATION: &[u8; 16] = b"\x7fELF\x02\x01\x01\0\0\0\0\0\0\0\0\0";
const FILE_HEADER_SIZE: u16 = 64;
const SEGMENT_HEADER_SIZE: u16 = 56;
const ET_EXEC: u16 = 2;
const EV_CURRENT: u32 = 1;
const PT_LOAD: u32 = 1;
const PF_X: u32 = 1;
const PF_R: u32 = 4;
const LOAD_ADDRESS: u64 = 0x40_0000;
const LARGEST_PAGE: u64 = 0x1_0000;

/// The whole file is one segment, and the code comes straight after the headers.
fn elf(code: &[u8]) -> Vec<u8> {
    let headers = u64::from(FILE_HEADER_SIZE + SEGMENT_HEADER_SIZE);
    let size = headers + code.len() as u64;

    let mut file = IDENTIFICATION.to_vec();
    file.extend(ET_EXEC.to_le_bytes());
    file.extend(code::MACHINE.to_le_bytes());
    file.extend(EV_CURRENT.to_le_bytes());
    file.extend((LOAD_ADDRESS + headers).to_le_bytes()); // where it starts to run
    file.extend(u64::from(FILE_HEADER_SIZE).to_le_bytes()); // where the segment's header is
    file.extend(0u64.to_le_bytes()); // there is no table of sections
    file.extend(0u32.to_le_bytes()); // flags
    file.extend(FILE_HEADER_SIZE.to_le_bytes());
    file.extend(SEGMENT_HEADER_SIZE.to_le_bytes());
    file.extend(1u16.to_le_bytes()); // the number of segments
    file.resize(FILE_HEADER_SIZE.into(), 0); // the rest is about sections

    file.extend(PT_LOAD.to_le_bytes());
    file.extend((PF_R | PF_X).to_le_bytes());
    file.extend(0u64.to_le_bytes()); // where it begins in the file
    file.extend(LOAD_ADDRESS.to_le_bytes()); // virtual
    file.extend(LOAD_ADDRESS.to_le_bytes()); // physical
    file.extend(size.to_le_bytes()); // in the file
    file.extend(size.to_le_bytes()); // in memory
    file.extend(LARGEST_PAGE.to_le_bytes()); // alignment

    file.extend(code);
    file
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_numbers_are_the_kernels() {
        use code::{EXIT, GETEGID, GETEUID, GETGID, GETUID};
        use libc::{SYS_exit, SYS_getegid, SYS_geteuid, SYS_getgid, SYS_getuid};
        assert_eq!(
            [EXIT, GETUID, GETEUID, GETGID, GETEGID].map(i64::from),
            [SYS_exit, SYS_getuid, SYS_geteuid, SYS_getgid, SYS_getegid]
        );
        assert_eq!([PT_LOAD, PF_X, PF_R], [libc::PT_LOAD, libc::PF_X, libc::PF_R]);
        assert_eq!(usize::from(FILE_HEADER_SIZE), size_of::<libc::Elf64_Ehdr>());
        assert_eq!(usize::from(SEGMENT_HEADER_SIZE), size_of::<libc::Elf64_Phdr>());
    }
}
