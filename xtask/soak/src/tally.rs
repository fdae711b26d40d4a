//! Counts outcomes and violations.

use std::{collections::BTreeMap, fmt, time::Duration};

use crate::{
    caller::Record,
    plan::Plan,
    verdict::{Verdict, WHOLE},
};

/// How many violations of each kind are printed in full.
const SHOWN: u64 = 3;

#[derive(Default)]
pub(crate) struct Tally {
    pub(crate) requests: u64,
    pub(crate) answered: u64,
    pub(crate) violations: BTreeMap<&'static str, u64>,
    outcomes: BTreeMap<(&'static str, String), u64>,
    worst_overrun: Duration,
}

impl Tally {
    pub(crate) fn add(&mut self, plan: &Plan, record: Record, verdict: Verdict) {
        self.requests += 1;
        self.answered += u64::from(verdict == Ok(WHOLE));
        self.worst_overrun = self.worst_overrun.max(record.overrun);
        let Record {
            status,
            served,
            trail,
            body,
            ..
        } = record;
        match verdict {
            Ok(WHOLE) => *self.outcomes.entry((WHOLE, served)).or_default() += 1,
            Ok(outcome @ "error response") => {
                *self
                    .outcomes
                    .entry((outcome, status.as_str().into()))
                    .or_default() += 1;
            }
            Ok(outcome) => *self.outcomes.entry((outcome, String::new())).or_default() += 1,
            Err(violation) => {
                let count = self.violations.entry(violation).or_default();
                *count += 1;
                if *count <= SHOWN {
                    let body = String::from_utf8_lossy(&body);
                    eprintln!("{violation}: {plan:?}\n{status} {served} [{trail}]\n{body:.2000}");
                }
            }
        }
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for ((outcome, detail), count) in &self.outcomes {
            writeln!(f, "{count:>9}  {outcome} {detail}")?;
        }
        for (violation, count) in &self.violations {
            writeln!(f, "{count:>9}  VIOLATION: {violation}")?;
        }
        write!(
            f,
            "The latest response began {:.0?} after its deadline.",
            self.worst_overrun
        )
    }
}
