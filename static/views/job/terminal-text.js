// Turns what a program wrote for a terminal into what a terminal would show:
// it applies carriage returns and colours, and drops other escape sequences.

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

/** @type {(line: string) => string} */
function visiblePart(line) {
  const writtenLast = line.split("\r").findLast((part) => part !== "") ?? "";
  return writtenLast.slice(0, MAX_LINE_LENGTH);
}

/**
 * Keeps of each line what was written last, as progress bars draw over
 * themselves. A carriage return at the very end stays, for the text that will
 * follow it.
 *
 * @type {(text: string) => string}
 */
export function applyCarriageReturns(text) {
  // Nested progress bars go up a line and down again.
  const lines = text.replaceAll(`${ESCAPE}[A\n`, "\r").split("\n");
  return lines.map(visiblePart).join("\n") + (text.endsWith("\r") ? "\r" : "");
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
