//! A certificate for a server on loopback.

use std::path::Path;
use std::process::Command;

/// Writes `server.key` and `server.pem`, and `ca.pem`, which has signed that for 127.0.0.1. False if
/// the test must be skipped.
pub fn issue(dir: &Path) -> bool {
    let request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 2";
    for more in [
        "-keyout ca.key -out ca.pem -subj /CN=authority",
        "-keyout server.key -out server.pem -subj /CN=server -CA ca.pem -CAkey ca.key \
         -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE",
    ] {
        let mut command = Command::new("openssl");
        command.args(request.split(' ').chain(more.split(' ')));
        let Ok(output) = command.current_dir(dir).output() else {
            super::skip("openssl is not installed");
            return false;
        };
        assert!(output.status.success(), "{output:?}");
    }
    true
}
