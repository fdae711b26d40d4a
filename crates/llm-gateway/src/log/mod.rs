//! The process's log and, with the feature `otlp`, its traces.

mod logfmt;
#[cfg(feature = "otlp")]
mod otlp;
mod span;

use std::{
    error::Error,
    fmt,
    io::{self, BufWriter, Write},
};

use tracing::{Metadata, Subscriber, level_filters::LevelFilter};
use tracing_appender::non_blocking::{NonBlockingBuilder, WorkerGuard};
use tracing_subscriber::{
    Layer,
    filter::DynFilterFn,
    layer::{Context, SubscriberExt},
    registry::LookupSpan,
};

use self::logfmt::Logfmt;
pub(crate) use self::span::request_span;

/// Past this, lines are counted and dropped: a blocked pipe must not stop requests.
const MAX_PENDING_LINES: usize = 16_384;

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
        let (lines, writer) = lines(level, io::stderr());
        let subscriber = tracing_subscriber::registry().with(lines);
        #[cfg(feature = "otlp")]
        let exporter = span::names_otlp_endpoint()
            .then(otlp::Exporter::from_env)
            .transpose()?;
        #[cfg(feature = "otlp")]
        let subscriber = subscriber.with(exporter.as_ref().map(otlp::Exporter::layer));
        tracing::subscriber::set_global_default(subscriber)?;
        #[cfg(not(feature = "otlp"))]
        if span::names_otlp_endpoint() {
            tracing::warn!(
                "no traces are exported: this gateway was built without the feature `otlp`"
            );
        }
        Ok(Self {
            #[cfg(feature = "otlp")]
            _exporter: exporter,
            _writer: writer,
        })
    }
}

fn lines<S>(level: LevelFilter, out: impl Write + Send + 'static) -> (impl Layer<S>, WorkerGuard)
where
    S: Subscriber + for<'a> LookupSpan<'a>,
{
    let (writer, guard) = NonBlockingBuilder::default()
        .buffered_lines_limit(MAX_PENDING_LINES)
        .finish(BufWriter::new(out));
    let is_wanted = move |metadata: &Metadata<'_>, cx: &Context<'_, S>| {
        if !metadata.target().starts_with(TARGET_PREFIX) || *metadata.level() > level {
            return false;
        }
        // The log needs spans only to find a line's trace id, so a request that has none pays for none.
        metadata.is_event() || metadata.target() == span::TARGET || cx.lookup_current().is_some()
    };
    let layer = tracing_subscriber::fmt::layer()
        .fmt_fields(logfmt::Fields)
        .event_format(Logfmt::new(writer.error_counter()))
        .with_writer(writer)
        .with_filter(DynFilterFn::new(is_wanted).with_max_level_hint(level));
    (layer, guard)
}

impl fmt::Debug for Log {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Log").finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use std::{
        io::{BufRead, BufReader},
        thread,
    };

    use super::*;

    #[test]
    fn a_value_stays_on_its_line_and_a_blocked_pipe_blocks_nobody() {
        let (reader, pipe) = io::pipe().unwrap();
        let (layer, _guard) = lines(LevelFilter::INFO, pipe);
        let _subscriber =
            tracing::subscriber::set_default(tracing_subscriber::registry().with(layer));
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
