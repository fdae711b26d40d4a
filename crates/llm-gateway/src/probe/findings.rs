//! What a probe found, as a table.

use std::fmt;

use llm_core::{Attempt, Failure, Usage};

const FAILURES_SHOWN: usize = 8;
const MESSAGE_CHARS: usize = 200;

/// Each route's validity, latency and tokens. `Display` prints them, and the first failures.
#[derive(Debug)]
pub struct Findings(pub(super) Vec<RouteFindings>);

#[derive(Debug)]
pub(super) struct RouteFindings {
    pub(super) route: String,
    pub(super) samples: Vec<Sample>,
}

#[derive(Debug)]
pub(super) struct Sample {
    /// Which prompt or which step of a conversation it was.
    pub(super) label: String,
    pub(super) failure: Option<Failure>,
    pub(super) attempts: Vec<Attempt>,
}

impl Findings {
    /// Whether every route gave a valid answer to every request.
    pub fn passed(&self) -> bool {
        self.0.iter().all(|route| route.failures().is_empty())
    }
}

impl RouteFindings {
    fn failures(&self) -> Vec<(&str, &Failure)> {
        let samples = self.samples.iter();
        samples
            .filter_map(|it| Some((&*it.label, it.failure.as_ref()?)))
            .collect()
    }

    fn cells(&self) -> [String; 7] {
        let valid = || self.samples.iter().filter(|it| it.failure.is_none());
        let mut latencies: Vec<_> = valid()
            .filter_map(|it| Some(it.attempts.last()?.latency))
            .collect();
        latencies.sort();
        let percentile = |rank: usize| {
            let latency = latencies.get((latencies.len() * rank).div_ceil(100).saturating_sub(1));
            latency.map_or("-".into(), |latency| format!("{} ms", latency.as_millis()))
        };
        let attempts = || self.samples.iter().flat_map(|it| &it.attempts);
        let usage: Usage = attempts().filter_map(|it| it.usage).sum();
        let cost = attempts()
            .filter_map(Attempt::cost)
            .reduce(|sum, usd| sum + usd);
        [
            self.route.clone(),
            format!("{}/{}", valid().count(), self.samples.len()),
            percentile(50),
            percentile(95),
            usage.input.to_string(),
            usage.output.to_string(),
            cost.map_or("-".into(), |usd| format!("${usd:.4}")),
        ]
    }
}

impl fmt::Display for Findings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let heading = [
            "route",
            "valid",
            "p50",
            "p95",
            "tokens in",
            "tokens out",
            "cost",
        ]
        .map(String::from);
        let rows: Vec<_> = [heading]
            .into_iter()
            .chain(self.0.iter().map(RouteFindings::cells))
            .collect();
        let width = |column: usize| {
            rows.iter()
                .map(|row| row[column].chars().count())
                .max()
                .unwrap_or_default()
        };
        for row in &rows {
            write!(f, "{:<1$}", row[0], width(0))?;
            for (column, cell) in row.iter().enumerate().skip(1) {
                write!(f, "  {cell:>0$}", width(column))?;
            }
            writeln!(f)?;
        }
        for route in &self.0 {
            let failures = route.failures();
            if !failures.is_empty() {
                writeln!(f, "\n{} failed:", route.route)?;
            }
            for (label, failure) in failures.iter().take(FAILURES_SHOWN) {
                // A provider wrote this, and a terminal would obey its control characters.
                let message: String = failure.message().chars().take(MESSAGE_CHARS).collect();
                writeln!(
                    f,
                    "  {label}: {}: {}",
                    failure.kind(),
                    message.replace(char::is_control, " ")
                )?;
            }
            if failures.len() > FAILURES_SHOWN {
                writeln!(f, "  and {} more", failures.len() - FAILURES_SHOWN)?;
            }
        }
        Ok(())
    }
}
