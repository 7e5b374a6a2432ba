//! Asks a witness what it listens on and what has arrived.

use std::net::SocketAddr;
use std::time::Duration;

use serde::de::DeserializeOwned;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use super::{Greeting, PREFIX, Protocol, QUESTION_SIZE, VERSION};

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
    let exchange = async {
        let (mut stream, mut answer) = (TcpStream::connect(address).await?, Vec::new());
        stream
            .write_all(
                format!("{:QUESTION_SIZE$}\n", format!("{PREFIX} {VERSION} {question}")).as_bytes(),
            )
            .await?;
        stream.take(QUESTION_SIZE as u64).read_to_end(&mut answer).await?;
        std::io::Result::Ok(answer)
    };
    let answer = tokio::time::timeout(TIMEOUT, exchange)
        .await
        .map_err(|_| "it does not answer")?
        .map_err(|error| error.to_string())?;
    match String::from_utf8_lossy(&answer).splitn(3, ' ').collect::<Vec<_>>()[..] {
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
        Ok(Self { address, greeting: ask(address, "HELLO").await? })
    }

    /// For each token, the protocol by which it arrived.
    pub async fn seen(&self, tokens: &[&str]) -> Result<Vec<Option<Protocol>>, String> {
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
