//! One request's way down the chain: routes run in turn, and side by side when one is slow.

use std::{future::poll_fn, pin::Pin, task::Poll, time::Duration};

use llm_core::{
    Call, Context, Failed, Failure, Kind, Kinds, Next, Note, Outcome, Position, Protocol, Served,
    saturating_add,
};
use tokio::time::{Instant, timeout_at};

use crate::{Hedge, Order, failures::Failures, layer::Chain, plan::Stop};

/// How long before the deadline a poor answer is handed over, so that the deadline does not drop it.
const HANDOVER: Duration = Duration::from_millis(5);

pub(crate) struct Race<'a, P: Protocol> {
    chain: &'a Chain<P>,
    call: Call<P>,
    /// The routes not yet started, the next one last.
    waiting: Vec<Stop<'a, P>>,
    is_lone: bool,
    failures: Failures<P>,
    /// Whether a provider has judged the request yet, rather than being skipped as unfit.
    has_first_word: bool,
    put_off: Option<PutOff<'a, P>>,
}

/// Of the routes that were left only because others remained, the one that is ready first.
struct PutOff<'a, P: Protocol> {
    stop: Stop<'a, P>,
    retries: u32,
    ready_at: Instant,
    /// Whether the layer that refused the call will do the waiting, in its own queue.
    is_local: bool,
}

/// A route that is running.
struct Runner<'a, P: Protocol, F> {
    stop: Stop<'a, P>,
    cx: Context,
    started: Instant,
    hedge_at: Option<Instant>,
    share_ends: Option<Instant>,
    is_over_share: bool,
    future: Pin<Box<F>>,
}

impl<'a, P: Protocol<Request: Clone>> Race<'a, P> {
    pub(crate) fn new(chain: &'a Chain<P>, mut stops: Vec<Stop<'a, P>>, call: Call<P>) -> Self {
        stops.reverse();
        let is_lone = stops.len() == 1;
        Self {
            chain,
            call,
            waiting: stops,
            is_lone,
            failures: Failures::new(),
            has_first_word: false,
            put_off: None,
        }
    }

    pub(crate) async fn run(mut self, next: &impl Next<P>) -> Outcome<P> {
        let mut running = Vec::with_capacity(1);
        let mut wants_another = true;
        loop {
            if std::mem::take(&mut wants_another)
                && let Some(stop) = self.waiting.pop()
            {
                running.push(self.start(stop, running.is_empty(), |call| next.run(call)));
            }
            let Some(newest) = running.last() else {
                let Some(put_off) = self
                    .put_off
                    .take()
                    .filter(|it| self.is_worth_going_back_to(it))
                else {
                    return Err(self.give_up());
                };
                Box::pin(self.go_back(put_off)).await;
                wants_another = true;
                continue;
            };
            let handover = self.handover();
            let alarm = newest
                .hedge_at
                .into_iter()
                .chain(newest.share_ends)
                .chain(handover)
                .min();
            let first_to_end = poll_fn(|cx| {
                let mut polls = running.iter_mut().enumerate().map(|(at, runner)| {
                    runner.future.as_mut().poll(cx).map(|outcome| (at, outcome))
                });
                polls.find(Poll::is_ready).unwrap_or(Poll::Pending)
            });
            let ended = match alarm {
                Some(alarm) => timeout_at(alarm, first_to_end).await.ok(),
                None => Some(first_to_end.await),
            };
            match ended {
                Some((at, Ok(response))) => {
                    self.crown(&running.remove(at), &running);
                    return Ok(response);
                }
                Some((at, Err(failed))) => {
                    // An older call that fails has been replaced already.
                    wants_another = at + 1 == running.len();
                    self.note_failure(running.remove(at), failed);
                }
                None if alarm == handover => {
                    running.iter().for_each(blame);
                    return Err(self.give_up());
                }
                None => wants_another = self.on_alarm(&mut running),
            }
        }
    }

    /// When to settle for a poor answer that is in hand.
    fn handover(&self) -> Option<Instant> {
        self.call
            .cx
            .deadline()
            .filter(|_| self.failures.have_an_answer())?
            .instant()
            .checked_sub(HANDOVER)
    }

    /// Inside another chain, that one's spare routes go first.
    fn is_worth_going_back_to(&self, put_off: &PutOff<'a, P>) -> bool {
        let is_in_time = self
            .call
            .cx
            .deadline()
            .is_none_or(|deadline| put_off.ready_at < deadline.instant());
        is_in_time && !self.failures.have_an_answer() && !self.call.cx.others_remain()
    }

    /// The other routes were no help, so this one becomes the last route, with a last route's patience.
    async fn go_back(
        &mut self,
        PutOff {
            stop,
            retries,
            ready_at,
            is_local,
        }: PutOff<'a, P>,
    ) {
        if !is_local {
            tokio::time::sleep_until(ready_at).await;
        }
        (0..retries).for_each(|_| self.call.cx.count_retry());
        self.has_first_word = !stop.is_primary;
        self.waiting.push(stop);
    }

