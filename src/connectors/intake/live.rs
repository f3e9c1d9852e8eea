//! Opens the inputs that never end.

use crate::connectors::layout::Layout;
use crate::connectors::mqtt::MqttSource;
use crate::connectors::pull::PullSource;
use crate::connectors::source::Source;
use crate::connectors::{InputError, Location};
use crate::graph::Table;

use super::IntakeOptions;

/// A source, and what to call it.
type Named = (Box<dyn Source>, String);

/// `None` unless `locations` is a single live one.
pub fn open(
    table: &Table,
    locations: &[&Location],
    options: &IntakeOptions,
    layout: &Layout,
) -> Result<Option<Named>, InputError> {
    let security = &options.security;
    let socket = match locations {
        [Location::Endpoint(endpoint)] => PullSource::bind(endpoint, security, layout)?,
        [Location::Sub { address, prefix }] => PullSource::sub(address, prefix, security, layout)?,
        [Location::Topic { address, prefix }] => {
            PullSource::topic(address, prefix, security, layout)?
        }
        [Location::Mqtt(url)] => {
            let session = (options.session.as_ref()).map(|node| format!("{node}-{}", table.name));
            let source = MqttSource::subscribe(url, &options.mqtt, session.as_deref(), layout)?;
            return Ok(Some((Box::new(source), url.to_string())));
        }
        _ => return Ok(None),
    };
    let endpoint = socket.endpoint();
    Ok(Some((Box::new(socket), endpoint)))
}
