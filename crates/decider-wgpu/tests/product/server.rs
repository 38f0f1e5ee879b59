//! A running server, and a client for it.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Child, ChildStderr, Command, Stdio};
use std::time::Duration;

use serde_json::Value;
use ureq::http::{HeaderMap, Request};

use crate::sandbox::Sandbox;

pub const JSON: (&str, &str) = ("content-type", "application/json");
pub const MULTIPART: (&str, &str) = ("content-type", "multipart/form-data; boundary=cut");

pub struct Server {
    pub child: Child,
    /// Host and port.
    pub address: String,
    stderr: BufReader<ChildStderr>,
    agent: ureq::Agent,
}

pub struct Reply {
    pub status: u16,
    headers: HeaderMap,
    pub text: String,
}

impl Reply {
    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", |value| value.to_str().unwrap())
    }

    pub fn json(&self) -> Value {
        serde_json::from_str(&self.text).unwrap()
    }

    /// The status and the error's code.
    pub fn refusal(&self) -> (u16, String) {
        let detail = &self.json()["detail"];
        let code = detail["error_type"].as_str().or(detail[0]["type"].as_str());
        (self.status, code.unwrap_or_default().to_owned())
    }
}

impl Sandbox {
    pub fn serve(&self, arguments: &[&str]) -> Server {
        let mut command = self.command(&[&["serve", "--port", "0"], arguments].concat());
        let mut child = command.stderr(Stdio::piped()).spawn().unwrap();
        let mut stderr = BufReader::new(child.stderr.take().unwrap());
        let mut lines =
            stderr.by_ref().lines().map(Result::unwrap).inspect(|line| eprintln!("{line}"));
        let address = lines.find_map(|line| Some(line.split_once(" on http://")?.1.to_owned()));
        let agent = ureq::Agent::config_builder()
            .proxy(None)
            .http_status_as_error(false)
            .max_idle_age(Duration::from_secs(2));
        Server {
            child,
            address: address.expect("the server starts"),
            stderr,
            agent: agent.build().into(),
        }
    }
}

impl Server {
    pub fn send(&self, method: &str, route: &str, headers: &[(&str, &str)], body: &[u8]) -> Reply {
        let request =
            Request::builder().method(method).uri(format!("http://{}{route}", self.address));
        let request =
            headers.iter().fold(request, |request, &(name, value)| request.header(name, value));
        let sent = match method {
            "POST" => self.agent.run(request.body(body).unwrap()),
            _ => self.agent.run(request.body(()).unwrap()),
        };
        let (head, mut body) = sent.unwrap().into_parts();
        Reply {
            status: head.status.as_u16(),
            headers: head.headers,
            text: body.read_to_string().unwrap(),
        }
    }

    pub fn get(&self, route: &str) -> (u16, Value) {
        let reply = self.send("GET", route, &[], b"");
        (reply.status, reply.json())
    }

    pub fn post(&self, body: &str) -> (u16, Value) {
        let reply = self.send("POST", "/v1/systemone", &[JSON], body.as_bytes());
        (reply.status, reply.json())
    }

    /// Sends `body` as the beginning of one that is `length` long, and does not wait.
    pub fn begin(&self, route: &str, length: usize, body: &str) -> TcpStream {
        let mut stream = TcpStream::connect(&self.address).unwrap();
        let head = "host: localhost\r\nconnection: close\r\ncontent-type: application/json";
        write!(stream, "POST {route} HTTP/1.1\r\n{head}\r\ncontent-length: {length}\r\n\r\n{body}")
            .unwrap();
        stream
    }

    pub fn metric(&self, name: &str) -> f64 {
        let text = self.send("GET", "/metrics", &[], b"").text;
        let value = text.lines().find_map(|line| line.strip_prefix(&format!("decider_{name} ")));
        value.unwrap_or_else(|| panic!("no {name} in {text}")).parse().unwrap()
    }

    pub fn wait_for(&self, name: &str, reached: impl Fn(f64) -> bool) {
        let polls = (0..30_000).inspect(|_| std::thread::sleep(Duration::from_millis(5)));
        assert!(polls.map(|_| self.metric(name)).any(reached), "{name} never got there");
    }

    pub fn terminate(&self) {
        assert!(
            Command::new("sh")
                .args(["-c", &format!("kill {}", self.child.id())])
                .status()
                .unwrap()
                .success()
        );
    }

    /// Stops the server, and returns what it printed since it was ready.
    pub fn log(mut self) -> String {
        self.child.kill().unwrap();
        std::io::read_to_string(&mut self.stderr).unwrap()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

pub fn status_line(stream: &TcpStream) -> String {
    let mut line = String::new();
    BufReader::new(stream).read_line(&mut line).unwrap();
    line.trim().to_owned()
}

pub fn multipart(parts: &[(&str, &[u8])]) -> Vec<u8> {
    let part = |&(name, bytes): &(&str, &[u8])| {
        [
            format!("--cut\r\ncontent-disposition: form-data; name=\"{name}\"\r\n\r\n").as_bytes(),
            bytes,
            b"\r\n",
        ]
        .concat()
    };
    parts.iter().flat_map(part).chain(*b"--cut--\r\n").collect()
}
