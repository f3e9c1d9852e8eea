//! The packets that a client at QoS 1 needs, alike in both versions of the protocol.

use bytes::{Bytes, BytesMut};
use rumqttc::mqttbytes::{self, v4};
use rumqttc::v5::mqttbytes::{self as mqttbytes5, v5};

/// The protocol's own limit. Hanging up on a large message would only have it sent again.
const MAX_BYTES: usize = 256 << 20;

/// Reason codes.
pub const FAILURE: u8 = 0x80;
pub(crate) const UNSUPPORTED_VERSION: u8 = 0x84;
pub(crate) const BAD_CLIENT_ID: u8 = 0x85;
pub(crate) const BAD_LOGIN: u8 = 0x86;
pub(crate) const NOT_AUTHORIZED: u8 = 0x87;
const UNAVAILABLE: u8 = 0x88;
pub(crate) const TAKEN_OVER: u8 = 0x8e;
pub(crate) const BAD_TOPIC: u8 = 0x90;
pub(crate) const TOO_LARGE: u8 = 0x95;
pub(crate) const BAD_PAYLOAD: u8 = 0x99;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Version {
    V3,
    V5,
}

pub enum Request<'a> {
    Connect(&'a Hello),
    /// Retained messages come only if the subscription is new, where the version can say that.
    Subscribe(&'a [String]),
    Unsubscribe(&'a [String]),
    Publish {
        id: u16,
        topic: &'a str,
        payload: &'a [u8],
        retain: bool,
    },
    PubAck(u16),
    Ping,
    /// With `true`, the broker may forget the session.
    Disconnect(bool),
}

#[derive(Clone)]
pub struct Hello {
    pub client_id: String,
    pub login: Option<(String, String)>,
    pub keep_alive: u16,
    /// For how many seconds the broker keeps the session. Version 3 knows only never and for ever.
    pub session_expiry: u32,
    pub receive_maximum: u16,
}

#[derive(Debug)]
pub enum Reply {
    ConnAck(Welcome),
    /// For each filter, its QoS or a reason code.
    SubAck(Vec<u8>),
    UnsubAck,
    Publish(Publish),
    PubAck {
        id: u16,
        reason: u8,
    },
    Pong,
    Disconnect(u8),
}

#[derive(Debug, Default)]
pub struct Welcome {
    pub reason: u8,
    pub has_session: bool,
    pub receive_maximum: Option<u16>,
    pub max_packet_bytes: Option<u32>,
    pub max_qos: Option<u8>,
    pub keep_alive: Option<u16>,
}

#[derive(Debug)]
pub struct Publish {
    /// `None` at QoS 0.
    pub id: Option<u16>,
    pub is_duplicate: bool,
    pub is_retained: bool,
    pub topic: String,
    pub payload: Bytes,
}

/// What a reason code means.
pub fn explain(reason: u8) -> String {
    let meaning = match reason {
        UNSUPPORTED_VERSION => "it speaks another version of MQTT",
        BAD_CLIENT_ID => "it does not take this client id",
        BAD_LOGIN => "the user or the password is wrong",
        NOT_AUTHORIZED => "not authorized",
        UNAVAILABLE | 0x89 | 0x8b => "it is busy or shutting down",
        TAKEN_OVER => "another client has taken over the session",
        0x8f | BAD_TOPIC => "it does not take this topic",
        TOO_LARGE => "the message is too large",
        0x96 | 0x97 => "a quota is exceeded",
        BAD_PAYLOAD => "it does not take this payload",
        other => return format!("reason code {other:#04x}"),
    };
    meaning.into()
}

impl Request<'_> {
    pub fn write(&self, version: Version, out: &mut BytesMut) -> Result<(), String> {
        match version {
            Version::V3 => (self.v3().write(out, MAX_BYTES)).map_err(|error| error.to_string()),
            Version::V5 => self
                .v5()
                .write(out, None)
                .map_err(|error| error.to_string()),
        }
        .map(drop)
    }

    fn v3(&self) -> v4::Packet {
        let qos = mqttbytes::QoS::AtLeastOnce;
        match *self {
            Request::Connect(hello) => v4::Packet::Connect(v4::Connect {
                keep_alive: hello.keep_alive,
                clean_session: hello.session_expiry != u32::MAX,
                login: (hello.login.as_ref())
                    .map(|(user, password)| v4::Login::new(user, password)),
                ..v4::Connect::new(&hello.client_id)
            }),
            Request::Subscribe(filters) => v4::Packet::Subscribe(v4::Subscribe {
                pkid: 1,
                filters: (filters
                    .iter()
                    .map(|path| v4::SubscribeFilter::new(path.clone(), qos)))
                .collect(),
            }),
            Request::Publish {
                id,
                topic,
                payload,
                retain,
            } => v4::Packet::Publish(v4::Publish {
                pkid: id,
                retain,
                ..v4::Publish::new(topic, qos, payload)
            }),
            Request::Unsubscribe(filters) => v4::Packet::Unsubscribe(v4::Unsubscribe {
                pkid: 2,
                topics: filters.to_vec(),
            }),
            Request::PubAck(id) => v4::Packet::PubAck(v4::PubAck::new(id)),
            Request::Ping => v4::Packet::PingReq,
            Request::Disconnect(_) => v4::Packet::Disconnect,
        }
    }

    fn v5(&self) -> v5::Packet {
        let qos = mqttbytes5::QoS::AtLeastOnce;
        match *self {
            Request::Connect(hello) => {
                let connect = v5::Connect {
                    keep_alive: hello.keep_alive,
                    client_id: hello.client_id.clone(),
                    clean_start: hello.session_expiry == 0,
                    properties: Some(v5::ConnectProperties {
                        session_expiry_interval: Some(hello.session_expiry),
                        receive_maximum: Some(hello.receive_maximum),
                        ..v5::ConnectProperties::new()
                    }),
                };
                let login =
                    (hello.login.as_ref()).map(|(user, password)| v5::Login::new(user, password));
                v5::Packet::Connect(connect, None, login)
            }
            Request::Subscribe(filters) => {
                let filters = filters.iter().map(|path| v5::Filter {
                    retain_forward_rule: v5::RetainForwardRule::OnNewSubscribe,
                    ..v5::Filter::new(path, qos)
                });
                v5::Packet::Subscribe(v5::Subscribe {
                    pkid: 1,
                    ..v5::Subscribe::new_many(filters, None)
                })
            }
            Request::Publish {
                id,
                topic,
                payload,
                retain,
            } => v5::Packet::Publish(v5::Publish {
                pkid: id,
                retain,
                ..v5::Publish::new(topic, qos, payload.to_vec(), None)
            }),
            Request::Unsubscribe(filters) => v5::Packet::Unsubscribe(v5::Unsubscribe {
                pkid: 2,
                filters: filters.to_vec(),
                properties: None,
            }),
            Request::PubAck(id) => v5::Packet::PubAck(v5::PubAck::new(id, None)),
            Request::Ping => v5::Packet::PingReq(v5::PingReq),
            Request::Disconnect(ends_session) => v5::Packet::Disconnect(v5::Disconnect {
                reason_code: v5::DisconnectReasonCode::NormalDisconnection,
                properties: ends_session.then(|| v5::DisconnectProperties {
                    session_expiry_interval: Some(0),
                    reason_string: None,
                    user_properties: Vec::new(),
                    server_reference: None,
                }),
            }),
        }
    }
}

impl Reply {
    /// Takes the next packet from `input`, if it is whole.
    pub fn read(version: Version, input: &mut BytesMut) -> Result<Option<Reply>, String> {
        let header = match mqttbytes::check(input.iter(), MAX_BYTES) {
            Err(mqttbytes::Error::InsufficientBytes(_)) => return Ok(None),
            header => header.map_err(|error| error.to_string())?,
        };
        let mut packet = input.split_to(header.frame_length());
        let length_bytes = packet[1..].iter().take_while(|&&byte| byte >= 0x80).count() + 1;
        // The library refuses reason codes that brokers do send, so the short packets are read here.
        let reply = match (packet[0] >> 4, &packet[1 + length_bytes..], version) {
            (2, &[flags, code], _) => Reply::ConnAck(Welcome {
                reason: match code {
                    1 => UNSUPPORTED_VERSION,
                    2 => BAD_CLIENT_ID,
                    3 => UNAVAILABLE,
                    4 => BAD_LOGIN,
                    5 => NOT_AUTHORIZED,
                    other => other,
                },
                has_session: flags & 1 == 1,
                ..Welcome::default()
            }),
            (2, &[_, reason @ 1..=u8::MAX, ..], _) => Reply::ConnAck(Welcome {
                reason: if reason == 1 {
                    UNSUPPORTED_VERSION
                } else {
                    reason
                },
                ..Welcome::default()
            }),
            (4, &[high, low, ref rest @ ..], _) => Reply::PubAck {
                id: u16::from_be_bytes([high, low]),
                reason: rest.first().copied().unwrap_or(0),
            },
            (9, [_, _, codes @ ..], Version::V3) => Reply::SubAck(codes.to_vec()),
            (11, _, _) => Reply::UnsubAck,
            (13, _, _) => Reply::Pong,
            (14, body, _) => Reply::Disconnect(body.first().copied().unwrap_or(0)),
            (_, _, Version::V3) => read_v3(&mut packet)?,
            (_, _, Version::V5) => read_v5(&mut packet)?,
        };
        Ok(Some(reply))
    }
}

const UNEXPECTED: &str = "the broker has sent a packet that a client never gets";

fn read_v3(packet: &mut BytesMut) -> Result<Reply, String> {
    match v4::Packet::read(packet, MAX_BYTES).map_err(|error| error.to_string())? {
        v4::Packet::Publish(publish) => Ok(Reply::Publish(Publish {
            id: (publish.qos != mqttbytes::QoS::AtMostOnce).then_some(publish.pkid),
            is_duplicate: publish.dup,
            is_retained: publish.retain,
            topic: publish.topic,
            payload: publish.payload,
        })),
        _ => Err(UNEXPECTED.into()),
    }
}

fn read_v5(packet: &mut BytesMut) -> Result<Reply, String> {
    match v5::Packet::read(packet, None).map_err(|error| error.to_string())? {
        v5::Packet::ConnAck(answer) => {
            let limits = answer.properties.as_ref();
            Ok(Reply::ConnAck(Welcome {
                reason: 0,
                has_session: answer.session_present,
                receive_maximum: limits.and_then(|limits| limits.receive_max),
                max_packet_bytes: limits.and_then(|limits| limits.max_packet_size),
                max_qos: limits.and_then(|limits| limits.max_qos),
                keep_alive: limits.and_then(|limits| limits.server_keep_alive),
            }))
        }
        v5::Packet::SubAck(answer) => {
            let code = |code| match code {
                v5::SubscribeReasonCode::Success(qos) => qos as u8,
                v5::SubscribeReasonCode::NotAuthorized => NOT_AUTHORIZED,
                _ => FAILURE,
            };
            Ok(Reply::SubAck(
                answer.return_codes.into_iter().map(code).collect(),
            ))
        }
        v5::Packet::Publish(publish) => Ok(Reply::Publish(Publish {
            id: (publish.qos != mqttbytes5::QoS::AtMostOnce).then_some(publish.pkid),
            is_duplicate: publish.dup,
            is_retained: publish.retain,
            topic: String::from_utf8_lossy(&publish.topic).into_owned(),
            payload: publish.payload,
        })),
        _ => Err(UNEXPECTED.into()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_damaged_packet_panics() {
        let sound: [&[u8]; 4] = [
            b"\x20\x0b\x01\x00\x08\x21\x00\x14\x27\x00\x00\x01\x00",
            b"\x3a\x12\x00\x01t\x00\x07\x0a\x26\x00\x01k\x00\x02vv\x01\x01{}",
            b"\x90\x05\x00\x01\x00\x01\x87",
            b"\x40\x03\x00\x07\x95",
        ];
        let read = |version, bytes: &[u8]| Reply::read(version, &mut bytes.into());
        assert!(
            sound
                .iter()
                .all(|bytes| matches!(read(Version::V5, bytes), Ok(Some(_))))
        );
        let mut rng = fastrand::Rng::with_seed(1);
        let mut refused = 0;
        for _ in 0..50_000 {
            let mut bytes = rng.choice(sound).unwrap().to_vec();
            for _ in 0..rng.usize(1..4) {
                let at = rng.usize(..bytes.len());
                bytes[at] = if rng.bool() { rng.u8(..) } else { rng.u8(..12) };
            }
            refused += [Version::V3, Version::V5]
                .iter()
                .filter(|&&v| read(v, &bytes).is_err())
                .count();
        }
        assert!(refused > 0);
    }
}
