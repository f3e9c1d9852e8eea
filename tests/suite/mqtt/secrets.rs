//! Passwords and certificates go to the broker that they were given for, and to no other.

use std::fs;
use std::io::Read;
use std::net::TcpListener;

use super::{COPY, cluster, publish, start_cloud_and_fog, wait_for_rows};
use crate::support::cluster::Cluster;
use crate::support::command::assert_refused;
use crate::support::mosquitto::{Mosquitto, PASSWORD, USER};
use crate::support::workspace::Workspace;

#[test]
fn tls_and_passwords_are_checked_and_no_password_is_logged() {
    let Some(broker) = Mosquitto::with_password() else {
        return;
    };
    let url = |login: &str, host: &str| format!("mqtts://{login}@{host}:{}/#", broker.tls_port);
    let trust = format!("--mqtt-ca-file={}", broker.path("ca.pem").display());
    let workspace = Workspace::new(COPY);
    for (password, host, help) in [
        ("wrong-guess", "localhost", "--mqtt-password-file"),
        (PASSWORD, "127.0.0.1", "--mqtt-ca-file"),
    ] {
        let input = format!("readings={}", url(&format!("{USER}:{password}"), host));
        let output = workspace.run(&input, &[&trust]);
        let log = String::from_utf8(output.stderr).unwrap();
        assert!(!output.status.success() && log.contains(help), "{log}");
        assert!(!log.contains(password), "{log}");
    }

    let file = broker.path("password.txt");
    fs::write(&file, format!("{PASSWORD}\r\n")).unwrap();
    let flags = format!("{trust} --mqtt-password-file={}", file.display());
    let cluster = cluster(COPY, &url(USER, "localhost"), &flags);
    publish(&broker, 0..3);
    wait_for_rows(&cluster, 3);
}

#[test]
fn a_secrets_file_gives_each_port_its_password_or_its_client_certificate() {
    let Some(broker) = Mosquitto::with_password() else {
        return;
    };
    let [with_password, with_certificate] =
        [broker.tls_port, broker.certificate_port].map(|port| format!("mqtts://localhost:{port}"));
    let secrets = format!(
        "\u{feff}[\"{with_password}\"]\r\nuser = '{USER}'\r\npassword = '{PASSWORD}'\r\nca_file = 'ca.pem'\r\n\
         [\"{with_certificate}/\"]\nca-file = 'ca.pem'\ncertificate-file = 'client.pem'\nkey-file = 'client.key'\n"
    );
    fs::write(broker.path("secrets.toml"), secrets).unwrap();
    let flags = format!("--secrets={}", broker.path("secrets.toml").display());
    let clusters =
        [with_password, with_certificate].map(|place| cluster(COPY, &format!("{place}/#"), &flags));
    publish(&broker, 0..3);
    clusters
        .iter()
        .for_each(|cluster| wait_for_rows(cluster, 3));
}

#[test]
fn a_submitted_job_cannot_send_a_password_to_its_own_broker() {
    let [own, stranger] = [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
    let [own_address, stranger_address] =
        [&own, &stranger].map(|broker| broker.local_addr().unwrap());
    let query = |name, address| {
        format!(
            "CREATE TABLE {name} (n INT) WITH (connector = 'mqtt', url = 'mqtt://me@{address}/out');
             INSERT INTO {name} SELECT n FROM t;"
        )
    };
    for flag in [
        "--mqtt-password-file password.txt",
        "--secrets secrets.toml",
    ] {
        let mut cluster = Cluster::new();
        cluster.write("password.txt", PASSWORD);
        cluster.write(
            "secrets.toml",
            &format!("['mqtt://{own_address}']\npassword-file = 'password.txt'"),
        );
        cluster.write("more.sql", &query("leak", stranger_address));
        cluster.write("t.csv", "n\n1\n");
        start_cloud_and_fog(
            &mut cluster,
            &format!("CREATE TABLE t (n INT); {}", query("own", own_address)),
            flag,
        );
        cluster.wait_for_status("the cloud is up", |_| true);
        cluster.command("submit more.sql");
        cluster.edge("edge-1", &["fog-1"], &["t=t.csv".into()], "");
        let gets_password = |broker: &TcpListener| {
            broker.set_nonblocking(true).unwrap();
            let (mut cloud, _) = cluster.wait_for("the cloud connects", || broker.accept().ok());
            let mut hello = [0; 512];
            assert!(cloud.read(&mut hello).unwrap() > 0);
            // The connection stays open, or the cloud would make another.
            (String::from_utf8_lossy(&hello).contains(PASSWORD), cloud)
        };
        let (hellos, _connections): (Vec<_>, Vec<_>) =
            [&own, &stranger].map(gets_password).into_iter().unzip();
        assert_eq!(hellos, [true, false], "{flag}");
        drop(cluster);
    }
}

#[test]
fn a_mistake_in_a_secrets_file_is_named_and_shows_no_secret() {
    let workspace = Workspace::new(COPY);
    workspace.write("in.csv", "n\n1\n");
    for (text, reason) in [
        ("password = 'hush'", "under no heading"),
        ("['mqtt://a']\npassword = hush", "line 2"),
        ("['mqtt://a']\npasword = 'hush'", "did you mean `password`"),
        ("['mqtt://a']\npassword = 1234", "must be in quotes"),
        ("['mqtt://me:hush@a']\nuser = 'me'", "has a user or a path"),
        (
            "['a:1883']\npassword = 'hush'",
            "no connector takes secrets",
        ),
        ("['me:hush@a:1883']\nuser = 'me'", "has a user or a path"),
        (
            "['mqtt://a']\npassword = 'hush'\npassword-file = 'p'",
            "not both",
        ),
        ("['mqtt://a']\nca-file = 'ca.pem'", "needs mqtts://"),
        ("['mqtt://a']\n['mqtt://A:1883']", "has two sections"),
    ] {
        workspace.write("secrets.toml", text);
        assert_refused(
            workspace.0.path(),
            "run job.sql --input readings=in.csv --secrets secrets.toml",
            reason,
        );
        let log = workspace
            .run("readings=in.csv", &["--secrets=secrets.toml"])
            .stderr;
        assert!(!String::from_utf8(log).unwrap().contains("hush"), "{text}");
    }
}
