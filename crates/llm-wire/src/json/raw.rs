use std::{borrow::Cow, fmt};

use serde::Deserialize;

use super::{Scanner, string};

/// Room for the members of nearly any object in a request.
pub(super) const USUAL_MEMBERS: usize = 6;

/// A JSON value, left as text until it is asked for. The default stands for one that is absent.
#[derive(Clone, Copy, Default)]
pub struct Raw<'a>(pub(super) &'a str);

impl<'a> Raw<'a> {
    pub(crate) const TRUE: Self = Self("true");

    /// `None` unless `json` is one value, nested up to 128 levels deep.
    pub fn parse(json: &'a str) -> Option<Self> {
        let mut value = None;
        Scanner::run(json, |scanner, at| scanner.raw(at, |raw| value = Some(raw)))
            .ok()
            .and(value)
    }

    /// A value that has been checked, or that we wrote.
    pub(super) fn of_checked(json: &'a [u8]) -> Self {
        Self(simdutf8::basic::from_utf8(json).unwrap_or_default())
    }

    /// Its JSON text; empty if it is absent.
    #[inline]
    pub fn json(self) -> &'a str {
        self.0
    }

    /// Whether it is a string.
    #[inline]
    pub fn is_text(self) -> bool {
        self.0.starts_with('"')
    }

    /// The string; `None` if it is anything else, or holds half of a surrogate pair.
    #[inline]
    pub fn exact_text(self) -> Option<Cow<'a, str>> {
        self.decode()?.ok()
    }

    /// The string; empty if it is anything else. Half of a surrogate pair costs one character, not the whole string.
    #[inline]
    pub fn text(self) -> Cow<'a, str> {
        self.decode()
            .map_or("".into(), |text| text.unwrap_or_else(Cow::Owned))
    }

    #[inline]
    fn decode(self) -> Option<Result<Cow<'a, str>, String>> {
        let inner = self.0.strip_prefix('"')?.strip_suffix('"')?;
        let is_plain = string::plain_run(self.0.as_bytes(), 1) > inner.len();
        Some(if is_plain {
            Ok(inner.into())
        } else {
            string::unescape(inner).map(Cow::Owned)
        })
    }

    /// The value as a `T`; `None` if it is something else.
    pub fn get<T: Deserialize<'a>>(self) -> Option<T> {
        serde_json::from_str(self.0).ok()
    }

    /// The values of a list.
    pub fn items(self) -> Option<Vec<Self>> {
        let mut items = Vec::new();
        self.visit_items(|item| items.push(item)).then_some(items)
    }

    /// The members of an object, in order, and as often as they stand there.
    pub fn members(self) -> Option<Vec<(Cow<'a, str>, Self)>> {
        if !self.0.starts_with('{') {
            return None;
        }
        let mut members = Vec::with_capacity(USUAL_MEMBERS);
        self.visit_members(|name, value| members.push((name, value)))
            .then_some(members)
    }

    /// [`items`](Self::items), one by one. Returns whether it is a list.
    pub(crate) fn visit_items(self, mut visit: impl FnMut(Self)) -> bool {
        Scanner::rerun(self, |scanner, at| {
            scanner.list(at, |scanner, at| scanner.raw(at, &mut visit))
        })
    }

    /// [`members`](Self::members), one by one. Returns whether it is an object.
    pub(crate) fn visit_members(self, mut visit: impl FnMut(Cow<'a, str>, Self)) -> bool {
        Scanner::rerun(self, |scanner, at| scanner.members(at, &mut visit))
    }

    /// The [`members`](Self::members) of each of the [`items`](Self::items), in one pass. Returns whether it is a
    /// list of objects.
    pub fn visit_objects(self, mut visit: impl FnMut(Vec<(Cow<'a, str>, Self)>)) -> bool {
        let object = |scanner: &mut Scanner<'a>, at| {
            let mut members = Vec::new();
            scanner
                .members(at, |name, value| members.push((name, value)))
                .inspect(|_| visit(members))
        };
        Scanner::rerun(self, |scanner, at| scanner.list(at, object))
    }

    /// The values of a list, where any other value stands for a list of one.
    pub(crate) fn elements(self) -> Vec<Self> {
        self.items().unwrap_or_else(|| {
            if self.0.is_empty() {
                Vec::new()
            } else {
                vec![self]
            }
        })
    }

    #[inline]
    pub(crate) fn unless_null(self) -> Self {
        if self.0 == "null" {
            Self::default()
        } else {
            self
        }
    }

    /// Whether it is there, and neither null, false nor empty.
    #[inline]
    pub(crate) fn is_said(self) -> bool {
        !matches!(self.0, "" | "null" | "false" | "\"\"" | "[]" | "{}")
    }

    /// Like [`is_said`](Self::is_said), but false for an object whose members are all blank or zero. Some servers
    /// send such an object for each member that they do not use.
    pub(crate) fn is_filled(self) -> bool {
        let mut has_member = false;
        let note = |_, value: Self| has_member |= value.is_said() && value.0 != "0";
        self.is_said() && (!self.visit_members(note) || has_member)
    }

    pub(crate) fn is_true(self) -> bool {
        self.0 == "true"
    }

    #[inline]
    pub(crate) fn or(self, other: Self) -> Self {
        if self.is_said() { self } else { other }
    }

    /// The string or, where a server sent the JSON itself in place of JSON in a string, that JSON.
    #[inline]
    pub(crate) fn text_or_json(self) -> Cow<'a, str> {
        if self.is_text() {
            self.text()
        } else {
            self.0.into()
        }
    }

    /// The whole number, even if it is written `12.0` or `"12"`.
    #[inline]
    pub(crate) fn number(self) -> Option<u64> {
        let digits = self
            .0
            .strip_prefix('"')
            .and_then(|it| it.strip_suffix('"'))
            .unwrap_or(self.0);
        digits.strip_suffix(".0").unwrap_or(digits).parse().ok()
    }

    pub(crate) fn count(self) -> u64 {
        self.number().unwrap_or(0)
    }

    pub(crate) fn index(self) -> Option<usize> {
        self.number()?.try_into().ok()
    }
}

impl fmt::Debug for Raw<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Raw").field("bytes", &self.0.len()).finish()
    }
}
