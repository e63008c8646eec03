//! `import --from`, and commands that are pointed at other servers.

use std::sync::Arc;

use serde_json::{Value, json};
use tinacos::protocol::Params;
use tinacos::{Key, Metadata, Publish};

use crate::archive::full_metadata;
use crate::fixture::{Cli, Ran, column};
use crate::support::{ADMIN_PASSWORD, Http};

#[test]
fn every_namespace_is_copied_with_the_sources_own_login() {
    let (source, target) = (Cli::guarded(), Cli::new());
    source.ok("namespace create dev --name 开发 --desc sandbox");
    source.ok("namespace create empty --name Empty");
    let server = source.server.as_ref().unwrap();
    for number in 0..101 {
        server.publish(&Key::named(&format!("n{number}")).unwrap(), "1").unwrap();
    }
    let publish = Publish::new("\u{feff}x\r\n").metadata(full_metadata());
    server.publish(&Key::new("dev", "G", "full").unwrap(), publish).unwrap();

    let from = format!("import --from {}", source.http.address);
    target.run(&from).says(2, &["source", "--from-user"]);
    target.write("password", ADMIN_PASSWORD);
    let from = format!("{from} --from-user admin --from-password-file password");
    target.ok(&format!("{from} --dry-run"));
    assert_eq!(target.json("status")["revision"], 0);
    target.ok(&from);
    assert_eq!(target.json("namespace list"), source.json("namespace list"));
    assert_eq!(target.ok("get full -n dev -g G"), "\u{feff}x\r\n");
    let version = target.json("history full -n dev -g G")[0].take();
    assert_eq!(serde_json::from_value::<Metadata>(version).unwrap(), full_metadata());
    assert_eq!(target.json(&from)[0]["unchanged"].as_array().unwrap().len(), 101);
}

#[test]
fn a_conflict_in_the_last_namespace_leaves_the_first_unwritten() {
    let (source, mut target) = (Cli::new(), Cli::guarded());
    source.ok("publish a --content 1");
    source.ok("publish a --content 1 --namespace z");
    target.ok("publish a --content 2 --namespace z");
    let from = format!("import --from {}", source.http.address);
    target.run(&from).says(2, &["nothing was imported", "z/DEFAULT_GROUP/a"]);
    target.run("get a").says(1, &[]);
    target.ok(&format!("{from} --namespace z --policy overwrite"));
    assert_eq!(target.ok("get a --namespace z"), "1");
    target.run("get a").says(1, &[]);
    target.server = None;
    assert!(!target.run(&from).says(2, &["cannot reach"]).stderr.contains("source"));
}

/// Answers as Nacos 1.4 does, with one config in a namespace that it lists and one in none.
struct Nacos(Arc<tiny_http::Server>);

impl Nacos {
    fn start() -> Self {
        let server = Arc::new(tiny_http::Server::http("127.0.0.1:0").unwrap());
        let requests = server.clone();
        std::thread::spawn(move || {
            for request in requests.incoming_requests() {
                // The target's token must never come here.
                let has_token = request.headers().iter().any(|h| h.field.equiv("Authorization"));
                let (status, body) = match Self::answer(request.url()) {
                    Some(body) if !has_token => (200, body),
                    _ => (404, json!({"status": 404, "message": "No message available"})),
                };
                let response = tiny_http::Response::from_string(body.to_string());
                let _ = request.respond(response.with_status_code(status));
            }
        });
        Self(server)
    }

