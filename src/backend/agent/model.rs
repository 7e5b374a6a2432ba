//! The stand-in model: a server on loopback that hands each request to the conversation.
//! It is a proxy too, which takes the connections of the agent's fetch tool and passes none on.

use bytes::Bytes;
use http_body_util::{BodyExt, Full, Limited};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Request, Response};
use hyper_util::rt::TokioIo;
use serde_json::Value;
use tokio::net::TcpListener;
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinSet;

use crate::text::random_hex;

const REQUEST_LIMIT: usize = 32 << 20;

pub enum Event {
    /// The answer is a stream of server-sent events.
    Request(Value, oneshot::Sender<String>),
    /// As `HOST:PORT`.
    Connection(String),
}

pub struct Model {
    pub proxy: String,
    /// It holds a secret, since any process of this machine can reach the port.
    pub url: String,
    pub events: mpsc::Receiver<Event>,
    _server: JoinSet<()>,
}

impl Model {
    pub async fn start() -> std::io::Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let (proxy, path) =
            (format!("http://{}", listener.local_addr()?), format!("/{}", random_hex(8)));
        let ((sender, events), url, mut server) =
            (mpsc::channel(16), format!("{proxy}{path}"), JoinSet::new());
        server.spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((stream, _)) = listener.accept().await {
                let (sender, path) = (sender.clone(), path.clone());
                let service =
                    service_fn(move |request| serve(request, sender.clone(), path.clone()));
                connections
                    .spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service));
            }
        });
        Ok(Self { proxy, url, events, _server: server })
    }
}

async fn serve(
    request: Request<Incoming>,
    events: mpsc::Sender<Event>,
    path: String,
) -> hyper::http::Result<Response<Full<Bytes>>> {
    let address = request.uri().clone();
    let answer = async {
        // An agent may come to its model by way of the proxy, too.
        if !address.path().starts_with(&path) {
            return events
                .send(Event::Connection(address.authority()?.to_string()))
                .await
                .ok()
                .and(None);
        }
        let body = Limited::new(request.into_body(), REQUEST_LIMIT).collect().await.ok()?;
        let (sender, answer) = oneshot::channel();
        events
            .send(Event::Request(serde_json::from_slice(&body.to_bytes()).ok()?, sender))
            .await
            .ok()?;
        answer.await.ok()
    };
    match answer.await {
        Some(text) => {
            Response::builder().header("content-type", "text/event-stream").body(text.into())
        }
        None => Response::builder().status(404).body(Full::default()),
    }
}
