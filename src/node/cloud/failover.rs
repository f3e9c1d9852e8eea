//! A cloud that takes turns with others: it stands by, leads for a term, and stands by again.

use tokio::sync::mpsc;
use tracing::{info, warn};

use super::election::{Candidacy, Ensemble};
use super::{Driver, Options, rehearse};
use crate::node::process::{self, StopSignals};
use crate::observe::{self, Standby};
use crate::protocol::frame::Reason;
use crate::store::Term;
use crate::transport::Listener;

pub async fn take_turns(
    options: &Options,
    ensemble: &Ensemble,
    stop: &mut StopSignals,
) -> anyhow::Result<()> {
    // A standby that could not lead must say so now, not when it is needed.
    rehearse(options)?;
    Listener::bind(&options.listen, &options.security)
        .await?
        .close()
        .await;

    let ((asker, mut requests), standby) = (mpsc::channel(16), Standby::default());
    standby.set(true);
    let http = observe::serve_cloud(options.http.clone(), asker, standby.clone()).await?;
    let label = format!("{} http://{http}", options.listen);
    loop {
        info!("standing by");
        let mut candidacy =
            Candidacy::declare(ensemble.clone(), options.zookeeper_timeout, label.clone())?;
        tokio::select! {
            () = stop.recv() => return Ok(()),
            won = candidacy.win() => won?,
        }
        let Some(term) = Term::begin(&options.data_dir, &options.out, process::random()?)? else {
            continue;
        };
        info!(term = term.number, "leading");
        let lead = async {
            let driver = Driver::start(
                options,
                term.data.clone(),
                term.out.clone(),
                Some(term.number),
            )
            .await?;
            standby.set(false);
            driver.run(options, stop, &mut requests, Some(&term)).await
        };
        match lead.await {
            Err(_) if !term.is_current() => warn!("{}", Reason::Deposed),
            outcome => return outcome,
        }
        standby.set(true);
        // Or they would be carried out in some later term.
        while requests.try_recv().is_ok() {}
    }
}
