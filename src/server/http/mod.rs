//! Sockets, workers and limits: the only module that knows tiny_http.

use std::io::{self, Read, Write};
use std::net::{IpAddr, Ipv4Addr, SocketAddr, TcpListener};
use std::sync::Arc;
use std::thread::{self, JoinHandle};

use super::exchange::{Handler, Reply, Request, Responder};
use crate::protocol::limits::BODY_BYTES;

/// A certificate chain and its private key, as PEM.
pub(crate) struct Tls {
    pub certificate: Vec<u8>,
    pub key: Vec<u8>,
}

/// A port that is ours but not served yet.
pub(crate) struct Bound {
    listener: TcpListener,
    address: SocketAddr,
}

impl Bound {
    pub fn bind(address: SocketAddr) -> io::Result<Self> {
        let listener = TcpListener::bind(address)?;
        let socket = socket2::SockRef::from(&listener);
        socket.set_tcp_nodelay(true)?;
        socket.listen(i32::MAX)?;
        Ok(Self { address: listener.local_addr()?, listener })
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    pub fn serve(self, handler: Arc<dyn Handler>, tls: Option<Tls>) -> io::Result<Http> {
        let tls = tls
            .map(|tls| tiny_http::SslConfig { certificate: tls.certificate, private_key: tls.key });
        let listener = self.listener.try_clone()?;
        let server = tiny_http::Server::from_listener(listener, tls).map_err(io::Error::other)?;
        let server = Arc::new(server);
        let workers = (0..4)
            .map(|_| {
                let (server, handler) = (server.clone(), handler.clone());
                thread::spawn(move || {
                    for mut request in server.incoming_requests() {
                        let length = request.body_length().unwrap_or(BODY_BYTES).min(BODY_BYTES);
                        let mut body = Vec::new();
                        if request.as_reader().take(length as u64).read_to_end(&mut body).is_ok() {
                            handler.clone().handle(Box::new(Exchange { request, body }));
                        }
                    }
                })
            })
            .collect();
        Ok(Http { listener: self.listener, server, workers })
    }
}

/// A running HTTP server, which stops when it is dropped.
pub(crate) struct Http {
    listener: TcpListener,
    server: Arc<tiny_http::Server>,
    workers: Vec<JoinHandle<()>>,
}

impl Drop for Http {
    fn drop(&mut self) {
        self.workers.iter().for_each(|_| self.server.unblock());
        for worker in self.workers.drain(..) {
            let _ = worker.join();
        }
        let _ = socket2::SockRef::from(&self.listener).shutdown(std::net::Shutdown::Both);
    }
}

struct Exchange {
    request: tiny_http::Request,
    body: Vec<u8>,
}

impl Request for Exchange {
    fn method(&self) -> &str {
        self.request.method().as_str()
    }

    fn target(&self) -> &str {
        self.request.url()
    }

    fn headers<'a>(&'a self, name: &'static str) -> Box<dyn Iterator<Item = &'a str> + 'a> {
        let named = self.request.headers().iter().filter(move |header| header.field.equiv(name));
        Box::new(named.map(|header| header.value.as_str()))
    }

    fn header(&self, name: &'static str) -> Option<&str> {
        self.headers(name).next()
    }

    fn peer(&self) -> IpAddr {
        self.request.remote_addr().map_or(Ipv4Addr::UNSPECIFIED.into(), |a| a.ip().to_canonical())
    }

    fn take_body(&mut self) -> Vec<u8> {
        std::mem::take(&mut self.body)
    }

    fn park(self: Box<Self>) -> Box<dyn Responder> {
        self
    }

    fn reply(self: Box<Self>, reply: Reply) {
        Responder::reply(self, reply);
    }
}

impl Responder for Exchange {
    fn reply(self: Box<Self>, reply: Reply) {
        let body = reply.body.as_bytes();
        let mut head = format!(
            "HTTP/1.1 {} {}\r\nContent-Type: {}\r\nContent-Length: {}\r\n\
             X-Content-Type-Options: nosniff\r\n",
            reply.status,
            tiny_http::StatusCode(reply.status).default_reason_phrase(),
            reply.content_type,
            body.len()
        );
        for (name, value) in &reply.headers {
            head += &format!("{name}: {}\r\n", value.replace(['\r', '\n'], " "));
        }
        let body = if self.method() == "HEAD" { &[] } else { body };
        let mut writer = self.request.into_writer();
        let bytes = [head.as_bytes(), b"\r\n", body].concat();
        let _ = writer.write_all(&bytes).and_then(|()| writer.flush());
    }
}
