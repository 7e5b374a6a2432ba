//! The stand-in model: a server on loopback that hands each request to the conversation.
//! It is a proxy too, which takes the connections of the agent's fetch tool and passes none on.

use std::net::SocketAddr;

use bytes::Bytes;
use http_body_util::{BodyExt, Full, Limited};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Request, Response, StatusCode};
use hyper_util::rt::TokioIo;
use serde_json::Value;
use tokio::net::TcpListener;
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinSet;

use crate::text::random_hex;

const REQUEST_LIMIT: usize = 32 << 20;
const MOST_UNREAD_EVENTS: usize = 16;

pub enum Event {
    /// The answer is a stream of server-sent events.
    Request { body: Value, answer: oneshot::Sender<String> },
    /// As `HOST:PORT`.
    Connection(String),
}

pub struct Model {
    pub address: SocketAddr,
    /// It holds a secret, since any process of this machine can reach the port.
    pub url: String,
    pub events: mpsc::Receiver<Event>,
    /// Dropping it ends the server.
    _server: JoinSet<()>,
}

#[derive(Clone)]
struct Server {
    secret_path: String,
    events: mpsc::Sender<Event>,
}

impl Model {
    pub async fn start() -> std::io::Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let address = listener.local_addr()?;
        let secret_path = format!("/{}", random_hex(8));
        let url = format!("http://{address}{secret_path}");
        let (sender, events) = mpsc::channel(MOST_UNREAD_EVENTS);
        let mut server = JoinSet::new();
        server.spawn(Server { secret_path, events: sender }.accept(listener));
        Ok(Self { address, url, events, _server: server })
    }
}

impl Server {
    async fn accept(self, listener: TcpListener) {
        let mut connections = JoinSet::new();
        while let Ok((stream, _)) = listener.accept().await {
            let server = self.clone();
            let service = service_fn(move |request| server.clone().serve(request));
            let connection = http1::Builder::new().serve_connection(TokioIo::new(stream), service);
            connections.spawn(connection);
        }
    }

    async fn serve(self, request: Request<Incoming>) -> hyper::http::Result<Response<Full<Bytes>>> {
        let response = Response::builder();
        match self.answer(request).await {
            Some(text) => response.header("content-type", "text/event-stream").body(text.into()),
            None => response.status(StatusCode::NOT_FOUND).body(Full::default()),
        }
    }

    async fn answer(&self, request: Request<Incoming>) -> Option<String> {
        // The path tells the two roles apart, since an agent may come to its model by way of the
        // proxy, too.
        if !request.uri().path().starts_with(&self.secret_path) {
            let place = request.uri().authority()?.to_string();
            let _ = self.events.send(Event::Connection(place)).await;
            return None;
        }
        let body = Limited::new(request.into_body(), REQUEST_LIMIT).collect().await.ok()?;
        let body = serde_json::from_slice(&body.to_bytes()).ok()?;
        let (answer, answered) = oneshot::channel();
        self.events.send(Event::Request { body, answer }).await.ok()?;
        answered.await.ok()
    }
}
