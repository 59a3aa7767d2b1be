//! Which of NVIDIA's error codes, called Xids, take a card out of service.

/// The Xids after which NVIDIA's catalogue wants the card reset. The others are the fault of one program.
const FATAL: [(u64, &str); 11] = [
    (46, "it stopped processing"),
    (48, "a double-bit memory error"),
    (62, "its controller halted"),
    (64, "it could not retire bad memory"),
    (74, "an NVLink error"),
    (79, "it fell off the bus"),
    (95, "an uncontained memory error"),
    (119, "its firmware timed out"),
    (120, "a firmware error"),
    (140, "an unrecovered memory error"),
    (143, "it failed to initialise"),
];

pub fn describe_fatal(xids: &[u64]) -> Option<String> {
    let (xid, meaning) = FATAL.iter().find(|(xid, _)| xids.contains(xid))?;
    Some(format!("reported Xid {xid} ({meaning})"))
}
