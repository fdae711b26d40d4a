//! One request's way down the chain.
//!
//! Routes run in turn: when one fails, the next starts. When the newest call is late, the next starts beside it and
//! the first good answer wins. No call is cancelled before then. Once every route has been tried, the request goes
//! back to one that was left only because others remained.

use std::{future::poll_fn, pin::Pin, task::Poll, time::Duration};

use llm_core::{
    Call, Context, Failed, Failure, Kind, Kinds, Next, Note, Outcome, Position, Protocol,
    saturating_add,
};
use tokio::time::{Instant, sleep_until, timeout_at};

use crate::{
    chain::Chain,
    failures::{Failures, RouteFailure},
    latency::{Finish, Latency, Lateness, Stopwatch},
    overlap::{self, Reason},
    plan::Candidate,
    queue::{Deferred, Queue},
};

/// How long before its time is up the caller is handed a poor answer, so that the deadline does not drop it.
const HANDOVER: Duration = Duration::from_millis(5);

pub(crate) struct Race<'a, P: Protocol> {
    chain: &'a Chain<P>,
    call: Call<P>,
    started: Instant,
    queue: Queue<'a, P>,
    failures: Failures<P>,
    /// Whether the request has one route to try, so that a hedge goes to that route again.
    has_one_route: bool,
    may_overlap: bool,
    is_finished: bool,
}

/// A route that is running.
struct Runner<'a, P: Protocol, F> {
    candidate: Candidate<'a, P>,
    cx: Context,
    future: Pin<Box<F>>,
    stopwatch: Stopwatch<'a>,
    uses_callers_credential: bool,
    /// The age at which the user's hedge is due.
    hedge_after: Option<Duration>,
    /// Why a second call was started beside this one.
    overlapped_for: Option<Reason>,
}

/// What to do about the newest call, which has not ended.
enum Action {
    Overlap(Reason),
    /// Stop waiting, and give the caller the best failure in hand.
    HandOver,
    /// Look again at this moment, or only when a call ends.
    Wait(Option<Instant>),
}

impl<'a, P: Protocol<Request: Clone>> Race<'a, P> {
    pub(crate) fn new(chain: &'a Chain<P>, plan: Vec<Candidate<'a, P>>, call: Call<P>) -> Self {
        let request = &call.request;
        let is_safe_twice =
            P::is_replayable(request) && !P::has_effects(request) && !P::stays_on_route(request);
        Self {
            chain,
            started: Instant::now(),
            has_one_route: plan.len() == 1,
            may_overlap: is_safe_twice && chain.hedge_budget.allows_overlap(),
            queue: Queue::new(plan, chain.kinds),
            failures: Failures::new(),
            is_finished: false,
            call,
        }
    }

    pub(crate) async fn run(mut self, next: &impl Next<P>) -> Outcome<P> {
        let send = |call| next.run(call);
        let first = self.queue.pop();
        let mut running = Vec::from_iter(first.map(|first| self.start(first, true, send)));
        while let Some(newest) = running.last_mut() {
            let wake_at = match self.next_action(newest) {
                Action::Wait(wake_at) => wake_at,
                Action::HandOver => {
                    for runner in &running {
                        mark_timed_out(runner);
                    }
                    break;
                }
                Action::Overlap(reason) => {
                    newest.overlapped_for = Some(reason);
                    let slow = newest.candidate;
                    let second = self.take_second(slow);
                    self.call.cx.note(Note::Hedged);
                    self.chain.announce(&slow, &second, None);
                    running.push(self.start(second, false, send));
                    continue;
                }
            };
            let Some((index, outcome)) = first_to_end(&mut running, wake_at).await else {
                continue;
            };
            let mut ended = running.remove(index);
            let failed = match outcome {
                Ok(response) => {
                    self.record_winner(ended, &mut running[..index]);
                    return self.finish(Ok(response));
                }
                Err(failed) => failed,
            };

            let failure = failed.failure.clone();
            ended.stopwatch.finish = Finish::Failed;
            let left = self.record_failure(ended, failed);
            // An older call that fails has been replaced already.
            if index < running.len() {
                continue;
            }
            let mut successor = self.queue.pop();
            if successor.is_none() && running.is_empty() {
                successor = self.go_back().await;
            }
            if let Some(successor) = successor {
                self.chain.announce(&left, &successor, Some(&failure));
                running.push(self.start(successor, running.is_empty(), send));
            } else if let Some(slow) = running.last()
                && Kinds::LOCAL.contains(failure.kind())
            {
                self.refund(slow);
            }
        }
        drop(running);
        let failed = self.best_failure();
        self.finish(Err(failed))
    }

