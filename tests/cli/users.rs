//! Logging in, and `user ...`.

use crate::fixture::{Cli, Ran, column};
use crate::support::ADMIN_PASSWORD;

fn as_user(cli: &Cli, user: &str, password: &str, line: &str) -> Ran {
    Ran::of(cli.command(line).env("TINACOS_USER", user).env("TINACOS_PASSWORD", password), b"")
}

#[test]
fn one_command_makes_a_read_only_account_for_a_device() {
    let cli = Cli::guarded();
    cli.ok("publish lock --group DOORS --content 1");
    cli.ok("publish vault --group BANK --content 2");
    let password = cli.ok("user add door-7 DOORS/*");
    let device = |line| as_user(&cli, "door-7", password.trim_end(), line);
    assert_eq!(device("get lock --group DOORS").ok(), "1");
    device("publish lock --group DOORS --content 3").says(2, &["refused", "user grant"]);
    device("remove lock --group DOORS").says(2, &["refused"]);
    device("get vault --group BANK").says(2, &["refused"]);
    device("watch vault --group BANK").says(2, &["refused"]);
    device("user add spy --admin").says(2, &["refused"]);

    cli.ok("user grant door-7 vault --group BANK --write");
    assert!(cli.ok("user list").contains("read and write public/BANK/vault"));
    device("publish vault --group BANK --content 3").ok();
    cli.ok("user revoke door-7 public/BANK/vault");
    device("get vault --group BANK").says(2, &["refused"]);
    cli.run("user revoke door-7 BANK/vault").says(1, &["no permission"]);
    cli.run("user grant door-7 a/b/c/d").says(2, &["NAMESPACE/GROUP/ID"]);

    cli.ok("user remove door-7");
    device("get lock --group DOORS").says(2, &["cannot log in"]);
    cli.run("user remove door-7").says(1, &["door-7"]);
    assert_eq!(column(&cli.json("user list"), "username"), ["admin"]);
}

#[test]
fn a_bare_account_reads_its_namespace_alone() {
    let cli = Cli::guarded();
    cli.ok("publish a --namespace site --content 1");
    cli.ok("publish a --content 2");
    let account = cli.json("user add box --namespace site");
    let device = |line| as_user(&cli, "box", account["password"].as_str().unwrap(), line);
    assert_eq!(device("get a --namespace site").ok(), "1");
    device("get a").says(2, &["refused"]);
    device("publish a --namespace site --content 3").says(2, &["refused"]);
}

#[test]
fn passwords_come_from_a_variable_or_a_file_and_are_never_shown() {
    let mut cli = Cli::guarded();
    cli.write("first", "\u{feff}first secret\r\n");
    assert!(!cli.ok("user add ops --admin --new-password-file first").contains("secret"));
    cli.ok("status --user ops --password-file first");

    cli.write("second", "second secret");
    as_user(&cli, "ops", "first secret", "user password ops --new-password-file second").ok();
    let refused = as_user(&cli, "ops", "first secret", "status").says(2, &["cannot log in as ops"]);
    assert!(!refused.stderr.contains("secret"));
    as_user(&cli, "ops", "second secret", "status").ok();
    let generated = cli.ok("user password ops --generate");
    as_user(&cli, "ops", generated.trim_end(), "status").ok();
    cli.run("user password ops").says(2, &["--generate"]);
    assert!(!cli.ok("--help").contains(ADMIN_PASSWORD));

    cli.env.clear();
    cli.run("list").says(2, &["--user"]);
    cli.run("list --user ops").says(2, &["TINACOS_PASSWORD", "--password-file"]);
}

#[test]
fn a_grant_never_reaches_another_user() {
    let cli = Cli::guarded();
    cli.ok("user add ops");
    cli.ok("user add intern");
    let admin = cli.http.login("admin", ADMIN_PASSWORD);
    admin.post("/v1/auth/roles", &[("role", "ops"), ("username", "intern")]).text();
    cli.run("user grant ops * --write").says(2, &["intern"]);
    assert!(!cli.ok("user list").contains("write"));
}

#[cfg(feature = "tls")]
#[test]
#[ignore = "needs openssl"]
fn a_custom_ca_is_trusted_only_when_named() {
    let cli = Cli::new();
    let request = "req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out cert.pem -subj /CN=test \
                   -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE";
    let mut openssl = std::process::Command::new("openssl");
    let made = openssl.args(request.split(' ')).current_dir(cli.path("")).output().unwrap();
    assert!(made.status.success(), "{made:?}");
    let pem = |name| std::fs::read(cli.path(name)).unwrap();
    let server = crate::support::builder().tls(pem("cert.pem"), pem("key.pem")).start().unwrap();
    let url = format!("https://{}", server.address());
    cli.run(&format!("publish a --content 1 --server {url}"))
        .says(2, &["certificate", "--ca-cert"]);
    cli.ok(&format!("publish a --content 1 --server {url} --ca-cert cert.pem"));
    cli.ok(&format!("import --from {url} --from-ca-cert cert.pem"));
    assert_eq!(cli.ok("get a"), "1");
}
