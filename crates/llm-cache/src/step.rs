//! The way of one request through the cache.

use std::{
    sync::{Arc, OnceLock},
    time::Duration,
};

use llm_core::{
    Call, Context, Failed, Failure, Kind, Next, Outcome, Protocol, Served, Step, saturating_add,
};
use tokio::time::{Instant, timeout_at};

use crate::{
    CacheLayer,
    entry::{Entry, Key, Life, Saved},
    flight::{Landing, Leader, Role},
    reuse::{CacheControl, Stamp, lifetime},
    settings::{Settings, on_wire},
    store::WriteBack,
};

/// A waiter makes its own call once this is used up, so that leaders who fail one after another cannot hold it.
const PATIENCE: u8 = 4;
const COST_OF_LEAVING: u8 = 1;
const COST_OF_FAILING: u8 = 2;

impl<P: Protocol<Request: Clone>> Step<P> for CacheLayer<P> {
    // Only the report tells a stand-in from an answer that may be kept.
    async fn run(&self, mut call: Call<P>, next: &impl Next<P>) -> Outcome<P> {
        let Some(lookup) = Lookup::new(&self.0, &mut call) else {
            return next.run(call).await;
        };
        // The call is lent as `&mut`, since a user's request need not be `Sync`.
        if let Some(response) = lookup.serve_from_memory(&mut call, Duration::ZERO).await {
            return Ok(response);
        }
        let failed = match lookup.await_turn(&mut call).await {
            Ok(Got::Answer(response)) => return Ok(response),
            Ok(Got::Turn(turn)) => match next.run(call.clone()).await {
                Ok(mut response) => {
                    lookup.save(call, &mut response, turn);
                    return Ok(response);
                }
                Err(failed) => {
                    turn.end(landing_after(&failed, &call.cx));
                    failed
                }
            },
            Err(late) => late.into(),
        };
        if !failed.allows_stand_in() || self.0.stale_if_error.is_zero() {
            return Err(failed);
        }
        lookup
            .serve_from_memory(&mut call, self.0.stale_if_error)
            .await
            .ok_or(failed)
    }
}

fn landing_after<P: Protocol>(failed: &Failed<P>, cx: &Context) -> Landing {
    if cx
        .deadline()
        .is_some_and(|deadline| deadline.is_callers_own() && deadline.remaining().is_zero())
    {
        Landing::Left
    } else if failed.allows_stand_in() {
        Landing::Failed
    } else {
        Landing::Unshared
    }
}

struct Lookup<'a, P: Protocol> {
    settings: &'a Arc<Settings<P>>,
    key: Key,
    control: CacheControl,
    ttl: Duration,
}

#[expect(
    clippy::large_enum_variant,
    reason = "it is taken apart as soon as it is made"
)]
enum Got<P: Protocol> {
    Answer(P::Response),
    Turn(Turn<P>),
}

impl<'a, P: Protocol> Lookup<'a, P> {
    fn new(settings: &'a Arc<Settings<P>>, call: &mut Call<P>) -> Option<Self> {
        let ttl = settings
            .ttl_for
            .as_ref()
            .and_then(|ttl_for| ttl_for(&call.request))
            .unwrap_or(settings.ttl);
        if ttl.is_zero()
            || settings
                .bypass_if
                .as_ref()
                .is_some_and(|bypasses| bypasses(&call.request))
        {
            return None;
        }
        let (key, control) = settings.medium.key(settings, call)?;
        Some(Self {
            settings,
            key,
            control,
            ttl,
        })
    }

    async fn serve_from_memory(&self, call: &mut Call<P>, grace: Duration) -> Option<P::Response> {
        self.serve(call, &self.settings.store.memory.get(self.key)?, grace)
            .await
    }

    /// Serves `entry`, if it expired less than `grace` ago and meets the caller's wishes and today's contract.
    async fn serve(
        &self,
        call: &mut Call<P>,
        entry: &Arc<Entry>,
        grace: Duration,
    ) -> Option<P::Response> {
        let (age, fresh) = (entry.life.age(), entry.life.fresh.min(self.ttl));
        if age >= fresh.saturating_add(grace) || !self.control.accepts(age) {
            return None;
        }
        let response = self
            .settings
            .medium
            .replay(entry, &call.request, self.key)?;
        if let Some(contract) = &self.settings.contract {
            let fingerprint = contract.fingerprint();
            if fingerprint.is_none_or(|fingerprint| entry.passed.get() != Some(&fingerprint)) {
                let (verdict, cx) = (contract.check(&call.request, &response), &call.cx);
                if timeout_at(saturating_add(Instant::now(), cx.remaining()), verdict)
                    .await
                    .ok()?
                    .is_err()
                {
                    self.settings.store.memory.remove(self.key.request, entry);
                    return None;
                }
                fingerprint.map(|fingerprint| entry.passed.set(fingerprint));
            }
        }
        // Checked last, since every wait before this gave an invalidation time to come.
        if entry.stamp.is_void() {
            return None;
        }
        let model = entry
            .recording()
            .map(|it| it.answer.model.clone())
            .filter(|model| !model.is_empty());
        let served = if age < fresh {
            Served::Cache
        } else {
            Served::Stale
        };
        call.cx
            .served_without_call(served, entry.route.clone(), model);
        Some(response)
    }

