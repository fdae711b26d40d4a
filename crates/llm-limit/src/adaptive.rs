use llm_core::Kind;

const START: f64 = 32.0;
/// Failures that have nothing to do with load must not bring a job to a halt.
const FLOOR: f64 = 2.0;
/// Against the 1 that a refusal takes, so the cap stops growing where one call in six is turned away.
const GAIN: f64 = 0.2;

/// A cap on calls in flight that follows the provider's refusals.
pub(crate) struct AdaptiveCap {
    cap: f64,
    has_met_limit: bool,
    /// How often it was halved. Calls that began before a halving say nothing about the cap after it.
    pub(crate) round: u32,
}

impl Default for AdaptiveCap {
    fn default() -> Self {
        Self {
            cap: START,
            has_met_limit: false,
            round: 0,
        }
    }
}

impl AdaptiveCap {
    pub(crate) fn get(&self) -> u32 {
        self.cap as u32
    }

    /// Learns from a call that began in `round`, and which had company of `in_flight` when it was answered.
    pub(crate) fn learn(&mut self, failure: Option<Kind>, round: u32, in_flight: u32) {
        let lowered = match failure {
            // A cap that is not in use has not been tested.
            None if 2.0 * f64::from(in_flight) >= self.cap => {
                self.cap += if self.has_met_limit { GAIN } else { 1.0 };
                return;
            }
            Some(Kind::RateLimited) if round == self.round => {
                self.round = round.wrapping_add(1);
                self.cap.min(in_flight.into()) / 2.0
            }
            // A fast refusal frees its place at once. Not filling it keeps the queue from draining into errors.
            Some(Kind::Overloaded | Kind::Timeout | Kind::RateLimited) => self.cap - 1.0,
            _ => return,
        };
        (self.cap, self.has_met_limit) = (lowered.max(FLOOR), true);
    }
}
