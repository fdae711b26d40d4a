//! The spend file.
//!
//! Format 1 is a row of 64-byte blocks, so none straddles a disk sector. Each has 48 bytes of content and the
//! first 16 of their BLAKE3 hash. The first block's content is [`MAGIC`] and the format as a `u32`. Each other
//! has a budget's key (16 bytes), the end of its period and the amount used (a `u64` each). Numbers are
//! little-endian and the rest is zero.
//!
//! A block is overwritten before the call that it pays for goes out, so the kernel has it even if the process is
//! killed. A thread flushes to the disk.

use std::{
    collections::HashMap,
    fs::{File, TryLockError},
    io::{self, BufReader, Read, Seek, SeekFrom, Write},
    path::Path,
    sync::mpsc::{SyncSender, sync_channel},
    thread,
    time::Duration,
};

use crate::store::{Key, Period};

const MAGIC: &[u8; 16] = b"llm-stack spend\n";
const FORMAT: u32 = 1;
const BLOCK: usize = 64;
const CONTENT: usize = 48;
const FLUSH_INTERVAL: Duration = Duration::from_secs(1);

type Block = [u8; BLOCK];

pub(crate) struct SpendFile {
    file: File,
    places: HashMap<Period, u64>,
    free: Vec<u64>,
    blocks: u64,
    flush: SyncSender<()>,
}

impl SpendFile {
    /// Opens or makes the file, and reads what each budget has used.
    pub(crate) fn open(path: &Path) -> io::Result<(Self, Vec<(Period, u64)>)> {
        let file = File::options()
            .read(true)
            .write(true)
            .create(true)
            .truncate(false)
            .open(path)?;
        file.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => {
                io::Error::other("it is in use; each process needs a file of its own")
            }
            TryLockError::Error(error) => error,
        })?;
        let (flush, flushes) = sync_channel(1);
        let flusher = file.try_clone()?;
        let mut this = Self {
            file,
            places: HashMap::new(),
            free: Vec::new(),
            blocks: 1,
            flush,
        };
        if this.file.metadata()?.len() == 0 {
            this.put(0, &seal(&[MAGIC, &FORMAT.to_le_bytes()]))?;
            this.file.sync_all()?;
        }
        let used = this.read()?;
        thread::Builder::new()
            .name("llm-spend-file".into())
            .spawn(move || {
                for () in flushes {
                    // A disk that fails here fails the next write too, which is reported.
                    let _ = flusher.sync_data();
                    thread::sleep(FLUSH_INTERVAL);
                }
            })?;
        Ok((this, used))
    }

    fn read(&mut self) -> io::Result<Vec<(Period, u64)>> {
        let damaged = |place: u64| {
            let byte = place * BLOCK as u64;
            io::Error::other(format!(
                "it is damaged at byte {byte}; restore it, or delete it to start from zero"
            ))
        };
        self.file.rewind()?;
        let length = self.file.metadata()?.len();
        let (mut reader, mut block) = (BufReader::new(&self.file), [0; BLOCK]);
        reader.read_exact(&mut block[..length.min(BLOCK as u64) as usize])?;
        if !block.starts_with(MAGIC) {
            return Err(io::Error::other("it is not a spend file"));
        }
        let format = u32::from_le_bytes(field(&block, 16));
        if format > FORMAT {
            return Err(io::Error::other(format!(
                "it has format {format}, and this version reads up to {FORMAT}"
            )));
        }
        if !is_sealed(&block) {
            return Err(damaged(0));
        }
        self.blocks = length / BLOCK as u64;
        if length % BLOCK as u64 != 0 {
            return Err(damaged(self.blocks));
        }
        let mut used = HashMap::new();
        for place in 1..self.blocks {
            reader.read_exact(&mut block)?;
            if !is_sealed(&block) {
                return Err(damaged(place));
            }
            let period = Period {
                key: Key(field(&block, 0)),
                ends: u64::from_le_bytes(field(&block, 16)),
            };
            let amount = u64::from_le_bytes(field(&block, 24));
            // A budget that was forgotten at zero and came back can have left its old block behind.
            if used.get(&period).is_none_or(|known| amount > *known) {
                used.insert(period, amount);
                self.free.extend(self.places.insert(period, place));
            } else {
                self.free.push(place);
            }
        }
        Ok(used.into_iter().collect())
    }

    pub(crate) fn write(&mut self, period: Period, used: u64) -> io::Result<()> {
        let known = self.places.get(&period).copied();
        let place = known.or(self.free.last().copied()).unwrap_or(self.blocks);
        self.put(
            place,
            &seal(&[
                &period.key.0,
                &period.ends.to_le_bytes(),
                &used.to_le_bytes(),
            ]),
        )?;
        if known.is_none() {
            self.places.insert(period, place);
            self.blocks += u64::from(self.free.pop().is_none());
        }
        let _ = self.flush.try_send(());
        Ok(())
    }

    /// Lets other budgets have the blocks of these.
    pub(crate) fn forget(&mut self, periods: &[Period]) {
        self.free.extend(
            periods
                .iter()
                .filter_map(|period| self.places.remove(period)),
        );
    }

    fn put(&mut self, place: u64, block: &Block) -> io::Result<()> {
        self.file.seek(SeekFrom::Start(place * BLOCK as u64))?;
        self.file.write_all(block)
    }
}

impl Drop for SpendFile {
    fn drop(&mut self) {
        // The flushing thread's copy would keep the lock a moment longer.
        let _ = self.file.unlock();
    }
}

fn seal(fields: &[&[u8]]) -> Block {
    let mut block = [0; BLOCK];
    block
        .iter_mut()
        .zip(fields.iter().copied().flatten())
        .for_each(|(byte, value)| *byte = *value);
    let hash = blake3::hash(&block[..CONTENT]);
    block[CONTENT..].copy_from_slice(&hash.as_bytes()[..BLOCK - CONTENT]);
    block
}

fn is_sealed(block: &Block) -> bool {
    seal(&[&block[..CONTENT]]) == *block
}

fn field<const N: usize>(block: &Block, start: usize) -> [u8; N] {
    std::array::from_fn(|index| block[start + index])
}
