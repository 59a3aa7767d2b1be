//! What a kept shell's terminal shows, so that a client which attaches later sees the same.

use crate::model::Window;
use std::num::NonZeroU16;

const SCROLLBACK_LINES: usize = 1000;
/// A client names the size, and each cell takes memory outside the job's limit.
const MAX_ROWS: u16 = 300;
const MAX_COLUMNS: u16 = 600;
const ENTER_ALTERNATE_SCREEN: &str = "\x1b[?1049h";
const RESET_COLOURS: &str = "\x1b[m";

pub struct Screen(vt100::Parser);

fn size(Window { rows, columns }: Window) -> (NonZeroU16, NonZeroU16) {
    // A wide character needs two columns.
    let within = |count: u16, most| NonZeroU16::MIN.saturating_add(count.clamp(2, most) - 1);
    (within(rows, MAX_ROWS), within(columns, MAX_COLUMNS))
}

impl Screen {
    pub fn new(window: Window) -> Screen {
        let (rows, columns) = size(window);
        Screen(vt100::Parser::new(rows, columns, SCROLLBACK_LINES))
    }

    pub fn resize(&mut self, window: Window) {
        let (rows, columns) = size(window);
        self.0.set_size(rows, columns);
    }

    pub fn print(&mut self, bytes: &[u8]) {
        self.0.process(bytes);
    }

    /// The output that gives a terminal of the same size this scrollback, these contents and these modes.
    pub fn repaint(&mut self) -> String {
        let screen = self.0.screen_mut();
        let (rows, columns) = screen.size();
        let mut output = String::new();
        if screen.alternate_screen() {
            output += ENTER_ALTERNATE_SCREEN;
        }
        for lines_back in (1..=screen.scrollback_len()).rev() {
            screen.set_scrollback(lines_back);
            output.extend(screen.rows_formatted(0, columns.get()).next());
            output += RESET_COLOURS;
            output += "\r\n";
        }
        screen.set_scrollback(0);
        // This moves what the terminal shows into its scrollback, where clearing the screen spares it.
        output += &"\n".repeat(usize::from(rows.get() - 1));
        output + &screen.state_formatted()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::{collection::vec, prelude::*, sample::select, test_runner::RngSeed};

    const PIECES: [&str; 24] = [
        "text ",
        "漢",
        "e\u{301}",
        "\r\n",
        "\t",
        "\x08",
        "\x1b[31m",
        "\x1b[2J",
        "\x1b[K",
        "\x1b[9;9H",
        "\x1b[999C",
        "\x1b[2;3r",
        "\x1b[3L",
        "\x1b[3M",
        "\x1b[4@",
        "\x1b[4P",
        "\x1b[4X",
        "\x1b[?6h",
        "\x1b[?1049h",
        "\x1b[?1049l",
        "\x1b7",
        "\x1b8",
        "\x1bM",
        "\x1b[3S",
    ];

    fn window() -> impl Strategy<Value = Window> {
        (0..8_u16, 0..12_u16).prop_map(|(rows, columns)| Window { rows, columns })
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 2000,
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn a_repaint_shows_the_same_text_after_any_output_and_any_sizes(
            rounds in vec((window(), vec(select(&PIECES[..]), 0..30)), 1..4),
        ) {
            let mut kept = Screen::new(rounds[0].0);
            for (window, pieces) in &rounds {
                kept.resize(*window);
                kept.print(pieces.concat().as_bytes());
            }
            let mut attached = Screen::new(rounds[rounds.len() - 1].0);
            attached.print(kept.repaint().as_bytes());
            let text = |screen: &Screen| screen.0.screen().contents().split_whitespace().collect::<String>();
            prop_assert_eq!(text(&attached), text(&kept));
        }
    }
}
