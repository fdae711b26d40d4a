//! This instance's own record of spend.

use std::sync::Arc;

use parking_lot::Mutex;

#[cfg(feature = "file")]
use crate::file::SpendFile;
use crate::{
    store::{Claim, Funds, Lease, Period, Unavailable},
    table::Table,
};

#[derive(Clone, Default)]
pub(crate) struct Ledger(Arc<Mutex<Books>>);

#[derive(Default)]
struct Books {
    accounts: Table<Period, Sums>,
    #[cfg(feature = "file")]
    file: Option<SpendFile>,
}

#[derive(Default)]
struct Sums {
    spent: u64,
    held: u64,
}

struct Hold {
    ledger: Ledger,
    period: Period,
    amount: u64,
}

impl Ledger {
    /// What was in flight when the file was last written counts as spent, like any other dropped call.
    #[cfg(feature = "file")]
    pub(crate) fn in_file(file: SpendFile, used: Vec<(Period, u64)>) -> Self {
        let mut accounts = Table::default();
        accounts.entries.extend(
            used.into_iter()
                .map(|(period, spent)| (period, Sums { spent, held: 0 })),
        );
        Self(Arc::new(Mutex::new(Books {
            accounts,
            file: Some(file),
        })))
    }

    pub(crate) fn reserve(&self, claim: Claim, now: u64, cap: usize) -> Result<Funds, Unavailable> {
        let Claim {
            period,
            limit,
            least,
            most,
        } = claim;
        let mut books = self.0.lock();
        let mut forgotten = Vec::new();
        let counts = |period: &Period, sums: &mut Sums| {
            let counts = sums.held > 0 || (period.ends > now && sums.spent > 0);
            forgotten.extend((!counts).then_some(*period));
            counts
        };
        let sums = books
            .accounts
            .entry(period, cap, counts, Sums::default)
            .map(|sums| (sums.spent, sums.held));
        #[cfg(feature = "file")]
        books
            .file
            .iter_mut()
            .for_each(|file| file.forget(&forgotten));
        let (spent, held) =
            sums.ok_or_else(|| Unavailable(format!("{cap} budgets are in use already").into()))?;
        let unspent = limit.saturating_sub(spent);
        let free = unspent.saturating_sub(held);
        if least > free {
            return Ok(if least > unspent {
                Funds::Spent
            } else {
                Funds::Held { spent }
            });
        }
        let amount = most.min(free);
        let sums = Sums {
            spent,
            held: held + amount,
        };
        books.save(period, &sums)?;
        books.accounts.entries.insert(period, sums);
        Ok(Funds::Reserved(Box::new(Hold {
            ledger: self.clone(),
            period,
            amount,
        })))
    }

    pub(crate) fn used(&self, period: Period) -> u64 {
        self.0
            .lock()
            .accounts
            .entries
            .get(&period)
            .map_or(0, Sums::used)
    }
}

impl Books {
    #[cfg_attr(not(feature = "file"), expect(unused_variables))]
    fn save(&mut self, period: Period, sums: &Sums) -> Result<(), Unavailable> {
        #[cfg(feature = "file")]
        if let Some(file) = &mut self.file {
            let unwritable =
                |error| Unavailable(format!("the spend file cannot be written: {error}").into());
            file.write(period, sums.used()).map_err(unwritable)?;
        }
        Ok(())
    }
}

impl Sums {
    fn used(&self) -> u64 {
        self.spent.saturating_add(self.held)
    }
}

impl Lease for Hold {
    fn settle(self: Box<Self>, used: Option<u64>) {
        let mut books = self.ledger.0.lock();
        let Sums { spent, held } = books
            .accounts
            .entries
            .remove(&self.period)
            .unwrap_or_default();
        let sums = Sums {
            spent: spent.saturating_add(used.unwrap_or(self.amount)),
            held: held - self.amount,
        };
        // The file still has the reservation. The next one writes the sum again, and is refused if it cannot.
        let _ = books.save(self.period, &sums);
        books.accounts.entries.insert(self.period, sums);
    }
}
