use crate::fixture::*;

#[test]
#[cfg(not(feature = "tls"))]
fn https_without_the_feature_says_how_to_get_it() {
    for settings in [builder("https://127.0.0.1:1"), builder(DEAD).ca_certificate("pem")] {
        assert!(settings.build().unwrap_err().to_string().contains("--features tls"));
    }
}

#[test]
#[cfg(feature = "tls")]
#[ignore = "needs openssl"]
fn https_works_with_the_right_ca_and_name_and_no_other() {
    use crate::support::{self, ADMIN_PASSWORD};

    let folder = tempfile::tempdir().unwrap();
    let issue = |name: &str, options: &str| {
        let arguments = format!(
            "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN={name} \
             -keyout {name}.key -out {name}.pem {options}"
        );
        let mut openssl = std::process::Command::new("openssl");
        let output = openssl.args(arguments.split_whitespace()).current_dir(&folder).output();
        assert!(output.unwrap().status.success());
        ["pem", "key"]
            .map(|kind| std::fs::read(folder.path().join(format!("{name}.{kind}"))).unwrap())
    };
    let ([ca, _], [other_ca, _]) = (issue("ca", ""), issue("other", ""));
    let [certificate, private_key] = issue(
        "server",
        "-CA ca.pem -CAkey ca.key -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE",
    );
    let server = support::builder().tls(certificate, private_key).auth(true).start().unwrap();
    let at = |host: &str| {
        builder(format!("https://{host}:{}", server.address().port()))
            .credentials("admin", ADMIN_PASSWORD)
    };

    let as_saved_on_windows =
        format!("\u{feff}{}", str::from_utf8(&ca).unwrap().replace('\n', "\r\n"));
    let client = at("127.0.0.1").ca_certificate(as_saved_on_windows).build().unwrap();
    let first = Watcher::current(&client, "first");
    client.publish("first", "1").unwrap();
    first.expect("1");
    first.expect_nothing();
    client.publish("second", "2").unwrap();
    Watcher::new(&client, "second").expect("2");

    for wrong in [
        at("127.0.0.1"),
        at("127.0.0.1").ca_certificate(other_ca),
        at("localhost").ca_certificate(ca),
    ] {
        let error = wrong.build().unwrap().get("first").unwrap_err();
        assert!(error.to_string().contains("certificate"), "{error}");
    }
    assert!(at("127.0.0.1").ca_certificate("not PEM").build().is_err());
}
