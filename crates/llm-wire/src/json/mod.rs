//! JSON that is read only as deep as it is needed, with the rest left as it was written.

pub mod compose;
pub(crate) mod edits;
mod fold;
mod object;
mod raw;
mod scan;
pub(crate) mod simd;
mod skim;
mod string;
mod surrogates;
pub(crate) mod verbatim;
mod watched;

use serde::Serialize;

pub(crate) use self::{
    fold::fold_name,
    scan::{Scanned, Scanner},
    string::unescape_lossy,
    surrogates::{lone_surrogate, replace_lone_surrogates},
};
pub use self::{
    object::{Object, TOO_DEEP},
    raw::Raw,
    scan::Fault,
    string::{Escapes, escape, plain_run, scan as scan_string, write_string},
};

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
