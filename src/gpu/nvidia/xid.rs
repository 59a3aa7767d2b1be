//! Listening for NVIDIA's error codes, called Xids, and which of them take a card out of service.

use nvml_wrapper::{Device, EventSet, bitmasks::event::EventTypes, enums::event::XidError};
use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, PoisonError},
};

/// The Xids after which NVIDIA's catalogue wants the card reset. The others are the fault of one program, or show in
/// the card's recovery action, as 109 does.
const FATAL: [(u64, &str); 16] = [
    (46, "it stopped processing"),
    (48, "a double-bit memory error"),
    (62, "its controller halted"),
    (64, "it could not retire bad memory"),
    (74, "an NVLink error"),
    (79, "it fell off the bus"),
    (95, "an uncontained memory error"),
    (110, "a security fault"),
    (119, "its firmware timed out"),
    (120, "a firmware error"),
    (136, "link training failed"),
    (140, "an unrecovered memory error"),
    (143, "it failed to initialise"),
    (155, "an NVLink error"),
    (156, "a part of it was retired"),
    (158, "a fatal timeout"),
];
/// A card that floods the log is not listened to for ever.
const MAX_XIDS_PER_SAMPLE: usize = 256;

/// The Xids that have been heard and not yet taken, by the UUID of their card. One card's listener may hear another's.
pub type XidInbox = Arc<Mutex<BTreeMap<String, Vec<u64>>>>;

pub struct XidListener {
    uuid: String,
    /// Absent for a card that reports no events.
    events: Option<EventSet<'static>>,
    inbox: XidInbox,
}

impl XidListener {
    pub fn start(device: &Device<'static>, uuid: String, inbox: XidInbox) -> XidListener {
        let listen = |set| {
            device
                .register_events(EventTypes::CRITICAL_XID_ERROR, set)
                .ok()
        };
        let events = device.nvml().create_event_set().ok().and_then(listen);
        XidListener {
            uuid,
            events,
            inbox,
        }
    }

    /// This card's Xids since the last call.
    pub fn take(&self) -> Vec<u64> {
        let inbox = || self.inbox.lock().unwrap_or_else(PoisonError::into_inner);
        let events = std::iter::from_fn(|| self.events.as_ref()?.wait(0).ok());
        for event in events.take(MAX_XIDS_PER_SAMPLE) {
            // A card that cannot give its UUID any more is found faulty by its own sample.
            if let Some(XidError::Value(xid)) = event.event_data
                && let Ok(uuid) = event.device.uuid()
            {
                inbox().entry(uuid).or_default().push(xid);
            }
        }
        inbox().remove(&self.uuid).unwrap_or_default()
    }
}

pub fn describe_fatal(xids: &[u64]) -> Option<String> {
    let (xid, meaning) = FATAL.iter().find(|(xid, _)| xids.contains(xid))?;
    Some(format!("reported Xid {xid} ({meaning})"))
}
