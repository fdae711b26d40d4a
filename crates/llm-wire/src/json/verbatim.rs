//! Puts JSON that is already text into what `object!` writes, so that a prompt's strings are copied
//! as they are instead of being unescaped and escaped again.

use std::{borrow::Cow, io};

use serde::{Serialize, Serializer};
use serde_json::ser::Formatter;

use super::{Object, Raw, escape, scan_string, write_string};

/// Writes a byte string as it is. The types of this file serialize as byte strings of JSON text, so
/// they are right only within [`Json::of`] and [`List::push`].
struct Verbatim;

impl Formatter for Verbatim {
    fn write_byte_array<W: ?Sized + io::Write>(
        &mut self,
        writer: &mut W,
        json: &[u8],
    ) -> io::Result<()> {
        writer.write_all(json)
    }
}

fn write(out: &mut Vec<u8>, value: impl Serialize) {
    let mut serializer = serde_json::Serializer::with_formatter(out, Verbatim);
    value
        .serialize(&mut serializer)
        .expect("writers give only values that JSON can hold");
}

/// A JSON value as text.
#[derive(Clone)]
pub(crate) enum Json<'a> {
    Read(Raw<'a>),
    Written(Vec<u8>),
}

impl Json<'_> {
    pub(crate) fn of(value: impl Serialize) -> Self {
        let mut out = Vec::with_capacity(64);
        write(&mut out, value);
        Self::Written(out)
    }

    pub(crate) fn bytes(&self) -> &[u8] {
        match self {
            Self::Read(raw) => raw.json().as_bytes(),
            Self::Written(json) => json,
        }
    }

    /// The value, to read further.
    pub(crate) fn raw(&self) -> Raw<'_> {
        match self {
            Self::Read(raw) => *raw,
            Self::Written(json) => Raw(simdutf8::basic::from_utf8(json).unwrap_or_default()),
        }
    }

    pub(crate) fn into_owned(self) -> Json<'static> {
        match self {
            Self::Read(raw) => Json::Written(raw.json().into()),
            Self::Written(json) => Json::Written(json),
        }
    }
}

impl Serialize for Json<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_bytes(self.bytes())
    }
}

/// A JSON string, with its quotes and escapes.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Text<'a>(Cow<'a, str>);

impl Default for Text<'_> {
    fn default() -> Self {
        Self(Cow::Borrowed("\"\""))
    }
}

impl<'a> Text<'a> {
    /// `None` unless `raw` is a string.
    pub(crate) fn of(raw: Raw<'a>) -> Option<Self> {
        raw.is_text().then(|| Self(raw.json().into()))
    }

    pub(crate) fn new(text: &str) -> Self {
        let mut out = Vec::new();
        write_string(&mut out, text);
        Self(String::from_utf8(out).unwrap_or_default().into())
    }

    /// Joins pieces that are escaped already.
    pub(crate) fn concat(escaped: &[&str]) -> Self {
        Self([&["\""], escaped, &["\""]].concat().concat().into())
    }

    /// Joins texts as paragraphs.
    pub(crate) fn paragraphs<'t: 'a>(texts: impl IntoIterator<Item = &'a Text<'t>>) -> Self {
        let mut texts = texts.into_iter();
        let Some(first) = texts.next() else {
            return Self::default();
        };
        let mut all = Self(Cow::Borrowed(&first.0));
        for text in texts {
            all.push("\\n\\n");
            all.push(text.escaped());
        }
        all
    }

    /// Appends a piece that is escaped already.
    pub(crate) fn push(&mut self, escaped: &str) {
        let text = self.0.to_mut();
        text.pop();
        text.extend([escaped, "\""]);
    }

    /// What stands between the quotes.
    pub(crate) fn escaped(&self) -> &str {
        &self.0[1..self.0.len() - 1]
    }

