// Turns what a program wrote for a terminal into what a terminal would show:
// it applies moves of the cursor and colours, and drops other escape sequences.

/** @import { Children } from "../../types.js" */
import { Anser } from "../../vendor/anser.js";
import { h } from "../../vendor/preact.js";

const ESCAPE = "\x1b";
const BELL = "\x07";
/** Operating system commands, which set window titles and links. */
const OSC_SEQUENCE = new RegExp(
  `${ESCAPE}\\][^${BELL}${ESCAPE}\\n]*(${BELL}|${ESCAPE}\\\\)`,
  "g",
);
/** This changes nothing, but makes the parser apply the colours in force. */
const SELECT_DEFAULT_FONT = `${ESCAPE}[10m`;
/** Laying out a longer line would freeze the page. */
const MAX_LINE_LENGTH = 10_000;

const CURSOR_UP = `${ESCAPE}[A`;
const CURSOR_MOVES = new RegExp(`(\\r|\\n|${ESCAPE}\\[A)`);
/** Nested progress bars may go up so many lines to draw again. */
const OPEN_LINES = 8;

/**
 * Keeps of each line what was written last, as progress bars draw over
 * themselves. `row` is the line that the cursor ends on.
 *
 * @type {(text: string) => {lines: string[], row: number, startsOver: boolean}}
 */
export function draw(text) {
  const lines = [""];
  let row = 0;
  let startsOver = false;
  for (const piece of text.split(CURSOR_MOVES)) {
    if (piece === CURSOR_UP) {
      row = Math.max(0, row - 1);
    } else if (piece === "\r" || piece === "\n") {
      if (piece === "\n") lines[++row] ??= "";
      startsOver = true;
    } else if (piece) {
      const line = startsOver ? piece : lines[row] + piece;
      lines[row] = line.slice(0, MAX_LINE_LENGTH);
      startsOver = false;
    }
  }
  return { lines, row, startsOver };
}

/**
 * Splits text into whole lines that will not change, and a rest that the text
 * which follows can be appended to.
 *
 * @type {(text: string) => {settled: string, rest: string}}
 */
export function settleLines(text) {
  const { lines, row, startsOver } = draw(text);
  const first = text.includes(CURSOR_UP) ? Math.max(0, row - OPEN_LINES) : row;
  const settled = lines.slice(0, first).map((line) => `${line}\n`);
  const cursor =
    CURSOR_UP.repeat(lines.length - 1 - row) + (startsOver ? "\r" : "");
  return {
    settled: settled.join(""),
    rest: lines.slice(first).join("\n") + cursor,
  };
}

/**
 * @param {string} text
 * @param {Anser} [parser] Remembers the colours from the text before.
 * @returns {Children[]}
 */
export function renderAnsi(text, parser = new Anser()) {
  const pieces = parser.ansiToJson(
    SELECT_DEFAULT_FONT + text.replace(OSC_SEQUENCE, ""),
    { json: true, remove_empty: true },
  );
  return pieces.map(({ content, fg, bg, decorations }) => {
    if (!fg && !bg && decorations.length === 0) return content;
    // The classic red and blue are too dark to read on black.
    const color =
      fg && (bg ? `rgb(${fg})` : `color-mix(in srgb, rgb(${fg}) 55%, white)`);
    const style = { color, backgroundColor: bg && `rgb(${bg})` };
    return h("span", { class: decorations.join(" "), style }, content);
  });
}
