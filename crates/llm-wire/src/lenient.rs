//! Reads a provider's JSON without failing on a member of the wrong type.
//!
//! Compatible servers send `null`, a number or a list where the specification has something else, and an answer
//! must not be lost over a member that we barely need.

use crate::{
    json::{Fault, Scanned, Scanner},
    read_error::ReadError,
};

pub(crate) use crate::json::Raw;
/// Declares the members to read from an object, each under its own name or those after it. A member is a
/// [`Raw`], an [`Each`], or an `Option` of one to tell whether it is there. Of a repeated one, the last counts.
/// `..other` at the end gets the first of the remaining members that is not null, false or empty.
macro_rules! members {
    ($(#[$attribute:meta])* $visibility:vis struct $object:ident<$a:lifetime> {
        $($member:ident $(| $alias:literal)*: $type:ty,)*
        $(..$other:ident)?
    }) => {
        $(#[$attribute])*
        #[derive(Default)]
        $visibility struct $object<$a> {
            $($member: $type,)*
            $($other: $crate::json::Raw<$a>,)?
        }

        impl<$a> $crate::lenient::Read<$a> for $object<$a> {
            fn read(&mut self, scanner: &mut $crate::json::Scanner<$a>, at: usize) -> $crate::json::Scanned {
                scanner.object(at, |scanner, name, at| match &*scanner.name(name) {
                    $(name if name == $crate::lenient::plain(stringify!($member)) $(|| name == $alias)* => {
                        $crate::lenient::Read::read(&mut self.$member, scanner, at)
                    })*
                    _ => scanner.raw(at, |_value| { $(self.$other = self.$other.or(_value);)? }),
                })
            }
        }
    };
}

pub(crate) use members;

#[inline(always)]
pub(crate) fn plain(identifier: &str) -> &str {
    identifier.strip_prefix("r#").unwrap_or(identifier)
}

/// A type that can be filled from the JSON value at a position.
pub(crate) trait Read<'a>: Default {
    fn read(&mut self, scanner: &mut Scanner<'a>, at: usize) -> Scanned;
}

impl<'a> Read<'a> for Raw<'a> {
    fn read(&mut self, scanner: &mut Scanner<'a>, at: usize) -> Scanned {
        scanner.raw(at, |value| *self = value.unless_null())
    }
}

impl<'a, T: Read<'a>> Read<'a> for Option<T> {
    fn read(&mut self, scanner: &mut Scanner<'a>, at: usize) -> Scanned {
        if scanner.byte(at) == Some(b'n') {
            *self = None;
            return scanner.skip(at);
        }
        self.get_or_insert_default().read(scanner, at)
    }
}

/// An object, or the objects in a list; none for any other value. The first takes no allocation.
#[derive(Default)]
pub(crate) struct Each<T> {
    first: Option<T>,
    rest: Vec<T>,
}

impl<'a, T: Read<'a>> Each<T> {
    pub(crate) fn first(&self) -> Option<&T> {
        self.first.as_ref()
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &T> {
        self.first.iter().chain(&self.rest)
    }

    /// A member of the first object.
    pub(crate) fn member(&self, pick: impl FnOnce(&T) -> Raw<'a>) -> Raw<'a> {
        self.first().map(pick).unwrap_or_default()
    }

    fn add(&mut self, scanner: &mut Scanner<'a>, at: usize) -> Scanned {
        // An object of two bytes takes hundreds in memory, so their number needs a cap of its own.
        const MAX_OBJECTS: usize = 1 << 15;
        let object = match &mut self.first {
            _ if scanner.byte(at) != Some(b'{') => return scanner.skip(at),
            first @ None => first.insert(T::default()),
            Some(_) if scanner.kept < MAX_OBJECTS => {
                scanner.kept += 1;
                let index = self.rest.len();
                self.rest.push(T::default());
                &mut self.rest[index]
            }
            Some(_) => return Err(Fault::Refused),
        };
        object.read(scanner, at)
    }
}

impl<'a, T: Read<'a>> Read<'a> for Each<T> {
    fn read(&mut self, scanner: &mut Scanner<'a>, at: usize) -> Scanned {
        if self.first.is_some() {
            *self = Self::default();
        }
        match scanner.byte(at) {
            Some(b'[') => scanner.list(at, |scanner, at| self.add(scanner, at)),
            _ => self.add(scanner, at),
        }
    }
}

impl<'a> Raw<'a> {
    #[inline]
    pub(crate) fn each<T: Read<'a>>(self) -> Each<T> {
        let mut each = Each::default();
        let is_container = self.json().starts_with(['{', '[']);
        if is_container && !Scanner::rerun(self, |scanner, at| each.read(scanner, at)) {
            each = Each::default();
        }
        each
    }
}

/// Reads a body or an event's data. The target is large, so it is filled in place instead of being returned.
pub(crate) fn parse<'a>(json: &'a str, into: &mut impl Read<'a>) -> Result<(), ReadError<'a>> {
    Scanner::run(json, |scanner, at| into.read(scanner, at))
        .map(drop)
        .map_err(ReadError::from)
}

/// [`parse`], for one object. Google sends an error as the only item of a list, so there the first one counts.
pub(crate) fn parse_object<'a>(
    json: &'a str,
    into: &mut impl Read<'a>,
) -> Result<(), ReadError<'a>> {
    if !json.trim_ascii_start().starts_with('[') {
        return parse(json, into);
    }
    let mut first = None;
    let keep = |scanner: &mut Scanner<'a>, at| {
        scanner.raw(at, |item| {
            first = first.or(Some(item.json()).filter(|item| item.starts_with('{')))
        })
    };
    Scanner::run(json, |scanner, at| scanner.list(at, keep))?;
    parse(first.ok_or(ReadError::Malformed)?, into)
}
