//! A fleet whose one edge is sent numbers, which the query `copy` writes to a file.

use std::ops::{Deref, DerefMut, Range};

use fogline_transport::{Push, Security};

use super::cluster::{Cluster, endpoint, free_port};

pub struct Numbers {
    cluster: Cluster,
    input: Push,
}

impl Numbers {
    /// The job also has `more` statements, which read `t (n INT)`.
    pub fn start(more: &str, cloud_flags: &str) -> Self {
        let (mut cluster, input) = (Cluster::new(), endpoint(free_port()));
        let job = format!("CREATE TABLE t (n INT); INSERT INTO copy SELECT n FROM t; {more}");
        let flags = format!("--checkpoint-interval 100ms --link-timeout 2s {cloud_flags}");
        cluster.cloud(&cluster.write("job.sql", &job), &flags);
        cluster.fog("fog-1", "--link-timeout 2s");
        cluster.edge(
            "edge-1",
            &["fog-1"],
            &[format!("t={input}")],
            "--link-timeout 2s",
        );
        cluster.wait_for_log("edge-1", "attached to the cloud", 1);
        let input = Push::connect(&input, &Security::default()).unwrap();
        Numbers { cluster, input }
    }

    pub fn send(&self, numbers: Range<u32>) {
        self.send_text(
            &numbers
                .map(|n| format!("{{\"n\":{n}}}\n"))
                .collect::<String>(),
        );
    }

    pub fn send_text(&self, message: &str) {
        self.input.send(message.to_owned().into()).unwrap();
    }

    /// Until `out/FILE` holds exactly these.
    pub fn wait_for_numbers(&self, file: &str, numbers: Range<u32>) {
        let rows: String = numbers.map(|n| format!("{n}\n")).collect();
        self.wait_for_text(&format!("out/{file}"), &format!("n\n{rows}"));
    }

    /// Until the cloud has finished the checkpoint of all that the edge has read.
    pub fn wait_for_checkpoint(&self) {
        self.wait_for("the spool is empty", || {
            self.metric("edge-1", "fogline_spool_bytes")
                .filter(|&bytes| bytes == 0.0)
        });
    }

    /// Until the edge and the fog have each sent heartbeats for longer than a link timeout.
    pub fn outlast_link_timeout(&self) {
        for _ in 0..8 {
            let sent = || {
                self.wait_for("the edge answers", || {
                    self.metric("edge-1", "fogline_sent_bytes_total")
                })
            };
            let before = sent();
            self.wait_for("the edge sends a heartbeat", || {
                (sent() > before).then_some(())
            });
        }
    }
}

impl Deref for Numbers {
    type Target = Cluster;

    fn deref(&self) -> &Cluster {
        &self.cluster
    }
}

impl DerefMut for Numbers {
    fn deref_mut(&mut self) -> &mut Cluster {
        &mut self.cluster
    }
}
