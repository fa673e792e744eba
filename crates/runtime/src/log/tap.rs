//! A copy of what this process writes to its log files, for sending off the machine.
//!
//! The files themselves are not sent: other programs write to them too, and that text is not masked.

use std::sync::{Arc, Mutex};

use super::without_colours;
use crate::threads::lock;

type Receiver = Arc<dyn Fn(String) + Send + Sync>;

static RECEIVER: Mutex<Option<Receiver>> = Mutex::new(None);

/// Replaces the earlier receiver. It gets masked text, and must not log.
pub fn tap(receiver: impl Fn(String) + Send + Sync + 'static) {
    *lock(&RECEIVER) = Some(Arc::new(receiver));
}

pub(super) fn copy(bytes: &[u8]) {
    let Some(receiver) = lock(&RECEIVER).clone().filter(|_| !bytes.is_empty()) else { return };
    receiver(without_colours(&String::from_utf8_lossy(bytes)));
}
