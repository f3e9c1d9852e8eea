//! Opens the inputs that never end.

use crate::connectors::format::chunk::ChunkReader;
use crate::connectors::format::layout::Layout;
use crate::connectors::gather::Gatherer;
use crate::connectors::mqtt::MqttInbox;
use crate::connectors::pull::SocketInbox;
use crate::connectors::{InputError, Location};
use crate::graph::Table;

use super::IntakeOptions;

/// A source, and what to call it.
type Named = (Box<dyn ChunkReader>, String);

/// `None` unless `locations` is a single live one.
pub fn open(
    table: &Table,
    locations: &[&Location],
    options: &IntakeOptions,
    layout: &Layout,
) -> Result<Option<Named>, InputError> {
    let (security, pace) = (&options.security, &options.pace);
    let socket = match locations {
        [Location::Endpoint(endpoint)] => SocketInbox::pull(endpoint, security)?,
        [Location::Sub { address, prefix }] => SocketInbox::sub(address, prefix, security)?,
        [Location::Topic { address, prefix }] => SocketInbox::topic(address, prefix, security)?,
        [Location::Mqtt(url)] => {
            let session = (options.session.as_ref()).map(|node| format!("{node}-{}", table.name));
            let inbox = MqttInbox::subscribe(url, &options.mqtt, session.as_deref())?;
            let source = Gatherer::new(inbox, layout, pace);
            return Ok(Some((Box::new(source), url.to_string())));
        }
        _ => return Ok(None),
    };
    let endpoint = socket.endpoint.clone();
    Ok(Some((
        Box::new(Gatherer::new(socket, layout, pace)),
        endpoint,
    )))
}
