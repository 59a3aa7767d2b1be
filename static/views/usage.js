// The view at /usage: GPU-hours held and really used, by day and by user.

/** @import { Children, Report, ReportRow, VNode } from "../types.js" */
/** @import { Choice } from "../components/inputs.js" */
/** @import { Loaded } from "../use-api.js" */
import { callApi, withQuery } from "../api.js";
import {
  emptyState,
  errorAlert,
  muted,
  section,
} from "../components/elements.js";
import { selectFilter } from "../components/filters.js";
import { Plot } from "../components/plot.js";
import { download } from "../download.js";
import {
  formatCount,
  formatDecimal,
  formatDuration,
  formatPercent,
  formatTime,
} from "../format.js";
import { getQuery, useTitle } from "../router.js";
import { useAction } from "../use-action.js";
import { useApi } from "../use-api.js";
import { Fragment, h } from "../vendor/preact.js";

/** @type {Choice[]} */
const PERIODS = [
  ["7", "Last 7 days"],
  ["", "Last 30 days"],
  ["90", "Last 90 days"],
  ["365", "Last year"],
];
/** @type {Choice[]} */
const CSV_ROWS = [
  ["", "CSV by person"],
  ["group", "CSV by group"],
  ["month", "CSV by month"],
];
const HEADINGS = [
  "Person",
  "GPU-hours held",
  "Really used",
  "Outside labq",
  "CPU-hours",
  "Jobs",
  "Day by day",
];
const EMPTY_TEXT =
  "No job has run in this period. Once one has, this shows the GPU-hours that each person held, and how many were really used.";

/** @type {(report: Report) => number} */
const startSeconds = (report) => Date.parse(report.since) / 1000;

/** @type {(seconds: number) => string} */
const formatDay = (seconds) =>
  new Date(seconds * 1000).toLocaleDateString("en-GB", {
    day: "numeric",
    month: "short",
    timeZone: "UTC",
  });

export function UsageView() {
  useTitle("Usage");
  const { days, by } = getQuery();
  // The figures are those of `labq report`. Only the bars go by whole days.
  /** @type {Loaded<Report>} */
  const { data: whole, error } = useApi(withQuery("report", { days }), 30_000);
  /** @type {Loaded<Report[]>} */
  const { data: reports } = useApi(withQuery("report/days", { days }), 30_000);
  const action = useAction();
  async function downloadCsv() {
    const query = { days, by, format: "csv" };
    const response = await callApi(withQuery("report", query));
    download(URL.createObjectURL(await response.blob()), "usage.csv");
  }
  const isEmpty = whole?.rows.length === 0 && whole.other_clusters.length === 0;
  const filters = h(
    "div",
    { class: "filters" },
    selectFilter("days", "Period", PERIODS),
    whole && !isEmpty && selectFilter("by", "Rows of the CSV", CSV_ROWS),
    whole &&
      !isEmpty &&
      h(
        "button",
        { id: "csv", onClick: () => action.run(downloadCsv) },
        "Download",
      ),
  );
  return h(
    Fragment,
    null,
    h("div", { class: "heading" }, h("h1", null, "Usage"), filters),
    errorAlert(error || action.error),
    isEmpty && emptyState(h("p", null, EMPTY_TEXT)),
    whole &&
      reports &&
      !isEmpty &&
      h(
        Fragment,
        null,
        labTotals(whole, reports),
        usersSection(whole, reports),
      ),
  );
}

/** @type {(row: ReportRow) => Children} */
function usedHours({ gpu_hours, gpu_hours_used, gpu_hours_measured }) {
  if (gpu_hours_measured === 0) return muted(gpu_hours > 0 ? "unknown" : "–");
  const used = gpu_hours_used ?? 0;
  const part = formatPercent(used / gpu_hours_measured);
  return [formatDecimal(used), muted(` ${part}`)];
}

/** @type {(minutes: number | null) => string} */
const formatWait = (minutes) =>
  minutes === null ? "–" : formatDuration(Math.round(minutes * 60));

/** @type {(report: Report) => string} */
function describeCapacity({ since, capacity }) {
  if (!capacity) {
    return "Capacity is unknown: there is no record of cards in service in this period.";
  }
  const used =
    capacity.used === null ? "unknown" : formatPercent(capacity.used);
  const limit =
    capacity.since === since
      ? ""
      : `Capacity is unknown before ${formatTime(capacity.since)}, so this is from then on. `;
  return (
    `${limit}Of ${formatDecimal(capacity.gpu_hours)} GPU-hours in service: held ${formatPercent(capacity.held)}, used ${used}, outside labq ${formatPercent(capacity.outside)}. ` +
    `For ${formatDecimal(capacity.hours_all_taken)} hours, jobs waited with every fitting card taken.`
  );
}

