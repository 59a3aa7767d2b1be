// Fetches and holds the end of a job's log, as `tail -f` does. Its memory is
// bounded whatever the log's size, and it resumes after a restart of the head.

/** @import { VNode } from "../../types.js" */
import { ApiError, callApi, withQuery } from "../../api.js";
import { sleep, whileVisible } from "../../async.js";
import { Anser } from "../../vendor/anser.js";
import { h } from "../../vendor/preact.js";
import { draw, renderAnsi, settleLines } from "./terminal-text.js";

const INITIAL_BYTES = 64 << 10;
const EARLIER_BYTES = 256 << 10;
const MAX_CHARACTERS = 1_000_000;
const MAX_BLOCKS = 3000;
/** When a log grows faster than this, the buffer skips to its end. */
const MAX_BYTES_PER_SECOND = 512 << 10;
const RETRY_MS = 1000;
const NEWLINE = 10;

/**
 * Whole lines, which are rendered once, so that a selection in them lasts.
 *
 * @typedef {object} Block
 * @property {number} start Its offset in the file.
 * @property {number} characters
 * @property {VNode<any>} node
 */

/** @type {(start: number, text: string, parser: Anser) => Block} */
function makeBlock(start, text, parser) {
  const node = h("div", { key: start }, renderAnsi(text, parser));
  return { start, characters: text.length, node };
}

export class LogBuffer {
  /** @type {Block[]} */
  blocks = [];
  /** The lines that are still being written. */
  tail = "";
  /** The offset of `tail` in the file. */
  tailStart = 0;
  /**
   * How far the file has been read. Null until the first response.
   *
   * @type {number | null}
   */
  end = null;
  error = "";
  /** The user is at the end, so old lines can go without moving what they read. */
  isFollowed = true;
  #parser = new Anser();
  #decoder = new TextDecoder();
  #isMidLine = false;
  #isBehind = false;

  /**
   * @param {string} path
   * @param {boolean} stderr
   * @param {() => void} onChange
   */
  constructor(path, stderr, onChange) {
    this.path = path;
    this.stderr = stderr;
    this.onChange = onChange;
  }

  /** The offset in the file at which the buffer begins. */
  get start() {
    return this.blocks[0]?.start ?? this.tailStart;
  }

  get isFull() {
    if (this.blocks.length >= MAX_BLOCKS) return true;
    const characters = this.blocks.reduce(
      (sum, block) => sum + block.characters,
      0,
    );
    return characters >= MAX_CHARACTERS;
  }

  /** Reading on would drop lines that the user has scrolled up to. */
  get #isPaused() {
    return !this.isFollowed && (this.isFull || this.#isBehind);
  }

  /**
   * Reads, and retries, until the job has ended and its log is read to the end.
   *
   * @param {() => boolean} isRunning
   * @param {AbortSignal} signal
   */
  async readToEnd(isRunning, signal) {
    while (!signal.aborted) {
      const follow = isRunning();
      let shouldRetry = false;
      try {
        await whileVisible(signal, (readSignal) =>
          this.#read(follow, readSignal),
        );
      } catch (error) {
        if (error instanceof ApiError) this.error = error.message;
        shouldRetry = !(error instanceof ApiError && error.status < 500);
      }
      this.onChange();
      if (!follow && !shouldRetry) return;
      await sleep(RETRY_MS);
    }
  }

  /**
   * Makes one request, and appends its body as it arrives.
   *
   * @param {boolean} follow
   * @param {AbortSignal} signal
   */
  async #read(follow, signal) {
    if (this.#isPaused && follow) return;
    // A negative offset counts from the end of the file.
    const wanted =
      this.end === null || this.#isBehind ? -INITIAL_BYTES : this.end;
    const query = { offset: `${wanted}`, stderr: this.stderr, follow };
    const response = await callApi(withQuery(this.path, query), { signal });
    const offset = Number(response.headers.get("labq-log-offset"));
    const size = Number(response.headers.get("labq-log-size"));
    if (size - offset > MAX_BYTES_PER_SECOND) {
      this.#isBehind = true;
      throw new Error("too far behind");
    }
    if (offset !== this.end) this.#restartAt(offset);
    this.error = "";
    this.#isBehind = false;
    this.onChange();

    const reader = response.body?.getReader();
    let secondBegan = performance.now();
    let bytesThisSecond = 0;
    while (reader) {
      const { value: chunk } = await reader.read();
      if (!chunk) return;
      this.#append(chunk);
      this.onChange();
      if (performance.now() - secondBegan > 1000) {
        secondBegan = performance.now();
        bytesThisSecond = 0;
      }
      bytesThisSecond += chunk.length;
      if (
        follow &&
        (bytesThisSecond > MAX_BYTES_PER_SECOND || this.#isPaused)
      ) {
        return;
      }
    }
  }

  /** @param {number} offset */
  #restartAt(offset) {
    this.blocks = [];
    this.tail = "";
    this.tailStart = offset;
    this.end = offset;
    this.#parser = new Anser();
    this.#decoder = new TextDecoder();
    this.#isMidLine = offset > 0;
  }

  /** @param {Uint8Array} bytes */
  #append(bytes) {
    const offset = this.end ?? 0;
    const firstLineEnd = bytes.indexOf(NEWLINE) + 1;
    const lastLineEnd = bytes.lastIndexOf(NEWLINE) + 1;
    // A line whose beginning is missing is dropped, if a whole line follows it.
    let skipped = 0;
    if (this.#isMidLine && firstLineEnd < lastLineEnd) {
      skipped = firstLineEnd;
      this.tail = "";
      this.tailStart = offset + skipped;
    }
    this.end = offset + bytes.length;
    this.#isMidLine = false;

    const decoded = this.#decoder.decode(bytes.subarray(skipped), {
      stream: true,
    });
    const { settled, rest } = settleLines(this.tail + decoded);
    if (settled) {
      this.blocks.push(makeBlock(this.tailStart, settled, this.#parser));
      // Each block needs a start of its own, which is its key.
      this.tailStart = Math.max(this.tailStart + 1, offset + lastLineEnd);
    }
    this.tail = rest;
    while (this.isFollowed && this.blocks.length > 1 && this.isFull) {
      this.blocks.shift();
    }
  }

  /** Adds the part of the file that comes just before the buffer. */
  async readEarlier() {
    const until = this.start;
    const offset = Math.max(0, until - EARLIER_BYTES);
    const query = { offset, limit: until - offset, stderr: this.stderr };
    const response = await callApi(withQuery(this.path, query));
    const bytes = new Uint8Array(await response.arrayBuffer());
    // If the buffer has moved on meanwhile, these bytes would leave a gap.
    if (until !== this.start) return;
    // A line whose beginning is missing is dropped, unless it is all there is.
    const firstLineEnd = bytes.indexOf(NEWLINE) + 1;
    const skipped =
      offset > 0 && firstLineEnd < bytes.length ? firstLineEnd : 0;
    const text = draw(
      new TextDecoder().decode(bytes.subarray(skipped)),
    ).lines.join("\n");
    this.blocks.unshift(makeBlock(offset + skipped, text, new Anser()));
    this.onChange();
  }
}
