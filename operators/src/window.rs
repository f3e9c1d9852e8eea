//! Spans of event time.

/// Windows of one size that follow each other from the epoch on.
///
/// Partials know only of panes, the spans that no window boundary divides.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Window {
    size: i64,
}

impl Window {
    /// `None` unless `size`, in microseconds, is positive.
    pub fn tumbling(size: i64) -> Option<Window> {
        (size > 0).then_some(Window { size })
    }

    /// In microseconds.
    pub fn size(self) -> i64 {
        self.size
    }

    /// In microseconds.
    pub fn pane(self) -> i64 {
        self.size
    }

    /// The start of the pane that holds `time`.
    pub fn pane_of(self, time: i64) -> i64 {
        time.saturating_sub(time.rem_euclid(self.pane()))
    }

    /// The first instant after the window that begins at `start`.
    pub fn end(self, start: i64) -> i64 {
        start.saturating_add(self.size)
    }
}
