//! Raw mode and the window's size, for handing the keyboard and the screen to a terminal on another box. The terminal's
//! settings are restored when raw mode ends.

use crate::model::Window;
use nix::{
    pty::Winsize,
    sys::termios::{SetArg, Termios, cfmakeraw, tcgetattr, tcsetattr},
};
use std::io::{self, IsTerminal, Write};

/// While it lives, every key is passed on as it is typed, and nothing is echoed.
pub struct RawMode(Termios);

impl RawMode {
    /// `None` if standard input is no terminal.
    pub fn enter() -> Option<RawMode> {
        let before = tcgetattr(io::stdin()).ok()?;
        let mut raw = before.clone();
        cfmakeraw(&mut raw);
        tcsetattr(io::stdin(), SetArg::TCSADRAIN, &raw).ok()?;
        Some(RawMode(before))
    }
}

impl Drop for RawMode {
    fn drop(&mut self) {
        _ = tcsetattr(io::stdin(), SetArg::TCSADRAIN, &self.0);
    }
}

/// The terminal's size, or 24 by 80 without a terminal.
pub fn window() -> Window {
    let size_of = |fd| {
        let mut size = Winsize {
            ws_row: 0,
            ws_col: 0,
            ws_xpixel: 0,
            ws_ypixel: 0,
        };
        // SAFETY: the request writes one `winsize`, which outlives the call.
        unsafe { libc::ioctl(fd, libc::TIOCGWINSZ, &mut size) };
        (size.ws_row > 0).then_some(Window {
            rows: size.ws_row,
            columns: size.ws_col,
        })
    };
    (0..3).find_map(size_of).unwrap_or(Window {
        rows: 24,
        columns: 80,
    })
}

/// Undoes what a full-screen program has switched on, for when the terminal is taken from that program.
pub fn leave_full_screen() {
    const COLOURS_AND_SCREEN: &str = "\x1b[m\x1b[r\x1b[?1047l\x1b[?25h";
    const KEYS_AND_MOUSE: &str =
        "\x1b[?1l\x1b>\x1b[?2004l\x1b[?1000l\x1b[?1002l\x1b[?1003l\x1b[?1006l";
    const TO_A_NEW_LAST_LINE: &str = "\x1b[999H\r\n";
    let mut screen = io::stdout();
    if screen.is_terminal() {
        _ = write!(
            screen,
            "{COLOURS_AND_SCREEN}{KEYS_AND_MOUSE}{TO_A_NEW_LAST_LINE}"
        );
    }
}
