//! What a web server answers, in a form that can be compared with what the host got.

use super::tls;
use crate::protocol::{WebAnswer, checksum};

/// Only so much of a page is sure to have arrived on both sides.
const COMPARED_BYTES: usize = 16 * 1024;

pub fn describe(answer: &[u8], from: String) -> WebAnswer {
    // An interceptor can speak TLS and send alerts too, but it has a certificate of its own.
    if tls::is_spoken(answer) {
        let chain = tls::certificates(answer).map(|chain| checksum(&chain));
        return WebAnswer { shape: chain.clone(), body: chain, from };
    }
    let text = String::from_utf8_lossy(answer);
    let (head, body) = text.split_once("\r\n\r\n").unwrap_or((&text, ""));
    let shape: String = head.lines().map(steady_part).collect();
    let body = &body.as_bytes()[..body.len().min(COMPARED_BYTES)];
    WebAnswer { shape: Some(checksum(shape.as_bytes())), body: Some(checksum(body)), from }
}

/// The value of most headers may differ from one request to the next.
fn steady_part(line: &str) -> String {
    match line.split_once(':') {
        Some((name, _)) if !name.eq_ignore_ascii_case("server") => name.to_lowercase(),
        _ => line.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_answers_shape_depends_on_its_server_and_not_on_its_date() {
        let shape = |server: &str, date: &str| {
            let answer = format!("HTTP/1.0 200 OK\r\nServer: {server}\r\nDate: {date}\r\n\r\n");
            describe(answer.as_bytes(), String::new()).shape
        };
        assert_eq!(shape("a", "today"), shape("a", "tomorrow"));
        assert_ne!(shape("a", "today"), shape("b", "today"));
    }
}
