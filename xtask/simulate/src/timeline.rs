//! A scenario's first seed as an SVG: what requests got over time, and the calls that it took.

use crate::{
    contender::{Contender, Plain},
    figures::{Counts, SLICES},
    table::{Cell, Row},
};

const LEFT: f64 = 20.0;
const WIDTH: f64 = 720.0;
const PANEL: f64 = 90.0;
const PITCH: f64 = 135.0;
const TOP: f64 = 75.0;

type Band = (&'static str, &'static str, fn(&Counts) -> u64);

const BANDS: [Band; 6] = [
    ("primary or cache", "#2f8f5b", |it| it.right - it.by_spare),
    ("spare route", "#4f8fd9", |it| it.by_spare),
    ("stale", "#9a7fd1", |it| it.stale),
    ("degraded", "#e5b53a", |it| it.degraded),
    ("wrong", "#6b1d3a", |it| it.wrong),
    ("failed", "#d9534f", |it| {
        it.requests - it.right - it.stale - it.degraded - it.wrong
    }),
];

pub(crate) fn draw(row: &Row) -> String {
    let sdk = row
        .cells
        .iter()
        .filter(|cell| matches!(cell.contender, Contender::Plain(Plain::Sdk)));
    let cells: Vec<_> = sdk.chain([row.subject()]).collect();
    let slices = cells.iter().flat_map(|cell| &cell.figures.timeline.0);
    let tallest = slices
        .map(|slice| slice.calls.max(slice.requests))
        .max()
        .unwrap_or(0)
        .max(1) as f64;
    let (width, height) = (WIDTH + 2.0 * LEFT, TOP + PITCH * cells.len() as f64 - 20.0);
    let legend = (0..).zip(BANDS).map(|(at, (name, colour, _))| {
        let x = LEFT + [0.0, 125.0, 225.0, 290.0, 380.0, 450.0][at];
        format!(
            r#"<rect x="{x}" y="33" width="10" height="10" fill="{colour}"/>{}"#,
            text(x + 14.0, 42.0, "", name)
        )
    });
    let panels = (0..)
        .zip(cells)
        .map(|(at, cell)| panel(cell, TOP + PITCH * f64::from(at), tallest));
    let parts = [
        format!(
            r#"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" font-family="sans-serif" font-size="12">"#
        ),
        r#"<rect width="100%" height="100%" fill="white"/>"#.into(),
        text(
            LEFT,
            20.0,
            r#" font-size="15" font-weight="bold""#,
            &row.scenario.title.replace('`', ""),
        ),
        format!(
            r#"<path d="M540 38h14" stroke="black"/>{}"#,
            text(558.0, 42.0, "", "provider calls")
        ),
    ];
    parts
        .into_iter()
        .chain(legend)
        .chain(panels)
        .chain(["</svg>\n".into()])
        .collect::<Vec<_>>()
        .join("\n")
}

fn panel(cell: &Cell, top: f64, tallest: f64) -> String {
    let (slices, span) = &cell.figures.timeline;
    let steps = |height: &dyn Fn(&Counts) -> u64| {
        let step = |slice| {
            format!(
                "V{:.1}h{}",
                top + PANEL * (1.0 - height(slice) as f64 / tallest),
                WIDTH / SLICES as f64
            )
        };
        format!(
            "M{LEFT} {}{}",
            top + PANEL,
            slices.iter().map(step).collect::<String>()
        )
    };
    // Each band is drawn from the floor up to its top, the highest first.
    let bands = (0..BANDS.len())
        .rev()
        .filter(|&at| slices.iter().any(|slice| BANDS[at].2(slice) > 0))
        .map(|at| {
            let outline = steps(&|slice| BANDS[..=at].iter().map(|(.., count)| count(slice)).sum());
            format!(
                r#"<path d="{outline}V{}z" fill="{}"/>"#,
                top + PANEL,
                BANDS[at].1
            )
        });
    let ticks = (0..=6).map(|tick| {
        let (share, anchor) = (
            f64::from(tick) / 6.0,
            r#" text-anchor="middle" fill="gray""#,
        );
        let label = if *span > 120.0 {
            format!("{:.0} min", span * share / 60.0)
        } else {
            format!("{:.0} s", span * share)
        };
        text(LEFT + WIDTH * share, top + PANEL + 14.0, anchor, &label)
    });
    let calls = format!(
        r#"<path d="{}" fill="none" stroke="black"/>"#,
        steps(&|slice| slice.calls)
    );
    let name = text(
        LEFT,
        top - 6.0,
        r#" font-weight="bold""#,
        cell.contender.name(),
    );
    [name]
        .into_iter()
        .chain(bands)
        .chain([calls])
        .chain(ticks)
        .collect::<Vec<_>>()
        .join("\n")
}

fn text(x: f64, y: f64, attributes: &str, words: &str) -> String {
    format!(r#"<text x="{x:.0}" y="{y}"{attributes}>{words}</text>"#)
}
