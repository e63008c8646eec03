//! Against a server that is not ours. `TINACOS_TEST_RNACOS` is its address. If it has access
//! control on, `TINACOS_TEST_RNACOS_LOGIN` is `user:password`.

use std::env;

use tinacos::client::{Event, Source};

use crate::calls::assert_special_writes_are_refused;
use crate::fixture::*;
use crate::support::PATIENCE;

#[test]
#[ignore = "needs r-nacos at the address in TINACOS_TEST_RNACOS"]
fn everything_works_against_rnacos() {
    let (server, cache) = (env::var("TINACOS_TEST_RNACOS").unwrap(), tempfile::tempdir().unwrap());
    for namespace in ["", "dev"] {
        let group = format!("test-{}", fastrand::u32(..));
        let mut settings = with_cache(&server, cache.path()).namespace(namespace).group(group);
        if let Ok(login) = env::var("TINACOS_TEST_RNACOS_LOGIN") {
            let (user, password) = login.split_once(':').unwrap();
            settings = settings.credentials(user, password);
        }
        let client = settings.clone().build().unwrap();
        assert!(client.get("a.yml").unwrap().is_none());
        let watcher = Watcher::current(&client, "a.yml");
        for content in ["a: 1", "a: 1 + 2 % 3 & 😀 \r\n"] {
            client.publish("a.yml", content).unwrap();
            watcher.expect(content);
            assert_eq!(get(&client, "a.yml").content(), content);
        }

        assert_special_writes_are_refused(&client, "a.yml");

        let ids = || (0..100).map(|n| format!("k{n}"));
        ids().for_each(|id| client.publish(&id, &*id).unwrap());
        let many: Vec<_> = ids().map(|id| (Watcher::new(&client, &id), id)).collect();
        many.iter().for_each(|(watcher, id)| drop(watcher.expect(id)));
        drop(client);

        let client = settings.build().unwrap();
        let watcher = Watcher::new(&client, "k0");
        assert_eq!(watcher.expect("k0").source(), Source::Snapshot);
        assert!(watcher.subscription.wait_until_current(PATIENCE));
        ids().chain(["a.yml".into()]).for_each(|id| client.remove(id).unwrap());
        assert!(matches!(watcher.next(), Event::Deleted { .. }));
    }
}
