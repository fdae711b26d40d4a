//! The log: `name=value` lines, gathered in memory and written by a thread of their own.

use std::{
    cell::RefCell,
    fmt::{self, Write as _},
    io::Write,
    mem,
    sync::Arc,
    thread::{self, JoinHandle},
    time::{Duration, SystemTime},
};

use parking_lot::Mutex;
use tracing::{
    Event, Metadata, Subscriber,
    field::{Field, Visit},
    level_filters::LevelFilter,
    span,
};

const FLUSH_EVERY: Duration = Duration::from_millis(50);

/// Past this, lines are counted and dropped: a blocked pipe must not stop requests.
const MAX_PENDING_BYTES: usize = 4 << 20;

/// A `tracing` subscriber that writes llm-stack's events, ignores spans, and never blocks a request.
#[derive(Debug)]
pub struct Log {
    level: LevelFilter,
    pending: Arc<Mutex<Pending>>,
}

/// The thread behind a [`Log`]. Dropping it writes what is left.
#[derive(Debug)]
pub struct LogWriter {
    pending: Arc<Mutex<Pending>>,
    thread: Option<JoinHandle<()>>,
}

#[derive(Debug, Default)]
struct Pending {
    lines: String,
    dropped: u64,
    closed: bool,
}

impl Log {
    /// Logs events up to `level` to `out`.
    pub fn new(level: LevelFilter, out: impl Write + Send + 'static) -> (Self, LogWriter) {
        let pending = Arc::<Mutex<Pending>>::default();
        let shared = pending.clone();
        let thread = Some(thread::spawn(move || write_out(&shared, out)));
        (
            Self {
                level,
                pending: pending.clone(),
            },
            LogWriter { pending, thread },
        )
    }
}

fn write_out(pending: &Mutex<Pending>, mut out: impl Write) {
    let (mut lines, mut closed) = (String::new(), false);
    while !closed {
        thread::park_timeout(FLUSH_EVERY);
        let dropped = {
            let mut pending = pending.lock();
            mem::swap(&mut lines, &mut pending.lines);
            closed = pending.closed;
            mem::take(&mut pending.dropped)
        };
        if dropped > 0 {
            let _ = writeln!(
                lines,
                "{} level=WARN message=\"the log fell behind\" dropped={dropped}",
                Now
            );
        }
        // There is nowhere to report that the log cannot be written.
        let _ = out.write_all(lines.as_bytes()).and_then(|()| out.flush());
        lines.clear();
    }
}

impl Drop for LogWriter {
    fn drop(&mut self) {
        self.pending.lock().closed = true;
        let Some(writer) = self.thread.take() else {
            return;
        };
        writer.thread().unpark();
        // Not a join, since a pipe that nobody reads would keep the process from ending.
        for _ in (0..200).take_while(|_| !writer.is_finished()) {
            thread::sleep(Duration::from_millis(10));
        }
    }
}

impl Subscriber for Log {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        !metadata.is_span()
            && *metadata.level() <= self.level
            && metadata.target().starts_with("llm")
    }

    fn max_level_hint(&self) -> Option<LevelFilter> {
        Some(self.level)
    }

    fn event(&self, event: &Event<'_>) {
        thread_local! {
            static LINE: RefCell<Line> = const { RefCell::new(Line(String::new())) };
        }
        let _ = LINE.try_with(|line| {
            let Ok(mut line) = line.try_borrow_mut() else {
                return;
            };
            line.0.clear();
            let _ = write!(line.0, "{Now} level={}", event.metadata().level().as_str());
            event.record(&mut *line);
            line.0.push('\n');
            let mut pending = self.pending.lock();
            match pending.lines.len() < MAX_PENDING_BYTES {
                true => pending.lines.push_str(&line.0),
                false => pending.dropped += 1,
            }
        });
    }

    fn new_span(&self, _: &span::Attributes<'_>) -> span::Id {
        span::Id::from_u64(1)
    }

    fn record(&self, _: &span::Id, _: &span::Record<'_>) {}

    fn record_follows_from(&self, _: &span::Id, _: &span::Id) {}

    fn enter(&self, _: &span::Id) {}

    fn exit(&self, _: &span::Id) {}
}

struct Now;

impl fmt::Display for Now {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "time={}",
            humantime::format_rfc3339_millis(SystemTime::now())
        )
    }
}

struct Line(String);

impl Line {
    fn start(&mut self, field: &Field) -> &mut String {
        self.0.extend([" ", field.name(), "="]);
        &mut self.0
    }
}

impl Visit for Line {
    fn record_str(&mut self, field: &Field, value: &str) {
        let out = self.start(field);
        let is_plain = |byte: u8| matches!(byte, b' '..=b'~') && byte != b'"' && byte != b'\\';
        if !value.bytes().all(is_plain) {
            let _ = write!(out, "{value:?}");
        } else if value.is_empty() || value.contains(['=', ' ']) {
            out.extend(["\"", value, "\""]);
        } else {
            out.push_str(value);
        }
    }

    fn record_u64(&mut self, field: &Field, value: u64) {
        let _ = write!(self.start(field), "{value}");
    }

    fn record_f64(&mut self, field: &Field, value: f64) {
        let _ = write!(self.start(field), "{value}");
    }

    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        self.record_str(field, &format!("{value:?}"));
    }
}

#[cfg(test)]
mod tests {
    use std::io::{self, Read};

    use super::*;

    #[test]
    fn a_value_stays_on_its_line_and_a_blocked_pipe_blocks_nobody() {
        let (mut reader, pipe) = io::pipe().unwrap();
        let (log, writer) = Log::new(LevelFilter::INFO, pipe);
        let filler = "x".repeat(MAX_PENDING_BYTES / 4);
        tracing::subscriber::with_default(log, || {
            tracing::debug!("unwanted");
            tracing::info!(model = "a\n\"b\"", trail = "a/m=ok", tokens = 3_u64);
            (0..12).for_each(|_| tracing::info!(filler));
        });
        let closing = thread::spawn(move || drop(writer));
        let mut text = String::new();
        reader.read_to_string(&mut text).unwrap();
        closing.join().unwrap();

        assert!(
            text.lines()
                .next()
                .unwrap()
                .ends_with(r#" level=INFO model="a\n\"b\"" trail="a/m=ok" tokens=3"#)
        );
        assert!(text.contains("the log fell behind"));
    }
}
