use llm_core::Kind;

const INITIAL_CAP: f64 = 32.0;
/// Failures that have nothing to do with load must not bring a job to a halt.
const MIN_CAP: f64 = 2.0;
/// What an answer adds, against the 1 that a refusal takes. So the cap settles where one call in six is refused.
const GAIN: f64 = 0.2;

/// A cap on calls in flight that follows the provider's refusals.
pub(crate) struct AdaptiveCap {
    cap: f64,
    /// Until the first refusal, the cap grows by a whole call with each answer.
    has_met_limit: bool,
    round: u32,
}

impl Default for AdaptiveCap {
    fn default() -> Self {
        Self {
            cap: INITIAL_CAP,
            has_met_limit: false,
            round: 0,
        }
    }
}

impl AdaptiveCap {
    pub(crate) fn get(&self) -> u32 {
        self.cap as u32
    }

    /// How often the cap has been halved. A call that began before a halving does not halve it again.
    pub(crate) fn round(&self) -> u32 {
        self.round
    }

    /// Learns from a call that began in `round` and was answered while `in_flight` calls ran.
    pub(crate) fn record(&mut self, failure: Option<Kind>, round: u32, in_flight: u32) {
        let in_flight = f64::from(in_flight);
        match failure {
            // A cap that is far from being reached has not been tested, so it does not grow.
            None if 2.0 * in_flight >= self.cap => {
                self.cap += if self.has_met_limit { GAIN } else { 1.0 };
            }
            Some(Kind::RateLimited) if round == self.round => {
                self.round = round.wrapping_add(1);
                self.lower_to(self.cap.min(in_flight) / 2.0);
            }
            // A fast refusal frees its place at once. Leaving that empty keeps the queue from draining into errors.
            Some(Kind::Overloaded | Kind::Timeout | Kind::RateLimited) => {
                self.lower_to(self.cap - 1.0);
            }
            _ => {}
        }
    }

    fn lower_to(&mut self, cap: f64) {
        self.cap = cap.max(MIN_CAP);
        self.has_met_limit = true;
    }
}
