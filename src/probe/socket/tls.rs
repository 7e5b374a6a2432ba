//! Just enough of TLS 1.2 to greet a server by a name, and to read how it answers.

pub const PORT: u16 = 443;

// The kinds of record.
const ALERT: u8 = 21;
const HANDSHAKE: u8 = 22;

/// Every version of TLS has this first byte.
const MAJOR: u8 = 3;
const TLS_1_0: [u8; 2] = [MAJOR, 1];
const TLS_1_2: [u8; 2] = [MAJOR, 3];

// The messages of a handshake.
const CLIENT_HELLO: u8 = 1;
const CERTIFICATE: u8 = 11;

// The extensions of a hello.
const SERVER_NAME: u16 = 0;
const SUPPORTED_GROUPS: u16 = 10;
const SIGNATURE_ALGORITHMS: u16 = 13;

/// ECDHE with AES-128-GCM, signed with ECDSA or with RSA.
const CIPHER_SUITES: [u16; 2] = [0xc02b, 0xc02f];
/// X25519 and P-256.
const GROUPS: [u16; 2] = [29, 23];
/// SHA-256 with ECDSA, RSA-PSS or RSA.
const SIGNATURES: [u16; 3] = [0x0403, 0x0804, 0x0401];

// What an alert may say.
pub const ACCESS_DENIED: u8 = 49;
pub const UNRECOGNIZED_NAME: u8 = 112;

/// The first message of a handshake. Any TLS server answers it, if only with an alert.
pub fn hello(host: &str) -> Vec<u8> {
    const HOST_NAME: u8 = 0;
    /// No handshake is ever finished, so nothing depends on it.
    const RANDOM: [u8; 32] = [7; 32];
    const NO_SESSION: u8 = 0;
    const NO_COMPRESSION: [u8; 2] = [1, 0];

    let mut name = vec![HOST_NAME];
    name.extend(with_length(host.as_bytes()));
    let mut extensions = extension(SERVER_NAME, &with_length(&name));
    extensions.extend(extension(SUPPORTED_GROUPS, &list(&GROUPS)));
    extensions.extend(extension(SIGNATURE_ALGORITHMS, &list(&SIGNATURES)));

    let mut body = TLS_1_2.to_vec();
    body.extend(RANDOM);
    body.push(NO_SESSION);
    body.extend(list(&CIPHER_SUITES));
    body.extend(NO_COMPRESSION);
    body.extend(with_length(&extensions));

    // A message's length has three bytes, and two are enough here.
    let mut message = vec![CLIENT_HELLO, 0];
    message.extend(with_length(&body));

    let mut record = vec![HANDSHAKE];
    record.extend(TLS_1_0);
    record.extend(with_length(&message));
    record
}

fn with_length(bytes: &[u8]) -> Vec<u8> {
    [&(bytes.len() as u16).to_be_bytes(), bytes].concat()
}

fn list(numbers: &[u16]) -> Vec<u8> {
    with_length(&Vec::from_iter(numbers.iter().flat_map(|number| number.to_be_bytes())))
}

fn extension(kind: u16, content: &[u8]) -> Vec<u8> {
    [kind.to_be_bytes().to_vec(), with_length(content)].concat()
}

pub fn is_spoken(answer: &[u8]) -> bool {
    matches!(answer, [ALERT | HANDSHAKE, MAJOR, ..])
}

/// What the alert says, if the answer is one.
pub fn alert(answer: &[u8]) -> Option<u8> {
    match answer {
        [ALERT, MAJOR, _minor, _high, _low, _level, description, ..] => Some(*description),
        _ => None,
    }
}

/// A TLS server keeps the connection open after its answer.
pub fn is_whole(answer: &[u8]) -> bool {
    answer.starts_with(&[ALERT, MAJOR]) || certificates(answer).is_some()
}

/// The server's certificates, once they have all come.
pub fn certificates(answer: &[u8]) -> Option<Vec<u8>> {
    let handshake = handshake_in(answer);
    let mut messages = handshake.as_slice();
    loop {
        let ([kind, high, middle, low], rest) = messages.split_first_chunk()?;
        let length = u32::from_be_bytes([0, *high, *middle, *low]);
        let (body, next) = rest.split_at_checked(length as usize)?;
        if *kind == CERTIFICATE {
            return Some(body.to_vec());
        }
        messages = next;
    }
}

/// A message may be spread over several records, of which the last may not be whole yet.
fn handshake_in(mut records: &[u8]) -> Vec<u8> {
    let mut handshake = Vec::new();
    while let [HANDSHAKE, MAJOR, _minor, high, low, rest @ ..] = records {
        let length = usize::from(u16::from_be_bytes([*high, *low]));
        let (body, next) = rest.split_at(length.min(rest.len()));
        handshake.extend(body);
        records = next;
    }
    handshake
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_hello_is_laid_out_as_rfc_5246_has_it() {
        let parts: [&[u8]; 6] = [
            b"\x16\x03\x01\0\x51\x01\0\0\x4d\x03\x03",
            &[7; 32],
            b"\0\0\x04\xc0\x2b\xc0\x2f\x01\0\0\x20",
            b"\0\0\0\x06\0\x04\0\0\x01a",
            b"\0\x0a\0\x06\0\x04\0\x1d\0\x17",
            b"\0\x0d\0\x08\0\x06\x04\x03\x08\x04\x04\x01",
        ];
        assert_eq!(hello("a"), parts.concat());
    }

    #[test]
    fn certificates_are_found_across_records_once_they_are_whole() {
        let answer = b"\x16\x03\x03\0\x0a\x02\0\0\x01x\x0b\0\0\x02a\x16\x03\x03\0\x01b";
        assert_eq!(certificates(answer), Some(b"ab".to_vec()));
        for length in 0..answer.len() {
            assert!(!is_whole(&answer[..length]));
        }
        assert_eq!(alert(b"\x15\x03\x03\0\x02\x02\x31"), Some(ACCESS_DENIED));
    }
}
