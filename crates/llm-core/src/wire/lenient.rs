//! Members of a provider's JSON that no type can make fail. Compatible servers send `null`, a number or a list
//! where the spec has something else, and an answer must not be lost over a member that we barely need.

use std::{borrow::Cow, fmt, marker::PhantomData};

use serde::{
    Deserialize, Deserializer,
    de::{MapAccess, SeqAccess, Visitor, value::MapAccessDeserializer},
};
use serde_json::value::RawValue;

use super::Unread;
use crate::json::Object;

/// Any value, left as text until it is asked for.
#[derive(Clone, Copy, Default, Deserialize)]
#[serde(transparent)]
pub(super) struct Raw<'a>(#[serde(borrow)] Option<&'a RawValue>);

impl<'a> Raw<'a> {
    /// Its JSON text; empty if it is absent or `null`.
    pub(super) fn json(self) -> &'a str {
        self.0.map_or("", RawValue::get)
    }

    /// Whether it is there, and neither false nor empty.
    pub(super) fn is_said(self) -> bool {
        !matches!(self.json(), "" | "false" | "\"\"" | "[]" | "{}")
    }

    pub(super) fn is_true(self) -> bool {
        self.json() == "true"
    }

    pub(super) fn is_text(self) -> bool {
        self.json().starts_with('"')
    }

    pub(super) fn or(self, other: Self) -> Self {
        if self.is_said() { self } else { other }
    }

    /// The string; empty if it is anything else.
    pub(super) fn text(self) -> Cow<'a, str> {
        let Some(inner) = self.json().strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) else {
            return "".into();
        };
        if memchr::memchr(b'\\', inner.as_bytes()).is_none() {
            return inner.into();
        }
        // Read as bytes, half of a surrogate pair costs one character and not the whole string.
        serde_json::Deserializer::from_str(self.json()).deserialize_bytes(Lossy).unwrap_or_default().into()
    }

    /// The string or, where a server sent the JSON itself in place of JSON in a string, that JSON.
    pub(super) fn text_or_json(self) -> Cow<'a, str> {
        if self.is_text() { self.text() } else { self.json().into() }
    }

    /// The whole number, even if it is written `12.0` or `"12"`.
    pub(super) fn number(self) -> Option<u64> {
        let digits = self.json().trim_matches('"');
        digits.strip_suffix(".0").unwrap_or(digits).parse().ok()
    }

    pub(super) fn count(self) -> u64 {
        self.number().unwrap_or(0)
    }

    pub(super) fn index(self) -> Option<usize> {
        self.number()?.try_into().ok()
    }

    pub(super) fn each<T: Deserialize<'a>>(self) -> Each<T> {
        self.0.and_then(|json| serde_json::from_str(json.get()).ok()).unwrap_or_default()
    }
}

struct Lossy;

impl Visitor<'_> for Lossy {
    type Value = String;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a string")
    }

    fn visit_bytes<E>(self, bytes: &[u8]) -> Result<String, E> {
        Ok(simdutf8::basic::from_utf8(bytes)
            .map_or_else(|_| String::from_utf8_lossy(bytes).into(), str::to_owned))
    }
}

/// An object, or the objects in a list; none for any other value. The first takes no allocation.
pub(super) struct Each<T> {
    first: Option<T>,
    rest: Vec<T>,
}

impl<T> Each<T> {
    pub(super) fn first(&self) -> Option<&T> {
        self.first.as_ref()
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &T> {
        self.first.iter().chain(&self.rest)
    }

    /// A member of the first object.
    pub(super) fn member<'a>(&self, pick: impl FnOnce(&T) -> Raw<'a>) -> Raw<'a> {
        self.first().map(pick).unwrap_or_default()
    }
}

impl<T> Default for Each<T> {
    fn default() -> Self {
        Self { first: None, rest: Vec::new() }
    }
}

/// Reads a body or an event's data, which must be an object.
pub(super) fn parse<'a, T: Deserialize<'a>>(json: &'a str) -> Result<T, Unread<'a>> {
    serde_json::from_str::<Each<T>>(json)?.first.ok_or(Unread::Malformed)
}

/// The object or objects in a member of a request.
pub(super) fn member<'a, T: Deserialize<'a>>(request: &'a Object, name: &str) -> Each<T> {
    request.get(name).unwrap_or_default()
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Each<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Objects { depth: 0, objects: PhantomData })
    }
}

struct Objects<T> {
    depth: usize,
    objects: PhantomData<T>,
}

impl<'de, T: Deserialize<'de>> serde::de::DeserializeSeed<'de> for Objects<T> {
    type Value = Each<T>;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Each<T>, D::Error> {
        deserializer.deserialize_any(self)
    }
}

macro_rules! none_for {
    ($($visit:ident($($value:ty)?))*) => {$(
        fn $visit<E>(self $(, _: $value)?) -> Result<Self::Value, E> {
            Ok(Each::default())
        }
    )*};
}

impl<'de, T: Deserialize<'de>> Visitor<'de> for Objects<T> {
    type Value = Each<T>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("any value")
    }

    none_for!(visit_unit() visit_bool(bool) visit_i64(i64) visit_u64(u64) visit_f64(f64) visit_str(&str));

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Each<T>, A::Error> {
        Ok(Each { first: Some(T::deserialize(MapAccessDeserializer::new(map))?), rest: Vec::new() })
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Each<T>, A::Error> {
        // An object of two bytes takes hundreds in memory, so their number needs a cap of its own.
        const MOST: usize = 1 << 15;
        let mut all = Each::default();
        if self.depth > 0 {
            return serde::de::IgnoredAny.visit_seq(list).map(|_| all);
        }
        while let Some(Each { first: next, .. }) = list.next_element_seed(Self { depth: 1, ..self })? {
            match all.first {
                None => all.first = next,
                Some(_) if all.rest.len() < MOST => all.rest.extend(next),
                Some(_) => return Err(serde::de::Error::custom("a list is too long")),
            }
        }
        Ok(all)
    }
}
