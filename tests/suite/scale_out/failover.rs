//! Two clouds share a data directory, and the leader is lost during the real day.

use std::process::Stdio;
use std::time::Instant;

use fogline_protocol::status::{CloudStatus, EdgeState, FogStatus};
use fogline_scheduler::Pin;
use rustix::process::Signal;

use super::java::{Java, ZooKeeper};
use crate::support::case::{Case, EDGES};
use crate::support::cluster::{Cluster, endpoint, free_port};
use crate::support::command::{assert_succeeds, fogline};

struct Pair {
    case: Case,
    cluster: Cluster,
    zookeeper: ZooKeeper,
    server: Option<Java>,
    /// Where `fog-1` takes publishers and subscribers.
    ports: [String; 2],
}

fn cuts(status: &CloudStatus) -> Vec<Vec<usize>> {
    status.fogs.iter().map(|fog| fog.cut.clone()).collect()
}

impl Pair {
    /// Returns once `cloud` leads and has results, and `other` stands by. All timeouts are the defaults.
    fn start() -> Option<Pair> {
        let (case, mut cluster) = (Case::named("cell_revenue")?, Cluster::new());
        let zookeeper = ZooKeeper::configure(&cluster)?;
        let server = Some(zookeeper.start(&cluster));
        cluster.write("topics.toml", "[[topic]]\nname = 'news'\np90 = '10s'");
        let shared = format!("--zookeeper {} --topics topics.toml", zookeeper.address);
        let [other, publish, subscribe] = [(); 3].map(|()| endpoint(free_port()));
        let fog_flags = format!("--cloud {other} --advertise tcp://127.0.0.1:0");
        case.start(&mut cluster, &shared, &fog_flags, "--speed 1000");
        cluster.kill("fog-1");
        cluster.fog(
            "fog-1",
            &format!("{fog_flags} --publish-listen {publish} --subscribe-listen {subscribe}"),
        );
        let mut pair = Pair {
            case,
            cluster,
            zookeeper,
            server,
            ports: [publish, subscribe],
        };
        pair.await_results("cloud", 0);

        let job = pair.case.job.to_str().unwrap();
        let flags = format!("--data-dir cloud --out out --expect-edges 4 {shared}");
        pair.cluster.start(
            "other",
            &["cloud", "--job", job, "--listen", &other],
            &flags,
        );
        pair.await_standby("other");
        Some(pair)
    }

    fn status(&self, node: &str) -> Option<CloudStatus> {
        serde_json::from_str(&self.cluster.get(node, "/api/v1/status")?).ok()
    }

    /// Until `node` leads every edge, and has made more than `rows` rows.
    fn await_results(&self, node: &str, rows: u64) -> CloudStatus {
        let leads = |status: &CloudStatus| {
            let connected = status
                .edges
                .iter()
                .filter(|edge| edge.state == EdgeState::Connected);
            connected.count() == EDGES.len() && status.queries[0].rows > rows
        };
        self.cluster.wait_for(&format!("{node} has results"), || {
            self.status(node).filter(leads)
        })
    }

    fn await_standby(&self, node: &str) {
        let stands_by = || self.cluster.metric(node, "fogline_leader") == Some(0.0);
        let is_queued = || {
            self.cluster
                .log(node)
                .rsplit("standing by")
                .next()
                .unwrap()
                .contains("connected to ZooKeeper")
        };
        self.cluster.wait_for(&format!("{node} stands by"), || {
            (stands_by() && is_queued()).then_some(())
        });
    }

    /// Under `rcs` with this budget, only a carried placement leaves operators on a fog.
    fn place_operators(&self) -> CloudStatus {
        for words in [
            "policy fog",
            "pin fog-2 cloud",
            "budget 900MB/s --min 0B/s",
            "policy rcs",
        ] {
            self.cluster.command(words);
        }
        let saved = self.status("cloud").unwrap().counters.checkpoints;
        self.cluster.wait_for_status("all that is saved", |status| {
            let sizes = status.fogs.iter().map(|fog| fog.cut.len());
            status.counters.checkpoints > saved + 2 && sizes.eq([6, 0, 6, 6])
        })
    }

    /// Every fog runs what it ran `before`, and no move of `leader`'s has put it back.
    fn assert_cuts_carried(&self, leader: &str, before: &CloudStatus) {
        let after = self.await_results(leader, 0);
        assert_eq!((cuts(&after), after.moves.total()), (cuts(before), 0));
        for fog in &before.fogs {
            let running = self.cluster.wait_for("the fog is connected", || {
                let status: FogStatus =
                    serde_json::from_str(&self.cluster.get(&fog.name, "/api/v1/status")?).unwrap();
                status.connected.then_some(status.operators)
            });
            assert_eq!(running, fog.cut.len(), "{}", fog.name);
        }
    }

