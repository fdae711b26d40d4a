use crate::{contender::Plain, figures::Figures, table::Row};

/// What a policy must reach in a scenario. Shares are percentages.
#[derive(Clone, Copy)]
pub(crate) enum Target {
    Success(f64),
    /// Requests without a right answer, on the worst seed.
    Lost(f64),
    /// A multiple of the p99 of a healthy primary.
    P99OfHealthy(f64),
    CallsPerRequest(f64),
    TouchPrimary(f64),
    BackWithin(f64),
    RateLimited(f64),
    HalfTheCallsOfPlainBackoff,
    ThirdOfSingleP99,
    AllAnswered,
    NothingWrong,
    NoWorseThanSdk,
}

/// A target beside what was reached.
pub(crate) struct Check {
    what: &'static str,
    reached: f64,
    bound: f64,
    is_floor: bool,
}

impl Target {
    pub(crate) fn check(self, figures: &Figures, row: &Row) -> Check {
        let counts = &figures.counted;
        let at_least = |what, reached, bound| Check {
            what,
            reached,
            bound,
            is_floor: true,
        };
        let at_most = |what, reached, bound| Check {
            what,
            reached,
            bound,
            is_floor: false,
        };
        let of = |plain, figure: fn(&Figures) -> f64| row.plain(plain).map_or(f64::NAN, figure);
        match self {
            Self::Success(least) => at_least("success %", counts.success(), least),
            Self::Lost(most) => at_most("requests lost", figures.most_lost as f64, most),
            Self::P99OfHealthy(factor) => {
                let healthy = row.scenario.providers[0].healthy_p99();
                at_most("p99 seconds", figures.p99(), factor * healthy)
            }
            Self::CallsPerRequest(most) => {
                at_most("calls a request", counts.calls_per_request(), most)
            }
            Self::TouchPrimary(most) => at_most(
                "% that touch the primary",
                counts.percent(counts.touched_primary),
                most,
            ),
            Self::BackWithin(most) => at_most(
                "seconds until traffic is back",
                figures.back_after.unwrap_or(f64::NAN),
                most,
            ),
            Self::RateLimited(most) => at_most(
                "% of calls that get a 429",
                100.0 * counts.rate_limited as f64 / counts.calls as f64,
                most,
            ),
            Self::HalfTheCallsOfPlainBackoff => {
                let half = of(Plain::Exponential, |it| {
                    it.counted.calls_per_request() / 2.0
                });
                at_most(
                    "calls a request, against half of backoff without jitter",
                    counts.calls_per_request(),
                    half,
                )
            }
            Self::ThirdOfSingleP99 => at_most(
                "p99 seconds, against a third of single calls'",
                figures.p99(),
                of(Plain::NoRetry, |it| it.p99() / 3.0),
            ),
            Self::AllAnswered => at_least(
                "% answered and marked",
                counts.percent(counts.right + counts.stale + counts.degraded),
                100.0,
            ),
            Self::NothingWrong => at_most(
                "wrong or partial answers delivered as good",
                figures.all.wrong as f64,
                0.0,
            ),
            Self::NoWorseThanSdk => at_least(
                "success % over the whole run, against the SDK's",
                figures.all.success(),
                of(Plain::Sdk, |it| it.all.success()),
            ),
        }
    }
}

impl Check {
    pub(crate) fn is_met(&self) -> bool {
        if self.is_floor {
            self.reached >= self.bound
        } else {
            self.reached <= self.bound
        }
    }
}

impl std::fmt::Display for Check {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let rounded = |number: f64| (number * 1000.0).round() / 1000.0;
        let (verdict, side) = (
            if self.is_met() { "met" } else { "MISSED" },
            if self.is_floor { "least" } else { "most" },
        );
        write!(
            f,
            "{verdict:<6} {}: {} (at {side} {})",
            self.what,
            rounded(self.reached),
            rounded(self.bound)
        )
    }
}
