//! What a probe found, as a table.

use std::{fmt, time::Duration};

use llm_core::{Attempt, Failure, Usage};

const FAILURES_SHOWN: usize = 5;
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
    pub(super) line: usize,
    pub(super) failure: Option<Failure>,
    pub(super) last: Option<Attempt>,
    pub(super) usage: Usage,
}

impl Findings {
    /// Whether every route gave a valid answer to every prompt.
    pub fn passed(&self) -> bool {
        self.0.iter().all(|route| route.failures().is_empty())
    }
}

impl RouteFindings {
    fn failures(&self) -> Vec<(usize, &Failure)> {
        let mut failures: Vec<_> = self
            .samples
            .iter()
            .filter_map(|it| Some((it.line, it.failure.as_ref()?)))
            .collect();
        failures.sort_by_key(|(line, _)| *line);
        failures
    }

    fn cells(&self) -> [String; 7] {
        let valid = self
            .samples
            .iter()
            .filter(|sample| sample.failure.is_none());
        let mut latencies: Vec<_> = valid
            .clone()
            .filter_map(|it| Some(it.last.as_ref()?.latency))
            .collect();
        latencies.sort();
        let percentile = |rank: usize| {
            let latency = latencies.get((latencies.len() * rank).div_ceil(100).saturating_sub(1));
            latency
                .map(Duration::as_millis)
                .map_or("-".into(), |millis| format!("{millis} ms"))
        };
        let usage: Usage = self.samples.iter().map(|sample| sample.usage).sum();
        let price = self
            .samples
            .iter()
            .find_map(|it| it.last.as_ref()?.route.as_ref()?.price());
        [
            self.route.clone(),
            format!("{}/{}", valid.count(), self.samples.len()),
            percentile(50),
            percentile(95),
            usage.input.to_string(),
            usage.output.to_string(),
            price.map_or("-".into(), |price| format!("${:.4}", price.cost(&usage))),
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
            (1..row.len())
                .try_for_each(|column| write!(f, "  {:>1$}", row[column], width(column)))?;
            writeln!(f)?;
        }
        for route in &self.0 {
            let failures = route.failures();
            if !failures.is_empty() {
                writeln!(f, "\n{} failed:", route.route)?;
            }
            for (line, failure) in failures.iter().take(FAILURES_SHOWN) {
                // A provider wrote this, and a terminal would obey its control characters.
                let message: String = failure.message().chars().take(MESSAGE_CHARS).collect();
                writeln!(
                    f,
                    "  line {line}: {}: {}",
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
