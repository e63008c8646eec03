//! HTTP by hand, so that tests see the wire and do not lean on our own client.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpStream};

use serde_json::Value;

use super::{PATIENCE, wait_until};

type Pairs<'a> = &'a [(&'a str, &'a str)];

pub fn form(params: Pairs) -> String {
    let pairs = params.iter().map(|(name, value)| format!("{name}={}", urlencoding::encode(value)));
    pairs.collect::<Vec<_>>().join("&")
}

/// Makes each request on a new connection. Paths follow `/nacos`.
#[derive(Clone)]
pub struct Http {
    pub address: SocketAddr,
    headers: Vec<(String, String)>,
}

impl Http {
    pub fn new(address: SocketAddr) -> Self {
        Self { address, headers: vec![("Host".into(), address.to_string())] }
    }

    /// A copy that sends this header.
    pub fn with(&self, name: &str, value: &str) -> Self {
        let mut copy = self.clone();
        copy.headers.retain(|(known, _)| known != name);
        copy.headers.push((name.into(), value.into()));
        copy
    }

    /// A copy that sends this user's token.
    pub fn login(&self, user: &str, password: &str) -> Self {
        let login =
            self.post("/v1/auth/login", &[("username", user), ("password", password)]).json();
        self.with("Authorization", &format!("Bearer {}", login["accessToken"].as_str().unwrap()))
    }

    pub fn try_send(&self, method: &str, target: &str, body: &[u8]) -> io::Result<Pending> {
        let mut head = format!("{method} /nacos{target} HTTP/1.1\r\nConnection: close\r\n");
        for (name, value) in &self.headers {
            head += &format!("{name}: {value}\r\n");
        }
        head += &format!("Content-Length: {}\r\n\r\n", body.len());
        let mut stream = TcpStream::connect(self.address)?;
        stream.set_read_timeout(Some(PATIENCE))?;
        stream.write_all(&[head.as_bytes(), body].concat())?;
        Ok(Pending(stream))
    }

    pub fn send(&self, method: &str, target: &str, body: &[u8]) -> Pending {
        self.try_send(method, target, body).unwrap()
    }

    /// With the parameters in the query.
    pub fn call(&self, method: &str, path: &str, params: Pairs) -> Answer {
        let joint = if path.contains('?') { '&' } else { '?' };
        self.send(method, &format!("{path}{joint}{}", form(params)), b"").answer()
    }

    pub fn get(&self, path: &str, params: Pairs) -> Answer {
        self.call("GET", path, params)
    }

    /// With the parameters in the body.
    pub fn post(&self, path: &str, params: Pairs) -> Answer {
        self.send("POST", path, form(params).as_bytes()).answer()
    }

    /// Gets a config of the default group.
    pub fn config(&self, data_id: &str) -> Answer {
        self.get("/v1/cs/configs?group=DEFAULT_GROUP", &[("dataId", data_id)])
    }

    /// Publishes to the default group, and checks that it worked.
    #[track_caller]
    pub fn publish(&self, data_id: &str, content: &str) {
        let params = [("dataId", data_id), ("group", "DEFAULT_GROUP"), ("content", content)];
        assert_eq!(self.post("/v1/cs/configs", &params).text(), "true");
    }

    /// Starts a long poll for `(data id, content that we have)` pairs of the default group.
    pub fn poll(&self, timeout_millis: u64, held: Pairs) -> Pending {
        let md5 = |content: &str| {
            if content.is_empty() { String::new() } else { tinacos::Md5::of(content).to_string() }
        };
        let records = held
            .iter()
            .map(|(id, content)| format!("{id}\x02DEFAULT_GROUP\x02{}\x01", md5(content)));
        let body = form(&[("Listening-Configs", &records.collect::<String>())]);
        let timed = self.with("Long-Pulling-Timeout", &timeout_millis.to_string());
        timed.send("POST", "/v1/cs/configs/listener", body.as_bytes())
    }

    pub fn status(&self) -> Value {
        self.get("/v1/tinacos/status", &[]).json()
    }

    #[track_caller]
    pub fn wait_for_holds(&self, count: usize) {
        wait_until(&format!("{count} polls are held"), || self.status()["heldPolls"] == count);
    }
}

/// A request that has been sent.
pub struct Pending(pub TcpStream);

impl Pending {
    pub fn try_answer(self) -> io::Result<Answer> {
        Answer::read(&mut BufReader::new(self.0))
    }

    #[track_caller]
    pub fn answer(self) -> Answer {
        self.try_answer().unwrap()
    }
}

#[derive(Debug)]
pub struct Answer {
    pub status: u16,
    pub headers: Vec<(String, String)>,
    pub body: Vec<u8>,
}

impl Answer {
    /// Reads one answer that has a `Content-Length`.
    pub fn read(from: &mut impl BufRead) -> io::Result<Self> {
        let mut lines = from.by_ref().lines();
        let first = lines.next().ok_or(io::ErrorKind::UnexpectedEof)??;
        let status = first.split(' ').nth(1).and_then(|status| status.parse().ok());
        let mut answer = Self {
            status: status.ok_or(io::ErrorKind::InvalidData)?,
            headers: Vec::new(),
            body: Vec::new(),
        };
        while let Some((name, value)) =
            lines.next().ok_or(io::ErrorKind::UnexpectedEof)??.split_once(':')
        {
            answer.headers.push((name.into(), value.trim().into()));
        }
        answer.body =
            vec![0; answer.header("Content-Length").map_or(0, |length| length.parse().unwrap())];
        from.read_exact(&mut answer.body)?;
        Ok(answer)
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers
            .iter()
            .find(|(known, _)| known.eq_ignore_ascii_case(name))
            .map(|(_, value)| &**value)
    }

    /// The body of a 200.
    #[track_caller]
    pub fn text(&self) -> String {
        self.with_status(200)
    }

    /// The body, after checking the status.
    #[track_caller]
    pub fn with_status(&self, status: u16) -> String {
        let body = String::from_utf8(self.body.clone()).unwrap();
        assert_eq!(self.status, status, "{body:.300}");
        body
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.text()).unwrap()
    }

    /// The data ids in a poll's answer.
    #[track_caller]
    pub fn changed(&self) -> Vec<String> {
        let list = urlencoding::decode(self.text().trim()).unwrap().into_owned();
        list.split_terminator('\x01')
            .map(|record| record.split('\x02').next().unwrap().into())
            .collect()
    }
}
