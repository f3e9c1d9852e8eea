//! A real MQTT broker on loopback, with a plain port and one that wants TLS and a password.

use std::fs;
use std::net::TcpStream;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use rumqttc::{Client, Connection, Event, MqttOptions, Packet, QoS};
use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

use super::cluster::{free_port, wait_for};

pub const USER: &str = "edge";
pub const PASSWORD: &str = "open-sesame";

pub struct Mosquitto {
    dir: TempDir,
    child: Option<Child>,
    pub port: u16,
    pub tls_port: u16,
}

/// Debian puts the broker where only root looks.
fn tool(name: &str) -> Command {
    let mut command = Command::new(name);
    command.env("PATH", std::env::var("PATH").unwrap() + ":/usr/sbin");
    command
}

impl Mosquitto {
    /// `None` if the test must be skipped.
    pub fn start() -> Option<Self> {
        for name in ["mosquitto", "openssl"] {
            if tool(name).arg("-h").output().is_err() {
                super::skip(&format!("{name} is not installed"));
                return None;
            }
        }
        let mut broker = Mosquitto {
            dir: TempDir::new().unwrap(),
            child: None,
            port: free_port(),
            tls_port: free_port(),
        };
        broker.configure();
        broker.resume();
        Some(broker)
    }

    fn configure(&self) {
        let certificate = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes \
            -keyout key.pem -out certificate.pem -days 2 -subj /CN=localhost \
            -addext subjectAltName=DNS:localhost -addext basicConstraints=critical,CA:FALSE";
        let passwords = format!("-b -c passwords {USER} {PASSWORD}");
        for (name, args) in [("openssl", certificate), ("mosquitto_passwd", &passwords)] {
            let mut command = tool(name);
            command.args(args.split_whitespace()).current_dir(&self.dir);
            let output = command.output().unwrap();
            assert!(output.status.success(), "{output:?}");
        }
        let config = format!(
            "per_listener_settings true\nlog_dest none\nmax_queued_messages 100000\n\
             listener {} 127.0.0.1\nallow_anonymous true\n\
             listener {} 127.0.0.1\npassword_file passwords\n\
             certfile certificate.pem\nkeyfile key.pem\n",
            self.port, self.tls_port
        );
        fs::write(self.path("mosquitto.conf"), config).unwrap();
        // Started by root, the broker reads these as another user.
        for name in [".", "key.pem", "passwords"] {
            fs::set_permissions(self.path(name), fs::Permissions::from_mode(0o755)).unwrap();
        }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    /// It has forgotten every session.
    pub fn resume(&mut self) {
        let mut command = tool("mosquitto");
        command
            .args(["-c", "mosquitto.conf"])
            .current_dir(&self.dir);
        self.child = Some(command.stderr(Stdio::null()).spawn().unwrap());
        wait_for("the broker listens", || {
            TcpStream::connect(("127.0.0.1", self.tls_port)).ok()
        });
    }

    pub fn kill(&mut self) {
        if let Some(mut child) = self.child.take() {
            child.kill().unwrap();
            child.wait().unwrap();
        }
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(self.child.as_ref().unwrap()), signal).unwrap();
    }

    pub fn client(&self) -> Peer {
        let id = format!("test-{}", fastrand::u32(..));
        let (client, connection) = Client::new(MqttOptions::new(id, "127.0.0.1", self.port), 16);
        Peer { client, connection }
    }
}

impl Drop for Mosquitto {
    fn drop(&mut self) {
        self.kill();
    }
}

/// Another client of the broker, at QoS 1.
pub struct Peer {
    client: Client,
    connection: Connection,
}

impl Peer {
    pub fn publish(&mut self, topic: &str, message: &str) {
        let queued = self.client.publish(topic, QoS::AtLeastOnce, false, message);
        queued.unwrap();
        while !matches!(self.next_packet(), Packet::PubAck(_)) {}
    }

    pub fn subscribe(&mut self, filter: &str) {
        self.client.subscribe(filter, QoS::AtLeastOnce).unwrap();
        while !matches!(self.next_packet(), Packet::SubAck(_)) {}
    }

    pub fn receive(&mut self) -> String {
        loop {
            if let Packet::Publish(message) = self.next_packet() {
                return String::from_utf8(message.payload.into()).unwrap();
            }
        }
    }

    fn next_packet(&mut self) -> Packet {
        loop {
            // Shorter than the keep-alive, whose answers would prolong the wait for ever.
            let event = self.connection.recv_timeout(Duration::from_secs(50));
            if let Event::Incoming(packet) = event.unwrap().unwrap() {
                return packet;
            }
        }
    }
}
