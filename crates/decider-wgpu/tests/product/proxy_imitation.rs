//! A proxy on this machine that speaks HTTP and SOCKS 5. Whatever host it is asked for, it connects
//! to that port on loopback.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, Ipv6Addr, Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;

const SOCKS_VERSION: u8 = 5;
/// The first byte of a TLS handshake.
const TLS: u8 = 0x16;

pub struct Proxy {
    /// Host and port.
    pub address: String,
    hosts: Arc<Mutex<Vec<String>>>,
}

impl Proxy {
    pub fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let proxy =
            Self { address: listener.local_addr().unwrap().to_string(), hosts: Arc::default() };
        let hosts = Arc::clone(&proxy.hosts);
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let hosts = Arc::clone(&hosts);
                thread::spawn(move || relay(&client, &hosts));
            }
        });
        proxy
    }

    /// The host that each connection asked for, as it was named.
    pub fn hosts(&self) -> Vec<String> {
        self.hosts.lock().unwrap().clone()
    }
}

/// Where a client wants to go, and what the proxy has read that belongs to the server there.
struct Target {
    host: String,
    port: u16,
    opening: String,
}

fn relay(client: &TcpStream, hosts: &Mutex<Vec<String>>) -> io::Result<()> {
    let mut reader = BufReader::new(client);
    let target = match reader.fill_buf()?.first() {
        Some(&SOCKS_VERSION) => greet_in_socks(&mut reader)?,
        _ => greet_in_http(&mut reader)?,
    };
    hosts.lock().unwrap().push(target.host);
    // The imitation of the Hub has no TLS, and would wait for the end of a line.
    if target.opening.is_empty() && reader.fill_buf()?.first() == Some(&TLS) {
        return Ok(());
    }
    let server = TcpStream::connect((Ipv4Addr::LOCALHOST, target.port))?;
    (&server).write_all(target.opening.as_bytes())?;
    thread::scope(|scope| {
        scope.spawn(|| io::copy(&mut reader, &mut &server));
        let _ = io::copy(&mut &server, &mut &*client);
        client.shutdown(Shutdown::Write)
    })
}

/// Takes `CONNECT host:port`, or a request whose target is a whole URL.
fn greet_in_http(reader: &mut BufReader<&TcpStream>) -> io::Result<Target> {
    let lines = reader.lines().map_while(Result::ok).take_while(|line| !line.is_empty());
    let head = lines.collect::<Vec<_>>().join("\r\n");
    let target = head.split(' ').nth(1).ok_or(io::ErrorKind::InvalidData)?;
    let (authority, opening) = match target.strip_prefix("http://") {
        Some(rest) => {
            let authority = rest.split('/').next().unwrap();
            (authority, head.replacen(&format!("http://{authority}"), "", 1) + "\r\n\r\n")
        }
        None => {
            reader.get_mut().write_all(b"HTTP/1.1 200 OK\r\n\r\n")?;
            (target, String::new())
        }
    };
    let (host, port) = authority.rsplit_once(':').unwrap();
    Ok(Target { host: host.to_owned(), port: port.parse().unwrap(), opening })
}

/// RFC 1928, without authentication.
fn greet_in_socks(reader: &mut BufReader<&TcpStream>) -> io::Result<Target> {
    let [_version, methods] = bytes(reader)?;
    reader.read_exact(&mut vec![0; methods.into()])?;
    reader.get_mut().write_all(&[SOCKS_VERSION, 0])?;
    let [_version, _command, _reserved, address_type] = bytes(reader)?;
    let host = match address_type {
        1 => Ipv4Addr::from(bytes::<4>(reader)?).to_string(),
        4 => Ipv6Addr::from(bytes::<16>(reader)?).to_string(),
        _ => {
            let [length] = bytes(reader)?;
            io::read_to_string(reader.take(length.into()))?
        }
    };
    let port = u16::from_be_bytes(bytes(reader)?);
    reader.get_mut().write_all(&[SOCKS_VERSION, 0, 0, 1, 127, 0, 0, 1, 0, 0])?;
    Ok(Target { host, port, opening: String::new() })
}

fn bytes<const COUNT: usize>(reader: &mut impl Read) -> io::Result<[u8; COUNT]> {
    let mut bytes = [0; COUNT];
    reader.read_exact(&mut bytes).map(|()| bytes)
}
