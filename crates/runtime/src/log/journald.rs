//! Entries for journald, which tracing-journald sends. Its socket blocks, so only the log's writer thread calls it.

use std::path::Path;

use tracing::{Dispatch, Event};
use tracing_subscriber::filter::LevelFilter;
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};
use tracing_subscriber::registry::Registry;

use super::Level;

const SOCKET: &str = "/run/systemd/journal/socket";

/// The subscriber for entries. It is never the global one: the events of libraries are not masked.
#[derive(Clone)]
pub struct Journald(Dispatch);

/// What an entry has besides its message.
pub enum EntryFields {
    Level(Level),
    Step { config: String, section: String, step: String, result: String, seconds: f64 },
    Outcome { outcome: String, exit_code: u8 },
}

impl Journald {
    /// `None` on a machine without journald. It takes a lock of `tracing` that no fork may inherit, so it is not left to
    /// the writer thread.
    pub fn detect() -> Option<Self> {
        Path::new(SOCKET).exists().then(|| Self(Registry::default().with(JournaldLayer).with(LevelFilter::INFO).into()))
    }

    /// This can block.
    pub fn send(&self, message: &str, fields: &EntryFields) {
        tracing::dispatcher::with_default(&self.0, || match fields {
            EntryFields::Level(Level::Error) => tracing::error!(message),
            EntryFields::Level(Level::Warning) => tracing::warn!(message),
            EntryFields::Level(Level::Info | Level::Debug) => tracing::info!(message),
            EntryFields::Step { config, section, step, result, seconds } => {
                tracing::info!(
                    message,
                    cfn.config = config,
                    cfn.section = section,
                    cfn.step = step,
                    cfn.result = result,
                    cfn.seconds = seconds
                );
            }
            EntryFields::Outcome { outcome, exit_code } => {
                tracing::info!(message, cfn.outcome = outcome, cfn.exit_code = exit_code)
            }
        });
    }
}

/// Makes tracing-journald's layer for each entry. Making it writes to the socket, which can block too, and a step may
/// restart journald.
struct JournaldLayer;

impl Layer<Registry> for JournaldLayer {
    fn on_event(&self, event: &Event, context: Context<Registry>) {
        if let Ok(layer) = tracing_journald::layer() {
            layer.with_field_prefix(None).with_syslog_identifier("cfn-boot".to_owned()).on_event(event, context);
        }
    }
}
