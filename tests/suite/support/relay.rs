//! A TCP relay on loopback that counts, cuts, swallows or throttles what passes through it.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use super::cluster::free_port;

#[derive(Default)]
struct State {
    connections: usize,
    /// Both sockets of every connection since the last cut.
    sockets: Vec<[TcpStream; 2]>,
    /// Connections before this one stay open and carry nothing.
    swallow_before: usize,
    swallowed: usize,
    stopped: bool,
    /// Bytes a second towards the target, shared by all connections, and when the link is next free.
    throttle: Option<(f64, Instant)>,
    /// When each read towards the target was passed on, and its size.
    passed: Vec<(Instant, usize)>,
    billed: usize,
}

pub struct Relay {
    pub port: u16,
    state: Arc<Mutex<State>>,
}

impl Relay {
    pub fn to(target: u16) -> Relay {
        Relay::screening(target, |_| true)
    }

    /// Passes on only the connections that `admits` says.
    pub fn screening(target: u16, admits: fn(&TcpStream) -> bool) -> Relay {
        let port = free_port();
        let listener = TcpListener::bind(("127.0.0.1", port)).unwrap();
        let state = Arc::new(Mutex::new(State::default()));
        let shared = state.clone();
        thread::spawn(move || {
            for client in listener
                .incoming()
                .flatten()
                .take_while(|_| !shared.lock().unwrap().stopped)
                .filter(admits)
            {
                let mut state = shared.lock().unwrap();
                let Ok(server) = TcpStream::connect(("127.0.0.1", target)) else {
                    continue;
                };
                let number = state.connections;
                state.connections += 1;
                for (from, to, upward) in [(&client, &server, true), (&server, &client, false)] {
                    to.set_nodelay(true).ok();
                    let (from, to, state) = (
                        from.try_clone().unwrap(),
                        to.try_clone().unwrap(),
                        shared.clone(),
                    );
                    thread::spawn(move || pump(from, to, upward, number, &state));
                }
                state.sockets.push([client, server]);
            }
        });
        Relay { port, state }
    }

    /// Closes every connection, and says how many were open.
    pub fn cut(&self) -> usize {
        let sockets = std::mem::take(&mut self.state.lock().unwrap().sockets);
        let close = |pair: &&[TcpStream; 2]| {
            pair.iter()
                .filter(|socket| socket.shutdown(Shutdown::Both).is_ok())
                .count()
                > 0
        };
        sockets.iter().filter(close).count()
    }

    /// Like a NAT that has forgotten the present connections. New ones work.
    pub fn swallow(&self) {
        let mut state = self.state.lock().unwrap();
        state.swallow_before = state.connections;
    }

    pub fn swallowed(&self) -> usize {
        self.state.lock().unwrap().swallowed
    }

    pub fn throttle(&self, bytes_a_second: Option<f64>) {
        self.state.lock().unwrap().throttle = bytes_a_second.map(|rate| (rate, Instant::now()));
    }

    pub fn total(&self) -> usize {
        self.state
            .lock()
            .unwrap()
            .passed
            .iter()
            .map(|&(_, bytes)| bytes)
            .sum()
    }

    /// Both ways, with the TCP/IP headers of one packet for each read.
    pub fn billed(&self) -> usize {
        self.state.lock().unwrap().billed
    }

    pub fn connections(&self) -> usize {
        self.state.lock().unwrap().connections
    }

    /// The bytes towards the target in each whole second of a span.
    pub fn each_second(&self, from: Instant, until: Instant) -> Vec<usize> {
        let mut seconds = vec![0; (until - from).as_secs() as usize];
        for &(at, bytes) in self
            .state
            .lock()
            .unwrap()
            .passed
            .iter()
            .filter(|(at, _)| *at >= from)
        {
            if let Some(second) = seconds.get_mut((at - from).as_secs() as usize) {
                *second += bytes;
            }
        }
        seconds
    }
}

fn pump(mut from: TcpStream, mut to: TcpStream, upward: bool, number: usize, state: &Mutex<State>) {
    let mut buffer = [0; 4096];
    while let Ok(size @ 1..) = from.read(&mut buffer) {
        // So that the relay adds no wait for a sender that uses Nagle's algorithm.
        socket2::SockRef::from(&from).set_tcp_quickack(true).ok();
        let mut locked = state.lock().unwrap();
        locked.billed += size + 52;
        if number < locked.swallow_before {
            locked.swallowed += size;
            continue;
        }
        let mut due = Instant::now();
        if upward {
            if let Some((rate, free)) = &mut locked.throttle {
                due = due.max(*free) + Duration::from_secs_f64(size as f64 / *rate);
                *free = due;
            }
            locked.passed.push((due, size));
        }
        drop(locked);
        thread::sleep(due.saturating_duration_since(Instant::now()));
        if to.write_all(&buffer[..size]).is_err() {
            break;
        }
    }
    if number >= state.lock().unwrap().swallow_before {
        to.shutdown(Shutdown::Both).ok();
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        self.cut();
        self.state.lock().unwrap().stopped = true;
        // Wakes the accepting thread.
        TcpStream::connect(("127.0.0.1", self.port)).ok();
    }
}
