//! Checks JSON's grammar and depth in one pass, building nothing.
//!
//! serde_json can skip a value too, but at any depth, and several times more slowly. Each function here takes the
//! position at which something starts, and returns the position after it.

use std::{borrow::Cow, ops::Range};

use super::{Escapes, Raw, skim, string, watched::Watched};

/// The outermost object is the first level.
const MAX_DEPTH: usize = 128;

#[derive(Clone, Copy)]
pub enum Fault {
    /// The byte at this position cannot stand there, or the text ends there too soon.
    Syntax(usize),
    TooDeep,
    /// The caller's callback rejected a member or an item.
    Refused,
}

pub(crate) type Scanned = Result<usize, Fault>;

pub(crate) struct Scanner<'a> {
    text: &'a str,
    /// Whether the text has been checked before, so that what is skipped need only be skimmed.
    is_checked: bool,
    depth: usize,
    watched: Watched,
    /// How many objects have been read into lists so far, which is capped.
    pub(crate) kept: usize,
}

/// A member's name.
pub(crate) struct Name {
    /// Without the quotes.
    pub(super) place: Range<usize>,
    pub(super) has_escapes: bool,
}

impl<'a> Scanner<'a> {
    /// Checks that `text` is one value, which `read` scans. Returns the watched names in what was skipped.
    #[inline(always)]
    pub(crate) fn run(
        text: &'a str,
        read: impl FnOnce(&mut Self, usize) -> Scanned,
    ) -> Result<Watched, Fault> {
        Self::run_on(text, false, read)
    }

    /// Has `read` scan a value that has been checked. Returns whether it took the value.
    #[inline(always)]
    pub(crate) fn rerun(value: Raw<'a>, read: impl FnOnce(&mut Self, usize) -> Scanned) -> bool {
        !value.0.is_empty() && Self::run_on(value.0, true, read).is_ok()
    }

    #[inline(always)]
    fn run_on(
        text: &'a str,
        is_checked: bool,
        read: impl FnOnce(&mut Self, usize) -> Scanned,
    ) -> Result<Watched, Fault> {
        let mut scanner = Self {
            text,
            is_checked,
            depth: 0,
            watched: Watched::default(),
            kept: 0,
        };
        let start = scanner.next(0).0;
        let end = read(&mut scanner, start)?;
        match scanner.next(end) {
            (_, None) => Ok(scanner.watched),
            (at, _) => Err(Fault::Syntax(at)),
        }
    }

    #[inline(always)]
    pub(crate) fn byte(&self, at: usize) -> Option<u8> {
        self.text.as_bytes().get(at).copied()
    }

