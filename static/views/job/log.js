// The panel with a job's live output. It scrolls with new lines, unless the
// user has scrolled up. log-buffer.js fetches the text.

/** @import { Job } from "../../types.js" */
/** @import { Choice } from "../../components/inputs.js" */
import { jobPath, pageKey, withQuery } from "../../api.js";
import { useAsyncEffect } from "../../async.js";
import { errorAlert, muted, sentence } from "../../components/elements.js";
import { selectFilter } from "../../components/filters.js";
import { formatBytes } from "../../format.js";
import { getQuery } from "../../router.js";
import { useAction } from "../../use-action.js";
import {
  h,
  useLayoutEffect,
  useMemo,
  useRef,
  useState,
} from "../../vendor/preact.js";
import { LogBuffer } from "./log-buffer.js";
import { renderAnsi } from "./terminal-text.js";

/** This near to the end, the user counts as following the log. */
const FOLLOW_MARGIN_PX = 8;

/** @type {Choice[]} */
const STREAMS = [
  ["", "stdout"],
  ["stderr", "stderr"],
];

/** @param {{job: Job}} props */
export function Log({ job }) {
  const path = `${jobPath(job.label)}/log`;
  const stderr = getQuery().stream === "stderr";
  const [, setRenderCount] = useState(0);
  const rerender = () => setRenderCount((count) => count + 1);
  const log = useMemo(
    () => new LogBuffer(path, stderr, rerender),
    [path, stderr, job.starts],
  );
  const isRunning = useRef(false);
  isRunning.current = job.ended_at === null && job.state !== "PENDING";
  useAsyncEffect(
    (signal) => log.readToEnd(() => isRunning.current, signal),
    [log],
  );

  const terminal = useRef(/** @type {HTMLElement | null} */ (null));
  const lastScrollTop = useRef(0);
  useLayoutEffect(() => {
    if (log.isFollowed && terminal.current) {
      terminal.current.scrollTop = terminal.current.scrollHeight;
    }
  });

  /** @param {boolean} isFollowed */
  function setFollowed(isFollowed) {
    if (log.isFollowed !== isFollowed) rerender();
    log.isFollowed = isFollowed;
  }

  function onScroll() {
    const { scrollTop, scrollHeight, clientHeight } =
      /** @type {HTMLElement} */ (terminal.current);
    const isAtEnd = scrollHeight - scrollTop - clientHeight < FOLLOW_MARGIN_PX;
    if (isAtEnd || scrollTop < lastScrollTop.current) setFollowed(isAtEnd);
    lastScrollTop.current = scrollTop;
  }

  const { run, error } = useAction();
  async function showEarlier() {
    const element = /** @type {HTMLElement} */ (terminal.current);
    const oldFirst = element.querySelector(".lines")?.firstElementChild;
    setFollowed(false);
    await log.readEarlier();
    if (oldFirst instanceof HTMLElement) {
      requestAnimationFrame(() =>
        element.scrollTo(0, oldFirst.offsetTop - element.clientHeight / 3),
      );
    }
  }

  // This is not a link on the page, which people would share with the key in it.
  function download() {
    const link = document.createElement("a");
    link.href = withQuery(`/api/v1/${path}`, {
      stderr,
      page_key: pageKey.get(),
    });
    link.download = `${job.label}.${stderr ? "err" : "out"}`;
    link.click();
  }

  const followCheckbox = h("input", {
    type: "checkbox",
    checked: log.isFollowed,
    onChange: () => setFollowed(!log.isFollowed),
  });
  const buttons = h(
    "div",
    { class: "buttons" },
    isRunning.current &&
      h("label", { class: "toggle" }, followCheckbox, "Follow"),
    job.stderr !== job.stdout && selectFilter("stream", "Stream", STREAMS),
    log.end !== null &&
      h(
        "button",
        { class: "small", id: "download", onClick: download },
        "Download",
      ),
  );
  const earlierControl = log.isFull
    ? "Download it to read the rest."
    : h(
        "button",
        { class: "small", onClick: () => run(showEarlier) },
        "Show earlier",
      );
  const blocks = log.blocks.map((block) => block.node);
  const output = h(
    "div",
    {
      class: isRunning.current ? "terminal growing" : "terminal",
      ref: terminal,
      onScroll,
      tabindex: 0,
      role: "region",
      "aria-label": "Output",
    },
    log.start > 0 &&
      h(
        "p",
        { class: "earlier" },
        `${formatBytes(log.start)} before this. `,
        earlierControl,
      ),
    h("div", { class: "lines" }, blocks, h("div", null, renderAnsi(log.tail))),
    log.end === 0 &&
      h(
        "p",
        { class: "earlier" },
        isRunning.current ? "Nothing yet." : "It printed nothing.",
      ),
    log.error && sentence(log.error, "earlier"),
  );
  const size = log.end ? muted(formatBytes(log.end)) : null;
  return h(
    "section",
    { id: "log" },
    h("div", { class: "heading" }, h("h2", null, "Output ", size), buttons),
    output,
    errorAlert(error),
  );
}
