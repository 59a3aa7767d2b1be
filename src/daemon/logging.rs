//! Sets up a daemon's log on standard error: with the journal's priorities under systemd, and with timestamps
//! otherwise.

use crate::terminal;
use std::{env, fmt, io};
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::{
    fmt::{FmtContext, FormatEvent, FormatFields, format::Writer},
    registry::LookupSpan,
};

pub fn start() {
    let log = tracing_subscriber::fmt()
        .with_writer(io::stderr)
        .with_target(false)
        .log_internal_errors(false);
    if env::var_os("JOURNAL_STREAM").is_some() && env::var_os("NOTIFY_SOCKET").is_some() {
        log.event_format(WithPriority).init()
    } else {
        log.init()
    }
}

/// The journal has times of its own, and takes a line's `<N>` for its priority, by which it colours and filters.
struct WithPriority;

impl<S, N> FormatEvent<S, N> for WithPriority
where
    S: Subscriber + for<'a> LookupSpan<'a>,
    N: for<'a> FormatFields<'a> + 'static,
{
    fn format_event(
        &self,
        context: &FmtContext<'_, S, N>,
        mut writer: Writer<'_>,
        event: &Event<'_>,
    ) -> fmt::Result {
        let priority = match *event.metadata().level() {
            Level::ERROR => 3,
            Level::WARN => 4,
            _ => 6,
        };
        let mut message = String::new();
        context.format_fields(Writer::new(&mut message), event)?;
        for line in message.lines() {
            writeln!(writer, "<{priority}>{}", terminal::sanitize(line))?;
        }
        Ok(())
    }
}
