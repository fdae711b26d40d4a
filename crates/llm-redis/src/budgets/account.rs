//! What this instance knows of one budget in one period, and the messages that it exchanges with `budget.lua`.

use std::collections::{BTreeSet, HashMap};

use llm_limit::store::{Claim, Funds, MAX_AMOUNT, Totals};
use serde::Serialize;

use crate::link::unique;

/// The most ended leases that one message names.
const MAX_ENDED: usize = 256;

pub(super) struct Account {
    /// A random number that names this account's leases and spend in Redis.
    id: u64,
    next_lease: u64,
    /// The leases of calls in flight, with what each was granted once Redis has said.
    open: HashMap<u64, Option<Grant>>,
    /// The leases that have ended and that Redis may still hold.
    ended: BTreeSet<u64>,
    /// What is spent by each source: this account's own calls, and a spend file or memory that is carried over.
    sources: HashMap<u64, Spend>,
    /// The latest that Redis has said.
    seen: Snapshot,
}

#[derive(Clone, Copy, Serialize)]
struct Grant {
    amount: u64,
    if_lost: u64,
}

/// A running total. Sending it twice, or out of order, counts it once.
#[derive(Clone, Copy, Default, Serialize)]
struct Spend {
    total: u64,
    /// The part that Redis has confirmed, and that [`Account::seen`] therefore includes.
    confirmed: u64,
}

/// Spend only rises, except when an operator corrects it, which raises the revision.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
struct Snapshot {
    revision: u64,
    spent: u64,
}

/// What a message asks for, besides bringing Redis up to date.
#[derive(Clone, Copy)]
pub(super) enum Action {
    Settle,
    /// Extends the open leases, and makes them again if Redis has lost them.
    Renew,
    /// As `Renew`, but tells Redis only what it has known before.
    Restore,
    Reserve(u64, Claim),
    SetSpent(u64),
}

#[derive(Serialize)]
pub(super) struct Message {
    /// Ids are text, since Lua's numbers cannot hold 64 bits.
    account: String,
    seen: Snapshot,
    sources: Vec<(String, Spend)>,
    ended: Vec<u64>,
    renew: Vec<(u64, Grant)>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reserve: Option<(u64, Claim)>,
    #[serde(skip_serializing_if = "Option::is_none")]
    set_spent: Option<u64>,
}

/// The revision, the spend, the charges for lost calls, what other calls hold, and the grant or -1.
pub(super) type Reply = (u64, u64, u64, u64, i64);

impl Default for Account {
    fn default() -> Self {
        Self {
            id: unique(),
            next_lease: 0,
            open: HashMap::new(),
            ended: BTreeSet::new(),
            sources: HashMap::new(),
            seen: Snapshot::default(),
        }
    }
}

impl Account {
    pub(super) fn open_lease(&mut self) -> u64 {
        self.next_lease += 1;
        self.open.insert(self.next_lease, None);
        self.next_lease
    }

    pub(super) fn end_lease(&mut self, lease: u64, used: u64, may_be_in_redis: bool) {
        self.open.remove(&lease);
        if may_be_in_redis {
            self.ended.insert(lease);
        }
        let own = self.sources.entry(self.id).or_default();
        own.total = own.total.saturating_add(used).min(MAX_AMOUNT);
    }

    pub(super) fn carry_over(&mut self, source: u64, spent: u64) {
        let carried = self.sources.entry(source).or_default();
        carried.total = carried.total.max(spent.min(MAX_AMOUNT));
    }

    pub(super) fn has_open_leases(&self) -> bool {
        !self.open.is_empty()
    }

    /// Whether Redis has yet to hear of something.
    pub(super) fn is_unsettled(&self) -> bool {
        !self.ended.is_empty() || self.sources.values().any(|it| it.total > it.confirmed)
    }

    pub(super) fn message(&self, action: Action) -> Message {
        let mut message = Message {
            account: format!("{:x}", self.id),
            seen: self.seen,
            sources: Vec::new(),
            ended: Vec::new(),
            renew: Vec::new(),
            reserve: None,
            set_spent: None,
        };
        match action {
            Action::Settle => {}
            Action::Renew | Action::Restore => {
                let granted = self.open.iter();
                let granted = granted.filter_map(|(lease, grant)| Some((*lease, (*grant)?)));
                message.renew = granted.collect();
            }
            Action::Reserve(lease, claim) => message.reserve = Some((lease, claim)),
            Action::SetSpent(spent) => message.set_spent = Some(spent),
        }
        let is_restoring = matches!(action, Action::Restore);
        for (source, spend) in &self.sources {
            let total = if is_restoring {
                spend.confirmed
            } else {
                spend.total
            };
            let spend = Spend { total, ..*spend };
            message.sources.push((format!("{source:x}"), spend));
        }
        if !is_restoring {
            message.ended = self.ended.iter().take(MAX_ENDED).copied().collect();
        }
        message
    }

    /// Takes in the `reply` to `sent`.
    pub(super) fn confirm(&mut self, sent: &Message, reply: Reply) -> Funds {
        let (revision, spent, lost, reserved, granted) = reply;
        let granted = u64::try_from(granted).ok();
        self.seen = self.seen.max(Snapshot { revision, spent });
        for (source, spend) in &mut self.sources {
            let name = format!("{source:x}");
            if let Some((_, sent)) = sent.sources.iter().find(|(sent, _)| *sent == name) {
                spend.confirmed = spend.confirmed.max(sent.total);
            }
        }
        for lease in &sent.ended {
            self.ended.remove(lease);
        }
        if let Some((lease, claim)) = sent.reserve {
            let if_lost = claim.if_lost;
            let grant = granted.map(|amount| Grant { amount, if_lost });
            self.open.insert(lease, grant);
        }
        let spent = spent.saturating_add(lost);
        Funds {
            totals: Totals { spent, reserved },
            granted,
        }
    }
}
