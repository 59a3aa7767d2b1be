// A job's output, live.

/** @import { Job } from "../types.js" */
import { parameters } from "../address.js";
import { jobPath, pageKey, withQuery } from "../api.js";
import { bytes } from "../format.js";
import { useWork } from "../live.js";
import { h, useLayoutEffect, useMemo, useRef, useState } from "../vendor/preact.js";
import { useAttempt } from "./actions.js";
import { problem, quiet, sentence } from "./basics.js";
import { filter } from "./filters.js";
import { coloured } from "./log-text.js";
import { LogWindow } from "./log-window.js";

/** So near the end, in pixels, the reader counts as following. */
const SLACK = 8;

/** @param {{job: Job}} props */
export function Log({ job }) {
  const [path, stderr] = [`${jobPath(job.label)}/log`, parameters().stream === "stderr"];
  const [, setDrawn] = useState(0);
  const redraw = () => setDrawn((count) => count + 1);
  const log = useMemo(() => new LogWindow(path, stderr, redraw), [path, stderr, job.starts]);
  const isRunning = useRef(false);
  isRunning.current = job.ended_at === null && job.state !== "PENDING";
  useWork((signal) => log.keepUp(() => isRunning.current, signal), [log]);

  const screen = useRef(/** @type {HTMLElement | null} */ (null));
  const lastTop = useRef(0);
  useLayoutEffect(() => {
    if (log.isFollowed && screen.current) screen.current.scrollTop = screen.current.scrollHeight;
  });
  /** @param {boolean} isFollowed */
  function follow(isFollowed) {
    if (log.isFollowed !== isFollowed) redraw();
    log.isFollowed = isFollowed;
  }
  function onScroll() {
    const { scrollTop, scrollHeight, clientHeight } = /** @type {HTMLElement} */ (screen.current);
    const isAtEnd = scrollHeight - scrollTop - clientHeight < SLACK;
    if (isAtEnd || scrollTop < lastTop.current) follow(isAtEnd);
    lastTop.current = scrollTop;
  }

  const { attempt, refusal } = useAttempt();
  async function showEarlier() {
    const element = /** @type {HTMLElement} */ (screen.current);
    const first = element.querySelector(".lines")?.firstElementChild;
    follow(false);
    await log.readEarlier();
    requestAnimationFrame(
      () => first instanceof HTMLElement && element.scrollTo(0, first.offsetTop - element.clientHeight / 3),
    );
  }

  // Not a link on the page, which people would copy and share with the key in it.
  function download() {
    const link = document.createElement("a");
    link.href = withQuery(`/api/v1/${path}`, { stderr, page_key: pageKey.get() });
    link.download = `${job.label}.${stderr ? "err" : "out"}`;
    link.click();
  }

  const before = log.isFull
    ? "Download it to read the rest."
    : h("button", { class: "small", onClick: () => attempt(showEarlier) }, "Show earlier");
  const toggle = h("input", { type: "checkbox", checked: log.isFollowed, onChange: () => follow(!log.isFollowed) });
  return h(
    "section",
    { id: "log" },
    h(
      "div",
      { class: "heading" },
      h("h2", null, "Output ", log.end ? quiet(bytes(log.end)) : null),
      h(
        "div",
        { class: "buttons" },
        isRunning.current && h("label", { class: "toggle" }, toggle, "Follow"),
        job.stderr !== job.stdout &&
          filter("stream", "Stream", [
            ["", "stdout"],
            ["stderr", "stderr"],
          ]),
        log.end !== null && h("button", { class: "small", id: "download", onClick: download }, "Download"),
      ),
    ),
    h(
      "div",
      {
        class: isRunning.current ? "terminal growing" : "terminal",
        ref: screen,
        onScroll,
        tabindex: 0,
        role: "region",
        "aria-label": "Output",
      },
      log.start > 0 && h("p", { class: "earlier" }, `${bytes(log.start)} before this. `, before),
      h(
        "div",
        { class: "lines" },
        log.blocks.map((block) => block.node),
        h("div", null, coloured(log.tail)),
      ),
      log.end === 0 && h("p", { class: "earlier" }, isRunning.current ? "Nothing yet." : "It printed nothing."),
      log.refusal && sentence(log.refusal, "earlier"),
    ),
    problem(refusal),
  );
}
