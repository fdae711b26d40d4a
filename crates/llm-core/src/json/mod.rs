//! A shallow view of a JSON object: its top-level members, with their values left as they were written.

mod scan;

use std::{borrow::Cow, fmt};

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use self::scan::Fault;
pub(crate) use self::scan::{TOO_DEEP, plain_run};
use crate::{Failure, Kind};

/// The top-level members of a JSON object, in their order. Clones share the values.
#[derive(Clone, Default)]
pub struct Object {
    members: Vec<(Bytes, Bytes)>,
}

impl Object {
    /// Reads a request body, nested up to 128 levels deep. A repeated name is an error, since a provider might
    /// read the other copy.
    pub fn parse(bytes: &Bytes) -> Result<Self, Failure> {
        let invalid = |cause: &dyn fmt::Display| {
            Failure::new(
                Kind::InvalidRequest,
                format!("the request body is not a valid JSON object: {cause}"),
            )
        };
        let text = simdutf8::basic::from_utf8(bytes).map_err(|_| invalid(&"it is not UTF-8"))?;
        let text = text.strip_prefix('\u{feff}').unwrap_or(text).as_bytes();
        if !text.trim_ascii_start().starts_with(b"{") {
            return Err(invalid(&"it does not start with `{`"));
        }
        let mut object = Self { members: Vec::with_capacity(8) };
        match scan::members(text, |name, value| object.add(bytes, &text[name], &text[value])) {
            Ok(()) => Ok(object),
            Err(Fault::Syntax(at)) if at == text.len() => Err(invalid(&"it ends too soon")),
            Err(Fault::Syntax(at)) => Err(invalid(&format_args!("it has a syntax error at byte {}", at + 1))),
            Err(Fault::Member(cause)) => Err(invalid(&cause)),
            Err(Fault::TooDeep) => Err(Failure::new(Kind::InvalidRequest, TOO_DEEP)),
        }
    }

    /// Adds a member whose quoted name and value lie `within` the object's text.
    fn add(&mut self, within: &Bytes, name: &[u8], value: &[u8]) -> Result<(), &'static str> {
        let name = match name.contains(&b'\\') {
            true => serde_json::from_slice::<String>(name).map_err(|_| "a name is not Unicode")?.into(),
            false => within.slice_ref(&name[1..name.len() - 1]),
        };
        if self.members.len() == 256 {
            return Err("it has more than 256 members");
        }
        if self.members.iter().any(|(seen, _)| *seen == name) {
            return Err("a member is repeated");
        }
        self.members.push((name, within.slice_ref(value)));
        Ok(())
    }

    /// A member's JSON text. `null` counts as absent, as it does for providers.
    pub fn raw(&self, name: &str) -> Option<&Bytes> {
        let (_, value) = self.members.iter().find(|(key, _)| key == name)?;
        (value != "null").then_some(value)
    }

    /// A member as a `T`; `None` if it is absent or something else.
    pub fn get<'a, T: Deserialize<'a>>(&'a self, name: &str) -> Option<T> {
        serde_json::from_slice(self.raw(name)?).ok()
    }

    /// Every name, unescaped, with its JSON text.
    pub fn members(&self) -> impl ExactSizeIterator<Item = (&[u8], &[u8])> {
        self.members.iter().map(|(name, value)| (&name[..], &value[..]))
    }

    /// Sets a member, in place if it exists.
    pub fn set(&mut self, name: &str, value: &(impl Serialize + ?Sized)) {
        self.set_raw(name, to_bytes(value).into());
    }

    /// Sets a member to `json`, which must be valid JSON text.
    pub(crate) fn set_raw(&mut self, name: &str, json: Bytes) {
        match self.members.iter_mut().find(|(key, _)| key == name) {
            Some((_, value)) => *value = json,
            None => self.members.push((Bytes::copy_from_slice(name.as_bytes()), json)),
        }
    }

    /// Removes a member.
    pub fn remove(&mut self, name: &str) {
        self.members.retain(|(key, _)| key != name);
    }

    /// The object as JSON text.
    pub fn to_bytes(&self) -> Bytes {
        let size = self.members.iter().map(|(name, value)| name.len() + value.len() + 4).sum::<usize>();
        let mut out = Vec::with_capacity(size + 2);
        out.push(b'{');
        for (position, (name, value)) in self.members.iter().enumerate() {
            if position > 0 {
                out.push(b',');
            }
            write(&mut out, &String::from_utf8_lossy(name));
            out.push(b':');
            out.extend_from_slice(value);
        }
        out.push(b'}');
        out.into()
    }
}

impl fmt::Debug for Object {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Object").field("members", &self.members.len()).finish()
    }
}

/// Appends `value` as JSON; `null` for the few Rust values that JSON cannot hold.
pub fn write(out: &mut Vec<u8>, value: &(impl Serialize + ?Sized)) {
    let start = out.len();
    if serde_json::to_writer(&mut *out, value).is_err() {
        out.truncate(start);
        out.extend_from_slice(b"null");
    }
}

/// `value` as JSON text. See [`write()`].
pub fn to_bytes(value: &(impl Serialize + ?Sized)) -> Vec<u8> {
    let mut out = Vec::with_capacity(128);
    write(&mut out, value);
    out
}

/// A JSON string that borrows from its input where it has no escapes, even inside an `Option` or a `Vec`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(transparent)]
pub struct Text<'a>(#[serde(borrow)] pub Cow<'a, str>);

impl std::ops::Deref for Text<'_> {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}
