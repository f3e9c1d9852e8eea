//! A cloud that takes turns with others: it stands by, leads for a term, and stands by again.

use std::time::Duration;

use tokio::sync::mpsc;
use tracing::{info, warn};

use super::election::{Candidacy, Candidate, Ensemble};
use super::{Driver, Options, dry_run};
use crate::node::process::{self, StopSignals};
use crate::observe::{self, Standby};
use fogline_connectors::InputError;
use fogline_protocol::frame::Reason;
use fogline_store::Term;
use fogline_transport::TransportError;

/// How long a cloud that could not lead leaves the election to others.
const STEP_ASIDE: Duration = Duration::from_secs(1);

pub async fn take_turns(
    options: &Options,
    ensemble: &Ensemble,
    stop: &mut StopSignals,
) -> anyhow::Result<()> {
    // A standby that could not lead must say so now, not when it is needed.
    dry_run(options)?;
    let listener = options.bind().await?;
    listener.close().await;

    let ((asker, mut requests), standby) = (mpsc::channel(16), Standby::default());
    standby.set(true);
    let http = observe::serve_cloud(options.http.clone(), asker, standby.clone()).await?;
    let candidate = Candidate {
        ensemble: ensemble.clone(),
        timeout: options.zookeeper_timeout,
        label: format!("{} (http://{http})", options.listen),
        directory_id: Term::directory_id(&options.data_dir, process::random()?)?,
    };
    loop {
        info!("standing by");
        let mut candidacy = Candidacy::declare(candidate.clone())?;
        tokio::select! {
            () = stop.recv() => return Ok(()),
            won = candidacy.win() => won?,
        }
        let Some(term) = Term::begin(&options.data_dir, &options.out, process::random()?)? else {
            continue;
        };
        info!(term = term.number, "leading");
        let lead = async {
            let (data, out) = (term.data.clone(), term.out.clone());
            let driver = Driver::start(options, data, out, Some(&term)).await?;
            standby.set(false);
            driver.run(options, stop, &mut requests, Some(&term)).await
        };
        match lead.await {
            Err(_) if !term.is_current() => warn!("{}", Reason::Deposed),
            // A frozen leader on this machine keeps the port of a PUB sink until it wakes or dies.
            Err(error) if is_port_taken(&error) => warn!("cannot lead yet: {error:#}"),
            outcome => return outcome,
        }
        standby.set(true);
        // Or they would be carried out in some later term.
        while requests.try_recv().is_ok() {}
        drop(candidacy);
        tokio::time::sleep(STEP_ASIDE).await;
    }
}

fn is_port_taken(error: &anyhow::Error) -> bool {
    let mut causes = error.chain();
    causes.any(|cause| {
        matches!(cause.downcast_ref(), Some(TransportError::Bind { .. }))
            || matches!(
                cause.downcast_ref(),
                Some(InputError::Socket(TransportError::Bind { .. }))
            )
    })
}
