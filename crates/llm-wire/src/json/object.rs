use std::{borrow::Cow, fmt, ops::Range};

use bytes::Bytes;
use llm_core::{Failure, Kind};
use serde::{Deserialize, Serialize};

use super::{Fault, Raw, Scanner, compose::enclose, fold, string, watched::Watched, write_string};

pub const TOO_DEEP: &str = "the request body is nested more than 128 levels deep";
const MAX_MEMBERS: usize = 256;

/// The top-level members of a JSON object, in their order. Clones share the values.
#[derive(Clone, Default)]
pub struct Object {
    text: Bytes,
    members: Vec<(Piece, Piece)>,
    watched: Watched,
    /// Whether `text` is what [`to_bytes`](Self::to_bytes) would write.
    is_written: bool,
}

#[derive(Clone)]
enum Piece {
    /// A place in the object's text.
    Within(Range<usize>),
    Own(Bytes),
}

impl Object {
    /// Reads a request body, nested up to 128 levels deep. A name that is repeated, in any case, is an error,
    /// since a provider might read the other copy.
    pub fn parse(bytes: &Bytes) -> Result<Self, Failure> {
        let invalid = |cause: &dyn fmt::Display| {
            Failure::new(
                Kind::InvalidRequest,
                format!("the request body is not a valid JSON object: {cause}"),
            )
        };
        let text = simdutf8::basic::from_utf8(bytes).map_err(|_| invalid(&"it is not UTF-8"))?;
        let text = text.strip_prefix('\u{feff}').unwrap_or(text);
        if !text.trim_ascii_start().starts_with('{') {
            return Err(invalid(&"it does not start with `{`"));
        }
        let mut object = Self {
            text: bytes.slice(bytes.len() - text.len()..),
            members: Vec::with_capacity(8),
            ..Self::default()
        };
        // Why a member was refused, which the scanner's own error cannot carry.
        let mut cause = "";
        let scanned = Scanner::run(text, |scanner, at| {
            scanner.object(at, |scanner, name, at| {
                let end = scanner.skip(at)?;
                let name = if name.has_escapes {
                    let name = string::unescape(&text[name.place]);
                    name.map(|it| Piece::Own(it.into()))
                        .map_err(|_| "a name is not Unicode")
                } else {
                    Ok(Piece::Within(name.place))
                };
                if let Err(why) = name.and_then(|name| object.add(name, at..end)) {
                    cause = why;
                    return Err(Fault::Refused);
                }
                Ok(end)
            })
        });
        match scanned {
            Ok(watched) => Ok(Self { watched, ..object }),
            Err(Fault::Syntax(at)) if at == text.len() => Err(invalid(&"it ends too soon")),
            Err(Fault::Syntax(at)) => Err(invalid(&format_args!(
                "it has a syntax error at byte {}",
                at + 1
            ))),
            Err(Fault::Refused) => Err(invalid(&cause)),
            Err(Fault::TooDeep) => Err(Failure::new(Kind::InvalidRequest, TOO_DEEP)),
        }
    }

