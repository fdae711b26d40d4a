use std::pin::Pin;

use crate::{Context, Failure, Kind, Outcome, Protocol, until};

/// Holds a request to its caller's deadline where no deadline layer does, so that a layer alone keeps it too.
pub(super) struct Backstop(Option<Context>);

impl Backstop {
    pub(super) fn new(cx: &Context) -> Self {
        let is_needed = cx.deadline().is_some() && !is_timed(cx);
        Self(is_needed.then(|| cx.clone()))
    }

    pub(super) async fn run<P: Protocol>(
        self,
        mut work: Pin<&mut impl Future<Output = Outcome<P>>>,
    ) -> Outcome<P> {
        if let Some((deadline, cx)) = self.0.and_then(|cx| Some((cx.deadline()?, cx))) {
            match Box::pin(until(work.as_mut(), || deadline.instant())).await {
                Some(outcome) => return outcome,
                // A deadline layer has it in hand, and a stand-in may be on its way.
                None if is_timed(&cx) => {}
                None => {
                    cx.give_up();
                    return Err(Failure::new(Kind::Timeout, "the deadline passed").into());
                }
            }
        }
        work.await
    }
}

fn is_timed(cx: &Context) -> bool {
    cx.deadline()
        .is_some_and(|deadline| !deadline.is_callers_own())
        || cx.record(|it| it.is_timed) == Some(true)
}
