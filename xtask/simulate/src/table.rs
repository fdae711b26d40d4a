//! The printed results.

use std::fmt;

use crate::{
    contender::{Contender, Plain},
    figures::{Counts, Figures},
    scenario::Scenario,
    targets::{Check, Target},
};

pub(crate) struct Cell {
    pub(crate) contender: Contender,
    pub(crate) figures: Figures,
}

/// Every contender in one scenario.
pub(crate) struct Row {
    pub(crate) scenario: Scenario,
    pub(crate) cells: Vec<Cell>,
}

impl Row {
    pub(crate) fn plain(&self, plain: Plain) -> Option<&Figures> {
        let cell = self
            .cells
            .iter()
            .find(|cell| matches!(cell.contender, Contender::Plain(it) if it == plain));
        cell.map(|cell| &cell.figures)
    }

    /// The user's policy if there is one, else the defaults.
    pub(crate) fn subject(&self) -> &Cell {
        self.cells
            .iter()
            .find(|cell| matches!(cell.contender, Contender::Own(_)))
            .unwrap_or(&self.cells[0])
    }

    fn checks(&self) -> impl Iterator<Item = Check> {
        let targets = self
            .scenario
            .targets
            .iter()
            .copied()
            .chain([Target::NoWorseThanSdk]);
        targets.map(|target| target.check(&self.subject().figures, self))
    }

    pub(crate) fn is_met(&self) -> bool {
        self.checks().all(|check| check.is_met())
    }
}

impl fmt::Display for Row {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}: {}", self.scenario.name, self.scenario.title)?;
        writeln!(
            f,
            "  {:<22} success %  stale %  degraded %   wrong  avoidable  calls/request  p99 s",
            ""
        )?;
        for Cell { contender, figures } in &self.cells {
            let counts = &figures.counted;
            let (name, stale, degraded) = (
                contender.name(),
                counts.percent(counts.stale),
                counts.percent(counts.degraded),
            );
            write!(
                f,
                "  {name:<22} {:>9.3} {stale:>8.1} {degraded:>11.1} {:>7}",
                counts.success(),
                figures.all.wrong
            )?;
            writeln!(
                f,
                " {:>10} {:>14.3} {:>6.2}",
                figures.avoidable,
                counts.calls_per_request(),
                figures.p99()
            )?;
        }
        self.checks()
            .try_for_each(|check| writeln!(f, "  {check}"))?;
        writeln!(f)
    }
}

/// Each contender's avoidable failures and calls, over all scenarios.
pub(crate) struct Sums(Vec<(Contender, u64, Counts)>);

impl Sums {
    pub(crate) fn of(rows: &[Row]) -> Self {
        let sum = |(at, cell): (usize, &Cell)| {
            let figures = rows.iter().map(|row| &row.cells[at].figures);
            let avoidable = figures.clone().map(|figures| figures.avoidable).sum();
            (
                cell.contender.clone(),
                avoidable,
                figures.fold(Counts::default(), |sum, figures| sum.plus(figures.all)),
            )
        };
        Self(
            rows.iter()
                .take(1)
                .flat_map(|row| row.cells.iter().enumerate())
                .map(sum)
                .collect(),
        )
    }
}

impl fmt::Display for Sums {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(
            f,
            "All scenarios, whole runs\n  {:<22} success %  avoidable      calls  calls/request",
            ""
        )?;
        for (contender, avoidable, counts) in &self.0 {
            let (name, each) = (contender.name(), counts.calls_per_request());
            writeln!(
                f,
                "  {name:<22} {:>9.3} {avoidable:>10} {:>10} {each:>14.3}",
                counts.success(),
                counts.calls
            )?;
        }
        writeln!(f)
    }
}
