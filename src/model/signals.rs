//! Signal names. The numbers are those of Linux on x86-64 and Arm.

const NAMES: [&str; 31] = [
    "HUP", "INT", "QUIT", "ILL", "TRAP", "ABRT", "BUS", "FPE", "KILL", "USR1", "SEGV", "USR2",
    "PIPE", "ALRM", "TERM", "STKFLT", "CHLD", "CONT", "STOP", "TSTP", "TTIN", "TTOU", "URG",
    "XCPU", "XFSZ", "VTALRM", "PROF", "WINCH", "IO", "PWR", "SYS",
];

pub const KILL: i32 = 9;

/// Reads `USR1`, `SIGUSR1`, `usr1` or `10`.
pub fn parse(text: &str) -> Result<i32, String> {
    let upper = text.trim().to_ascii_uppercase();
    let name = upper.strip_prefix("SIG").unwrap_or(&upper);
    let by_name = (1..)
        .zip(NAMES)
        .find(|(_, known)| *known == name)
        .map(|(number, _)| number);
    let offset = |rest: &str| {
        if rest.is_empty() {
            Some(0)
        } else {
            rest.parse::<i8>().ok().map(i32::from)
        }
    };
    let other = match name {
        "IOT" => Some(6),
        "CLD" => Some(17),
        "POLL" => Some(29),
        _ if let Some(rest) = name.strip_prefix("RTMIN") => offset(rest).map(|by| 34 + by),
        _ if let Some(rest) = name.strip_prefix("RTMAX") => offset(rest).map(|by| 64 + by),
        _ => name.parse().ok(),
    };
    by_name
        .or(other.filter(|number| (1..=64).contains(number)))
        .ok_or_else(|| {
            format!("{text:?} is not a signal; write a name such as USR1, or a number from 1 to 64")
        })
}

pub fn name(number: i32) -> String {
    let known = (1..).zip(NAMES).find(|(known, _)| *known == number);
    known.map_or_else(
        || format!("signal {number}"),
        |(_, name)| format!("SIG{name}"),
    )
}
