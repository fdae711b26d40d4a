//! The format of the log's lines: `name=value` pairs, quoted wherever a value could be misread.

use std::{
    fmt,
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
    time::SystemTime,
};

use tracing::{
    Event, Subscriber,
    field::{Field, Visit},
};
use tracing_appender::non_blocking::ErrorCounter;
use tracing_subscriber::{
    field::RecordFields,
    fmt::{FmtContext, FormatEvent, FormatFields, FormattedFields, format::Writer},
    registry::LookupSpan,
};

use super::span;

/// Writes an event's time, level and fields, then the trace id of its request.
pub(super) struct Logfmt {
    dropped: ErrorCounter,
    /// How many of the dropped lines have been reported.
    reported: AtomicUsize,
}

/// Writes each field as a space and a pair.
pub(super) struct Fields;

impl Logfmt {
    pub(super) fn new(dropped: ErrorCounter) -> Self {
        Self {
            dropped,
            reported: AtomicUsize::new(0),
        }
    }
}

impl<S: Subscriber + for<'a> LookupSpan<'a>> FormatEvent<S, Fields> for Logfmt {
    fn format_event(
        &self,
        cx: &FmtContext<'_, S, Fields>,
        mut writer: Writer<'_>,
        event: &Event<'_>,
    ) -> fmt::Result {
        let time = humantime::format_rfc3339_millis(SystemTime::now());
        write!(
            writer,
            "time={time} level={}",
            event.metadata().level().as_str()
        )?;
        cx.format_fields(writer.by_ref(), event)?;

        let mut spans = cx.event_scope().into_iter().flatten();
        if let Some(request) = spans.find(|span| span.metadata().target() == span::TARGET)
            && let Some(fields) = request.extensions().get::<FormattedFields<Fields>>()
        {
            writer.write_str(fields)?;
        }

        // If this line is dropped too, the count grows again, and the next line reports it.
        let dropped = self.dropped.dropped_lines();
        if dropped > 0 && self.reported.fetch_max(dropped, Relaxed) < dropped {
            write!(writer, " lines_dropped={dropped}")?;
        }
        writeln!(writer)
    }
}

impl<'a> FormatFields<'a> for Fields {
    fn format_fields<R: RecordFields>(&self, writer: Writer<'a>, fields: R) -> fmt::Result {
        let mut pairs = Pairs {
            writer,
            result: Ok(()),
        };
        fields.record(&mut pairs);
        pairs.result
    }

    /// The default puts a space between the old fields and the new, which have their own.
    fn add_fields(
        &self,
        current: &'a mut FormattedFields<Self>,
        fields: &tracing::span::Record<'_>,
    ) -> fmt::Result {
        self.format_fields(current.as_writer(), fields)
    }
}

struct Pairs<'a> {
    writer: Writer<'a>,
    result: fmt::Result,
}

impl Pairs<'_> {
    fn write(&mut self, field: &Field, value: impl fmt::Display) {
        // A name with a dot is one of OpenTelemetry's attributes, which are for traces.
        if self.result.is_ok() && !field.name().contains('.') {
            self.result = write!(self.writer, " {}={value}", field.name());
        }
    }
}

impl Visit for Pairs<'_> {
    fn record_str(&mut self, field: &Field, value: &str) {
        let is_plain = |byte: u8| byte.is_ascii_graphic() && !b"\"\\=".contains(&byte);
        if !value.is_empty() && value.bytes().all(is_plain) {
            self.write(field, value);
        } else {
            self.write(field, format_args!("{value:?}"));
        }
    }

    fn record_u64(&mut self, field: &Field, value: u64) {
        self.write(field, value);
    }

    fn record_f64(&mut self, field: &Field, value: f64) {
        self.write(field, value);
    }

    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        self.record_str(field, &format!("{value:?}"));
    }
}
