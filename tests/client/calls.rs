//! Get, publish and remove.

use tinacos::client::{Client, Error, Filter, FilterError, Source};
use tinacos::protocol::limits;
use tinacos::{ConfigType, Key, Md5, Metadata, Publish};

use crate::fixture::*;
use crate::mock::{Mock, PlainStore, Reply};
use crate::support::{self, Http, PATIENCE};

#[test]
fn content_comes_back_byte_for_byte() {
    let server = support::server();
    let client = client(server.address());
    let largest = "x".repeat(limits::CONTENT_BYTES);
    let watcher = Watcher::current(&client, "配置.txt");
    for content in ["\u{feff}a = 1 + 2 % 3 & 4 \r\n😀\u{1}\0 ", &largest] {
        client.publish("配置.txt", content).unwrap();
        let config = get(&client, "配置.txt");
        assert!(config.content() == content);
        assert_eq!((config.md5(), config.source()), (Md5::of(content), Source::Server));
        watcher.expect(content);
    }
    client.remove("配置.txt").unwrap();
    assert!(client.get("配置.txt").unwrap().is_none());
    client.remove("配置.txt").unwrap();
}

#[test]
fn a_plain_id_takes_the_clients_names_and_a_key_keeps_its_own() {
    let server = support::server();
    let client = builder(server.address()).namespace("dev").group("SHOP").build().unwrap();
    let other = Key::new("prod", "BANK", "a").unwrap();
    let watchers = [Watcher::current(&client, "a"), Watcher::current(&client, &other)];
    client.publish("a", "plain").unwrap();
    client.publish(&other, "full").unwrap();
    let plain = Key::new("dev", "SHOP", "a").unwrap();
    assert_eq!(server.get(&plain).unwrap().as_deref(), Some("plain"));
    assert_eq!(server.get(&other).unwrap().as_deref(), Some("full"));
    assert_eq!(watchers[0].expect("plain").key(), &plain);
    assert_eq!(watchers[1].expect("full").key(), &other);
}

#[test]
fn type_metadata_and_author_are_stored() {
    let server = support::server();
    let client = builder(server.address()).author("deploy bot").build().unwrap();
    let metadata = Metadata { desc: Some("a & b".into()), ..Metadata::default() };
    client
        .publish("a", Publish::new("{}").metadata(metadata).config_type(ConfigType::Json))
        .unwrap();
    assert_eq!(get(&client, "a").config_type(), ConfigType::Json);
    let http = Http::new(server.address());
    let version = http.get("/v1/tinacos/config?group=DEFAULT_GROUP", &[("dataId", "a")]).json();
    assert_eq!([&version["desc"], &version["author"]], ["a & b", "deploy bot"]);
}

#[test]
fn compare_and_set_reports_a_conflict() {
    let server = support::server();
    let client = client(server.address());
    client.publish("a", Publish::new("1").if_absent()).unwrap();
    for stale in [Publish::new("2").if_absent(), Publish::new("2").if_md5(Md5::of("0"))] {
        assert!(matches!(client.publish("a", stale), Err(Error::Conflict(_))));
    }
    client.publish("a", Publish::new("3").if_md5(get(&client, "a").md5())).unwrap();
    assert_eq!(get(&client, "a").content(), "3");
}

