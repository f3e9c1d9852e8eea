//! Many fogs' state machines in the test's process, each with a real connection to a cloud.

use std::fs;
use std::path::Path;
use std::time::Duration;

use fogline::node::upstream::Upstream;
use fogline_protocol::cores::Cores;
use fogline_protocol::fog::{Fog, FogConfig};
use fogline_protocol::frame::Reason;
use fogline_protocol::half::Stopwatch;
use fogline_scheduler::Capacity;
use fogline_topics::message::{Member, TopicFrame, Up, UplinkEffect, UplinkEvent};
use fogline_transport::{DialEvent, DialFailure, Purpose, Security, keys};
use tokio::runtime::{Builder, Handle};
use tokio::sync::oneshot;
use tokio::time::{Instant, timeout_at};

const CAPACITY: Capacity = Capacity {
    cores: 1.0,
    memory_bytes: 1 << 30,
    speed: 1.0,
};

/// A thread that runs tasks until this is dropped.
pub struct Crowd {
    pub handle: Handle,
    _stop: oneshot::Sender<()>,
}

impl Crowd {
    pub fn new() -> Self {
        fogline::node::descriptors::raise_limit();
        let runtime = Builder::new_current_thread().enable_all().build().unwrap();
        let (handle, (_stop, stopped)) = (runtime.handle().clone(), oneshot::channel());
        std::thread::spawn(move || runtime.block_on(stopped));
        Crowd { handle, _stop }
    }
}

/// Makes the keys directory `cloud`, and `fogs` for all the fogs, and gives their names.
pub fn make_keys(dir: &Path, fogs: usize) -> Vec<String> {
    let names = Vec::from_iter((0..fogs).map(|number| format!("fog-{number}")));
    let (accept, upstream) = (dir.join("cloud/accept"), dir.join("fogs/upstream"));
    let make = |name: &str, own: &str, ring: &Path| {
        let key = keys::generate();
        fs::write(dir.join(format!("{own}/{name}.key")), key.secret).unwrap();
        fs::write(ring.join(format!("{name}.pub")), key.public).unwrap();
    };
    [&accept, &upstream]
        .map(fs::create_dir_all)
        .into_iter()
        .for_each(Result::unwrap);
    make("cloud", "cloud", &upstream);
    names.iter().for_each(|name| make(name, "fogs", &accept));
    names
}

/// A fog with the default flags and no edges, whose broker only says hello.
pub async fn run_fog(name: String, security: Security, cloud: String) {
    let config = FogConfig {
        name: name.clone(),
        clouds: 1,
        link_timeout: Duration::from_secs(5),
        keepalive: Duration::from_secs(120),
        process: fastrand::u64(..),
        stopwatch: Stopwatch {
            cpu_time: Duration::default,
            speed: 1.0,
        },
        cores: Cores::ONE,
        framing: security.framing(),
    };
    let hello = TopicFrame::control(&Up::Hello {
        member: Member {
            name,
            advertise: None,
            cores: 1.0,
            hardware: String::new(),
        },
        has_clients: false,
        known: None,
    });
    let (mut fog, start) = (Fog::new(config, None), Instant::now());
    let mut cloud = Upstream::new(vec![cloud], security.only_for(Purpose::Uplink)).unwrap();
    let mut heard = Duration::ZERO;
    loop {
        // Or a busy thread would make a fog time out with the answer in its queue.
        while let Some(event) = cloud.try_recv() {
            heard = start.elapsed();
            handle(&mut fog, heard, event);
        }
        let now = start.elapsed();
        fog.handle_timeout(now, || CAPACITY);
        for event in fog.poll_broker_events() {
            if let UplinkEvent::Opened(link) = event {
                fog.handle_broker(now, UplinkEffect::Send(link, hello.clone()));
            }
        }
        cloud.apply(fog.poll_effects(now).to_cloud).await.unwrap();
        // Thousands share one thread, so their timers are coarser than a real fog's.
        let is_quiet = fog.status(now).connected && now > heard + Duration::from_secs(3);
        let due = now + Duration::from_millis(if is_quiet { 10_000 } else { 750 });
        if let Ok(event) = timeout_at(start + due, cloud.recv()).await {
            heard = start.elapsed();
            handle(&mut fog, heard, event);
        }
    }
}

fn handle(fog: &mut Fog, now: Duration, event: DialEvent) {
    match event {
        DialEvent::Message(frame) => fog.handle_cloud_frame(now, &frame),
        DialEvent::Failed(DialFailure::Handshake { keys_tried, .. }) => {
            fog.handle_failed_handshakes(now, keys_tried)
        }
        _ => fog.handle_cloud_close(now, Reason::Disconnected),
    }
}
