// The panel with a job's live output. It scrolls with new lines, unless the
// user has scrolled up. log-buffer.js fetches the text.

/** @import { Job } from "../../types.js" */
/** @import { Choice } from "../../components/inputs.js" */
import { ApiError, callApi, jobPath, pageKey, withQuery } from "../../api.js";
import { useAsyncEffect } from "../../async.js";
import { errorAlert, muted, sentence } from "../../components/elements.js";
import { selectFilter } from "../../components/filters.js";
import { download } from "../../download.js";
import { formatBytes } from "../../format.js";
import { getQuery, updateQuery } from "../../router.js";
import { useAction } from "../../use-action.js";
import {
  h,
  useEffect,
  useLayoutEffect,
  useMemo,
  useRef,
  useState,
} from "../../vendor/preact.js";
import { LogBuffer } from "./log-buffer.js";
import { draw, renderAnsi } from "./terminal-text.js";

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

  async function downloadWhole() {
    // While its box is away, the head has only the end of a log.
    const response = await callApi(withQuery(path, { stderr }));
    await response.body?.cancel();
    if (Number(response.headers.get("labq-log-offset")) > 0) {
      throw new ApiError(
        503,
        "Only the end of this log can be had while its box is unreachable; try again when that is back",
      );
    }
    // The browser streams it, and sends no header of ours.
    const query = { stderr, page_key: pageKey.get() };
    download(
      withQuery(`/api/v1/${path}`, query),
      `${job.label}.${stderr ? "err" : "out"}`,
    );
  }

  const hasTwoFiles = job.stderr !== job.stdout;
  const hasTriedErrors = useRef(stderr);
  const endedEmpty = log.end === 0 && job.ended_at !== null;
  useEffect(() => {
    if (endedEmpty && hasTwoFiles && !hasTriedErrors.current) {
      hasTriedErrors.current = true;
      updateQuery({ stream: "stderr" });
    }
  }, [endedEmpty]);
  const nothing = hasTwoFiles
    ? `Nothing was written to ${stderr ? "stderr" : "stdout"}`
    : "It printed nothing";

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
    hasTwoFiles && selectFilter("stream", "Stream", STREAMS),
    log.end !== null &&
      h(
        "button",
        { class: "small", id: "download", onClick: () => run(downloadWhole) },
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
    h(
      "div",
      { class: "lines" },
      blocks,
      h("div", null, renderAnsi(draw(log.tail).lines.join("\n"))),
    ),
    log.end === 0 &&
      h(
        "p",
        { class: "earlier" },
        job.ended_at === null ? `${nothing} so far.` : `${nothing}.`,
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
