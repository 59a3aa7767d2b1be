//! What the readers of other people's logs share.

use super::Arrival;
use anyhow::{Result, ensure};
use std::{
    fs::File,
    io::{BufRead, BufReader, Read},
    path::Path,
};

const MAX_BYTES: u64 = 1 << 30;
const GZIP: [u8; 2] = [0x1f, 0x8b];
/// Three centuries: any larger number is a mistake, and would not fit the clock.
const LARGEST_NUMBER: f64 = 1e10;

#[derive(Default)]
pub struct Log {
    /// In order of arrival.
    pub jobs: Vec<Arrival>,
    /// Those that lack something that a replay needs.
    pub incomplete: u64,
}

/// The file may be gzipped.
pub fn read_bytes(path: &Path) -> Result<Vec<u8>> {
    let mut file = BufReader::new(File::open(path)?);
    let source: Box<dyn Read> = if file.fill_buf()?.starts_with(&GZIP) {
        Box::new(flate2::bufread::MultiGzDecoder::new(file))
    } else {
        Box::new(file)
    };
    let mut bytes = Vec::new();
    source.take(MAX_BYTES + 1).read_to_end(&mut bytes)?;
    ensure!(
        bytes.len() as u64 <= MAX_BYTES,
        "it is larger than 1 GiB; replay a part of it"
    );
    Ok(bytes)
}

pub fn number(word: &str) -> Option<f64> {
    word.parse()
        .ok()
        .filter(|number: &f64| number.abs() < LARGEST_NUMBER)
}
