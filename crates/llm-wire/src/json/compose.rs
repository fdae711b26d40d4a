//! Writes JSON straight from borrowed values, with members in the order given and no tree in between.
//!
//! Unlike serde, this can copy JSON that is text already, and write a list in place while it is being made.

use std::borrow::Cow;

use serde::{Serialize, Serializer};

use super::write_string;

/// A JSON object. `..more` adds the members of another, which may be an `Option`.
#[macro_export]
#[doc(hidden)]
macro_rules! object {
    () => { $crate::json::compose::Empty {} };
    (..$more:expr $(, $($rest:tt)*)?) => {
        $crate::json::compose::Both { first: $more, rest: $crate::object! { $($($rest)*)? } }
    };
    ($name:literal: $value:expr $(, $($rest:tt)*)?) => {
        $crate::object! { ..$crate::json::compose::Member($name, $value) $(, $($rest)*)? }
    };
}

pub use object;

pub(crate) const NULL: () = ();
pub(crate) const NONE: [(); 0] = [];

/// A value that can be written as JSON.
pub(crate) trait WriteJson {
    fn write(&self, out: &mut Vec<u8>);

    fn to_json(&self) -> Vec<u8> {
        let mut out = Vec::with_capacity(128);
        self.write(&mut out);
        out
    }
}

/// An object, whose members can become a part of another.
pub(crate) trait WriteMembers: WriteJson {
    /// Appends each member after a comma.
    fn write_members(&self, out: &mut Vec<u8>);
}

/// Puts brackets around the members or items from `start` on, each of which comes after a comma.
#[inline(always)]
pub(super) fn enclose(out: &mut Vec<u8>, start: usize, [open, close]: [u8; 2]) {
    match out.get_mut(start) {
        Some(first_comma) => *first_comma = open,
        None => out.push(open),
    }
    out.push(close);
}

#[inline(always)]
fn write_object(object: &impl WriteMembers, out: &mut Vec<u8>) {
    let start = out.len();
    object.write_members(out);
    enclose(out, start, *b"{}");
}

#[derive(Serialize)]
pub struct Empty {}

impl WriteJson for Empty {
    fn write(&self, out: &mut Vec<u8>) {
        write_object(self, out);
    }
}

impl WriteMembers for Empty {
    fn write_members(&self, _: &mut Vec<u8>) {}
}

#[derive(Serialize)]
pub struct Both<A, B> {
    #[serde(flatten)]
    pub first: A,
    #[serde(flatten)]
    pub rest: B,
}

impl<A: WriteMembers, B: WriteMembers> WriteJson for Both<A, B> {
    #[inline(always)]
    fn write(&self, out: &mut Vec<u8>) {
        write_object(self, out);
    }
}

impl<A: WriteMembers, B: WriteMembers> WriteMembers for Both<A, B> {
    #[inline(always)]
    fn write_members(&self, out: &mut Vec<u8>) {
        self.first.write_members(out);
        self.rest.write_members(out);
    }
}

/// An object of one member, whose name needs no escapes.
pub struct Member<V>(pub &'static str, pub V);

impl<V: Serialize> Serialize for Member<V> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map([(self.0, &self.1)])
    }
}

impl<V: WriteJson> WriteJson for Member<V> {
    fn write(&self, out: &mut Vec<u8>) {
        write_object(self, out);
    }
}

impl<V: WriteJson> WriteMembers for Member<V> {
    #[inline(always)]
    fn write_members(&self, out: &mut Vec<u8>) {
        out.extend_from_slice(b",\"");
        out.extend_from_slice(self.0.as_bytes());
        out.extend_from_slice(b"\":");
        self.1.write(out);
    }
}

impl<T: WriteJson> WriteJson for Option<T> {
    fn write(&self, out: &mut Vec<u8>) {
        match self {
            Some(value) => value.write(out),
            None => NULL.write(out),
        }
    }
}

impl<T: WriteMembers> WriteMembers for Option<T> {
    #[inline(always)]
    fn write_members(&self, out: &mut Vec<u8>) {
        if let Some(object) = self {
            object.write_members(out);
        }
    }
}

impl<T: WriteJson + ?Sized> WriteJson for &T {
    #[inline(always)]
    fn write(&self, out: &mut Vec<u8>) {
        T::write(self, out);
    }
}

impl<T: WriteJson> WriteJson for [T] {
    fn write(&self, out: &mut Vec<u8>) {
        let start = out.len();
        for item in self {
            out.push(b',');
            item.write(out);
        }
        enclose(out, start, *b"[]");
    }
}

impl<T: WriteJson, const N: usize> WriteJson for [T; N] {
    fn write(&self, out: &mut Vec<u8>) {
        self[..].write(out);
    }
}

impl<T: WriteJson> WriteJson for Vec<T> {
    fn write(&self, out: &mut Vec<u8>) {
        self[..].write(out);
    }
}

/// Has each of these types written by the function `write`.
macro_rules! written_by {
    ($write:path: $($type:ty),*) => {
        $(impl $crate::json::compose::WriteJson for $type {
            #[inline(always)]
            fn write(&self, out: &mut Vec<u8>) {
                $write(out, self);
            }
        })*
    };
}

pub(crate) use written_by;

written_by!(write_str: str, String, Cow<'_, str>);
written_by!(super::write: (), bool, i32, u16, u32, u64, usize, serde_json::Number, llm_core::Kind);

/// Most strings are short keywords, for which the compiler can make the check.
#[inline(always)]
fn write_str(out: &mut Vec<u8>, text: &str) {
    if text.len() >= 16 || text.bytes().any(|it| matches!(it, b'"' | b'\\' | ..b' ')) {
        return write_string(out, text);
    }
    out.push(b'"');
    out.extend_from_slice(text.as_bytes());
    out.push(b'"');
}

/// Appends an event with no name.
pub(crate) fn data(out: &mut Vec<u8>, value: impl WriteJson) {
    // Enough for an event of one token, which would otherwise grow the buffer several times.
    out.reserve(256);
    out.extend_from_slice(b"data: ");
    value.write(out);
    out.extend_from_slice(b"\n\n");
}

/// Appends an event that bears its name twice: as the event's, and as the `type` before `members`.
pub(crate) fn event(out: &mut Vec<u8>, name: &str, members: impl WriteMembers) {
    out.extend_from_slice(b"event: ");
    out.extend_from_slice(name.as_bytes());
    out.push(b'\n');
    data(out, object! { "type": name, ..members });
}
