//! Checks what a watcher saw against the watch promise.

/// A value; `None` is a deletion, or the absence that every key starts with.
pub type Value = Option<String>;

#[derive(Debug, PartialEq)]
pub enum Breach {
    NeverPublished(Value),
    WentBack(Value),
    Repeated(Value),
    Behind(Value),
}

/// `written` is every value of one key in order. Watchers may skip values, but not the last.
pub fn check(written: &[Value], seen: &[Value]) -> Result<(), Breach> {
    let (mut ahead, mut last) = (written.iter(), &None);
    for value in seen {
        if value == last {
            return Err(Breach::Repeated(value.clone()));
        }
        if !written.contains(value) {
            return Err(Breach::NeverPublished(value.clone()));
        }
        if !ahead.any(|later| later == value) {
            return Err(Breach::WentBack(value.clone()));
        }
        last = value;
    }
    if last == written.last().unwrap_or(&None) { Ok(()) } else { Err(Breach::Behind(last.clone())) }
}

#[test]
fn the_checker_rejects_bad_histories() {
    let value = |letter: char| (letter != '-').then(|| letter.to_string());
    let verdict = |written: &str, seen: &str| {
        let [written, seen] = [written, seen].map(|all| all.chars().map(value).collect::<Vec<_>>());
        check(&written, &seen)
    };
    for seen in ["ab-c", "c", "a-c", "bc"] {
        assert_eq!(verdict("ab-c", seen), Ok(()));
    }
    assert_eq!(verdict("abc", "axc"), Err(Breach::NeverPublished(value('x'))));
    assert_eq!(verdict("abc", "a-c"), Err(Breach::NeverPublished(None)));
    assert_eq!(verdict("abc", "bac"), Err(Breach::WentBack(value('a'))));
    assert_eq!(verdict("a-bc", "b-c"), Err(Breach::WentBack(None)));
    assert_eq!(verdict("abc", "aac"), Err(Breach::Repeated(value('a'))));
    assert_eq!(verdict("abc", "ab"), Err(Breach::Behind(value('b'))));
    assert_eq!(verdict("a-", "a"), Err(Breach::Behind(value('a'))));
    assert_eq!(verdict("a", ""), Err(Breach::Behind(None)));
}
