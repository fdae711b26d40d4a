//! Learns how far apart two answers may be and still say the same thing.
//!
//! No fixed distance works: one application answers in set phrases, and another words each answer anew. But
//! every miss brings a fresh answer, and when a stored question was very close, the two answers usually say the
//! same thing. Their distance is then a sample of how much the wording varies.

use std::collections::VecDeque;

/// The cosine from which two questions are close enough for their answers to be a sample.
pub(crate) const SAMPLE_SIMILARITY: f32 = 0.8;
const MIN_SAMPLES: usize = 5;
const MAX_SAMPLES: usize = 128;
/// Answers that are further apart never agree, however much the wording varies.
const MAX_DISTANCE: f32 = 0.3;

/// The latest distances between the answers to close questions.
#[derive(Default)]
pub(crate) struct Tolerance {
    samples: VecDeque<f32>,
}

impl Tolerance {
    pub(crate) fn observe(&mut self, distance: f32) {
        self.samples.truncate(MAX_SAMPLES - 1);
        self.samples.push_front(distance);
    }

    /// The largest distance at which two answers agree. Until there are enough samples, they must be equal.
    ///
    /// It is twice the lower quartile, which stays put even if most samples are of answers that really differ.
    pub(crate) fn max_distance(&self) -> f32 {
        if self.samples.len() < MIN_SAMPLES {
            return 0.0;
        }
        let mut samples = Vec::from(self.samples.clone());
        samples.sort_by(f32::total_cmp);
        let lower_quartile = samples[samples.len() / 4];
        MAX_DISTANCE.min(2.0 * lower_quartile)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn learned(samples: impl IntoIterator<Item = f32>) -> f32 {
        let mut tolerance = Tolerance::default();
        for distance in samples {
            tolerance.observe(distance);
        }
        tolerance.max_distance()
    }

    #[test]
    fn follows_the_wording_of_recent_answers_up_to_a_limit() {
        assert_eq!(learned([0.1; 4]), 0.0);
        assert_eq!(learned([0.1; 5]), 0.2);
        assert_eq!(learned([0.6; 5]), MAX_DISTANCE);
        assert_eq!(learned([0.1; 500].into_iter().chain([0.05; 128])), 0.1);
    }

    #[test]
    fn answers_that_really_differ_do_not_loosen_it() {
        assert_eq!(learned([0.0, 0.2, 0.2].repeat(20)), 0.0);
    }
}