    /// Gets the answer from a call in flight or from the shared store, or else the turn to make the call.
    async fn await_turn(&self, call: &mut Call<P>) -> Result<Got<P>, Failure> {
        let Settings {
            store,
            namespace,
            stream_wait,
            ..
        } = &**self.settings;
        let mut patience = if self.control.accepts(Duration::ZERO) {
            PATIENCE
        } else {
            0
        };
        loop {
            let stamp = store.memory.invalidator.stamp(namespace, call.cx.scope());
            let waiter = match (patience > 0).then(|| store.memory.flights.join(self.key, &stamp)) {
                Some(Role::Waiter(waiter)) => waiter,
                Some(Role::Leader(leader)) => {
                    return Ok(self.take_turn(call, stamp, Some(leader)).await);
                }
                None => return Ok(self.take_turn(call, stamp, None).await),
            };
            let Some(landing) = waiter.wait(&call.cx, *stream_wait).await else {
                call.cx.give_up();
                return Err(Failure::new(
                    Kind::Timeout,
                    "the deadline passed while an identical request ran",
                ));
            };
            patience = patience.saturating_sub(match landing {
                Landing::Answered(entry) => match self.serve(call, &entry, Duration::ZERO).await {
                    Some(response) => return Ok(Got::Answer(response)),
                    None if entry.stamp.is_void() => COST_OF_LEAVING,
                    None => PATIENCE,
                },
                Landing::Left => COST_OF_LEAVING,
                Landing::Failed => COST_OF_FAILING,
                Landing::Unshared => PATIENCE,
            });
        }
    }

    async fn take_turn(&self, call: &mut Call<P>, stamp: Stamp, leader: Option<Leader>) -> Got<P> {
        let Settings {
            store,
            stale_if_error,
            ..
        } = &**self.settings;
        let (settings, key) = (self.settings.clone(), self.key);
        let mut turn = Turn {
            settings,
            key,
            stamp,
            leader,
            write_back: None,
            fresh: self.ttl,
            route: None,
        };
        // An earlier leader may have finished since memory was last asked.
        let held = store.memory.get(key);
        if let Some(entry) = &held
            && let Some(response) = self.serve(call, entry, Duration::ZERO).await
        {
            turn.end(Landing::Answered(entry.clone()));
            return Got::Answer(response);
        }
        let Some(tier) = store.tier.clone() else {
            return Got::Turn(turn);
        };
        let Some(request) = on_wire(&call.request) else {
            return Got::Turn(turn);
        };
        let fetch = tier.fetch(
            request,
            key,
            turn.stamp.clone(),
            self.ttl.saturating_add(*stale_if_error),
        );
        let share = call.cx.remaining() / 4;
        let (found, write_back) = timeout_at(saturating_add(Instant::now(), share), fetch)
            .await
            .ok()
            .flatten()
            .unzip();
        turn.write_back = write_back;
        let is_news = |found: &Entry| {
            held.as_ref()
                .is_none_or(|held| found.life.age() < held.life.age())
        };
        if let Some(entry) = found.flatten().filter(is_news).map(Arc::new) {
            store.memory.insert(key.request, &entry);
            if let Some(response) = self.serve(call, &entry, Duration::ZERO).await {
                turn.end(Landing::Answered(entry));
                return Got::Answer(response);
            }
        }
        Got::Turn(turn)
    }

    fn save(
        &self,
        Call { request, cx, .. }: Call<P>,
        response: &mut P::Response,
        mut turn: Turn<P>,
    ) {
        let Some(fresh) = lifetime(&cx, self.control.shorten(self.ttl)) else {
            return turn.end(Landing::Unshared);
        };
        (turn.fresh, turn.route) = (fresh, cx.report().and_then(|report| report.route()));
        self.settings.medium.save(request, response, turn);
    }
}

/// A request's turn to call the provider, with all that is needed to keep the answer.
pub(crate) struct Turn<P: Protocol> {
    pub(crate) settings: Arc<Settings<P>>,
    key: Key,
    /// Taken before the call, so that an invalidation during the call voids the answer.
    stamp: Stamp,
    leader: Option<Leader>,
    write_back: Option<WriteBack>,
    fresh: Duration,
    route: Option<String>,
}

impl<P: Protocol> Turn<P> {
    pub(crate) fn begin_stream(&self) {
        self.leader.iter().for_each(Leader::begin_stream);
    }

    /// Ends the turn with nothing to keep.
    pub(crate) fn end(self, landing: Landing) {
        if let Some(leader) = self.leader {
            leader.land(landing);
        }
    }

    pub(crate) fn keep(self, saved: Saved) {
        if self
            .settings
            .store_if
            .as_ref()
            .is_some_and(|stores| !stores(&saved))
        {
            return self.end(Landing::Unshared);
        }
        let Self {
            settings,
            key,
            stamp,
            leader,
            write_back,
            fresh,
            route,
        } = self;
        let stale = settings.stale_if_error;
        let life = Life {
            arrived: Instant::now(),
            age_on_arrival: Duration::ZERO,
            fresh,
            stale,
        };
        let entry = Arc::new(Entry {
            saved,
            stamp,
            route,
            life,
            passed: OnceLock::new(),
        });
        settings.store.memory.insert(key.request, &entry);
        if let Some(write_back) =
            write_back.filter(|_| entry.weight() <= settings.store.memory.largest)
        {
            write_back(&entry);
        }
        if let Some(leader) = leader {
            leader.land(Landing::Answered(entry));
        }
    }
}