fn nacos(version: &'static str) -> Mock {
    Mock::start(move |call| match &*call.method {
        "GET" => Reply::new(200, format!(r#"{{"code":200,"data":null,"version":"{version}"}}"#)),
        _ => Reply::new(500, "caused: Cas publish fail, server md5 may have changed.;"),
    })
}

#[test]
fn a_compare_and_set_is_not_sent_to_a_nacos_that_would_ignore_it() {
    let nacos = nacos("1.4.8");
    let outcome = client(nacos.address()).publish("a", Publish::new("1").if_absent());
    assert!(matches!(outcome, Err(Error::Unsupported(_))), "{outcome:?}");
    assert_eq!(nacos.count(|call| call.method == "POST"), 0);
}

/// For a server that has no betas, tags or compare-and-set.
pub fn assert_special_writes_are_refused(client: &Client, id: &str) {
    let any = || Publish::new("not for everyone");
    let writes = [any().tag("t"), any().beta([[10, 0, 0, 1].into()]), any().if_absent()];
    let outcomes = writes.into_iter().map(|publish| client.publish(id, publish));
    for outcome in outcomes.chain([client.remove_tag(id, "t")]) {
        assert!(matches!(outcome, Err(Error::Unsupported(_))), "{outcome:?}");
    }
}

#[test]
fn a_write_for_a_few_is_not_sent_to_a_server_that_would_give_it_to_all() {
    let store = PlainStore::default();
    store.set("present", "1");
    let mock = Mock::start(move |call| store.answer(call));
    for id in ["present", "absent"] {
        assert_special_writes_are_refused(&client(mock.address()), id);
    }
    assert_eq!(mock.calls().iter().map(|call| &call.method).collect::<Vec<_>>(), ["GET", "GET"]);
}

#[test]
fn beta_ips_and_cas_md5_travel_as_nacos_reads_them() {
    let nacos = nacos("2.5.1");
    let ips = ["10.0.0.1", "10.0.0.2"].map(|ip| ip.parse().unwrap());
    let outcome =
        client(nacos.address()).publish("a", Publish::new("1").beta(ips).if_md5(Md5::of("0")));
    assert!(matches!(outcome, Err(Error::Conflict(_))), "{outcome:?}");
    let call = nacos.calls().pop().unwrap();
    assert_eq!((&*call.method, &*call.target), ("POST", "/nacos/v1/cs/configs"));
    assert_eq!(call.header("betaIps"), Some("10.0.0.1,10.0.0.2"));
    assert_eq!(call.header("casMd5"), Some(&*Md5::of("0").to_string()));
}

#[test]
fn tags_and_betas_are_read_and_watched() {
    let server = support::server();
    let (plain, tagged) =
        (client(server.address()), builder(server.address()).tag("灰").build().unwrap());
    plain.publish("a", "base").unwrap();
    let watcher = Watcher::new(&tagged, "a");
    watcher.expect("base");
    plain.publish("a", Publish::new("grey").tag("灰")).unwrap();
    watcher.expect("grey");
    assert_eq!([get(&plain, "a").content(), get(&tagged, "a").content()], ["base", "grey"]);
    plain.remove_tag("a", "灰").unwrap();
    assert!(!watcher.expect("base").is_beta());
    plain.publish("a", Publish::new("beta").beta([server.address().ip()])).unwrap();
    assert!(watcher.expect("beta").is_beta() && get(&plain, "a").is_beta());
}

#[test]
fn bad_input_is_refused_before_anything_is_sent() {
    let client = client(DEAD);
    assert!(matches!(client.get("a/b"), Err(Error::Invalid(_))));
    assert!(matches!(client.watch("", drop), Err(Error::Invalid(_))));
    assert!(matches!(client.publish("a", " \n"), Err(Error::Invalid(_))));
    // An empty tag would remove the whole config.
    assert!(matches!(client.remove_tag("a", ""), Err(Error::Invalid(_))));
    for bad in [builder(""), builder("a:b"), builder(DEAD).group("a b"), builder(DEAD).proxy("::")]
    {
        assert!(bad.build().is_err());
    }
    let error = builder("http://me:secret@127.0.0.1").build().unwrap_err();
    assert!(!error.to_string().contains("secret"), "{error}");
}

#[test]
fn calls_find_the_server_that_works_and_stay_with_it() {
    let (server, broken) = (support::server(), Mock::start(|_| Reply::new(503, "busy")));
    // The order is random, so several clients are needed to meet the bad servers.
    for _ in 0..60 {
        let before = broken.calls().len();
        let client = client(format!("{DEAD},{},{}", broken.address(), server.address()));
        client.publish("a", "1").unwrap();
        assert_eq!(get(&client, "a").content(), "1");
        assert!(broken.calls().len() <= before + 1);
        assert!(
            client.status().up && client.status().server.contains(&server.address().to_string())
        );
    }
    assert!(!broken.calls().is_empty());
}

#[test]
fn an_address_server_supplies_the_list() {
    let server = support::server();
    let list = format!("{DEAD}\r\n{}\r\n", server.address());
    let endpoint = Mock::start(move |_| Reply::new(200, &*list));
    let builder = Client::builder_from_endpoint(endpoint.address()).namespace("dev");
    let client = builder.cache_dir("/dev/null").snapshots(false).timeout(PATIENCE).build().unwrap();
    client.publish("a", "1").unwrap();
    assert_eq!(get(&client, "a").content(), "1");
    let targets: Vec<_> = endpoint.calls().iter().map(|call| call.target.clone()).collect();
    assert_eq!(targets, ["/nacos/serverlist?namespace=dev"]);
}

#[test]
fn the_context_path_comes_from_the_url_or_the_builder() {
    let mock = Mock::start(|call| Reply::config(call.target.split("/v1").next().unwrap()));
    let from_builder = builder(mock.address()).context_path("conf/").build().unwrap();
    assert_eq!(get(&from_builder, "a").content(), "/conf");
    assert_eq!(get(&client(format!("http://{}/x/y", mock.address())), "a").content(), "/x/y");
}

#[test]
fn the_highest_revision_of_a_store_is_sent_back() {
    let mock = Mock::start(|call| Reply::config("x").with("Tinacos-Revision", call.data_id()));
    let client = client(mock.address());
    for revision in ["s:9", "s:10", "s:7", "other:2", "other:2"] {
        get(&client, revision);
    }
    let calls = mock.calls();
    let sent: Vec<_> = calls.iter().map(|call| call.header("Tinacos-Revision")).collect();
    assert_eq!(sent, [None, Some("s:9"), Some("s:10"), Some("s:10"), Some("other:2")]);
}

/// Wraps content in a mark, and names the mark as the data key.
struct Wrap(&'static str);

impl Filter for Wrap {
    fn on_publish(&self, _: &Key, publish: &mut Publish) -> Result<(), FilterError> {
        publish.content = format!("{}{}", self.0, publish.content.to_uppercase());
        publish.metadata.encrypted_data_key.get_or_insert_default().push_str(self.0);
        Ok(())
    }

    fn on_read(&self, _: &Key, text: String, key: Option<&str>) -> Result<String, FilterError> {
        key.filter(|key| key.contains(self.0)).ok_or("no data key")?;
        Ok(text.strip_prefix(self.0).ok_or("wrong order")?.to_lowercase())
    }
}

#[test]
fn filters_apply_to_publishes_gets_events_and_snapshots() {
    let (server, cache) = (server_to_stop(), tempfile::tempdir().unwrap());
    let settings = with_cache(server.address(), cache.path()).filter(Wrap("1")).filter(Wrap("2"));
    let client = settings.clone().build().unwrap();
    let watcher = Watcher::current(&client, "a");
    server.publish(&key("a"), "not encrypted").unwrap();
    assert!(matches!(
        watcher.next(),
        tinacos::client::Event::Failed { error: Error::Filter(_), .. }
    ));
    assert!(matches!(client.get("a"), Err(Error::Filter(_))));

    client.publish("a", "secret").unwrap();
    assert_eq!(server.get(&key("a")).unwrap().as_deref(), Some("21SECRET"));
    watcher.expect("secret");
    assert_eq!(get(&client, "a").md5(), Md5::of("21SECRET"));
    drop((client, server));
    for file in files_under(cache.path()) {
        assert!(!std::fs::read_to_string(file).unwrap().contains("secret"));
    }
    assert_eq!(get(&settings.build().unwrap(), "a").content(), "secret");
}