    fn add(&mut self, name: Piece, value: Range<usize>) -> Result<(), &'static str> {
        if self.members.len() == MAX_MEMBERS {
            return Err("it has more than 256 members");
        }
        let written = self.bytes(&name);
        if self
            .members()
            .any(|(other, _)| fold::is_same_name(other, written))
        {
            return Err("a member is repeated, or differs from another only in case");
        }
        if fold::is_miscased(written) {
            return Err("a member such as `model` or `max_tokens` is written in another case");
        }
        self.members.push((name, Piece::Within(value)));
        Ok(())
    }

    #[inline]
    fn bytes<'a>(&'a self, piece: &'a Piece) -> &'a [u8] {
        match piece {
            Piece::Within(place) => &self.text[place.clone()],
            Piece::Own(bytes) => bytes,
        }
    }

    #[inline]
    fn position(&self, name: &[u8]) -> Option<usize> {
        self.members
            .iter()
            .position(|(key, _)| self.bytes(key) == name)
    }

    #[inline]
    fn piece(&self, name: &str) -> Option<&Piece> {
        let (_, value) = &self.members[self.position(name.as_bytes())?];
        (self.bytes(value) != b"null").then_some(value)
    }

    /// A member's JSON text. `null` counts as absent, as it does for providers.
    #[inline]
    pub fn raw(&self, name: &str) -> Option<&[u8]> {
        self.piece(name).map(|value| self.bytes(value))
    }

    /// [`raw`](Self::raw), to keep beyond the object.
    pub(crate) fn shared(&self, name: &str) -> Option<Bytes> {
        self.piece(name).map(|value| match value {
            Piece::Within(place) => self.text.slice(place.clone()),
            Piece::Own(bytes) => bytes.clone(),
        })
    }

    /// A member, to read further.
    pub fn value(&self, name: &str) -> Raw<'_> {
        self.raw(name).map(Raw::of_checked).unwrap_or_default()
    }

    /// A member as a `T`; `None` if it is absent or something else.
    pub fn get<'a, T: Deserialize<'a>>(&'a self, name: &str) -> Option<T> {
        serde_json::from_slice(self.raw(name)?).ok()
    }

    /// Every name, unescaped, with its JSON text.
    pub fn members(&self) -> impl ExactSizeIterator<Item = (&[u8], &[u8])> {
        self.members
            .iter()
            .map(|(name, value)| (self.bytes(name), self.bytes(value)))
    }

    /// Every member that is not `null`, to read further.
    pub fn values(&self) -> impl Iterator<Item = (Cow<'_, str>, Raw<'_>)> {
        let members = self.members().filter(|(_, json)| *json != b"null");
        members.map(|(name, json)| (String::from_utf8_lossy(name), Raw::of_checked(json)))
    }

    /// Whether a member called `name` may stand somewhere within the values. For the few names that mark stored
    /// files, signed or encrypted reasoning, strict tools and cache marks, the answer is exact and takes no search.
    #[inline]
    pub fn may_nest(&self, name: &str) -> bool {
        self.watched.may_hold(name)
    }

    /// Whether it is known to have no white space between its tokens, and no escape such as `\u0041` or `\/`.
    pub fn is_compact(&self) -> bool {
        self.watched.is_compact()
    }

    /// Sets a member, in place if it exists.
    pub fn set(&mut self, name: &str, value: &(impl Serialize + ?Sized)) {
        self.set_raw(name, super::to_bytes(value).into());
    }

    /// Sets a member to `json`, which must be valid JSON text, and removes its other spellings.
    pub fn set_raw(&mut self, name: &str, json: Bytes) {
        let watched = Watched::of(&json);
        self.set_scanned(name, json, watched);
    }

    /// [`set_raw`](Self::set_raw), given what `json` holds that the object may not have held before.
    pub(super) fn set_scanned(&mut self, name: &str, json: Bytes, added: Watched) {
        self.remove_other_spellings(name);
        self.watched = self.watched.and(added);
        self.is_written = false;
        match self.position(name.as_bytes()) {
            Some(at) => self.members[at].1 = Piece::Own(json),
            None => self.members.push((
                Piece::Own(Bytes::copy_from_slice(name.as_bytes())),
                Piece::Own(json),
            )),
        }
    }

    /// Removes a member, however it is spelt.
    pub fn remove(&mut self, name: &str) {
        self.remove_other_spellings(name);
        if let Some(at) = self.position(name.as_bytes()) {
            self.members.remove(at);
            self.is_written = false;
        }
    }

    fn remove_other_spellings(&mut self, name: &str) {
        loop {
            let found = self
                .members()
                .position(|(other, _)| fold::is_other_spelling(other, name));
            let Some(at) = found else { return };
            self.members.remove(at);
            self.is_written = false;
        }
    }

    /// The object as JSON text.
    pub fn to_bytes(&self) -> Bytes {
        self.written().text
    }

    /// The object that `text` is, given the places of its names and values.
    pub(super) fn of_written(text: Vec<u8>, places: Vec<[Range<usize>; 2]>) -> Self {
        let member = |[name, value]: [_; 2]| (Piece::Within(name), Piece::Within(value));
        Self {
            text: text.into(),
            members: places.into_iter().map(member).collect(),
            watched: Watched::ALL,
            is_written: true,
        }
    }

    /// The object's JSON text with all its edits, and the object as a view of that text.
    pub fn into_written(self) -> (Bytes, Self) {
        let written = if self.is_written {
            self
        } else {
            self.written()
        };
        (written.text.clone(), written)
    }

    fn written(&self) -> Self {
        let size = self
            .members()
            .map(|(name, value)| name.len() + value.len() + 4)
            .sum::<usize>();
        let mut text = Vec::with_capacity(size + 2);
        let mut members = Vec::with_capacity(self.members.len());
        for (name, value) in self.members() {
            text.push(b',');
            let opened = text.len() + 1;
            write_string(&mut text, name);
            let name = match text.len() - 1 - opened == name.len() {
                true => Piece::Within(opened..text.len() - 1),
                false => Piece::Own(Bytes::copy_from_slice(name)),
            };
            text.push(b':');
            members.push((name, Piece::Within(text.len()..text.len() + value.len())));
            text.extend_from_slice(value);
        }
        enclose(&mut text, 0, *b"{}");
        Self {
            text: text.into(),
            members,
            watched: self.watched,
            is_written: true,
        }
    }
}

impl fmt::Debug for Object {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Object")
            .field("members", &self.members.len())
            .finish()
    }
}
