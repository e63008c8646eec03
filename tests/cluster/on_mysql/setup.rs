//! Starting nodes, and moving a single server into a cluster.

use std::process::Command;

use super::cluster::{Node, admin, start_nodes, wait_for_members};
use super::database::{self, Database, PASSWORD, lasting_address};
use super::relay::Link;
use crate::store::history;
use crate::support::{ADMIN_PASSWORD, Process, program};

/// What a command that must fail prints.
#[track_caller]
fn refusal(command: &mut Command) -> String {
    let output = command.env("RUST_LOG", "trace").output().unwrap();
    assert!(!output.status.success());
    String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
}

#[test]
#[ignore = "needs mariadbd"]
fn nodes_that_start_together_make_one_store_and_one_admin() {
    let database = Database::start();
    for _ in 0..3 {
        let nodes = start_nodes(&database, |command| {
            command.arg("--auth=on").env_remove("TINACOS_ADMIN_PASSWORD");
        });
        let read = |node: &Node| std::fs::read_to_string(node.folder.path().join("admin-password"));
        let passwords: Vec<_> = nodes.iter().flat_map(read).collect();
        assert_eq!(passwords.len(), 1);
        let mut root = nodes[0].login("admin", passwords[0].trim());
        for node in &nodes {
            root.address = node.address;
            wait_for_members(&root, 3);
        }
        drop(nodes);
        database.execute("DROP TABLE meta, configs, versions, records, nodes");
    }
}

#[test]
#[ignore = "needs mariadbd"]
fn the_password_is_never_shown() {
    let database = Database::start();
    let node = Node::start(database.address, |command| {
        command.env("RUST_LOG", "trace");
    });
    node.publish("x", "1");
    node.relay.set(Link::Broken);
    node.wait_until_cut_off();
    let mut shown = node.process.log() + &node.status().to_string();

    let (address, folder) = (database.address, tempfile::tempdir().unwrap());
    for (url, cause) in [
        (format!("mysql://node:s3cret@{address}/tinacos"), "Access denied"),
        (format!("mysql://node:{PASSWORD}@{address}/other"), "other"),
        (format!("mysql://node:{PASSWORD}@{address}"), "must look like"),
        (format!("mysql://node:s3cret/word@{address}/tinacos"), "percent-encoded"),
        (format!("mysql://127.0.0.1:1/s3cret@{address}/tinacos"), "percent-encoded"),
        (format!("postgres://node:s3cret@{address}/tinacos"), "must look like"),
        (format!("{}?ssl-mode=REQUIRED", database.url()), "TLS"),
        (database::url(lasting_address()), "refused"),
    ] {
        let printed = refusal(&mut Process::command(folder.path(), &["--database", &url]));
        assert!(printed.contains(cause), "{url}: {printed}");
        shown += &printed;
    }
    let help = program().args(["serve", "--help"]).env("TINACOS_DATABASE", database.url()).output();
    shown += &String::from_utf8(help.unwrap().stdout).unwrap();
    assert!(!shown.contains("s3cret"), "{shown}");
}

#[test]
#[ignore = "needs mariadbd"]
fn settings_that_cannot_work_are_refused_at_the_start() {
    let (database, folder) = (Database::start(), tempfile::tempdir().unwrap());
    let url = database.url().replace("127.0.0.1", "localhost");
    let serve =
        |flag: &str| refusal(&mut Process::command(folder.path(), &["--database", &url, flag]));
    for address in ["127.0.0.1:port", "127.0.0.1", "[::1]", "127.0.0.1:0", "0.0.0.0:1", "[::]:1"] {
        assert!(serve(&format!("--advertise={address}")).contains("cannot advertise"));
    }
    database.execute("SET GLOBAL max_allowed_packet = 4194304");
    assert!(serve("--validate").contains("max_allowed_packet"));
}

#[test]
#[ignore = "needs mariadbd"]
fn migrate_moves_configs_history_and_users() {
    let (database, folder) = (Database::start(), tempfile::tempdir().unwrap());
    let mut command = Process::command(folder.path(), &["--auth=on"]);
    let mut single = Process::start(command.env("TINACOS_ADMIN_PASSWORD", ADMIN_PASSWORD));
    let mut root = admin(&single.http());
    let large = "😀\0".repeat(1 << 20);
    [("x", "1"), ("x", "2"), ("X", &large)]
        .iter()
        .for_each(|(id, content)| root.publish(id, content));
    root.post("/v1/auth/users", &[("username", "ann"), ("password", "first password")]).text();
    let versions = history(&root, "x");

    let mut migrate = program();
    migrate.args(["migrate", "--database", &database.url(), "--data"]).arg(folder.path());
    assert!(refusal(&mut migrate).contains("stop it first"));
    single.stop();
    database::succeed(&mut migrate);
    assert!(refusal(&mut migrate).contains("in use already"));

    let node = Node::start(database.address, |command| {
        command.arg("--auth=on");
    });
    // Even the token is still good.
    root.address = node.address;
    assert_eq!(history(&root, "x"), versions);
    assert!(root.config("X").text() == large);
    node.login("ann", "first password");
    root.publish("x", "3");
    assert_eq!(history(&root, "x")[1..], versions);
}

#[test]
#[ignore = "needs mariadbd"]
fn migrate_refuses_a_mirror_and_leaves_the_database_usable() {
    let (database, folder) = (Database::start(), tempfile::tempdir().unwrap());
    let central = crate::support::server();
    Process::serve(folder.path(), &["--upstream", &central.address().to_string()]).stop();
    let mut migrate = program();
    migrate.args(["migrate", "--database", &database.url(), "--data"]).arg(folder.path());
    assert!(refusal(&mut migrate).contains("mirror"));
    Node::start(database.address, |_| ()).publish("x", "1");
}

#[cfg(feature = "tls")]
#[test]
#[ignore = "needs mariadbd and openssl"]
fn nodes_call_each_other_over_tls() {
    use tinacos::client::Client;

    use crate::support::wait_until;

    let (database, folder) = (Database::start(), tempfile::tempdir().unwrap());
    let certify = |name: &str, options: &str| {
        let arguments = format!(
            "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN={name} \
             -keyout {name}.key -out {name}.pem {options}"
        );
        database::succeed(
            Command::new("openssl").args(arguments.split_whitespace()).current_dir(&folder),
        );
        std::fs::read(folder.path().join(format!("{name}.pem"))).unwrap()
    };
    let authority = certify("ca", "");
    let [a, b] = ["a", "b"].map(|name| {
        let options = "-CA ca.pem -CAkey ca.key -addext subjectAltName=IP:127.0.0.1 \
                       -addext basicConstraints=CA:FALSE";
        let chain = [certify(name, options), authority.clone()].concat();
        std::fs::write(folder.path().join("chain.pem"), chain).unwrap();
        let node = Node::start(database.address, |command| {
            let key = format!("--tls-key={name}.key");
            command.current_dir(&folder).args(["--auth=on", "--tls-cert=chain.pem", &key]);
        });
        let client = Client::builder(format!("https://{}", node.address)).snapshots(false);
        let client = client.ca_certificate(authority.clone()).credentials("admin", ADMIN_PASSWORD);
        (client.timeout(crate::support::PATIENCE).build().unwrap(), node)
    });
    let (events, _subscription) = b.0.watch_channel("x").unwrap();
    a.0.publish("x", "1").unwrap();
    events.recv_timeout(crate::support::PATIENCE).unwrap();
    let operator = tinacos::admin::Admin::new(a.0.clone());
    wait_until("one node learns the other's listener", || {
        operator.listeners(&crate::store::key("x")).unwrap().len() == 1
    });
}
