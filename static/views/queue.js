// The view at /: the nodes and their GPUs, and the jobs that run, wait or have
// just ended. If the queue is public, `caller` may be null.

/** @import { Actor, Children, Gpu, LabNode, Queue, QueuePart, VNode } from "../types.js" */
/** @import { Choice } from "../components/inputs.js" */
/** @import { Loaded } from "../use-api.js" */
import { withQuery } from "../api.js";
import { Copyable } from "../components/copyable.js";
import {
  emptyState,
  errorAlert,
  muted,
  notebookLink,
  section,
  sentence,
} from "../components/elements.js";
import { searchBox, selectFilter, userFilter } from "../components/filters.js";
import { JobTable } from "../components/job-table.js";
import { formatCount } from "../format.js";
import { getQuery, updateQuery, useTitle } from "../router.js";
import { useApi, useClock } from "../use-api.js";
import { Fragment, h } from "../vendor/preact.js";
import { useFitToScreen } from "./queue/fit-to-screen.js";
import { NodePanel } from "./queue/node.js";
import { Rules } from "./queue/rules.js";
import { describeFree, ownNextJob } from "./queue/summary.js";

const DEFAULT_ROWS = 50;
const WALL_ROWS = 8;
/** More would make the page sluggish, and a search finds any job. */
const MAX_ROWS = 500;

/** @type {Choice[]} */
const SORT_ORDERS = [
  ["", "Queue order"],
  ["-id", "Newest first"],
  ["id", "Oldest first"],
  ["name", "By name"],
  ["user", "By user"],
];

/** @param {{caller: Actor | null}} props */
export function QueueView({ caller }) {
  const { user, search, sort = "", rows } = getQuery();
  const isWall = !caller && !location.search;
  useFitToScreen(isWall);
  const wantedRows =
    parseInt(rows ?? "") || (isWall ? WALL_ROWS : DEFAULT_ROWS);
  const limit = Math.min(Math.max(wantedRows, 1), MAX_ROWS);
  const query = {
    user,
    search,
    sort: sort.replace("-", ""),
    reverse: sort.startsWith("-"),
    limit,
  };
  /** @type {Loaded<Queue>} */
  const loaded = useApi(withQuery("queue", query));
  /** @type {LabNode[] | undefined} */
  const nodes = useApi("nodes").data?.nodes;
  /** @type {Gpu[] | undefined} */
  const gpus = useApi("gpus").data?.gpus;
  const queue = loaded.data;
  const clock = useClock(loaded);
  const free = nodes && gpus && describeFree(nodes, gpus);
  useTitle(free?.headline ?? "Queue");
  if (!nodes || !gpus || !free) return null;

  /** @type {(kind: "running" | "waiting", title: string, part: QueuePart) => Children} */
  function tableSection(kind, title, { total, jobs }) {
    if (total === 0) return null;
    return section(
      kind,
      [title, " ", muted(formatCount(total))],
      h(JobTable, { kind, jobs, clock, caller }),
      total > jobs.length && showMore(total, limit),
    );
  }

  const summary = h(
    "div",
    { id: "summary" },
    h("div", null, h("h1", null, free.headline), muted(free.where)),
    queue?.own_next && ownNextJob(queue.own_next, clock),
    caller && nodes.length > 0 && notebookLink(),
  );
  const filters = h(
    "div",
    { class: "filters" },
    searchBox(),
    userFilter(caller?.user, queue?.users ?? []),
    selectFilter("sort", "Order", SORT_ORDERS),
  );
  const isFiltered = Boolean(user || search);
  const isEmpty = queue && queue.running.total + queue.waiting.total === 0;
  const unfinished = h(
    "div",
    { id: "queue" },
    (isFiltered || !isEmpty) && filters,
    errorAlert(loaded.error),
    isEmpty && (isFiltered ? noMatches() : noJobs(caller)),
    queue && tableSection("running", "Running", queue.running),
    queue && tableSection("waiting", "Waiting", queue.waiting),
  );
  const ended = queue?.ended ?? [];
  return h(
    Fragment,
    null,
    summary,
    nodesSection(nodes, gpus, caller),
    caller && h(Rules, {}),
    unfinished,
    ended.length > 0 &&
      section(
        "finished",
        "Recently finished",
        h(JobTable, { kind: "ended", jobs: ended, clock, caller }),
      ),
  );
}

/** @type {(nodes: LabNode[], gpus: Gpu[], caller: Actor | null) => VNode<any>} */
function nodesSection(nodes, gpus, caller) {
  const panels = nodes.map((node) => {
    const ownGpus = gpus.filter((gpu) => gpu.node === node.name);
    return h(NodePanel, { key: node.name, node, gpus: ownGpus, caller });
  });
  return h(
    "section",
    { id: "nodes", "aria-label": "Boxes" },
    nodes.length > 0 ? h("ul", { class: "panel" }, panels) : noNodes(),
  );
}

/** @type {(total: number, limit: number) => VNode<any>} */
function showMore(total, limit) {
  const onClick = () => updateQuery({ rows: Math.min(limit * 3, MAX_ROWS) });
  return h(
    "p",
    { class: "more muted" },
    `The first ${formatCount(limit)} of ${formatCount(total)}. `,
    limit < MAX_ROWS
      ? h("button", { onClick }, "Show more")
      : "Search to find the rest.",
  );
}

/** @returns {VNode<any>} */
function noNodes() {
  return emptyState(
    h("h2", null, "No node has joined"),
    sentence("On the head, this makes a token with which a box joins:"),
    h(Copyable, { text: "labq token create --worker" }),
  );
}

/** @returns {VNode<any>} */
function noMatches() {
  const showAll = h("a", { href: "/" }, "Show all");
  return emptyState(
    h("p", null, "No running or waiting job matches. ", showAll),
  );
}

/** @type {(caller: Actor | null) => VNode<any>} */
function noJobs(caller) {
  const title = h("h2", null, "No job is waiting or running");
  if (!caller) return emptyState(title);
  const link = h("a", { href: "/submit" }, "submit from here");
  return emptyState(
    title,
    h("p", null, "Run this on a lab box, or ", link, ". It shows up at once."),
    h(Copyable, { text: "labq submit -- echo hello" }),
    sentence(
      "Add `--gpus 1` for a card. Scripts with `#SBATCH` lines work as they are.",
      "muted",
    ),
  );
}