/** @type {(whole: Report, reports: Report[]) => VNode<any>} */
function labTotals(whole, reports) {
  const days = reports.map((report) => report.total);
  const series = [
    {
      name: "Held and waited for",
      colour: "wanted",
      values: reports.map(
        ({ total, capacity }) =>
          capacity && total.gpu_hours + capacity.waited_for_gpu_hours,
      ),
    },
    { name: "Held", colour: "held", values: days.map((day) => day.gpu_hours) },
    {
      name: "Really used",
      colour: "active",
      values: days.map((day) => day.gpu_hours_used),
    },
    {
      name: "In service",
      colour: "text",
      isLine: true,
      values: reports.map(({ capacity }) => capacity?.gpu_hours ?? null),
    },
  ];
  /** @type {(name: string, amount: Children) => VNode<any>} */
  const total = (name, amount) =>
    h("div", null, h("dt", null, name), h("dd", null, amount));
  return h(
    "div",
    { id: "lab-usage", class: "panel padded" },
    h(
      "dl",
      { class: "totals" },
      total("GPU-hours held", formatDecimal(whole.total.gpu_hours)),
      total("Really used", usedHours(whole.total)),
      total("Jobs started", formatCount(whole.total.started)),
      total("Median wait", formatWait(whole.total.median_wait_minutes)),
      total("95% waited at most", formatWait(whole.total.p95_wait_minutes)),
      ...whole.other_clusters.map(({ key, gpu_hours }) =>
        total(`GPU-hours on ${key}`, formatDecimal(gpu_hours)),
      ),
    ),
    h("p", { id: "capacity" }, describeCapacity(whole)),
    h(
      "p",
      { id: "period", class: "muted" },
      "From ",
      h("time", { datetime: whole.since }, formatTime(whole.since)),
      " until now.",
    ),
    h(Plot, {
      title: "GPU-hours each day (UTC)",
      xs: reports.map(startSeconds),
      series,
      formatX: formatDay,
      formatY: formatDecimal,
      asBars: true,
    }),
  );
}

/** @type {(whole: Report, reports: Report[]) => VNode<any>} */
function usersSection(whole, reports) {
  const allRows = reports.flatMap((report) => report.rows);
  const maxHours =
    allRows.reduce((max, row) => Math.max(max, row.gpu_hours), 0) || 1;
  const headings = HEADINGS.map((heading) =>
    h("th", { scope: "col" }, heading),
  );
  const rows = whole.rows.map((user) => {
    const bars = reports.map((report) => {
      const day = report.rows.find((row) => row.key === user.key);
      return dayBar(report, day, maxHours);
    });
    return userRow(user, bars);
  });
  return section(
    "people",
    "By person",
    h(
      "table",
      { class: "panel" },
      h("thead", null, h("tr", null, ...headings)),
      h("tbody", null, rows),
    ),
  );
}

/** @type {(user: ReportRow, bars: VNode<any>[]) => VNode<any>} */
function userRow(user, bars) {
  const { key: name, outside_gpu_hours: outside } = user;
  const figures = [
    formatDecimal(user.gpu_hours),
    usedHours(user),
    outside > 0 ? formatDecimal(outside) : muted("–"),
    formatDecimal(user.cpu_hours),
    formatCount(user.started),
  ];
  const href = withQuery("/history", { user: name });
  return h(
    "tr",
    { key: name },
    h("td", { class: "name" }, name ? h("a", { href }, name) : "Unknown"),
    ...figures.map((figure) => h("td", null, figure)),
    h("td", null, h("div", { class: "days" }, ...bars)),
  );
}

/**
 * A bar for the hours that a user held on one day, with those used inside it.
 *
 * @type {(report: Report, day: ReportRow | undefined, maxHours: number) => VNode<any>}
 */
function dayBar(report, day, maxHours) {
  const held = day?.gpu_hours ?? 0;
  const used = day?.gpu_hours_used ?? null;
  let title = `${formatDay(startSeconds(report))}: ${formatDecimal(held)} held`;
  if (used !== null) title += `, ${formatDecimal(used)} used`;
  const usedHeight = formatPercent(Math.min(1, (used ?? 0) / held));
  return h(
    "span",
    { title, style: { height: formatPercent(held / maxHours) } },
    held > 0 && h("span", { style: { height: usedHeight } }),
  );
}
