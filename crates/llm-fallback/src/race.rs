//! One request's way down the chain.
//!
//! Routes run in turn: when one fails, the next starts. When the newest call is late, the next starts beside it and
//! the first good answer wins. No call is cancelled before then. Once every route has been tried, the request goes
//! back to one that was left only because others remained.

use std::time::Duration;

use llm_core::{
    Call, Failed, Failure, Kind, Kinds, Next, Note, Outcome, Position, Protocol, saturating_add,
};
use tokio::time::{Instant, sleep_until};

use crate::{
    chain::Chain,
    failures::{Failures, RouteFailure},
    latency::{Finish, Latency},
    overlap::{Action, Due, Pair, Reason},
    plan::Candidate,
    queue::{Deferred, Queue},
    runner::{Runner, first_to_end, mark_timed_out},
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
                Due::Never => None,
                Due::Later(at) => Some(at),
                Due::Now(Action::HandOver) => {
                    for runner in &running {
                        mark_timed_out(runner);
                    }
                    break;
                }
                Due::Now(Action::Overlap(reason)) => {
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
        // A chain outside this one may come back to it for the sake of a route that was deferred here.
        if let Some(deferred) = self.queue.deferred() {
            self.call.cx.defer(deferred.ready_at - Instant::now());
        }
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
        let hedge_after = hedge.and_then(|it| self.chain.hedge_budget.hedge_after(it, latency));
        Runner {
            candidate,
            cx: call.cx.clone(),
            stopwatch: latency.start(),
            uses_callers_credential: P::uses_callers_credential(&call.request),
            hedge_at: hedge_after.map(|after| saturating_add(Instant::now(), after)),
            overlapped_for: None,
            future: Box::pin(send(call)),
        }
    }

    fn next_action<F>(&self, newest: &mut Runner<'a, P, F>) -> Due {
        let handover = self.handover();
        if !self.may_overlap || newest.overlapped_for.is_some() {
            return handover;
        }
        handover
            .or_sooner(|| self.hedge(newest))
            .or_sooner(|| self.rescue(newest))
            .or_sooner(|| self.early_return(newest))
    }

    /// A poor answer or an overflow that is in hand must reach the caller before their time is up.
    fn handover(&self) -> Due {
        if !self.failures.beat_a_timeout() {
            return Due::Never;
        }
        match self.ends_at().and_then(|end| end.checked_sub(HANDOVER)) {
            Some(at) if at <= Instant::now() => Due::Now(Action::HandOver),
            Some(at) => Due::Later(at),
            None => Due::Never,
        }
    }

    /// The hedge that the user asked for. It has one chance.
    fn hedge<F>(&self, slow: &mut Runner<'a, P, F>) -> Due {
        let Some(at) = slow.hedge_at else {
            return Due::Never;
        };
        if at > Instant::now() {
            return Due::Later(at);
        }
        slow.hedge_at = None;
        let has_taker = self.has_one_route || self.queue.position() == Position::Ahead;
        if has_taker && self.chain.hedge_budget.spend() {
            return Due::Now(Action::Overlap(Reason::Hedge));
        }
        Due::Never
    }

    /// A call that its route's record shows to be late gets a second one on the next route.
    fn rescue<F>(&self, slow: &Runner<'a, P, F>) -> Due {
        let Some(next) = self.queue.peek() else {
            return Due::Never;
        };
        let pair = self.pair(slow, next);
        let (after, lateness) = pair.slow.second_call_after(pair.limit);
        if pair.is_due(after) && pair.slow.spend(lateness) {
            return Due::Now(Action::Overlap(Reason::Record(lateness)));
        }
        Due::Later(pair.next_look(after))
    }

    /// When the last route is late, the request goes back to a deferred one without waiting for it to fail.
    fn early_return<F>(&self, slow: &Runner<'a, P, F>) -> Due {
        let Some(deferred) = self.deferred().filter(|_| self.queue.peek().is_none()) else {
            return Due::Never;
        };
        let pair = self.pair(slow, &deferred.candidate);
        // The last route is seldom used and may have no record, so the deferred route's counts too.
        let (by_own_record, _) = pair.slow.second_call_after(pair.limit);
        let mut after = by_own_record.min(pair.second.late_after(pair.limit));
        // Asking an open circuit costs a probe at most, and its route may be back.
        if !deferred.candidate.member.info().is_usable() {
            after = after.min(pair.limit.end / 2);
        }
        after = after.max(deferred.ready_at - slow.stopwatch.started);
        if pair.is_due(after) {
            return Due::Now(Action::Overlap(Reason::GoingBack));
        }
        Due::Later(pair.next_look(after))
    }

    fn pair<F>(&self, slow: &Runner<'a, P, F>, second: &Candidate<'a, P>) -> Pair<'a> {
        let latency = self.latency(&slow.candidate);
        let started = slow.stopwatch.started;
        Pair::new(latency, self.latency(second), started, self.ends_at())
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
