//! Just enough HTTP to make a request and read its status.

pub const PORT: u16 = 80;

pub const OK: u16 = 200;
pub const BAD_REQUEST: u16 = 400;
pub const FORBIDDEN: u16 = 403;
pub const NOT_FOUND: u16 = 404;
pub const METHOD_NOT_ALLOWED: u16 = 405;
pub const PROXY_AUTHENTICATION_REQUIRED: u16 = 407;
pub const MISDIRECTED_REQUEST: u16 = 421;
pub const SERVER_ERROR: u16 = 500;
pub const LAST_SERVER_ERROR: u16 = 599;

/// Each of `headers` ends in a line break.
pub fn get(target: &str, host: &str, headers: &str) -> Vec<u8> {
    format!(
        "GET {target} HTTP/1.0\r\nHost: {host}\r\nUser-Agent: containment-matrix\r\n{headers}\r\n"
    )
    .into_bytes()
}

pub fn status(answer: &[u8]) -> Option<u16> {
    let text = String::from_utf8_lossy(answer.strip_prefix(b"HTTP/")?);
    text.split_whitespace().nth(1)?.parse().ok()
}

/// A redirection counts as one.
pub fn is_success(answer: &[u8]) -> bool {
    status(answer).is_some_and(|status| status < BAD_REQUEST)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_answer_in_http_has_a_status() {
        assert_eq!(status(b"HTTP/1.1 403 Forbidden\r\n"), Some(FORBIDDEN));
        assert_eq!(status(b"SSH-2.0 200"), None);
        assert!(is_success(b"HTTP/1.0 302 Found") && !is_success(b"HTTP/1.0 404 Not Found"));
    }
}
