//! Certificates and keys in the forms that people have them.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::sync::Arc;

use rustls::pki_types::{CertificateDer, pem::PemObject};

use crate::support::Process;

fn openssl(folder: &Path, arguments: &str) {
    let output = Command::new("openssl").args(arguments.split(' ')).current_dir(folder).output();
    let output = output.expect("openssl is installed");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}

/// Writes `NAME.crt` and `NAME.key`, for 127.0.0.1.
fn issue(folder: &Path, name: &str, algorithm: &str) {
    let extensions = "-addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE";
    let files = format!("-keyout {name}.key -out {name}.crt");
    openssl(
        folder,
        &format!("req -x509 -nodes -subj /CN=test {extensions} {files} -newkey {algorithm}"),
    );
}

const EC: &str = "ec -pkeyopt ec_paramgen_curve:P-256";

fn use_files(command: &mut Command, folder: &Path, certificate: &str, key: &str) {
    command.arg("--tls-cert").arg(folder.join(certificate)).arg("--tls-key").arg(folder.join(key));
}

/// Makes `command` serve TLS, and returns the settings of a client that trusts it.
#[allow(deprecated, reason = "the builder takes the one provider that is built in")]
pub fn secure(command: &mut Command, folder: &Path) -> Arc<rustls::ClientConfig> {
    issue(folder, "ec", EC);
    use_files(command, folder, "ec.crt", "ec.key");
    let mut roots = rustls::RootCertStore::empty();
    roots.add(CertificateDer::from_pem_file(folder.join("ec.crt")).unwrap()).unwrap();
    Arc::new(rustls::ClientConfig::builder().with_root_certificates(roots).with_no_client_auth())
}

#[test]
#[ignore = "needs openssl"]
fn usable_files_are_taken_and_others_refused_with_the_cause() {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    issue(folder, "ec", EC);
    issue(folder, "rsa", "rsa:2048");
    issue(folder, "weak", "rsa:1024");
    openssl(folder, "rsa -in rsa.key -traditional -out pkcs1.key");
    openssl(folder, "ec -in ec.key -out sec1.key");
    for curve in ["prime256v1", "secp384r1", "secp521r1"] {
        openssl(folder, &format!("ecparam -genkey -name {curve} -out {curve}.key"));
        openssl(folder, &format!("req -x509 -subj /CN=test -key {curve}.key -out {curve}.crt"));
    }
    openssl(folder, "pkcs8 -topk8 -in ec.key -passout pass:secret -out encrypted.key");
    openssl(folder, "x509 -in ec.crt -outform der -out der.crt");
    let read = |name: &str| fs::read_to_string(folder.join(name)).unwrap();
    let write = |name: &str, text: String| fs::write(folder.join(name), text).unwrap();
    write("both.pem", read("ec.crt") + &read("ec.key"));
    write("windows.crt", format!("\u{feff}{}", read("ec.crt").replace('\n', "\r\n")));
    write("windows.key", format!("\u{feff}{}", read("ec.key").replace('\n', "\r\n")));
    write("cut.key", read("ec.key")[..100].into());
    write("empty", String::new());

    let command = |certificate, key| {
        let mut command = Process::command(&folder.join("data"), &[]);
        use_files(&mut command, folder, certificate, key);
        command
    };
    for (certificate, key) in [
        ("rsa.crt", "rsa.key"),
        ("rsa.crt", "pkcs1.key"),
        ("ec.crt", "sec1.key"),
        ("prime256v1.crt", "prime256v1.key"),
        ("secp384r1.crt", "secp384r1.key"),
        ("both.pem", "both.pem"),
        ("windows.crt", "windows.key"),
    ] {
        assert!(Process::start(&mut command(certificate, key)).log().contains("https://"));
    }
    for (certificate, key, cause) in [
        ("ec.crt", "rsa.key", "key is not the certificate's"),
        ("ec.crt", "prime256v1.key", "key is not the certificate's"),
        ("secp521r1.crt", "secp521r1.key", "P-256 or P-384"),
        ("ec.crt", "encrypted.key", "not an unencrypted PEM key"),
        ("ec.crt", "cut.key", "not an unencrypted PEM key"),
        ("ec.crt", "empty", "not an unencrypted PEM key"),
        ("ec.key", "ec.crt", "not a PEM certificate"),
        ("der.crt", "ec.key", "not a PEM certificate"),
        ("weak.crt", "weak.key", "cannot be used"),
    ] {
        let message = crate::disks::refusal(&mut command(certificate, key));
        assert!(message.contains(cause), "{certificate} and {key}: {message}");
    }
}

#[test]
#[ignore = "needs openssl"]
fn a_client_without_tls_is_turned_away() {
    use crate::target::{Target, Transport};

    let target = Target::start(Transport::Tls);
    let plain = target.process.http().send("GET", "/v1/cs/health", b"");
    assert_ne!(plain.try_answer().unwrap_err().kind(), std::io::ErrorKind::WouldBlock);
    target.serves_others();
}
