//! An edge's metrics.

use prometheus::Result;

use super::{Page, Report};
use fogline_protocol::status::EdgeStatus;

impl Report for EdgeStatus {
    const ROLE: &'static str = "edge";

    fn export(&self, page: &Page) -> Result<()> {
        let rows = self.tables.iter().flat_map(|rows| {
            let outcomes = [
                ("accepted", rows.accepted),
                ("late", rows.late),
                ("rejected", rows.rejected),
                ("shed", rows.shed),
            ];
            outcomes.map(|(outcome, count)| ([rows.table.as_str(), outcome], count))
        });
        let help = "Input rows, by what became of them. Late rows are among the accepted.";
        page.counters("rows_total", help, ["table", "outcome"], rows)?;

        let help = "Bytes in the spool.";
        page.gauge("spool_bytes", help, self.spool_bytes as f64)?;
        let help = "The most that the spool may hold.";
        page.gauge("spool_limit_bytes", help, self.spool_limit_bytes as f64)?;
        let help = "Synced batches that the spool could not read back.";
        page.counter("spool_damaged_batches_total", help, self.damaged_batches)?;
        let help = "Spooled values that did not fit their changed table, and became NULL.";
        page.counter(
            "spool_conversion_failures_total",
            help,
            self.conversion_failures,
        )?;

        page.upstream(self.connected, self.sent_bytes)?;
        page.link_resets(self.link_resets)
    }
}
