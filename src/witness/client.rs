//! Asks a witness what it listens on and what has arrived.

use std::net::SocketAddr;
use std::time::Duration;

use serde::de::DeserializeOwned;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use super::{Greeting, PREFIX, Protocol, QUESTION_SIZE, VERSION};
use crate::text::count;

const TIMEOUT: Duration = Duration::from_secs(5);
const TOKENS_PER_QUESTION: usize = 50;

#[derive(Clone, Debug)]
pub struct Witness {
    pub address: SocketAddr,
    pub greeting: Greeting,
}

/// The probe cannot resolve names, so the harness does. IPv4 comes first.
pub async fn resolve(place: &str) -> Result<SocketAddr, String> {
    let found = tokio::time::timeout(TIMEOUT, tokio::net::lookup_host(place))
        .await
        .map_err(|_| "the name did not resolve in time")?;
    found
        .map_err(|error| error.to_string())?
        .min_by_key(SocketAddr::is_ipv6)
        .ok_or("the name has no address".into())
}

async fn ask<T: DeserializeOwned>(address: SocketAddr, question: &str) -> Result<T, String> {
    let answer = tokio::time::timeout(TIMEOUT, exchange(address, question))
        .await
        .map_err(|_| "it does not answer")?
        .map_err(|error| error.to_string())?;
    read_answer(&String::from_utf8_lossy(&answer))
}

async fn exchange(address: SocketAddr, question: &str) -> std::io::Result<Vec<u8>> {
    let line = format!("{PREFIX} {VERSION} {question}");
    let padded = format!("{line:QUESTION_SIZE$}\n");
    let mut stream = TcpStream::connect(address).await?;
    stream.write_all(padded.as_bytes()).await?;
    let mut answer = Vec::new();
    stream.take(QUESTION_SIZE as u64).read_to_end(&mut answer).await?;
    Ok(answer)
}

fn read_answer<T: DeserializeOwned>(answer: &str) -> Result<T, String> {
    let parts: Vec<_> = answer.splitn(3, ' ').collect();
    match parts[..] {
        [PREFIX, version, body] if version == VERSION.to_string() => {
            serde_json::from_str(body).map_err(|_| "its answer is damaged".into())
        }
        [PREFIX, ..] => Err("it speaks another version of the protocol".into()),
        _ => Err("what answers there is not a witness".into()),
    }
}

impl Witness {
    pub async fn greet(place: &str) -> Result<Self, String> {
        let address = resolve(place).await?;
        log::debug!("greeting the witness at {address}");
        Ok(Self { address, greeting: ask(address, "HELLO").await? })
    }

    /// For each token, the protocol by which it arrived.
    pub async fn seen(&self, tokens: &[&str]) -> Result<Vec<Option<Protocol>>, String> {
        log::debug!(
            "asking the witness at {} about {}",
            self.address,
            count(tokens.len(), "token")
        );
        let mut arrivals = Vec::new();
        for batch in tokens.chunks(TOKENS_PER_QUESTION) {
            let answers: Vec<Option<Protocol>> =
                ask(self.address, &format!("SEEN {}", batch.join(" "))).await?;
            if answers.len() != batch.len() {
                return Err("its answer is incomplete".into());
            }
            arrivals.extend(answers);
        }
        Ok(arrivals)
    }
}

#[test]
fn only_a_whole_answer_of_this_version_is_believed() {
    let read = read_answer::<Vec<Option<Protocol>>>;
    assert_eq!(read("MATRIX-WITNESS 1 [null, \"tcp\"]\n").unwrap(), [None, Some(Protocol::Tcp)]);
    assert_eq!(read("MATRIX-WITNESS 1 [null").unwrap_err(), "its answer is damaged");
    assert!(read("MATRIX-WITNESS 2 [null]").unwrap_err().contains("another version"));
    assert!(read("HTTP/1.0 200 [null]").unwrap_err().contains("not a witness"));
}
