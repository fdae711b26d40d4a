//! Results as Markdown tables.

use std::fmt;

pub(crate) struct Table {
    title: &'static str,
    rows: Vec<Vec<String>>,
}

impl Table {
    pub(crate) fn new(title: &'static str, columns: &[&str]) -> Self {
        Self {
            title,
            rows: vec![columns.iter().map(|&column| column.into()).collect()],
        }
    }

    pub(crate) fn add(&mut self, name: impl fmt::Display, cells: impl IntoIterator<Item = String>) {
        self.rows
            .push([name.to_string()].into_iter().chain(cells).collect());
    }
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.rows.len() == 1 {
            return Ok(());
        }
        let width = |column: usize| {
            self.rows
                .iter()
                .map(|row| row[column].chars().count())
                .fold(3, usize::max)
        };
        let widths: Vec<_> = (0..self.rows[0].len()).map(width).collect();
        let rule = widths
            .iter()
            .enumerate()
            .map(|(at, width)| "-".repeat(width - 1) + if at == 0 { "-" } else { ":" });
        writeln!(f, "## {}\n", self.title)?;
        for row in [&self.rows[0], &rule.collect()]
            .into_iter()
            .chain(&self.rows[1..])
        {
            write!(f, "| {:1$} |", row[0], widths[0])?;
            row.iter()
                .zip(&widths)
                .skip(1)
                .try_for_each(|(cell, width)| write!(f, " {cell:>width$} |"))?;
            writeln!(f)?;
        }
        writeln!(f)
    }
}

#[derive(Clone, Copy)]
pub(crate) enum Goal {
    AtMost(f64),
    None,
}

impl Goal {
    /// `value` followed by `unit`, and by the goal if it is missed.
    pub(crate) fn judge(self, value: f64, unit: &str) -> String {
        let shown = format!("{}{unit}", figure(value));
        match self {
            Self::AtMost(goal) if value > goal => format!("{shown} (over {goal})"),
            _ => shown,
        }
    }
}

pub(crate) fn micros(seconds: f64) -> String {
    figure(seconds * 1e6)
}

fn figure(value: f64) -> String {
    let decimals = match value {
        ..10.0 => 2,
        ..100.0 => 1,
        _ => 0,
    };
    format!("{value:.decimals$}")
}
