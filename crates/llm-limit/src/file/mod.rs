//! The spend file.
//!
//! Each change opens the file by its path, locks it, reads one block and writes it back. So several processes can
//! share the file, and one that is replaced or deleted is noticed at once and gets back what this process knows.
//!
//! A block is written before the call that it pays for goes out, so the kernel has it even if the process is
//! killed. A thread flushes to the disk.

mod format;

use std::{
    collections::HashMap,
    fs::{self, File, TryLockError},
    hash::{BuildHasher, RandomState},
    io::{self, Read, Seek, SeekFrom, Write},
    mem,
    path::{Path, PathBuf},
    sync::mpsc::{Receiver, SyncSender, sync_channel},
    thread,
    time::Duration,
};

use llm_core::ConfigError;

use self::format::{BLOCK_BYTES, Block, Entry, Header};
use crate::store::Period;

const FLUSH_INTERVAL: Duration = Duration::from_secs(1);
/// Another process holds the lock for microseconds, unless it is stopped. These add up to about two seconds.
const LOCK_TRIES: u32 = 10_000;
const LOCK_INTERVAL: Duration = Duration::from_micros(150);

pub(crate) struct SpendFile {
    path: PathBuf,
    /// Zero until the file has been read.
    id: u64,
    /// The header and the number of blocks for which `entries` and `free` are true.
    header: Header,
    blocks: u64,
    /// The index of each current period's block, and what it last held.
    entries: HashMap<Period, (u64, Entry)>,
    free: Vec<u64>,
    /// When the first of those periods ends, which frees its block.
    first_end: u64,
    flush: SyncSender<()>,
}

/// The file, while this process alone may use it.
pub(crate) struct Locked<'a> {
    file: File,
    known: &'a mut SpendFile,
    now: u64,
}

impl SpendFile {
    /// Opens or makes the file. `now` is in seconds since 1970, here and below.
    pub(crate) fn open(path: &Path, now: u64) -> Result<Self, ConfigError> {
        Self::try_open(path, now).map_err(|error| unusable(path, &error))
    }

    fn try_open(path: &Path, now: u64) -> io::Result<Self> {
        let path = std::path::absolute(path)?;
        let (flush, flushes) = sync_channel(1);
        let mut this = Self {
            path: path.clone(),
            id: 0,
            header: Header::default(),
            blocks: 0,
            entries: HashMap::new(),
            free: Vec::new(),
            first_end: u64::MAX,
            flush,
        };
        this.lock(now)?;
        thread::Builder::new()
            .name("llm-spend-file".into())
            .spawn(move || keep_flushing(&path, flushes))?;
        Ok(this)
    }

    /// Fails where [`open`](Self::open) would, without changing anything.
    pub(crate) fn check(path: &Path) -> Result<(), ConfigError> {
        Self::try_check(path).map_err(|error| unusable(path, &error))
    }

    fn try_check(path: &Path) -> io::Result<()> {
        if !path.try_exists()? {
            let probe = path.with_extension(format!("{:x}", random()));
            File::create_new(&probe)?;
            return fs::remove_file(probe);
        }
        let file = File::options().read(true).write(true).open(path)?;
        if file.metadata()?.len() == 0 {
            return Ok(());
        }
        // Whoever keeps the file locked may well be the process that is about to be replaced.
        let _ = acquire_lock(&file);
        Header::decode(&read_block(&file, 0)?)?;
        read_entries(&file).map(drop)
    }

    pub(crate) fn id(&self) -> u64 {
        self.id
    }

    pub(crate) fn periods(&self) -> impl Iterator<Item = Period> {
        self.entries.keys().copied()
    }

    pub(crate) fn lock(&mut self, now: u64) -> io::Result<Locked<'_>> {
        let mut options = File::options();
        options.read(true).write(true).create(true).truncate(false);
        let file = options.open(&self.path)?;
        acquire_lock(&file)?;
        let mut locked = Locked {
            file,
            known: self,
            now,
        };
        locked.catch_up()?;
        Ok(locked)
    }
}

