//! Puts JSON that is already text into what `object!` writes, so that a prompt's strings are copied
//! as they are instead of being unescaped and escaped again.

use std::{borrow::Cow, ops::Range};

use super::{
    Object, Raw,
    compose::{Member, WriteJson, WriteMembers, enclose},
    escape, replace_lone_surrogates, scan_string, write_string,
};

/// A JSON value as text.
#[derive(Clone)]
pub(crate) enum Json<'a> {
    Read(Raw<'a>),
    Written(Vec<u8>),
}

impl Json<'_> {
    pub(crate) fn of(value: impl WriteJson) -> Self {
        Self::Written(value.to_json())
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
            Self::Written(json) => Raw::of_checked(json),
        }
    }

    pub(crate) fn into_owned(self) -> Json<'static> {
        match self {
            Self::Read(raw) => Json::Written(raw.json().into()),
            Self::Written(json) => Json::Written(json),
        }
    }
}

impl WriteJson for Json<'_> {
    fn write(&self, out: &mut Vec<u8>) {
        out.extend_from_slice(self.bytes());
    }
}

/// A JSON string, with its quotes and escapes.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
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
        let size: usize = escaped.iter().map(|piece| piece.len()).sum();
        let mut text = String::with_capacity(size + 2);
        text.push('"');
        text.extend(escaped.iter().copied());
        text.push('"');
        Self(text.into())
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

impl WriteJson for Text<'_> {
    #[inline]
    fn write(&self, out: &mut Vec<u8>) {
        out.extend_from_slice(self.0.as_bytes());
    }
}

/// A list whose items, which may differ in type, are written as they are added.
#[derive(Default)]
pub(crate) struct List {
    /// From `start` on, each item after a comma.
    text: Vec<u8>,
    start: usize,
}

impl List {
    pub(crate) fn new() -> Self {
        Self::default()
    }

    /// A list whose items `fill` adds when it is written, and right where it is written.
    pub(crate) fn lazy(fill: impl Fn(&mut Self)) -> impl WriteJson {
        Lazy(fill)
    }

    #[inline(always)]
    pub(crate) fn push(&mut self, item: impl WriteJson) {
        self.text.push(b',');
        item.write(&mut self.text);
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.text.len() == self.start
    }

    pub(crate) fn non_empty(self) -> Option<Self> {
        (!self.is_empty()).then_some(self)
    }

    /// Closes the list, and returns its JSON text after whatever was written before it.
    #[inline]
    pub(crate) fn finish(mut self) -> Vec<u8> {
        enclose(&mut self.text, self.start, *b"[]");
        self.text
    }
}

impl<T: WriteJson> FromIterator<T> for List {
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Self {
        let mut list = Self::new();
        for item in items {
            list.push(item);
        }
        list
    }
}

impl WriteJson for List {
    fn write(&self, out: &mut Vec<u8>) {
        let start = out.len();
        out.extend_from_slice(&self.text[self.start..]);
        enclose(out, start, *b"[]");
    }
}

struct Lazy<F>(F);

impl<F: Fn(&mut List)> WriteJson for Lazy<F> {
    #[inline]
    fn write(&self, out: &mut Vec<u8>) {
        let mut list = List {
            start: out.len(),
            text: std::mem::take(out),
        };
        self.0(&mut list);
        *out = list.finish();
    }
}

/// An object whose members are written as they are added.
#[derive(Default)]
pub(crate) struct Members {
    /// Each member after a comma.
    text: Vec<u8>,
    /// Where the names and the values stand.
    places: Vec<[Range<usize>; 2]>,
}

impl Members {
    pub(crate) fn with_capacity(bytes: usize) -> Self {
        Self {
            text: Vec::with_capacity(bytes),
            places: Vec::with_capacity(8),
        }
    }

    pub(crate) fn add(&mut self, name: &'static str, value: impl WriteJson) {
        let name_start = self.text.len() + ",\"".len();
        let name_end = name_start + name.len();
        Member(name, value).write_members(&mut self.text);
        let value = name_end + "\":".len()..self.text.len();
        self.places.push([name_start..name_end, value]);
    }

    pub(crate) fn add_some(&mut self, name: &'static str, value: Option<impl WriteJson>) {
        if let Some(value) = value {
            self.add(name, value);
        }
    }

    /// Adds a list, unless it is empty.
    pub(crate) fn add_list(&mut self, name: &'static str, list: List) {
        self.add_some(name, list.non_empty());
    }

    pub(crate) fn non_empty(self) -> Option<Self> {
        (!self.places.is_empty()).then_some(self)
    }

    /// The members as a request body, with no lone surrogate.
    pub(crate) fn into_body(mut self) -> Object {
        enclose(&mut self.text, 0, *b"{}");
        replace_lone_surrogates(&mut self.text);
        Object::of_written(self.text, self.places)
    }
}

impl WriteJson for Members {
    fn write(&self, out: &mut Vec<u8>) {
        let start = out.len();
        out.extend_from_slice(&self.text);
        enclose(out, start, *b"{}");
    }
}

/// An object of members that were read from others.
pub(crate) struct ObjectOf<'a>(pub(crate) Vec<(Cow<'a, str>, Raw<'a>)>);

impl WriteJson for ObjectOf<'_> {
    fn write(&self, out: &mut Vec<u8>) {
        let start = out.len();
        for (name, value) in &self.0 {
            out.push(b',');
            name.write(out);
            out.push(b':');
            out.extend_from_slice(value.json().as_bytes());
        }
        enclose(out, start, *b"{}");
    }
}

/// A member for `..` in `object!`, which is left out if it has no value.
pub(crate) fn some<T: WriteJson>(name: &'static str, value: Option<T>) -> Option<Member<T>> {
    value.map(|value| Member(name, value))
}
