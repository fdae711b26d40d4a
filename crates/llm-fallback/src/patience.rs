//! Learns callers' own timeouts, which they do not tell us, from when they leave.

use std::{sync::Mutex, time::Duration};

use llm_core::{Context, Scope, lock};

/// Past this many, the tenant that left a request longest ago is forgotten.
const MAX_TENANTS: usize = 64;

/// How long each tenant's callers wait for an answer.
#[derive(Debug, Default)]
pub(crate) struct Patience(Mutex<Vec<Entry>>);

#[derive(Debug)]
struct Entry {
    tenant: Option<String>,
    left_after: Duration,
    timeout: Option<Duration>,
}

impl Patience {
    /// Notes that a caller left. A person leaves at any time, so it takes two who agree to show a timeout.
    pub(crate) fn record_leaving(&self, cx: &Context, waited: Duration) {
        let mut entries = lock(&self.0);
        let earlier = position(&entries, cx).map(|index| entries.remove(index));
        if entries.len() == MAX_TENANTS {
            entries.remove(0);
        }
        let timeout = earlier.and_then(|earlier| {
            let agrees = earlier.left_after.abs_diff(waited) <= waited / 20;
            // Callers differ, and hurrying for the least patient would cost the others their first route.
            earlier.timeout.max(agrees.then_some(waited))
        });
        entries.push(Entry {
            tenant: tenant(cx).map(str::to_owned),
            left_after: waited,
            timeout,
        });
    }

    /// Notes that a caller stayed for the outcome, which disproves any shorter timeout.
    pub(crate) fn record_staying(&self, cx: &Context, waited: Duration) {
        let mut entries = lock(&self.0);
        if let Some(index) = position(&entries, cx) {
            entries[index].timeout.take_if(|timeout| *timeout < waited);
        }
    }

    /// How long the caller of `cx` is expected to wait, less a margin.
    pub(crate) fn of(&self, cx: &Context) -> Option<Duration> {
        let entries = lock(&self.0);
        Some(entries[position(&entries, cx)?].timeout? * 19 / 20)
    }
}

fn position(entries: &[Entry], cx: &Context) -> Option<usize> {
    let tenant = tenant(cx);
    entries.iter().position(|it| it.tenant.as_deref() == tenant)
}

fn tenant(cx: &Context) -> Option<&str> {
    cx.scope().and_then(Scope::tenant_name)
}
