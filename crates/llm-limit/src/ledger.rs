//! This instance's own record of spend, in memory and optionally in a file.

use std::{
    fmt,
    future::ready,
    hash::{BuildHasher, RandomState},
    sync::Arc,
};

use futures_util::future::BoxFuture;
use parking_lot::Mutex;

#[cfg(feature = "file")]
use crate::file::SpendFile;
use crate::{
    store::{Claim, Funds, Hold, Lease, Period, Totals, Unavailable},
    table::Table,
};

#[derive(Clone)]
pub(crate) struct Ledger {
    id: u64,
    books: Arc<Mutex<Books>>,
}

#[derive(Default)]
struct Books {
    accounts: Table<Period, Account>,
    #[cfg(feature = "file")]
    file: Option<SpendFile>,
}

#[derive(Clone, Copy, Default, PartialEq)]
struct Account {
    totals: Totals,
    /// What this process's calls in flight are charged if it dies. The file counts that as spent.
    if_lost: u64,
    /// The file's figure when it was last read or written. A change in it is another process's spend.
    in_file: u64,
}

impl Ledger {
    pub(crate) fn in_memory() -> Self {
        Self {
            id: RandomState::new().hash_one(()),
            books: Arc::default(),
        }
    }

    #[cfg(feature = "file")]
    pub(crate) fn in_file(file: SpendFile) -> Self {
        Self {
            id: file.id(),
            books: Arc::new(Mutex::new(Books {
                accounts: Table::default(),
                file: Some(file),
            })),
        }
    }

    /// Names this ledger to a shared store. A file keeps its id across restarts.
    pub(crate) fn id(&self) -> u64 {
        self.id
    }

    /// Every period that may have spend.
    pub(crate) fn periods(&self) -> Vec<Period> {
        let books = self.books.lock();
        let periods = books.accounts.entries.keys().copied();
        #[cfg(feature = "file")]
        let periods = periods.chain(books.file.iter().flat_map(SpendFile::periods));
        periods.collect()
    }

    pub(crate) fn hold(&self, period: Period, now: u64, capacity: usize) -> Box<dyn Hold> {
        Box::new(LocalHold {
            ledger: self.clone(),
            period,
            now,
            capacity,
            held: Held::default(),
            used: 0,
        })
    }

    pub(crate) fn totals(&self, period: Period, now: u64) -> Result<Totals, Unavailable> {
        let mut books = self.books.lock();
        books.update(period, now, |account| account.totals)
    }

    pub(crate) fn set_spent(
        &self,
        period: Period,
        spent: u64,
        now: u64,
    ) -> Result<(), Unavailable> {
        let mut books = self.books.lock();
        books.update(period, now, |account| account.totals.spent = spent)
    }
}

impl Books {
    /// Edits an account, with the file locked, read before and written after. On an error nothing has changed.
    fn update<T>(
        &mut self,
        period: Period,
        now: u64,
        edit: impl FnOnce(&mut Account) -> T,
    ) -> Result<T, Unavailable> {
        let known = self.accounts.entries.get(&period).copied();
        let mut account = known.unwrap_or_default();
        let output = self.edit_through_file(period, now, &mut account, edit)?;
        if account != known.unwrap_or_default() {
            self.accounts.entries.insert(period, account);
        }
        Ok(output)
    }

    #[cfg_attr(not(feature = "file"), expect(unused_variables))]
    fn edit_through_file<T>(
        &mut self,
        period: Period,
        now: u64,
        account: &mut Account,
        edit: impl FnOnce(&mut Account) -> T,
    ) -> Result<T, Unavailable> {
        #[cfg(feature = "file")]
        if let Some(file) = &mut self.file {
            let unusable =
                |error| Unavailable(format!("the spend file cannot be used: {error}").into());
            let mut file = file.lock(now).map_err(unusable)?;
            let in_file = file.read(period).map_err(unusable)?;
            let with_others = account.totals.spent.saturating_add(in_file);
            account.totals.spent = with_others.saturating_sub(account.in_file);
            let output = edit(account);
            account.in_file = account.totals.spent.saturating_add(account.if_lost);
            if account.in_file != in_file {
                file.write(period, account.in_file).map_err(unusable)?;
            }
            return Ok(output);
        }
        Ok(edit(account))
    }
}

/// What one call has added to its account.
#[derive(Clone, Copy, Default, PartialEq)]
struct Held {
    reserved: u64,
    if_lost: u64,
}

impl Account {
    fn add(&mut self, held: Held) {
        self.totals.reserved += held.reserved;
        self.if_lost += held.if_lost;
    }

    fn release(&mut self, held: Held) {
        self.totals.reserved -= held.reserved;
        self.if_lost -= held.if_lost;
    }
}

struct LocalHold {
    ledger: Ledger,
    period: Period,
    /// When the hold was made, in seconds since 1970.
    now: u64,
    capacity: usize,
    held: Held,
    used: u64,
}

impl LocalHold {
    fn try_reserve(&mut self, claim: Claim) -> Result<Funds, Unavailable> {
        let mut books = self.ledger.books.lock();
        let is_in_use = |period: &Period, account: &mut Account| {
            account.totals.reserved > 0 || (period.ends > self.now && account.totals.spent > 0)
        };
        let account = books.accounts.entry(self.period, self.capacity, is_in_use);
        if account.is_none() {
            let cause = format!("{} budgets are in use already", self.capacity);
            return Err(Unavailable(cause.into()));
        }
        let (funds, held) = books.update(self.period, self.now, |account| {
            account.release(self.held);
            let totals = account.totals;
            let granted = claim.grant(totals);
            let reserved = granted.unwrap_or(0);
            let if_lost = claim.if_lost.min(reserved);
            let held = Held { reserved, if_lost };
            account.add(held);
            (Funds { totals, granted }, held)
        })?;
        self.held = held;
        Ok(funds)
    }
}

impl Hold for LocalHold {
    fn reserve(&mut self, claim: Claim) -> BoxFuture<'_, Result<Funds, Unavailable>> {
        Box::pin(ready(self.try_reserve(claim)))
    }
}

impl Lease for LocalHold {
    fn settle(mut self: Box<Self>, used: u64) {
        self.used = used;
    }
}

impl Drop for LocalHold {
    fn drop(&mut self) {
        if self.held == Held::default() && self.used == 0 {
            return;
        }
        let settle = |account: &mut Account| {
            account.release(self.held);
            account.totals.spent = account.totals.spent.saturating_add(self.used);
        };
        let mut books = self.ledger.books.lock();
        if books.update(self.period, self.now, settle).is_err() {
            // The next reservation writes the charge to the file, and is refused if it cannot.
            settle(books.accounts.entries.entry(self.period).or_default());
        }
    }
}

impl fmt::Debug for LocalHold {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("LocalHold").field(&self.period).finish()
    }
}
