//! The way of one request through the cache.
//!
//! Its call is lent as `&mut` throughout, since a user's request need not be `Sync`.

use std::{sync::Arc, time::Duration};

use llm_core::{Call, Context, Failed, Failure, Kind, Next, Outcome, Protocol, Served};
use tokio::time::timeout;

use crate::{
    entry::{Entry, Key},
    fill::Fill,
    flight::{FlightOutcome, Leader, Role},
    reuse::{CacheControl, Fingerprint, Stamp, lifetime},
    settings::Settings,
    shares::TenantId,
};

/// A waiting request makes its own call after this many leaders have left, so that they cannot hold
/// it one after another. A leader that fails counts twice.
const MAX_LOST_LEADERS: u8 = 4;

pub(crate) async fn run<P: Protocol<Request: Clone>>(
    settings: &Settings<P>,
    mut call: Call<P>,
    next: &impl Next<P>,
) -> Outcome<P> {
    let Some(lookup) = Lookup::new(settings, &call)? else {
        return next.run(call).await;
    };
    if let Some(response) = lookup.serve_from_memory(&mut call, Duration::ZERO).await {
        return Ok(response);
    }
    let failed = match lookup.fetch(&mut call, next).await {
        Ok(response) => return Ok(response),
        Err(failed) => failed,
    };
    let grace = settings.stale_if_error;
    if grace.is_zero() || !failed.allows_stand_in() {
        return Err(failed);
    }
    lookup
        .serve_from_memory(&mut call, grace)
        .await
        .ok_or(failed)
}

struct Lookup<'a, P: Protocol> {
    settings: &'a Settings<P>,
    key: Key,
    control: CacheControl,
    ttl: Duration,
}

/// How waiting for identical requests ends.
enum Waited<P: Protocol> {
    Answered(P::Response),
    /// This request must get the answer itself, and others wait for it if it is the leader.
    MustCall(Stamp, Option<Leader>),
}

impl<'a, P: Protocol<Request: Clone>> Lookup<'a, P> {
    /// `None` if the call bypasses the cache.
    fn new(settings: &'a Settings<P>, call: &Call<P>) -> Result<Option<Self>, Failure> {
        let own_ttl = settings.ttl_for.as_ref().and_then(|ttl| ttl(&call.request));
        let ttl = own_ttl.unwrap_or(settings.ttl);
        let bypass_if = settings.bypass_if.as_ref();
        if ttl.is_zero() || bypass_if.is_some_and(|bypasses| bypasses(&call.request)) {
            return Ok(None);
        }
        let key = settings.codec.key(settings, call)?;
        Ok(key.map(|(key, control)| Self {
            settings,
            key,
            control,
            ttl,
        }))
    }

    /// Gets the answer from a call in flight, from the shared store or from the provider.
    async fn fetch(&self, call: &mut Call<P>, next: &impl Next<P>) -> Outcome<P> {
        let mut fill = match self.wait_for_leaders(call).await? {
            Waited::Answered(response) => return Ok(response),
            Waited::MustCall(stamp, leader) => self.fill(&call.cx, stamp, leader),
        };
        if let Some((entry, response)) = self.look_again(call, &mut fill).await {
            fill.finish(FlightOutcome::Answered(entry));
            return Ok(response);
        }
        let mut response = match next.run(call.clone()).await {
            Ok(response) => response,
            Err(failed) => {
                fill.finish(outcome_for_waiters(&failed, &call.cx));
                return Err(failed);
            }
        };
        let Some(ttl) = lifetime(&call.cx, self.control.shorten(self.ttl)) else {
            fill.finish(FlightOutcome::Unshared);
            return Ok(response);
        };
        fill.ttl = ttl;
        fill.route = call.cx.report().and_then(|report| report.route());
        let request = call.request.clone();
        self.settings
            .codec
            .save(self.settings, request, &mut response, fill);
        Ok(response)
    }

    async fn wait_for_leaders(&self, call: &mut Call<P>) -> Result<Waited<P>, Failure> {
        let memory = &self.settings.store.memory;
        let mut lost_leaders = 0;
        // Under `no-cache`, even the answer of a call in flight is too old.
        let mut may_wait = self.control.accepts(Duration::ZERO);
        loop {
            let stamp = memory
                .invalidator
                .stamp(&self.settings.namespace, call.cx.scope());
            if !may_wait || lost_leaders >= MAX_LOST_LEADERS {
                return Ok(Waited::MustCall(stamp, None));
            }
            let waiter = match memory.flights.join(self.key, &stamp) {
                Role::Leader(leader) => return Ok(Waited::MustCall(stamp, Some(leader))),
                Role::Waiter(waiter) => waiter,
            };
            let outcome = waiter.wait(&call.cx, self.settings.stream_wait).await;
            match outcome.ok_or_else(deadline_passed)? {
                FlightOutcome::Answered(entry) => {
                    if let Some(response) = self.serve(call, &entry, Duration::ZERO).await {
                        return Ok(Waited::Answered(response));
                    }
                    // Another leader does better only if this answer was invalidated.
                    may_wait = entry.stamp.is_void();
                    lost_leaders += 1;
                }
                FlightOutcome::Abandoned => lost_leaders += 1,
                FlightOutcome::Failed => lost_leaders += 2,
                FlightOutcome::Unshared => may_wait = false,
            }
        }
    }