    fn time_takeover(&mut self, leader: &str, signal: Signal, standby: &str) -> CloudStatus {
        let start = Instant::now();
        self.cluster.signal(leader, signal);
        let status = self.await_results(standby, 0);
        println!("{signal:?}: results again after {:.1?}", start.elapsed());
        status
    }

    fn assert_a_message_passes(&mut self) {
        let [publish, subscribe] = self.ports.clone();
        let mut command = fogline(
            &self.cluster.path("."),
            &format!("sub news --count 1 --from {subscribe}"),
        );
        let mut subscriber = command.stdout(Stdio::null()).spawn().unwrap();
        let status = self.cluster.wait_for("a message passes", || {
            assert_succeeds(
                &self.cluster.path("."),
                &format!("pub news hello --to {publish}"),
            );
            subscriber.try_wait().unwrap()
        });
        assert!(status.success());
    }

    fn finish(mut self, leader: &str) {
        EDGES.iter().for_each(|edge| self.cluster.hurry(edge));
        self.cluster.wait_for("all is written", || {
            self.status(leader).filter(|status| status.done)
        });
        self.case.assert_answer(&self.cluster.path("out"));
    }
}

#[test]
#[ignore = "needs ZooKeeper"]
fn a_standby_takes_over_from_a_killed_leader_with_its_placement() {
    let Some(mut pair) = Pair::start() else {
        return;
    };
    pair.cluster.command("topics pin news fog-3");
    let before = pair.place_operators();

    let after = pair.time_takeover("cloud", Signal::KILL, "other");
    assert_eq!(
        (after.policy, after.uplink_max),
        (before.policy, before.uplink_max)
    );
    pair.assert_cuts_carried("other", &before);
    let after = pair.cluster.wait_for("the topic is back", || {
        let is_back =
            |status: &CloudStatus| status.topics.topics[0].broker.as_deref() == Some("fog-3");
        pair.status("other").filter(is_back)
    });
    assert!(after.topics.topics[0].pinned && after.fogs[1].pin == Pin::Cloud);
    pair.assert_a_message_passes();
    pair.finish("other");
}

#[test]
#[ignore = "needs ZooKeeper"]
fn a_frozen_leader_wakes_as_a_standby_and_can_lead_again() {
    let Some(mut pair) = Pair::start() else {
        return;
    };
    let before = pair.place_operators();
    let taken = pair.time_takeover("cloud", Signal::STOP, "other");
    pair.assert_cuts_carried("other", &before);
    pair.cluster.signal("cloud", Signal::CONT);
    pair.await_standby("cloud");
    assert!(
        pair.cluster
            .log("cloud")
            .contains("another cloud has taken over")
    );
    pair.await_results("other", taken.queries[0].rows);
    pair.time_takeover("other", Signal::TERM, "cloud");
    pair.assert_cuts_carried("cloud", &before);
    pair.cluster.wait_for_success("other");
    pair.finish("cloud");
}

#[test]
#[ignore = "needs ZooKeeper"]
fn without_zookeeper_a_leader_goes_on_and_with_neither_edges_spool_and_brokers_serve() {
    let Some(mut pair) = Pair::start() else {
        return;
    };
    let placed = pair.place_operators();
    pair.assert_a_message_passes();
    pair.server = None;
    let has_noticed = || {
        pair.cluster
            .log("cloud")
            .contains("no standby can take over")
    };
    pair.cluster
        .wait_for("the leader has lost its session", || {
            has_noticed().then_some(())
        });
    pair.await_results("cloud", pair.status("cloud").unwrap().queries[0].rows);

    pair.cluster.kill("cloud");
    let accepted = |pair: &Pair| pair.cluster.metric("edge-1", "fogline_rows_total").unwrap();
    let before = accepted(&pair);
    pair.cluster.wait_for("an edge spools more", || {
        (accepted(&pair) > before + 2000.0).then_some(())
    });
    pair.assert_a_message_passes();
    assert!(
        pair.status("other").is_none(),
        "the standby took over without an election"
    );

    pair.server = Some(pair.zookeeper.start(&pair.cluster));
    pair.assert_cuts_carried("other", &placed);
    pair.finish("other");
}
