//! Writes JSON straight from borrowed values, with members in the order given and no tree in between.

use serde::{Serialize, Serializer};
use serde_json::value::RawValue;

use crate::json;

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

pub const NULL: () = ();
pub const NONE: [(); 0] = [];

#[derive(Serialize)]
pub struct Empty {}

#[derive(Serialize)]
pub struct Both<A, B> {
    #[serde(flatten)]
    pub first: A,
    #[serde(flatten)]
    pub rest: B,
}

pub struct Member<V>(pub &'static str, pub V);

impl<V: Serialize> Serialize for Member<V> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map([(self.0, &self.1)])
    }
}

/// `value` as JSON text, so that values of different types can share a list.
pub fn erased(value: impl Serialize) -> Box<RawValue> {
    serde_json::value::to_raw_value(&value).unwrap_or_default()
}

/// Appends an event with no name.
pub fn data(out: &mut Vec<u8>, value: impl Serialize) {
    // Enough for an event of one token, which would otherwise grow the buffer several times.
    out.reserve(256);
    out.extend_from_slice(b"data: ");
    json::write(out, &value);
    out.extend_from_slice(b"\n\n");
}

/// Appends an event that bears its name twice: as the event's, and as the `type` before `members`.
pub fn event(out: &mut Vec<u8>, name: &str, members: impl Serialize) {
    out.extend_from_slice(b"event: ");
    out.extend_from_slice(name.as_bytes());
    out.push(b'\n');
    data(out, object! { "type": name, ..members });
}
