//! The HTTP server. Each connection has a thread of its own, so an answer may block. A process that is going to fork
//! must therefore leave this to a child.

use std::cell::Cell;
use std::convert::Infallible;
use std::future::poll_fn;
use std::io::{self, Read};
use std::net::TcpListener;
use std::pin::Pin;
use std::task::{Context, Poll};

use bytes::Bytes;
use hyper::body::{Body, Frame};
use hyper::server::conn::http1;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;

use crate::{Incoming, Outgoing};

/// The rest of a longer body is read and discarded.
const LONGEST_BODY: usize = 8 << 20;
const CHUNK: u64 = 256 << 10;

/// Serves plain HTTP, and does not return.
pub fn serve(listener: &TcpListener, answer: impl Fn(Incoming) -> Outgoing + Sync) {
    accept(listener, async |stream| _ = converse(stream, |request| Ok::<_, Infallible>(answer(request))).await);
}

/// Hands each connection to `handle`, which may put TLS around it before it calls `converse`. It does not return.
pub fn accept(listener: &TcpListener, handle: impl AsyncFn(TcpStream) + Sync) {
    let run = |stream: std::net::TcpStream| -> io::Result<()> {
        stream.set_nodelay(true)?;
        stream.set_nonblocking(true)?;
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let _entered = runtime.enter();
        runtime.block_on(handle(TcpStream::from_std(stream)?));
        Ok(())
    };
    std::thread::scope(|scope| {
        for stream in listener.incoming().flatten() {
            _ = std::thread::Builder::new().spawn_scoped(scope, || run(stream));
        }
    });
}

/// Answers the requests of one connection. An error from `answer` is returned, with nothing sent for that request.
pub async fn converse<E>(
    stream: impl AsyncRead + AsyncWrite + Unpin,
    answer: impl Fn(Incoming) -> Result<Outgoing, E>,
) -> Option<E> {
    let stopped = Cell::new(None);
    let respond = async |request| {
        let response = answer(read(request).await.map_err(io::Error::other)?).map_err(|error| {
            stopped.set(Some(error));
            io::Error::from(io::ErrorKind::ConnectionAborted)
        })?;
        let head = http::Response::builder().status(response.status).header("Content-Length", response.length);
        let head = response.headers.iter().fold(head, |head, (name, value)| head.header(*name, value));
        head.body(Chunks { response, has_paused: false }).map_err(io::Error::other)
    };
    let mut server = http1::Builder::new();
    server.half_close(true).title_case_headers(true).auto_date_header(false);
    // A client that goes away, or does not speak HTTP, concerns nobody else.
    _ = server.serve_connection(TokioIo::new(stream), hyper::service::service_fn(respond)).await;
    stopped.take()
}

async fn read(request: http::Request<hyper::body::Incoming>) -> hyper::Result<Incoming> {
    let ((head, mut frames), mut body) = (request.into_parts(), Vec::new());
    while let Some(frame) = poll_fn(|context| Pin::new(&mut frames).poll_frame(context)).await {
        let data = frame?.into_data().unwrap_or_default();
        body.extend_from_slice(&data[..data.len().min(LONGEST_BODY - body.len())]);
    }
    Ok(Incoming { method: head.method, target: head.uri.to_string(), headers: head.headers, body })
}

/// The body of a response. It pauses before each read, which may block, so that hyper first sends what it has.
struct Chunks {
    response: Outgoing,
    has_paused: bool,
}

impl Body for Chunks {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        self.has_paused = !self.has_paused;
        if self.has_paused {
            context.waker().wake_by_ref();
            return Poll::Pending;
        }
        let mut chunk = vec![0; self.response.length.min(CHUNK) as usize];
        let length = self.response.body.read(&mut chunk)?;
        chunk.truncate(length);
        Poll::Ready((length > 0).then(|| Ok(Frame::data(chunk.into()))))
    }
}
