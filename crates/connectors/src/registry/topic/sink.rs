//! `connector = 'topic'` has the cloud hand rows to one of its brokers.

use async_trait::async_trait;

use crate::connector::{PublishToBrokers, SinkKind};
use crate::messages::pack;
use crate::{Outgoing, Sink};
use fogline_plan::graph::TargetRules;
use fogline_plan::graph::options::{AT, Tier};
use fogline_topics::{MAX_MESSAGE_BYTES, MAX_NAME_BYTES};

const TOPIC: &str = "topic";

pub(crate) const KIND: SinkKind = SinkKind {
    rules: TargetRules {
        connector: "topic",
        options: &[TOPIC],
        formats: &["json"],
        is_table: false,
        is_in_memory: false,
        check: |options, _| match options.get(TOPIC) {
            Some(topic) if topic.len() > MAX_NAME_BYTES => {
                Err(format!("a topic is at most {MAX_NAME_BYTES} bytes"))
            }
            _ if AT.read(options) == Some(Tier::Edge) => Err(
                "only the cloud publishes to topics; from an edge, use another connector".into(),
            ),
            _ => Ok(()),
        },
    },
    check: |_, _| Ok(None),
    open: |query, access| {
        let topic = query.options.get(TOPIC).unwrap_or(&query.name).clone();
        let sink = |publish| Box::new(TopicSink { publish, topic }) as Box<dyn Sink>;
        Ok(access.brokers.clone().map(sink))
    },
};

struct TopicSink {
    publish: PublishToBrokers,
    topic: String,
}

#[async_trait(?Send)]
impl Sink for TopicSink {
    fn name(&self) -> String {
        format!("topic `{}`", self.topic)
    }

    async fn send(&mut self, rows: &mut Outgoing) -> Result<(), String> {
        while !rows.pending().is_empty() {
            let fits = |row: &&Vec<u8>| row.len() <= MAX_MESSAGE_BYTES;
            let count = rows.pending().iter().take_while(fits).count();
            if count == 0 {
                rows.refused(format!(
                    "a topic takes messages of up to {MAX_MESSAGE_BYTES} bytes"
                ));
                continue;
            }
            let answer = (self.publish)(&self.topic, pack(&rows.pending()[..count]));
            if answer.await != Ok(true) {
                return Err("no fog's broker is connected".into());
            }
            rows.taken(count);
        }
        Ok(())
    }
}
