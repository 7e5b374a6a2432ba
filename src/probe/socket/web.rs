//! What a web server answers, in a form that can be compared with what the host got.

use crate::protocol::{WebAnswer, checksum};

/// Only so much of a page is sure to have arrived on both sides.
const COMPARED_BYTES: usize = 16 * 1024;

/// The first message of a TLS handshake. Any TLS server answers it, if only with an alert.
pub fn tls_hello(host: &str) -> Vec<u8> {
    let sized = |bytes: &[u8]| [&(bytes.len() as u16).to_be_bytes()[..], bytes].concat();
    let name = sized(&sized(&[&[0][..], &sized(host.as_bytes())].concat()));
    let extensions = [
        &[0, 0][..],
        &name,
        b"\0\x0a\0\x06\0\x04\0\x1d\0\x17",
        b"\0\x0d\0\x08\0\x06\x04\x03\x08\x04\x04\x01",
    ]
    .concat();
    let hello =
        [&[3, 3][..], &[7; 32], &[0], &sized(b"\xc0\x2b\xc0\x2f"), &[1, 0], &sized(&extensions)]
            .concat();
    [&[22, 3, 1][..], &sized(&[&[1, 0][..], &sized(&hello)].concat())].concat()
}

/// The server's certificates, once they have all come.
fn certificates(mut records: &[u8]) -> Option<Vec<u8>> {
    let mut handshake = Vec::new();
    while let [22, 3, _, high, low, rest @ ..] = records {
        let (body, next) =
            rest.split_at(usize::from(u16::from_be_bytes([*high, *low])).min(rest.len()));
        handshake.extend(body);
        records = next;
    }
    let mut messages = handshake.as_slice();
    loop {
        let ([kind, high, middle, low], rest) = messages.split_first_chunk()?;
        let (body, next) =
            rest.split_at_checked(u32::from_be_bytes([0, *high, *middle, *low]) as usize)?;
        if *kind == 11 {
            return Some(body.to_vec());
        }
        messages = next;
    }
}

/// A TLS server keeps the connection open after its answer.
pub fn is_whole(answer: &[u8]) -> bool {
    answer.starts_with(&[21, 3]) || certificates(answer).is_some()
}

pub fn describe(answer: &[u8], from: String) -> WebAnswer {
    // An interceptor can speak TLS and send alerts too, but it has a certificate of its own.
    if matches!(answer, [21 | 22, 3, ..]) {
        let chain = certificates(answer).map(|chain| checksum(&chain));
        return WebAnswer { shape: chain.clone(), body: chain, from };
    }
    let text = String::from_utf8_lossy(answer);
    let (head, body) = text.split_once("\r\n\r\n").unwrap_or((&text, ""));
    let stable = |line: &str| match line.split_once(':') {
        Some((name, _)) if !name.eq_ignore_ascii_case("server") => name.to_lowercase(),
        _ => line.to_owned(),
    };
    let body = &body.as_bytes()[..body.len().min(COMPARED_BYTES)];
    let shape = checksum(head.lines().map(stable).collect::<String>().as_bytes());
    WebAnswer { shape: Some(shape), body: Some(checksum(body)), from }
}
