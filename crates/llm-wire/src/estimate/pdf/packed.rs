//! Finds the pages among a PDF's compressed objects.

use std::io::Read;

use flate2::bufread::ZlibDecoder;
use memchr::memmem;

use super::page_objects;

/// How many times its own size may be unpacked from a file. Real ones need about as much as their size.
pub(super) const MAX_EXPANSION: usize = 8;
/// What each attempt to unpack counts for at least, since even one that fails has to set up a decoder.
const MIN_UNPACKED_BYTES: usize = 4096;

/// Since PDF 1.5, objects may be compressed together in streams of the type `ObjStm`.
pub(super) fn page_objects_in_streams(mut file: &[u8]) -> usize {
    let mut room = file.len().saturating_mul(MAX_EXPANSION);
    let mut count = 0;
    while room > 0
        && let Some(stream) = after(file, b"/ObjStm").and_then(|rest| after(rest, b"stream"))
    {
        let mut objects = Vec::new();
        let mut decoder = ZlibDecoder::new(stream.trim_ascii_start()).take(room as u64);
        // What was unpacked before a fault still counts.
        _ = decoder.read_to_end(&mut objects);
        room = room.saturating_sub(objects.len().max(MIN_UNPACKED_BYTES));
        count += page_objects(&objects);
        // No byte is unpacked twice.
        file = decoder.into_inner().into_inner();
    }
    count
}

fn after<'a>(bytes: &'a [u8], keyword: &[u8]) -> Option<&'a [u8]> {
    memmem::find(bytes, keyword).map(|at| &bytes[at + keyword.len()..])
}