    fn start<F>(
        &self,
        candidate: Candidate<'a, P>,
        runs_alone: bool,
        send: impl FnOnce(Call<P>) -> F,
    ) -> Runner<'a, P, F> {
        let position = if self.chain.has_one_route() {
            Position::Only
        } else {
            self.queue.position()
        };
        let call = candidate.call_for(&self.call, position);
        let latency = self.latency(&candidate);
        let hedge = self.chain.hedge.filter(|_| runs_alone);
        Runner {
            candidate,
            cx: call.cx.clone(),
            stopwatch: latency.start(),
            uses_callers_credential: P::uses_callers_credential(&call.request),
            hedge_after: hedge
                .and_then(|hedge| self.chain.hedge_budget.hedge_after(hedge, latency)),
            overlapped_for: None,
            future: Box::pin(send(call)),
        }
    }

    fn next_action<F>(&self, newest: &mut Runner<'a, P, F>) -> Action {
        let handover = self.ends_at().filter(|_| self.failures.beat_a_timeout());
        let handover = handover.and_then(|end| end.checked_sub(HANDOVER));
        if handover.is_some_and(|at| at <= Instant::now()) {
            return Action::HandOver;
        }
        let mut wake_at = handover;
        if !self.may_overlap || newest.overlapped_for.is_some() {
            return Action::Wait(wake_at);
        }

        let started = newest.stopwatch.started;
        let age = started.elapsed();
        let mut wake_after = |age| {
            let at = saturating_add(started, age);
            wake_at = Some(wake_at.map_or(at, |sooner| sooner.min(at)));
        };
        let latency = self.latency(&newest.candidate);

        if newest.hedge_after.take_if(|after| *after <= age).is_some() {
            let has_taker = self.has_one_route || self.queue.position() == Position::Ahead;
            if has_taker && self.chain.hedge_budget.spend() {
                return Action::Overlap(Reason::Hedge);
            }
        }
        if let Some(after) = newest.hedge_after {
            wake_after(after);
        }

        let going_back = self.deferred().filter(|_| self.queue.peek().is_none());
        let Some(second) = self.queue.peek().or(going_back.map(|it| &it.candidate)) else {
            return Action::Wait(wake_at);
        };
        let second_latency = self.latency(second);
        let end = self.ends_at().map_or(Duration::MAX, |end| end - started);
        let limit = overlap::time_limit(end, second_latency);
        let (mut after, lateness) = latency.second_call_after(limit);
        let mut reason = Reason::Record(lateness);
        if let Some(deferred) = going_back {
            reason = Reason::GoingBack;
            after = after.min(second_latency.late_after(limit));
            // Asking an open circuit costs a probe at most, and its route may be back.
            if !second.member.info().is_usable() {
                after = after.min(limit.end / 2);
            }
            after = after.max(deferred.ready_at - started);
        }
        if after <= age
            && overlap::is_in_time(age, limit, second_latency)
            && (going_back.is_some() || latency.spend(lateness))
        {
            return Action::Overlap(reason);
        }
        if after > age {
            wake_after(after);
        }
        wake_after(age + overlap::recheck_interval(limit, latency));
        Action::Wait(wake_at)
    }

    /// The route for a second call beside the one on `slow`.
    fn take_second(&mut self, slow: Candidate<'a, P>) -> Candidate<'a, P> {
        if let Some(untried) = self.queue.pop() {
            return untried;
        }
        self.queue.take_deferred().map_or(slow, |it| it.candidate)
    }

    /// The second call beside `slow` does not count against the budget: it was never made, or it made up for a fault.
    fn refund<F>(&self, slow: &Runner<'a, P, F>) {
        if let Some(Reason::Record(lateness)) = slow.overlapped_for {
            self.latency(&slow.candidate).refund(lateness);
        }
    }

    /// The route that was left only because others remained, if it is worth going back to.
    fn deferred(&self) -> Option<&Deferred<'a, P>> {
        // Inside another chain, that one's spare routes go first.
        if self.failures.have_an_answer() || self.call.cx.others_remain() {
            return None;
        }
        let deadline = self.call.cx.deadline();
        let deferred = self.queue.deferred();
        deferred.filter(|it| deadline.is_none_or(|deadline| it.ready_at < deadline.instant()))
    }

    /// The other routes were no help, so the deferred one is tried again, with a last route's patience.
    async fn go_back(&mut self) -> Option<Candidate<'a, P>> {
        self.deferred()?;
        let deferred = self.queue.take_deferred()?;
        if !deferred.was_refused {
            sleep_until(deferred.ready_at).await;
        }
        Some(deferred.candidate)
    }

    /// When the deadline passes or the caller is expected to leave, whichever is sooner.
    fn ends_at(&self) -> Option<Instant> {
        let cx = &self.call.cx;
        let patience = self.chain.patience.of(cx);
        // A caller who is still here a little after that moment has another timeout.
        let patience = patience.filter(|it| self.started.elapsed() <= *it + *it / 10);
        let leaves_at = patience.map(|patience| self.started + patience);
        let deadline = cx.deadline().map(|deadline| deadline.instant());
        leaves_at.into_iter().chain(deadline).min()
    }

    fn latency(&self, candidate: &Candidate<'a, P>) -> &'a Latency {
        candidate.member.latency(P::streams(&self.call.request))
    }

    fn record_winner<F>(&self, mut winner: Runner<'a, P, F>, overtaken: &mut [Runner<'a, P, F>]) {
        winner.stopwatch.finish = Finish::Answered;
        winner.candidate.member.info().expect_to_work();
        winner.cx.served_by_route(winner.candidate.served());
        for loser in overtaken {
            loser.stopwatch.finish = Finish::Overtaken;
            let elapsed = loser.stopwatch.started.elapsed();
            if self.latency(&loser.candidate).is_abnormal(elapsed) {
                self.refund(loser);
            }
            if loser.overlapped_for != Some(Reason::Hedge) {
                mark_timed_out(loser);
            }
        }
    }

    /// Returns the route that failed.
    fn record_failure<F>(
        &mut self,
        runner: Runner<'a, P, F>,
        failed: Failed<P>,
    ) -> Candidate<'a, P> {
        let Runner { candidate, cx, .. } = runner;
        // A spare's bad key never ends the chain, so the breaker may as well rest it.
        if !candidate.is_primary {
            candidate.member.info().expect_to_work();
        }
        // A key that has worked, or is one of several, is an outage of that key and not a mistake in the set-up.
        let is_dead_key = failed.kind() == Kind::Auth
            && !runner.uses_callers_credential
            && candidate.member.info().is_expected_to_work();
        let moves_on =
            self.queue
                .record_failure(candidate, &failed.failure, is_dead_key, cx.deferral());
        let served = candidate.served();
        self.failures
            .add(RouteFailure { failed, cx, served }, !moves_on);
        candidate
    }

    fn best_failure(&mut self) -> Failed<P> {
        let Some(best) = self.failures.take_best() else {
            return Failure::from(Kind::Timeout).into();
        };
        if best.failed.failure.is_answer() {
            best.cx.served_by_route(best.served);
        }
        best.failed
    }

    fn finish(&mut self, outcome: Outcome<P>) -> Outcome<P> {
        self.is_finished = true;
        outcome
    }
}

