//! A researcher's loop: sweep, read the logs, change one thing, and run it again.

mod again;
mod curl;
mod logs;
mod sweeps;
