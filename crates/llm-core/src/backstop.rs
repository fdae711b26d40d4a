use std::pin::Pin;

use tokio::time::timeout_at;

use crate::{Context, Outcome, Protocol};

/// Holds a request to its caller's deadline where no deadline layer does, so that a layer alone keeps it too.
#[derive(Debug)]
pub struct Backstop(Context);

impl Backstop {
    /// A backstop for the request of `cx`.
    pub fn new(cx: &Context) -> Self {
        Self(cx.clone())
    }

    /// Runs `work`, up to the deadline.
    pub async fn run<P: Protocol>(
        self,
        mut work: Pin<&mut impl Future<Output = Outcome<P>>>,
    ) -> Outcome<P> {
        let cx = self.0;
        if let Some(deadline) = cx.deadline().filter(|_| !cx.has_deadline_layer()) {
            if let Ok(outcome) = timeout_at(deadline.instant(), work.as_mut()).await {
                return outcome;
            }
            // If a deadline layer has taken over meanwhile, a stand-in answer may be on its way.
            if !cx.has_deadline_layer() {
                return Err(cx.deadline_passed().into());
            }
        }
        work.await
    }
}
