//! What each attempt says about the provider's bill.

use crate::{Attempt, Charge, Failure, Kind, Summary};

/// What is known of the provider's bill for one attempt.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Billing {
    /// The call never reached the provider, or got an error from it.
    Free,
    /// The attempt's usage is final.
    Reported,
    /// The answer is whole, but came without usage.
    Unreported {
        /// An estimate of the tokens that arrived.
        output: u64,
    },
    /// The call was dropped or broke off, so the model may have written more than arrived.
    CutOff {
        /// An estimate of the tokens that arrived.
        output: u64,
    },
}

impl Billing {
    /// The billing of a call that has been answered as far as `summary` says.
    pub(crate) fn of_answer(summary: &Summary<'_>, is_complete: bool) -> Self {
        let usage = summary.usage.unwrap_or_default();
        let output = summary.estimated_output;
        if (is_complete && usage.total() > 0) || (summary.is_finished && usage.output > 0) {
            return Self::Reported;
        }
        if is_complete {
            return Self::Unreported { output };
        }
        Self::CutOff { output }
    }

    /// The billing of a call that ended in `failure`, with or without a response from the provider.
    pub(crate) fn of_failure(failure: &Failure, summary: &Summary<'_>, has_response: bool) -> Self {
        let is_cut_off = matches!(
            failure.kind(),
            Kind::Timeout | Kind::Cancelled | Kind::Interrupted
        );
        if summary.usage.is_some() || failure.is_answer() {
            return Self::of_answer(summary, !is_cut_off);
        }
        if failure.is_unsent() || has_response {
            return Self::Free;
        }
        if is_cut_off || failure.kind() == Kind::InvalidOutput {
            return Self::of_answer(summary, false);
        }
        Self::Free
    }
}

impl Attempt {
    /// What it cost in USD: nothing for an error, and otherwise its usage at the route's price.
    ///
    /// It is `None` if that is not known, because the route or one of the fees has no price, or because the call
    /// ended before the provider reported its usage.
    pub fn cost(&self) -> Option<f64> {
        match self.billing {
            Billing::Free => Some(0.0),
            Billing::Reported => Charge::of(self.usage.as_ref()?, self.price.as_ref()).exact(),
            Billing::Unreported { .. } | Billing::CutOff { .. } => None,
        }
    }
}
