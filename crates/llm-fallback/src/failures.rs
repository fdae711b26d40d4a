use llm_core::{Context, Failed, Kind, Kinds, Protocol, Served};

/// The route that a failure came from, and how its poor answer would count as served.
type Origin = (Context, Served);

/// The failures of one request's routes, and the one among them that tells the caller most.
pub(crate) struct Failures<P: Protocol> {
    best: Option<(Worth, Failed<P>, Origin)>,
}

/// From least to most worth telling.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Worth {
    /// The route could never have served this request.
    Unfit,
    /// A spare route did not like the key or the request.
    Skipped,
    /// It is about this request, on one route.
    Particular,
    /// We did not call the route, which might have served it.
    Local,
    /// The route might have served it.
    Outage,
    /// It ends the chain.
    Final,
    /// A poor answer is better than an error.
    Answer,
}

impl<P: Protocol> Failures<P> {
    pub(crate) fn new() -> Self {
        Self { best: None }
    }

    pub(crate) fn add(&mut self, failed: Failed<P>, origin: Origin, ends_chain: bool) {
        let worth = match failed.kind() {
            _ if failed.failure.is_answer() => Worth::Answer,
            _ if ends_chain => Worth::Final,
            Kind::Unsupported => Worth::Unfit,
            Kind::Auth | Kind::InvalidRequest => Worth::Skipped,
            Kind::ContextTooLong => Worth::Particular,
            kind if Kinds::LOCAL.contains(kind) => Worth::Local,
            _ => Worth::Outage,
        };
        // The caller can come back as soon as any route will have them.
        let ends_sooner = |best: &Failed<P>| {
            let waits = failed.failure.wait().zip(best.failure.wait());
            waits.is_some_and(|(this, best)| this < best)
        };
        if self
            .best
            .as_ref()
            .is_none_or(|(most, best, _)| worth > *most || (worth == *most && ends_sooner(best)))
        {
            self.best = Some((worth, failed, origin));
        }
    }

    /// Whether one of them is a poor answer, which the caller can be given.
    pub(crate) fn have_an_answer(&self) -> bool {
        self.best
            .as_ref()
            .is_some_and(|(worth, ..)| *worth == Worth::Answer)
    }

    /// The failure to report, and where it came from.
    pub(crate) fn into_best(self) -> Option<(Failed<P>, Origin)> {
        self.best.map(|(_, failed, origin)| (failed, origin))
    }
}
