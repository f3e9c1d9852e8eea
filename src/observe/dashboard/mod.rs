//! The dashboard's files, which are compiled in. They hold no data: the page asks the API for it.

use axum::Router;
use axum::http::header;
use axum::routing::get;

/// Only these files and this API may be reached. Trusted Types make the browser refuse to parse a
/// string as HTML, and no other page may frame this one to steal a click.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
                      connect-src 'self'; base-uri 'none'; form-action 'none'; \
                      frame-ancestors 'none'; require-trusted-types-for 'script'; \
                      trusted-types 'none'";

struct File {
    path: &'static str,
    media_type: &'static str,
    bytes: &'static [u8],
}

macro_rules! files {
    ($($media_type:literal: [$($name:literal),* $(,)?]),* $(,)?) => {
        &[$($(File {
            path: concat!("/", $name),
            media_type: concat!($media_type, "; charset=utf-8"),
            bytes: include_bytes!($name),
        },)*)*]
    };
}

const FILES: &[File] = files! {
    "text/html": ["index.html"],
    "image/svg+xml": ["icon.svg"],
    "text/plain": ["vendor/LICENSES.txt"],
    "text/css": [
        "css/chart.css",
        "css/controls.css",
        "css/graph.css",
        "css/lists.css",
        "css/page.css",
        "css/query.css",
        "css/theme.css",
        "css/topology.css",
        "vendor/uplot.css",
    ],
    "text/javascript": [
        "js/api.js",
        "js/commands.js",
        "js/cuts.js",
        "js/dom.js",
        "js/draft.js",
        "js/elements/sql-editor.js",
        "js/elements/time-chart.js",
        "js/format.js",
        "js/layout.js",
        "js/main.js",
        "js/place.js",
        "js/refresh.js",
        "js/scales.js",
        "js/series.js",
        "js/state.js",
        "js/storage.js",
        "js/troubles.js",
        "js/views/catalog.js",
        "js/views/chart-cursor.js",
        "js/views/chart.js",
        "js/views/decisions.js",
        "js/views/editor.js",
        "js/views/frame.js",
        "js/views/graph.js",
        "js/views/job.js",
        "js/views/marks.js",
        "js/views/overview.js",
        "js/views/plan.js",
        "js/views/preview.js",
        "js/views/quota.js",
        "js/views/results.js",
        "js/views/rows.js",
        "js/views/topics.js",
        "js/views/topology.js",
        "js/views/uplink.js",
        "js/views/watermarks.js",
        "js/views/widgets.js",
        "vendor/codemirror.js.gz",
        "vendor/uplot.js.gz",
    ],
};

impl File {
    fn route(&self) -> &'static str {
        self.path
            .trim_end_matches("index.html")
            .trim_end_matches(".gz")
    }
}

pub(super) fn has_file(path: &str) -> bool {
    FILES.iter().any(|file| file.route() == path)
}

pub(super) fn routes<S: Clone + Send + Sync + 'static>() -> Router<S> {
    FILES.iter().fold(Router::new(), |routes, file| {
        let headers = [
            (header::CONTENT_TYPE, file.media_type),
            (header::CONTENT_SECURITY_POLICY, POLICY),
            (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
            // After an upgrade, a kept file would not match the others.
            (header::CACHE_CONTROL, "no-cache"),
        ];
        // Every browser takes gzip, and it keeps the binary small.
        let encoding = (file.path.ends_with(".gz")).then_some([(header::CONTENT_ENCODING, "gzip")]);
        routes.route(file.route(), get((headers, encoding, file.bytes)))
    })
}