    #[inline(always)]
    pub(crate) fn name(&self, Name { place, has_escapes }: Name) -> Cow<'a, str> {
        if has_escapes {
            string::unescape_lossy(&self.text[place]).into()
        } else {
            self.text[place].into()
        }
    }

    /// Scans any value, and gives its text to `keep`.
    #[inline(always)]
    pub(crate) fn raw(&mut self, at: usize, keep: impl FnOnce(Raw<'a>)) -> Scanned {
        let end = self.skip(at)?;
        keep(Raw(&self.text[at..end]));
        Ok(end)
    }

    /// Scans an object, and gives each member to `keep`.
    pub(super) fn members(
        &mut self,
        at: usize,
        mut keep: impl FnMut(Cow<'a, str>, Raw<'a>),
    ) -> Scanned {
        self.object(at, |scanner, name, at| {
            let name = scanner.name(name);
            scanner.raw(at, |value| keep(name, value))
        })
    }

    /// Scans any value.
    #[inline(always)]
    pub(crate) fn skip(&mut self, at: usize) -> Scanned {
        if self.is_checked {
            return skim::value(self.text.as_bytes(), at);
        }
        self.check(at)
    }

    #[inline(always)]
    fn check(&mut self, at: usize) -> Scanned {
        match self.byte(at) {
            Some(b'"') => {
                let (end, escapes) = string::scan(self.text.as_bytes(), at + 1)?;
                self.watched.note_escapes(escapes);
                Ok(end)
            }
            _ => self.check_other(at),
        }
    }

    fn check_other(&mut self, at: usize) -> Scanned {
        match self.text.as_bytes()[at..] {
            [b'{', ..] => self.object(at, |scanner, name, at| {
                match name.has_escapes {
                    true => scanner.watched.note(scanner.name(name).as_bytes()),
                    false => scanner.watched.note(&scanner.text.as_bytes()[name.place]),
                }
                scanner.check(at)
            }),
            [b'[', ..] => self.list(at, Self::check),
            [b'n', b'u', b'l', b'l', ..] | [b't', b'r', b'u', b'e', ..] => Ok(at + 4),
            [b'f', b'a', b'l', b's', b'e', ..] => Ok(at + 5),
            _ => self.number(at),
        }
    }

    /// Scans an object, leaving each value for `member` to scan.
    #[inline(always)]
    pub(crate) fn object(
        &mut self,
        at: usize,
        mut member: impl FnMut(&mut Self, Name, usize) -> Scanned,
    ) -> Scanned {
        self.between(at, *b"{}", |scanner, at| {
            let opened = scanner.token(at, b'"')?;
            let (closed, escapes) = string::scan_name(scanner.text.as_bytes(), opened)?;
            scanner.watched.note_escapes(escapes);
            let after_colon = scanner.token(closed, b':')?;
            let value = scanner.next(after_colon).0;
            member(
                scanner,
                Name {
                    place: opened..closed - 1,
                    has_escapes: escapes != Escapes::None,
                },
                value,
            )
        })
    }

    /// Scans a list, leaving each value for `item` to scan.
    #[inline(always)]
    pub(crate) fn list(
        &mut self,
        at: usize,
        mut item: impl FnMut(&mut Self, usize) -> Scanned,
    ) -> Scanned {
        self.between(at, *b"[]", |scanner, at| {
            let at = scanner.next(at).0;
            item(scanner, at)
        })
    }

    /// Scans items that are separated by commas, from the byte `open` to the byte `close`.
    #[inline(always)]
    fn between(
        &mut self,
        at: usize,
        [open, close]: [u8; 2],
        mut item: impl FnMut(&mut Self, usize) -> Scanned,
    ) -> Scanned {
        let mut at = self.token(at, open)?;
        if self.depth == MAX_DEPTH {
            return Err(Fault::TooDeep);
        }
        if let Ok(end) = self.token(at, close) {
            return Ok(end);
        }
        self.depth += 1;
        loop {
            let end = item(self, at)?;
            match self.next(end) {
                (comma, Some(b',')) => at = comma + 1,
                (end, _) => {
                    self.depth -= 1;
                    return self.token(end, close);
                }
            }
        }
    }

    fn number(&self, start: usize) -> Scanned {
        let text = self.text.as_bytes();
        let maybe = |at: usize, any: [u8; 2]| {
            self.byte(at)
                .is_some_and(|byte| byte == any[0] || byte == any[1])
                .then_some(at + 1)
        };
        let digits = |at: usize| match text[at..]
            .iter()
            .take_while(|byte| byte.is_ascii_digit())
            .count()
        {
            0 => Err(Fault::Syntax(at)),
            count => Ok(at + count),
        };
        let at = maybe(start, [b'-'; 2]).unwrap_or(start);
        let at = maybe(at, [b'0'; 2]).map_or_else(|| digits(at), Ok)?;
        let at = maybe(at, [b'.'; 2]).map_or(Ok(at), digits)?;
        maybe(at, *b"eE").map_or(Ok(at), |at| digits(maybe(at, *b"+-").unwrap_or(at)))
    }

    /// The first byte from `at` on that is not a space, with its position.
    #[inline(always)]
    fn next(&mut self, at: usize) -> (usize, Option<u8>) {
        match self.byte(at) {
            Some(..=b' ') => self.after_spaces(at),
            byte => (at, byte),
        }
    }

    #[inline(always)]
    fn after_spaces(&mut self, mut at: usize) -> (usize, Option<u8>) {
        self.watched.note_space();
        loop {
            match self.byte(at) {
                Some(b' ' | b'\n' | b'\r' | b'\t') => at += 1,
                byte => return (at, byte),
            }
        }
    }

    #[inline(always)]
    fn token(&mut self, at: usize, token: u8) -> Scanned {
        if self.byte(at) == Some(token) {
            return Ok(at + 1);
        }
        let (at, found) = self.next(at);
        if found == Some(token) {
            Ok(at + 1)
        } else {
            Err(Fault::Syntax(at))
        }
    }
}
