//! Patterns in which `*` matches any text and nothing else is special.

/// Whether `pattern` matches the whole of `text`, in linear time.
pub(crate) fn matches(pattern: &str, text: &str) -> bool {
    let Some((head, rest)) = pattern.split_once('*') else { return pattern == text };
    let (middle, tail) = rest.rsplit_once('*').unwrap_or(("", rest));
    let between = text.strip_prefix(head).and_then(|text| text.strip_suffix(tail));
    between.is_some_and(|between| occurs_in(middle, between))
}

/// Whether `pattern` matches some part of `text`.
pub(crate) fn occurs_in(pattern: &str, text: &str) -> bool {
    let mut literals = pattern.split('*').filter(|literal| !literal.is_empty());
    let rest = literals.try_fold(text.as_bytes(), |rest, literal| {
        memchr::memmem::find(rest, literal.as_bytes()).map(|at| &rest[at + literal.len()..])
    });
    rest.is_some()
}

#[cfg(test)]
mod tests {
    use super::matches;

    #[test]
    fn only_the_star_is_special() {
        for (pattern, text) in [("*", ""), ("a*", "a"), ("*.yml", "db.yml"), ("a*b*c", "a-b-b-c")] {
            assert!(matches(pattern, text), "{pattern} {text}");
        }
        for (pattern, text) in [("a.c", "abc"), ("a*a", "a"), ("a", "ab"), ("*b*b*", "abc")] {
            assert!(!matches(pattern, text), "{pattern} {text}");
        }
    }
}
