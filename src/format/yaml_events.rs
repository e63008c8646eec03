//! yaml-rust2's events, within a bound on the memory that its scanner takes.

use std::borrow::Cow;
use std::cell::Cell;
use std::rc::Rc;
use std::str::Chars;

use yaml_rust2::parser::{Event, Parser};
use yaml_rust2::scanner::{Marker, ScanError, Scanner, Token, TokenType};

use super::tree::DEPTH_LIMIT;

/// The scanner queues every token of a `[...]` or `{...}` that might turn out to be a key, at
/// about 100 bytes each. This bounds the punctuation that it may take between two events.
const LOOKAHEAD_MARKS: usize = 1_000_000;

pub(crate) struct Events<'a> {
    parser: Parser<Characters<'a>>,
    lookahead: Rc<Cell<usize>>,
    /// Where the last event was.
    last: Option<Marker>,
}

impl<'a> Events<'a> {
    pub fn new(text: &'a str) -> Self {
        let lookahead = Rc::default();
        Self { parser: Parser::new(Characters::new(text, &lookahead)), lookahead, last: None }
    }

    pub fn next_event(&mut self) -> Result<(Event, Marker), ScanError> {
        let next = self.parser.next_token();
        if let (true, Some(last)) = (self.lookahead.replace(0) > LOOKAHEAD_MARKS, self.last) {
            let limit = format!("one value has more than {LOOKAHEAD_MARKS} punctuation marks");
            return Err(ScanError::new(last, &limit));
        }
        next.inspect(|(_, at)| self.last = Some(*at))
    }
}

/// Ends early once `lookahead`, which its owner resets, has counted too much punctuation.
struct Characters<'a> {
    rest: Chars<'a>,
    lookahead: Rc<Cell<usize>>,
}

impl<'a> Characters<'a> {
    fn new(text: &'a str, lookahead: &Rc<Cell<usize>>) -> Self {
        Self { rest: text.chars(), lookahead: lookahead.clone() }
    }
}

impl Iterator for Characters<'_> {
    type Item = char;

    fn next(&mut self) -> Option<char> {
        let c = self.rest.next()?;
        let is_mark = matches!(c, ',' | '[' | '{' | ':' | '?' | '&' | '*' | '!' | '#' | '"' | '\'');
        self.lookahead.set(self.lookahead.get() + usize::from(is_mark));
        (self.lookahead.get() <= LOOKAHEAD_MARKS).then_some(c)
    }
}

/// YAML allows `key:<tab>value`, which the scanner refuses. This makes those tabs spaces, and
/// leaves the ones inside quoted and block text.
pub(super) fn with_spaces_after_keys(text: &str) -> Cow<'_, str> {
    if !text.contains(":\t") {
        return text.into();
    }
    let (spaced, lookahead, mut depth) = (text.replace(":\t", ": "), Rc::default(), 0);
    let mut separators = Scanner::new(Characters::new(&spaced, &lookahead))
        .take_while(|Token(_, kind)| {
            match kind {
                TokenType::BlockMappingStart | TokenType::BlockSequenceStart => depth += 1,
                TokenType::BlockEnd => depth -= 1,
                _ => {}
            }
            depth <= DEPTH_LIMIT && lookahead.replace(0) <= LOOKAHEAD_MARKS
        })
        .filter(|Token(_, kind)| matches!(kind, TokenType::Value | TokenType::StreamEnd))
        .map(|Token(at, _)| (at.line(), at.col()))
        .peekable();
    let (mut line, mut column, mut previous) = (1, 0, ' ');
    let mend = |c| {
        let is_separator = (previous, c) == (':', '\t') && {
            let colon = (line, column - 1);
            while separators.next_if(|&at| at < colon).is_some() {}
            // Past a fault there are no tokens, and a tab must not be blamed in its place.
            separators.peek().is_none_or(|&at| at == colon)
        };
        (line, column) = match (previous, c) {
            ('\r', '\n') => (line, 0),
            (_, '\r' | '\n') => (line + 1, 0),
            _ => (line, column + 1),
        };
        previous = c;
        if is_separator { ' ' } else { c }
    };
    text.chars().map(mend).collect()
}
