//! Spells out a user's key, and refuses one that would be spelt differently next time.

use std::{any::type_name, fmt};

use serde::{Serialize, Serializer, ser};

/// Why a value cannot be a key.
#[derive(Debug)]
pub(crate) struct BadKey(String);

/// Bytes that are the same for equal keys and differ for others.
///
/// JSON would not do: it writes `None`, `NaN` and `()` alike, and takes only strings as map keys.
pub(crate) fn spell(key: &impl Serialize) -> Result<Vec<u8>, BadKey> {
    let mut speller = Speller(Vec::with_capacity(128));
    speller.value(key)?;
    Ok(speller.0)
}

/// Serde does not say whether a collection has a fixed order, so this goes by the type's name.
fn require_fixed_order<T: ?Sized>() -> Result<(), BadKey> {
    let name = type_name::<T>();
    let unordered = ["HashMap<", "HashSet<", "DashMap<", "DashSet<"];
    if unordered.iter().any(|kind| name.contains(kind)) {
        return Err(BadKey(format!(
            "it holds a `{name}`, whose order differs from one value to the next; use a `BTreeMap` or a `BTreeSet`"
        )));
    }
    Ok(())
}

struct Speller(Vec<u8>);

type Spelt<T = ()> = Result<T, BadKey>;

impl Speller {
    fn token(&mut self, kind: &str, bytes: &[u8]) -> Spelt {
        self.0.extend_from_slice(kind.as_bytes());
        self.0.push(0);
        self.0.extend_from_slice(&bytes.len().to_le_bytes());
        self.0.extend_from_slice(bytes);
        Ok(())
    }

    fn value<T: Serialize + ?Sized>(&mut self, value: &T) -> Spelt {
        require_fixed_order::<T>()?;
        value.serialize(self)
    }

    fn open(&mut self, name: &str) -> Spelt<&mut Self> {
        self.token("open", name.as_bytes())?;
        Ok(self)
    }
}

macro_rules! numbers {
    ($($method:ident: $type:ty),*) => {$(
        fn $method(self, number: $type) -> Spelt {
            self.token(stringify!($type), &number.to_le_bytes())
        }
    )*};
}

impl Serializer for &mut Speller {
    type Ok = ();
    type Error = BadKey;
    type SerializeSeq = Self;
    type SerializeTuple = Self;
    type SerializeTupleStruct = Self;
    type SerializeTupleVariant = Self;
    type SerializeMap = Self;
    type SerializeStruct = Self;
    type SerializeStructVariant = Self;

    numbers!(
        serialize_i8: i8, serialize_i16: i16, serialize_i32: i32, serialize_i64: i64,
        serialize_i128: i128, serialize_u8: u8, serialize_u16: u16, serialize_u32: u32,
        serialize_u64: u64, serialize_u128: u128, serialize_f32: f32, serialize_f64: f64
    );

    fn serialize_bool(self, flag: bool) -> Spelt {
        self.token("bool", &[flag.into()])
    }

    fn serialize_char(self, character: char) -> Spelt {
        self.serialize_str(character.encode_utf8(&mut [0; 4]))
    }

    fn serialize_str(self, text: &str) -> Spelt {
        self.token("str", text.as_bytes())
    }

    fn serialize_bytes(self, bytes: &[u8]) -> Spelt {
        self.token("bytes", bytes)
    }

    fn serialize_none(self) -> Spelt {
        self.serialize_unit_struct("None")
    }

    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Spelt {
        self.serialize_newtype_struct("Some", value)
    }

    fn serialize_unit(self) -> Spelt {
        self.serialize_unit_struct("")
    }

    fn serialize_unit_struct(self, name: &str) -> Spelt {
        self.token("unit", name.as_bytes())
    }

    fn serialize_unit_variant(self, _: &str, _: u32, variant: &'static str) -> Spelt {
        self.serialize_unit_struct(variant)
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(self, name: &str, value: &T) -> Spelt {
        self.token("newtype", name.as_bytes())?;
        self.value(value)
    }

    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        self,
        _: &str,
        _: u32,
        variant: &'static str,
        value: &T,
    ) -> Spelt {
        self.serialize_newtype_struct(variant, value)
    }

    fn serialize_seq(self, _: Option<usize>) -> Spelt<Self> {
        self.open("[")
    }

    fn serialize_tuple(self, _: usize) -> Spelt<Self> {
        self.open("(")
    }

    fn serialize_tuple_struct(self, name: &str, _: usize) -> Spelt<Self> {
        self.open(name)
    }

    fn serialize_tuple_variant(self, _: &str, _: u32, variant: &str, _: usize) -> Spelt<Self> {
        self.open(variant)
    }

    fn serialize_map(self, _: Option<usize>) -> Spelt<Self> {
        self.open("{")
    }

    fn serialize_struct(self, name: &str, _: usize) -> Spelt<Self> {
        self.open(name)
    }

    fn serialize_struct_variant(self, _: &str, _: u32, variant: &str, _: usize) -> Spelt<Self> {
        self.open(variant)
    }
}

/// Implements one of serde's traits for the inside of a compound value.
macro_rules! compound {
    ($($trait:ident { $($method:ident($($field:ident)?))* })*) => {$(
        impl ser::$trait for &mut Speller {
            type Ok = ();
            type Error = BadKey;

            $(fn $method<T: Serialize + ?Sized>(&mut self, $($field: &'static str,)? value: &T) -> Spelt {
                $(self.value($field)?;)?
                self.value(value)
            })*

            fn end(self) -> Spelt {
                self.token("close", &[])
            }
        }
    )*};
}

compound! {
    SerializeSeq { serialize_element() }
    SerializeTuple { serialize_element() }
    SerializeTupleStruct { serialize_field() }
    SerializeTupleVariant { serialize_field() }
    SerializeMap { serialize_key() serialize_value() }
    SerializeStruct { serialize_field(name) }
    SerializeStructVariant { serialize_field(name) }
}

impl fmt::Display for BadKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for BadKey {}

impl ser::Error for BadKey {
    fn custom<T: fmt::Display>(cause: T) -> Self {
        Self(cause.to_string())
    }
}
