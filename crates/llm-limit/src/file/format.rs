//! The bytes of a spend file.
//!
//! Format 1 is a row of 64-byte blocks, so that none straddles a disk sector. Each block has 48 bytes of content and
//! the first 16 bytes of their BLAKE3 hash. The first block is the [`Header`], and each other is an [`Entry`].
//! Numbers are little-endian, and unused bytes are zero. A file whose `id`, `layout` and `version`s are all zero is
//! valid: the first release wrote such files.

use std::io;

use crate::store::{Key, Period};

const MAGIC: &[u8; 16] = b"llm-stack spend\n";
const FORMAT: u32 = 1;
const CONTENT_BYTES: usize = 48;
pub(super) const BLOCK_BYTES: usize = 64;

pub(super) type Block = [u8; BLOCK_BYTES];

/// The first block: [`MAGIC`], [`FORMAT`] and these fields.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct Header {
    /// A random number that names the file.
    pub(super) id: u64,
    /// A random number that changes whenever a block is given to another budget.
    pub(super) layout: u64,
}

/// One budget in one period: its key, the end of the period, and these fields.
#[derive(Clone, Copy)]
pub(super) struct Entry {
    pub(super) period: Period,
    pub(super) used: u64,
    /// Rises with each write, which tells a file that was rolled back from a charge that was lowered.
    pub(super) version: u64,
}

impl Header {
    /// Reads the first block, or as much of it as the file has.
    pub(super) fn decode(bytes: &[u8]) -> io::Result<Self> {
        if !bytes.starts_with(MAGIC) {
            return Err(io::Error::other("it is not a spend file"));
        }
        let block = Block::try_from(bytes).map_err(|_| damaged(0))?;
        let format = u32::from_le_bytes(field(&block, 16));
        if format > FORMAT {
            let cause = format!("it has format {format}, and this version reads up to {FORMAT}");
            return Err(io::Error::other(cause));
        }
        verify(&block, 0)?;
        Ok(Self {
            id: u64::from_le_bytes(field(&block, 20)),
            layout: u64::from_le_bytes(field(&block, 28)),
        })
    }

    pub(super) fn encode(self) -> Block {
        seal(&[
            MAGIC,
            &FORMAT.to_le_bytes(),
            &self.id.to_le_bytes(),
            &self.layout.to_le_bytes(),
        ])
    }
}

impl Entry {
    /// Reads the block at `index`, or as much of it as the file has.
    pub(super) fn decode(bytes: &[u8], index: u64) -> io::Result<Self> {
        let block = Block::try_from(bytes).map_err(|_| damaged(index))?;
        verify(&block, index)?;
        Ok(Self {
            period: Period {
                key: Key(field(&block, 0)),
                ends: u64::from_le_bytes(field(&block, 16)),
            },
            used: u64::from_le_bytes(field(&block, 24)),
            version: u64::from_le_bytes(field(&block, 32)),
        })
    }

    pub(super) fn encode(self) -> Block {
        seal(&[
            &self.period.key.0,
            &self.period.ends.to_le_bytes(),
            &self.used.to_le_bytes(),
            &self.version.to_le_bytes(),
        ])
    }

    pub(super) fn is_older_than(&self, other: &Self) -> bool {
        (self.version, self.used) < (other.version, other.used)
    }
}

fn seal(fields: &[&[u8]]) -> Block {
    let content = fields.concat();
    let mut block = [0; BLOCK_BYTES];
    block[..content.len()].copy_from_slice(&content);
    let hash = blake3::hash(&block[..CONTENT_BYTES]);
    block[CONTENT_BYTES..].copy_from_slice(&hash.as_bytes()[..BLOCK_BYTES - CONTENT_BYTES]);
    block
}

fn verify(block: &Block, index: u64) -> io::Result<()> {
    if seal(&[&block[..CONTENT_BYTES]]) != *block {
        return Err(damaged(index));
    }
    Ok(())
}

fn damaged(index: u64) -> io::Error {
    let byte = index * BLOCK_BYTES as u64;
    io::Error::other(format!(
        "it is damaged at byte {byte}; restore it, or delete it to start from zero"
    ))
}

fn field<const N: usize>(block: &Block, start: usize) -> [u8; N] {
    std::array::from_fn(|index| block[start + index])
}