    fn start<F>(
        &mut self,
        stop: Stop<'a, P>,
        runs_alone: bool,
        run: impl FnOnce(Call<P>) -> F,
    ) -> Runner<'a, P, F> {
        let member = stop.member;
        let position = match self.next_is_usable() {
            true => Position::Ahead,
            false if self.is_lone => Position::Only,
            false => Position::Last,
        };
        let mut call = self.call.clone();
        call.cx.enter(member.info().clone(), position);
        P::set_route(&mut call.request, &member.route);
        call.backend = member.backend.clone().or(call.backend);
        if let Some(rewrite) = &member.rewrite {
            call.request = rewrite(call.request);
        }
        let started = Instant::now();
        let hedge = self
            .chain
            .settings
            .hedge
            .filter(|_| runs_alone && self.may_hedge())
            .and_then(|hedge| match hedge {
                Hedge::After(delay) => Some(delay),
                Hedge::Percentile(_) | Hedge::Auto => member
                    .latency
                    .figures(P::streams(&self.call.request))
                    .map(|figures| figures.slow),
            });
        let deadline = call.cx.deadline().filter(|_| !self.waiting.is_empty());
        Runner {
            stop,
            cx: call.cx.clone(),
            started,
            hedge_at: hedge.map(|delay| saturating_add(started, delay)),
            share_ends: deadline.map(|deadline| {
                started + deadline.instant().saturating_duration_since(started) / 2
            }),
            is_over_share: false,
            future: Box::pin(run(call)),
        }
    }

    fn next_is_usable(&self) -> bool {
        self.waiting
            .iter()
            .any(|stop| stop.member.info().is_usable())
    }

    /// A second copy of an upload, or of a request that changes stored state, would do harm.
    fn may_hedge(&self) -> bool {
        P::is_replayable(&self.call.request) && !P::stays_on_route(&self.call.request)
    }

    /// The newest call is due for a hedge, or has used its share of the time. Returns whether to start another.
    fn on_alarm<F>(&mut self, running: &mut Vec<Runner<'a, P, F>>) -> bool {
        let Some(slow) = running.last_mut() else {
            return true;
        };
        let is_hedge = slow
            .hedge_at
            .take()
            .is_some_and(|at| slow.share_ends.is_none_or(|ends| at < ends));
        if !is_hedge {
            (slow.share_ends, slow.is_over_share) = (None, true);
        } else if !self.is_lone && !self.next_is_usable() {
            return false;
        }
        if self.chain.overlaps.spend() {
            if self.is_lone {
                self.waiting.push(Stop { ..slow.stop });
            }
            self.call.cx.note(Note::Hedged);
            return true;
        }
        // A slow call is given up only for a route that will take the request.
        if is_hedge || !self.next_is_usable() {
            return !is_hedge;
        }
        blame(slow);
        if let Some(slow) = running.pop() {
            self.note_failure(slow, Failure::from(Kind::Timeout).into());
        }
        true
    }

    fn crown<F>(&self, winner: &Runner<'a, P, F>, losers: &[Runner<'a, P, F>]) {
        losers
            .iter()
            .filter(|loser| loser.is_over_share)
            .for_each(blame);
        let settings = &self.chain.settings;
        if let Some(percent) = settings
            .hedge_percentile()
            .or((settings.order == Order::Latency).then_some(100))
        {
            // A call that lost to a later one took at least this long; leaving it out would flatter its route.
            let overtaken = losers.iter().filter(|loser| loser.started < winner.started);
            for runner in overtaken.chain([winner]) {
                runner.stop.member.latency.record(
                    P::streams(&self.call.request),
                    runner.started.elapsed(),
                    percent,
                );
            }
        }
        winner.cx.served_by_route(served(&winner.stop));
    }

    fn note_failure<F>(&mut self, runner: Runner<'a, P, F>, failed: Failed<P>) {
        let Runner { stop, cx, .. } = runner;
        let kind = failed.kind();
        let is_first_word = !self.has_first_word;
        self.has_first_word |= kind != Kind::Unsupported;
        if failed.failure.blocks_provider() {
            self.waiting
                .retain(|other| other.member.info().provider() != stop.member.info().provider());
        }
        let moves_on = match (kind, self.chain.settings.kinds) {
            _ if Kinds::LOCAL.contains(kind) || failed.failure.blocks_provider() => true,
            // The caller's own mistake would fail everywhere, but a spare route's quirk must not end the chain.
            (Kind::Auth | Kind::InvalidRequest, kinds) => {
                !is_first_word || kinds.is_some_and(|it| it.contains(kind))
            }
            (_, kinds) => kinds.is_none_or(|kinds| kinds.contains(kind)),
        };
        if !moves_on {
            self.waiting.clear();
        }
        if let Some(retries) = failed.failure.put_off().filter(|_| cx.others_remain()) {
            let ready_at =
                saturating_add(Instant::now(), failed.failure.wait().unwrap_or_default());
            if self
                .put_off
                .as_ref()
                .is_none_or(|other| ready_at < other.ready_at)
            {
                let is_local = Kinds::LOCAL.contains(kind);
                self.put_off = Some(PutOff {
                    stop: Stop { ..stop },
                    retries,
                    ready_at,
                    is_local,
                });
            }
        } else if !moves_on {
            self.put_off = None;
        }
        self.failures.add(failed, (cx, served(&stop)), !moves_on);
    }

    fn give_up(self) -> Failed<P> {
        self.call.cx.give_up();
        let Some((failed, (cx, served))) = self.failures.into_best() else {
            return Failure::from(Kind::Unsupported).into();
        };
        if failed.failure.is_answer() {
            cx.served_by_route(served);
        }
        failed
    }
}

fn served<P: Protocol>(stop: &Stop<'_, P>) -> Served {
    if stop.is_primary {
        Served::Primary
    } else {
        Served::Fallback
    }
}

/// Has a slow call count as a timeout, unless it only missed a share of one caller's own short deadline.
fn blame<P: Protocol, F>(slow: &Runner<'_, P, F>) {
    if slow
        .cx
        .deadline()
        .is_some_and(|deadline| !deadline.is_callers_own())
    {
        slow.cx.mark_too_slow();
    }
}
