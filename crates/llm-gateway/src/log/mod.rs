//! The process's log and, with the feature `otlp`, its traces.

mod logfmt;
#[cfg(feature = "otlp")]
mod otlp;
mod span;

use std::{
    error::Error,
    fmt,
    io::{self, BufWriter, Write},
    thread,
    time::Duration,
};

use tracing::{Metadata, Subscriber, level_filters::LevelFilter, subscriber::set_global_default};
use tracing_appender::non_blocking::{NonBlockingBuilder, WorkerGuard};
use tracing_subscriber::{
    Layer,
    filter::DynFilterFn,
    layer::{Context, Filter, SubscriberExt},
    registry,
    registry::LookupSpan,
};

use self::logfmt::Logfmt;
pub(crate) use self::span::request_span;

/// Past this, lines are counted and dropped: a blocked pipe must not stop requests.
const MAX_PENDING_LINES: usize = 16_384;

/// The longest that a line waits to be written.
const BATCH_INTERVAL: Duration = Duration::from_millis(5);

/// Only llm-stack's own events and spans are kept. Other crates' can hold URLs and headers, and so keys.
const TARGET_PREFIX: &str = "llm";

/// The `tracing` subscriber of the binary `llm-gateway`. Dropping it writes what is still pending.
pub struct Log {
    #[cfg(feature = "otlp")]
    _exporter: Option<otlp::Exporter>,
    _writer: WorkerGuard,
}

impl Log {
    /// Writes llm-stack's events up to `level` to standard error, as `name=value` lines.
    ///
    /// With the feature `otlp`, it also exports spans if OpenTelemetry's variables name an endpoint.
    pub fn install(level: LevelFilter) -> Result<Self, Box<dyn Error + Send + Sync>> {
        let (lines, writer) = lines(io::stderr());
        #[cfg(feature = "otlp")]
        if span::names_otlp_endpoint() {
            let exporter = otlp::Exporter::from_env()?;
            let subscriber = registry().with(lines.with_filter(wanted(level)));
            set_global_default(subscriber.with(exporter.layer()))?;
            return Ok(Self {
                _exporter: Some(exporter),
                _writer: writer,
            });
        }
        // The filter is the whole subscriber's here. A layer's own filter would hide spans, but still build them.
        set_global_default(registry().with(lines).with(wanted(level)))?;
        if span::names_otlp_endpoint() {
            tracing::warn!(
                "no traces are exported: this gateway was built without the feature `otlp`"
            );
        }
        Ok(Self {
            #[cfg(feature = "otlp")]
            _exporter: None,
            _writer: writer,
        })
    }
}

fn lines<S>(out: impl Write + Send + 'static) -> (impl Layer<S>, WorkerGuard)
where
    S: Subscriber + for<'a> LookupSpan<'a>,
{
    let (writer, guard) = NonBlockingBuilder::default()
        .buffered_lines_limit(MAX_PENDING_LINES)
        .finish(Batched(BufWriter::new(out)));
    let layer = tracing_subscriber::fmt::layer()
        .fmt_fields(logfmt::Fields)
        .event_format(Logfmt::new(writer.error_counter()))
        .with_writer(writer);
    (layer, guard)
}

/// The events and spans that the log needs.
fn wanted<S>(level: LevelFilter) -> impl Layer<S> + Filter<S>
where
    S: Subscriber + for<'a> LookupSpan<'a>,
{
    let is_wanted = move |metadata: &Metadata<'_>, cx: &Context<'_, S>| {
        if !metadata.target().starts_with(TARGET_PREFIX) || *metadata.level() > level {
            return false;
        }
        // The log needs spans only to find a line's trace id, so a request that has none pays for none.
        metadata.is_event() || metadata.target() == span::TARGET || cx.lookup_current().is_some()
    };
    DynFilterFn::new(is_wanted).with_max_level_hint(level)
}

/// Makes the log's thread rest after each flush. Lines gather meanwhile, instead of each one waking the thread.
struct Batched<W>(W);

impl<W: Write> Write for Batched<W> {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        self.0.write(line)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()?;
        thread::sleep(BATCH_INTERVAL);
        Ok(())
    }
}

impl fmt::Debug for Log {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Log").finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use std::io::{BufRead, BufReader};

    use super::*;

    #[test]
    fn a_value_stays_on_its_line_and_a_blocked_pipe_blocks_nobody() {
        let (reader, pipe) = io::pipe().unwrap();
        let (layer, _guard) = lines(pipe);
        let subscriber = registry().with(layer).with(wanted(LevelFilter::INFO));
        let _subscriber = tracing::subscriber::set_default(subscriber);
        tracing::debug!("unwanted");
        tracing::info!(target: "hyper", "unwanted");
        tracing::info!(model = "a\n\"b\"", trail = "a/m=ok", tokens = 3_u64);
        for _ in 0..2 * MAX_PENDING_LINES {
            tracing::info!("filler");
        }

        let reading = thread::spawn(move || {
            let mut lines = BufReader::new(reader).lines().map(Result::unwrap);
            let first = lines.next().unwrap();
            (first, lines.find(|line| line.contains("lines_dropped=")))
        });
        while !reading.is_finished() {
            tracing::info!("later");
            thread::yield_now();
        }
        let (first, notice) = reading.join().unwrap();
        let expected = r#" level=INFO model="a\n\"b\"" trail="a/m=ok" tokens=3"#;
        assert!(first.ends_with(expected), "{first}");
        assert!(notice.is_some());
    }
}
