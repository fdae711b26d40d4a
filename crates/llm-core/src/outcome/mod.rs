//! What became of a request. A failure carries its request's report, and a report names the failure.

mod attempt;
mod billing;
mod end;
mod failure;
mod report;

pub(crate) use self::{
    attempt::Leg,
    report::{Author, Record},
};
pub use self::{
    attempt::{Attempt, Verdict},
    billing::Billing,
    end::{End, Ending, Summary},
    failure::Failure,
    report::{Note, Report, Served},
};