impl Locked<'_> {
    /// What `period` has used.
    pub(crate) fn read(&mut self, period: Period) -> io::Result<u64> {
        let Some((index, known)) = self.known.entries.get_mut(&period) else {
            return Ok(0);
        };
        let found = Entry::decode(&read_block(&self.file, *index)?, *index)?;
        if found.period == period && !found.is_older_than(known) {
            *known = found;
            return Ok(found.used);
        }
        self.reload()?;
        let reloaded = self.known.entries.get(&period);
        Ok(reloaded.map_or(0, |(_, entry)| entry.used))
    }

    pub(crate) fn write(&mut self, period: Period, used: u64) -> io::Result<()> {
        let is_new = !self.known.entries.contains_key(&period);
        if is_new && self.known.free.is_empty() && self.known.first_end <= self.now {
            self.reload()?;
        }
        let known = self.known.entries.get(&period);
        let version = known.map_or(0, |(_, entry)| entry.version) + 1;
        self.put(Entry {
            period,
            used,
            version,
        })
    }

    /// Reads the whole file again if another process has added to it, or if it is not the one that was last seen.
    fn catch_up(&mut self) -> io::Result<()> {
        let length = self.file.metadata()?.len();
        let header = match length {
            0 => Header::default(),
            _ => Header::decode(&read_block(&self.file, 0)?)?,
        };
        let is_as_seen =
            header == self.known.header && length == self.known.blocks * BLOCK_BYTES as u64;
        if is_as_seen && header.id != 0 {
            return Ok(());
        }
        if self.known.id == 0 {
            self.known.id = if header.id == 0 { random() } else { header.id };
        }
        self.known.header = header;
        self.reload()
    }

    /// Reads every block, and writes back what this process knows and the file has lost.
    fn reload(&mut self) -> io::Result<()> {
        // Until this has gone through, the next use of the file starts it again.
        self.known.blocks = 0;
        let found = read_entries(&self.file)?;
        if self.known.header.id == 0 {
            self.change_layout()?;
        }
        let remembered = mem::take(&mut self.known.entries);
        self.index(found);
        let mut repairs = remembered.values().map(|(_, entry)| *entry);
        let repaired = repairs.try_for_each(|entry| self.repair(entry));
        if repaired.is_err() {
            self.known.entries = remembered;
            self.known.blocks = 0;
        }
        repaired
    }

    fn index(&mut self, found: Vec<Entry>) {
        let known = &mut *self.known;
        known.blocks = 1 + found.len() as u64;
        known.free.clear();
        known.first_end = u64::MAX;
        for (index, entry) in (1..).zip(found) {
            // Of two blocks for one period, which the first release could leave, the larger counts.
            let twin = known.entries.get(&entry.period);
            let is_outdone = twin.is_some_and(|(_, twin)| twin.used >= entry.used);
            if entry.period.ends <= self.now || is_outdone {
                known.free.push(index);
                continue;
            }
            if let Some((twin_index, _)) = known.entries.insert(entry.period, (index, entry)) {
                known.free.push(twin_index);
            }
            known.first_end = known.first_end.min(entry.period.ends);
        }
    }

    fn repair(&mut self, remembered: Entry) -> io::Result<()> {
        let found = self.known.entries.get(&remembered.period);
        let found = found.map(|(_, entry)| *entry);
        let is_lost = found.is_none_or(|found| found.is_older_than(&remembered));
        if !is_lost || remembered.period.ends <= self.now {
            return Ok(());
        }
        self.put(Entry {
            period: remembered.period,
            used: remembered.used.max(found.map_or(0, |found| found.used)),
            version: remembered.version + 1,
        })
    }

    fn put(&mut self, entry: Entry) -> io::Result<()> {
        let index = match self.known.entries.get(&entry.period) {
            Some((index, _)) => *index,
            None => {
                self.change_layout()?;
                self.known.free.pop().unwrap_or(self.known.blocks)
            }
        };
        self.write_block(index, &entry.encode())?;
        self.known.entries.insert(entry.period, (index, entry));
        self.known.blocks = self.known.blocks.max(index + 1);
        self.known.first_end = self.known.first_end.min(entry.period.ends);
        Ok(())
    }

    fn change_layout(&mut self) -> io::Result<()> {
        let header = Header {
            id: self.known.id,
            layout: random(),
        };
        self.write_block(0, &header.encode())?;
        self.known.header = header;
        Ok(())
    }

    fn write_block(&mut self, index: u64, block: &Block) -> io::Result<()> {
        self.file.seek(start_of(index))?;
        self.file.write_all(block)?;
        // If the channel is full, a flush is due already.
        let _ = self.known.flush.try_send(());
        Ok(())
    }
}

impl Drop for Locked<'_> {
    fn drop(&mut self) {
        // Closing would not be enough while a child process that is being started has a copy of the handle.
        let _ = self.file.unlock();
    }
}

fn acquire_lock(file: &File) -> io::Result<()> {
    for _ in 0..LOCK_TRIES {
        match file.try_lock() {
            Ok(()) => return Ok(()),
            Err(TryLockError::WouldBlock) => thread::sleep(LOCK_INTERVAL),
            Err(TryLockError::Error(error)) => return Err(error),
        }
    }
    Err(io::Error::other("another process keeps it locked"))
}

fn start_of(index: u64) -> SeekFrom {
    SeekFrom::Start(index * BLOCK_BYTES as u64)
}

fn read_block(mut file: &File, index: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(BLOCK_BYTES);
    file.seek(start_of(index))?;
    file.take(BLOCK_BYTES as u64).read_to_end(&mut bytes)?;
    Ok(bytes)
}

fn read_entries(mut file: &File) -> io::Result<Vec<Entry>> {
    let mut bytes = Vec::new();
    file.seek(start_of(1))?;
    file.read_to_end(&mut bytes)?;
    let blocks = bytes.chunks(BLOCK_BYTES).zip(1..);
    blocks
        .map(|(block, index)| Entry::decode(block, index))
        .collect()
}

fn keep_flushing(path: &Path, flushes: Receiver<()>) {
    for () in flushes {
        // A disk that fails here fails the next write too, which is reported.
        if let Ok(file) = File::options().write(true).open(path) {
            let _ = file.sync_data();
        }
        thread::sleep(FLUSH_INTERVAL);
    }
}

fn unusable(path: &Path, error: &io::Error) -> ConfigError {
    let cause = format!("cannot use {}: {error}", path.display());
    ConfigError::new("spend_file", cause)
}

fn random() -> u64 {
    RandomState::new().hash_one(())
}