    fn fill(&self, cx: &Context, stamp: Stamp, leader: Option<Leader>) -> Fill {
        Fill {
            memory: self.settings.store.memory.clone(),
            key: self.key,
            tenant: TenantId::of(cx),
            stamp,
            leader,
            write_back: None,
            ttl: self.ttl,
            stale_if_error: self.settings.stale_if_error,
            route: None,
        }
    }

    /// Asks memory again, where an earlier leader may just have put the answer, and then the shared
    /// store.
    async fn look_again(
        &self,
        call: &mut Call<P>,
        fill: &mut Fill,
    ) -> Option<(Arc<Entry>, P::Response)> {
        let store = &self.settings.store;
        let held = store.memory.get(self.key);
        if let Some(entry) = &held
            && let Some(response) = self.serve(call, entry, Duration::ZERO).await
        {
            return Some((entry.clone(), response));
        }
        let tier = store.tier.clone()?;
        let request = self.settings.codec.as_http(&call.request)?.clone();
        let span = self.ttl.saturating_add(self.settings.stale_if_error);
        let fetch = tier.fetch(request, self.key, fill.stamp.clone(), span);
        let (found, write_back) = timeout(call.cx.remaining() / 4, fetch).await.ok()??;
        fill.write_back = Some(write_back);
        let entry = Arc::new(found?);
        if held.is_some_and(|held| held.freshness.age() <= entry.freshness.age()) {
            return None;
        }
        store.memory.insert(self.key.request, &entry, fill.tenant);
        let response = self.serve(call, &entry, Duration::ZERO).await?;
        Some((entry, response))
    }

    async fn serve_from_memory(&self, call: &mut Call<P>, grace: Duration) -> Option<P::Response> {
        let entry = self.settings.store.memory.get(self.key)?;
        self.serve(call, &entry, grace).await
    }

    /// Serves `entry`, if it expired less than `grace` ago, and the caller and the contracts take it.
    async fn serve(
        &self,
        call: &mut Call<P>,
        entry: &Arc<Entry>,
        grace: Duration,
    ) -> Option<P::Response> {
        let age = entry.freshness.age();
        let fresh = entry.freshness.fresh.min(self.ttl);
        if age >= fresh.saturating_add(grace) || !self.control.accepts(age) {
            return None;
        }
        let response = self.settings.codec.replay(entry, &call.request, self.key)?;
        let fingerprint = self.contracts_fingerprint();
        if fingerprint.is_none() || fingerprint.as_ref() != entry.passed.get() {
            for contract in &self.settings.contracts {
                let check = contract.check(&call.request, &response);
                if timeout(call.cx.remaining(), check).await.ok()?.is_err() {
                    self.settings.store.memory.remove(self.key.request, entry);
                    return None;
                }
            }
            if let Some(fingerprint) = fingerprint {
                entry.passed.get_or_init(|| fingerprint);
            }
        }
        // This comes last, since an invalidation may have arrived during any wait before it.
        if entry.stamp.is_void() {
            return None;
        }
        let served = if age < fresh {
            Served::Cache
        } else {
            Served::Stale
        };
        call.cx
            .served_without_call(served, entry.route.clone(), entry.model());
        Some(response)
    }

    /// Stands for all the contracts; `None` if one of them must see every hit.
    fn contracts_fingerprint(&self) -> Option<u64> {
        let mut each = self.settings.contracts.iter().map(|it| it.fingerprint());
        let first = each.next()??;
        each.try_fold(first, |all, next| {
            Some(Fingerprint::of_parts([all, next?].map(u64::to_le_bytes)).short())
        })
    }
}

fn deadline_passed() -> Failure {
    let cause = "the deadline passed while an identical request ran";
    Failure::new(Kind::Timeout, cause)
}

fn outcome_for_waiters<P: Protocol>(failed: &Failed<P>, cx: &Context) -> FlightOutcome {
    let own_deadline = cx.deadline().filter(|deadline| deadline.is_callers_own());
    if own_deadline.is_some_and(|deadline| deadline.remaining().is_zero()) {
        return FlightOutcome::Abandoned;
    }
    if failed.allows_stand_in() {
        return FlightOutcome::Failed;
    }
    FlightOutcome::Unshared
}