impl<P: Protocol> Drop for Race<'_, P> {
    fn drop(&mut self) {
        let cx = &self.call.cx;
        let waited = self.started.elapsed();
        if self.is_finished {
            self.chain.patience.record_staying(cx, waited);
        } else if !cx.remaining().is_zero() {
            self.chain.patience.record_leaving(cx, waited);
        }
    }
}

/// Waits for a call to end, and returns its index and outcome; `None` if `wake_at` comes first.
async fn first_to_end<P: Protocol, F: Future>(
    running: &mut [Runner<'_, P, F>],
    wake_at: Option<Instant>,
) -> Option<(usize, F::Output)> {
    let first = poll_fn(|cx| {
        for (index, runner) in running.iter_mut().enumerate() {
            if let Poll::Ready(outcome) = runner.future.as_mut().poll(cx) {
                return Poll::Ready((index, outcome));
            }
        }
        Poll::Pending
    });
    match wake_at {
        Some(wake_at) => timeout_at(wake_at, first).await.ok(),
        None => Some(first.await),
    }
}

/// Has a call that is about to be dropped count as a timeout, unless it was late only for one caller's own deadline.
fn mark_timed_out<P: Protocol, F>(slow: &Runner<'_, P, F>) {
    let is_callers_hurry = slow.cx.deadline().is_some_and(|it| it.is_callers_own());
    if !is_callers_hurry || slow.overlapped_for == Some(Reason::Record(Lateness::Silent)) {
        slow.cx.mark_timed_out();
    }
}