    fn answer(url: &str) -> Option<Value> {
        let (path, query) = url.split_once('?').unwrap_or((url, ""));
        let mut params = Params::default();
        params.extend_from_form(query.as_bytes()).unwrap();
        let item = |tenant: &str| {
            json!({"id": "7", "dataId": "app", "group": "G", "content": format!("in: {tenant}"),
                "md5": null, "tenant": tenant, "appName": "", "type": null})
        };
        let mut dev = json!({"namespace": "dev", "namespaceShowName": "Dev", "configCount": 1});
        Some(match (path, params.get("search").or(params.get("show"))) {
            ("/nacos/v1/console/namespaces", None) => {
                let public = json!({"namespace": "", "namespaceShowName": "public"});
                json!({"code": 200, "message": null, "data": [public, dev]})
            }
            ("/nacos/v1/console/namespaces", Some("all")) => {
                dev["namespaceDesc"] = "sandbox".into();
                dev
            }
            ("/nacos/v1/cs/configs", Some("all")) => {
                let mut all = item(params.get("tenant")?);
                (all["type"], all["desc"], all["use"]) = ("yaml".into(), "why".into(), Value::Null);
                all
            }
            ("/nacos/v1/cs/configs", Some(search)) => {
                let wanted = |tenant: &&str| match params.get("tenant") {
                    Some("*") => search == "blur",
                    named => named == Some(tenant),
                };
                let items: Vec<_> =
                    ["dev", "unlisted"].into_iter().filter(wanted).map(item).collect();
                json!({"totalCount": items.len(), "pageNumber": 1, "pagesAvailable": 1, "pageItems": items})
            }
            _ => return None,
        })
    }
}

impl Drop for Nacos {
    fn drop(&mut self) {
        self.0.unblock();
    }
}

#[test]
fn nacos_is_copied_with_descriptions_types_and_unlisted_namespaces() {
    let (nacos, cli) = (Nacos::start(), Cli::guarded());
    cli.ok(&format!("import --from http://{}", nacos.0.server_addr()));
    let namespaces = cli.json("namespace list");
    assert_eq!(column(&namespaces, "namespaceShowName"), ["public", "Dev", "unlisted"]);
    assert_eq!(namespaces[1]["namespaceDesc"], "sandbox");
    assert_eq!(cli.ok("get app -n unlisted -g G"), "in: unlisted");
    let listed = &cli.json("list -n dev")[0];
    assert_eq!([&listed["type"], &listed["desc"]], ["yaml", "why"]);
}

fn assert_own_commands_say_so(cli: &Cli, server: &str) {
    cli.write("in/G/a", "1");
    let own = ["list", "history a", "rollback a 1", "edit a", "status", "user list", "import in"];
    for line in own {
        Ran::of(cli.command(line).env("TINACOS_SERVER", server), b"").says(2, &["needs a tinacos"]);
    }
}

#[test]
fn commands_that_need_tinacos_say_so_elsewhere() {
    let nacos = Nacos::start();
    assert_own_commands_say_so(&Cli::new(), &nacos.0.server_addr().to_string());
}

#[test]
#[ignore = "needs an r-nacos without access control, at TINACOS_TEST_RNACOS"]
fn rnacos_is_copied() {
    let address = std::env::var("TINACOS_TEST_RNACOS").expect("TINACOS_TEST_RNACOS is HOST:PORT");
    let (rnacos, cli) = (Http::new(address.parse().unwrap()), Cli::new());
    let namespace = format!("copy-{:x}", fastrand::u32(..));
    let on_rnacos = |line: &str| cli.run(&format!("{line} -s {address} -n {namespace}"));
    on_rnacos(&format!("namespace create {namespace} --name 生产")).ok();
    on_rnacos("publish untold --type json --desc why --content {\"a\":\"+%&🙂\"}").ok();
    for number in 0..120 {
        let id = format!("n{number}.yml");
        let params =
            [("tenant", &*namespace), ("group", "G"), ("dataId", &id), ("content", "a: 1\r\n")];
        rnacos.post("/v1/cs/configs", &params).text();
    }

    cli.ok(&format!("import --from {address}"));
    assert!(column(&cli.json("namespace list"), "namespaceShowName").contains(&"生产".into()));
    assert_eq!(cli.ok(&format!("get untold -n {namespace}")), "{\"a\":\"+%&🙂\"}");
    assert_eq!(cli.ok(&format!("get n119.yml -g G -n {namespace}")), "a: 1\r\n");
    let listed = cli.json(&format!("list -n {namespace}"));
    assert_eq!(listed.as_array().unwrap().len(), 121);
    assert_eq!(
        [&listed[0]["type"], &listed[0]["desc"], &listed[1]["type"]],
        ["json", "why", "yaml"]
    );

    assert_own_commands_say_so(&cli, &address);
    on_rnacos("export out.zip").says(2, &["needs a tinacos"]);
    on_rnacos("remove untold").ok();
    on_rnacos("remove untold").says(1, &[]);
}
