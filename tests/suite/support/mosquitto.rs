//! A real MQTT broker on loopback, with a plain port and two that want TLS.
//!
//! `FOGLINE_MOSQUITTO` names another build than the one on the path.

use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use rumqttc::{Client, Connection, Event, MqttOptions, Packet, QoS};
use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

use super::cluster::{free_port, wait_for};
use super::relay::Relay;

pub const USER: &str = "edge";
pub const PASSWORD: &str = "open-sesame";

pub struct Mosquitto {
    dir: TempDir,
    child: Option<Child>,
    pub port: u16,
    pub tls_port: u16,
    /// It wants a client certificate.
    pub certificate_port: u16,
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
        Mosquitto::with("max_queued_messages 100000", "")
    }

    /// With these `settings` for the plain port, and if there is an `acl`, those access rules.
    pub fn with(settings: &str, acl: &str) -> Option<Self> {
        Mosquitto::launch(settings, acl, false)
    }

    /// Its TLS port wants a password. That takes `per_listener_settings`, with which Mosquitto 2.0.12
    /// and later keep no message for a client that is away.
    pub fn with_password() -> Option<Self> {
        Mosquitto::launch("", "", true)
    }

    fn launch(settings: &str, acl: &str, has_password: bool) -> Option<Self> {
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
            certificate_port: free_port(),
        };
        broker.configure(settings, acl, has_password);
        broker.resume();
        Some(broker)
    }

    /// The certificates are made as the broker's own manual says: with the host only in the Common Name.
    fn configure(&self, settings: &str, acl: &str, has_password: bool) {
        let key = "-newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes";
        let mut commands = vec![format!(
            "openssl req -x509 {key} -keyout ca.key -out ca.pem -days 2 -subj /CN=authority"
        )];
        for (file, name) in [("server", "localhost"), ("client", USER)] {
            commands.extend([
                format!("openssl req {key} -keyout {file}.key -out {file}.csr -subj /CN={name}"),
                format!("openssl x509 -req -in {file}.csr -CA ca.pem -CAkey ca.key -CAcreateserial -out {file}.pem -days 2"),
            ]);
        }
        commands.push(format!(
            "mosquitto_passwd -b -c passwords {USER} {PASSWORD}"
        ));
        for line in commands {
            let (name, args) = line.split_once(' ').unwrap();
            let mut command = tool(name);
            command.args(args.split_whitespace()).current_dir(&self.dir);
            let output = command.output().unwrap();
            assert!(output.status.success(), "{output:?}");
        }
        let rules = if acl.is_empty() { "" } else { "acl_file acl" };
        let passwords = if has_password {
            "password_file passwords"
        } else {
            ""
        };
        let tls = "cafile ca.pem\ncertfile server.pem\nkeyfile server.key";
        let config = format!(
            "per_listener_settings {has_password}\nlog_dest none\n\
             listener {} 127.0.0.1\nallow_anonymous true\n{settings}\n{rules}\n\
             listener {} 127.0.0.1\nrequire_certificate true\nuse_identity_as_username true\n{tls}\n\
             listener {} 127.0.0.1\n{passwords}\n{tls}\n",
            self.port, self.certificate_port, self.tls_port
        );
        fs::write(self.path("mosquitto.conf"), config).unwrap();
        fs::write(self.path("acl"), format!("{acl}\nuser tester\ntopic #\n")).unwrap();
        // Started by root, the broker reads these as another user.
        for name in [".", "server.key", "passwords"] {
            fs::set_permissions(self.path(name), fs::Permissions::from_mode(0o755)).unwrap();
        }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    /// It has forgotten every session.
    pub fn resume(&mut self) {
        let mut command = tool(&std::env::var("FOGLINE_MOSQUITTO").unwrap_or("mosquitto".into()));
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

    /// The way to the plain port. If it is `old`, it turns down MQTT 5 as a broker without that does.
    pub fn relay(&self, old: bool) -> Relay {
        let is_version_3 = |mut client: &TcpStream| {
            let mut hello = [0; 512];
            let size = client.peek(&mut hello).unwrap_or(0);
            let is_5 = hello[..size].windows(5).any(|bytes| bytes == b"MQTT\x05");
            if is_5 {
                drop(
                    client
                        .read(&mut hello)
                        .and_then(|_| client.write_all(b"\x20\x02\x00\x01")),
                );
            }
            !is_5
        };
        Relay::screening(self.port, if old { is_version_3 } else { |_| true })
    }

    pub fn client(&self) -> Peer {
        let id = format!("test-{}", fastrand::u32(..));
        let mut options = MqttOptions::new(id, "127.0.0.1", self.port);
        options
            .set_max_packet_size(1 << 24, 1 << 24)
            .set_credentials("tester", "");
        let (client, mut connection) = Client::new(options, 16);
        connection.eventloop.network_options.set_tcp_nodelay(true);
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
        self.publish_as(topic, message, false);
    }

    pub fn publish_as(&mut self, topic: &str, message: &str, retained: bool) {
        let queued = self
            .client
            .publish(topic, QoS::AtLeastOnce, retained, message);
        queued.unwrap();
        while !matches!(self.next_packet(), Packet::PubAck(_)) {}
    }

    pub fn subscribe(&mut self, filter: &str) {
        self.client.subscribe(filter, QoS::AtLeastOnce).unwrap();
        while !matches!(self.next_packet(), Packet::SubAck(_)) {}
    }

    pub fn receive(&mut self) -> String {
        self.receive_with_topic().1
    }

    /// The topic comes first.
    pub fn receive_with_topic(&mut self) -> (String, String) {
        loop {
            if let Packet::Publish(message) = self.next_packet() {
                return (
                    message.topic,
                    String::from_utf8(message.payload.into()).unwrap(),
                );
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