    pub(crate) fn decode(&self) -> Cow<'_, str> {
        self.raw().text()
    }

    pub(crate) fn raw(&self) -> Raw<'_> {
        Raw(&self.0)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.escaped().is_empty()
    }

    /// Whether it holds only white space.
    pub(crate) fn is_blank(&self) -> bool {
        let mut rest = self.escaped().trim_start();
        while rest.starts_with('\\') {
            match escape(rest.as_bytes()) {
                Some((character, length)) if character.is_whitespace() => {
                    rest = rest[length..].trim_start();
                }
                _ => return false,
            }
        }
        rest.is_empty()
    }

    /// JSON as text for a model to read, with each string passed through `edit`. Escapes that JSON does not
    /// need, such as `\u00e9`, become their characters.
    pub(crate) fn of_json(json: Raw<'_>, edit: impl Fn(&str) -> &str) -> Self {
        let mut rest = json.json();
        let mut out = Vec::with_capacity(rest.len());
        while let Some(start) = rest.find('"')
            && let Ok((end, _)) = scan_string(rest.as_bytes(), start + 1)
        {
            out.extend_from_slice(&rest.as_bytes()[..start]);
            write_string(&mut out, edit(&Raw(&rest[start..end]).text()));
            rest = &rest[end..];
        }
        out.extend_from_slice(rest.as_bytes());
        Self::new(&String::from_utf8_lossy(&out))
    }
}

impl Serialize for Text<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_bytes(self.0.as_bytes())
    }
}

/// A list whose items, which may differ in type, are written as they are added.
pub(crate) struct List(Vec<u8>);

impl List {
    pub(crate) fn new() -> Self {
        Self(b"[]".into())
    }

    pub(crate) fn push(&mut self, item: impl Serialize) {
        self.0.pop();
        if self.0.len() > 1 {
            self.0.push(b',');
        }
        write(&mut self.0, item);
        self.0.push(b']');
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0 == b"[]"
    }

    pub(crate) fn non_empty(self) -> Option<Self> {
        (!self.is_empty()).then_some(self)
    }
}

impl<T: Serialize> FromIterator<T> for List {
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Self {
        let mut list = Self::new();
        for item in items {
            list.push(item);
        }
        list
    }
}

impl From<List> for Json<'_> {
    fn from(list: List) -> Self {
        Self::Written(list.0)
    }
}

impl Serialize for List {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_bytes(&self.0)
    }
}

/// An object whose members are written as they are added.
#[derive(Default)]
pub(crate) struct Members(Vec<(&'static str, Json<'static>)>);

impl Members {
    pub(crate) fn add(&mut self, name: &'static str, value: impl Serialize) {
        self.0.push((name, Json::of(value)));
    }

    pub(crate) fn add_some(&mut self, name: &'static str, value: Option<impl Serialize>) {
        if let Some(value) = value {
            self.add(name, value);
        }
    }

    /// Adds a list without copying it, unless it is empty.
    pub(crate) fn add_list(&mut self, name: &'static str, list: List) {
        self.0.extend(list.non_empty().map(|it| (name, it.into())));
    }

    pub(crate) fn non_empty(self) -> Option<Self> {
        (!self.0.is_empty()).then_some(self)
    }

    /// The members as a request body, with no lone surrogate.
    pub(crate) fn into_body(self) -> Object {
        let sizes = self
            .0
            .iter()
            .map(|(name, json)| name.len() + json.bytes().len() + 4);
        let members = self.0.iter().map(|(name, json)| (name.as_bytes(), json));
        Object::of_members(sizes.sum::<usize>() + 1, members, |json, out| {
            let start = out.len();
            out.extend_from_slice(json.bytes());
            for at in lone_surrogates(json.bytes()) {
                out[start + at..][..REPLACEMENT.len()].copy_from_slice(REPLACEMENT);
            }
        })
    }
}

impl Serialize for Members {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().map(|(name, json)| (name, json)))
    }
}

/// A member for `..` in `object!`, which is left out if it has no value.
pub(crate) fn some<T: Serialize>(name: &'static str, value: Option<T>) -> impl Serialize {
    value.map(|value| crate::json::compose::Member(name, value))
}

/// The escape of U+FFFD, which is as long as that of a surrogate.
pub(crate) const REPLACEMENT: &[u8] = br"\ufffd";

/// Where `json` holds half of a surrogate pair. Clients make these by cutting a string within an emoji,
/// and some vendors reject them.
pub(crate) fn lone_surrogates(json: &[u8]) -> impl Iterator<Item = usize> {
    let mut next = 0;
    memchr::memmem::find_iter(json, br"\u").filter(move |&at| {
        let backslashes_before = json[..at].iter().rev().take_while(|it| **it == b'\\');
        if at < next || backslashes_before.count() % 2 == 1 {
            return false;
        }
        let escaped = escape(&json[at..]);
        next = at + escaped.map_or(0, |(_, length)| length);
        escaped.is_none()
    })
}
