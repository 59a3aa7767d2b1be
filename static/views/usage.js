// The view at /usage: GPU-hours held and really used, by day and by user.

/** @import { Children, Report, ReportRow, VNode } from "../types.js" */
/** @import { Choice } from "../components/inputs.js" */
/** @import { Loaded } from "../use-api.js" */
import { withQuery } from "../api.js";
import {
  emptyState,
  errorAlert,
  muted,
  section,
} from "../components/elements.js";
import { selectFilter } from "../components/filters.js";
import { Plot } from "../components/plot.js";
import { formatCount, formatDecimal, formatPercent } from "../format.js";
import { getQuery, useTitle } from "../router.js";
import { useApi } from "../use-api.js";
import { Fragment, h } from "../vendor/preact.js";

/**
 * A row for each day, which is undefined on a day without usage.
 *
 * @typedef {(ReportRow | undefined)[]} Days
 */

/** @type {Choice[]} */
const PERIODS = [
  ["7", "Last 7 days"],
  ["", "Last 30 days"],
  ["90", "Last 90 days"],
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

/** @type {(days: Days, field: Exclude<keyof ReportRow, "key">) => number} */
const sum = (days, field) =>
  days.reduce((total, day) => total + (day?.[field] ?? 0), 0);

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
  const { days } = getQuery();
  /** @type {Loaded<Report[]>} */
  const { data: reports, error } = useApi(
    withQuery("report/days", { days }),
    30_000,
  );
  const isEmpty = reports?.every((report) => report.rows.length === 0);
  const filters = h(
    "div",
    { class: "filters" },
    selectFilter("days", "Period", PERIODS),
    reports && !isEmpty && csvLink(reports[0].since),
  );
  return h(
    Fragment,
    null,
    h("div", { class: "heading" }, h("h1", null, "Usage"), filters),
    errorAlert(error),
    isEmpty && emptyState(h("p", null, EMPTY_TEXT)),
    reports &&
      !isEmpty &&
      h(Fragment, null, labTotals(reports), usersSection(reports)),
  );
}

/** @type {(since: string) => VNode<any>} */
function csvLink(since) {
  const href = withQuery("/api/v1/report", { since, format: "csv" });
  return h("a", { class: "button", href, download: "usage.csv" }, "CSV");
}

/** @type {(days: Days) => Children} */
function usedHours(days) {
  const used = sum(days, "gpu_hours_used");
  const measured = sum(days, "gpu_hours_measured");
  if (measured === 0) {
    return muted(sum(days, "gpu_hours") > 0 ? "unknown" : "–");
  }
  return [formatDecimal(used), muted(` ${formatPercent(used / measured)}`)];
}

/** @type {(reports: Report[]) => VNode<any>} */
function labTotals(reports) {
  const days = reports.map((report) => report.total);
  const series = [
    { name: "Held", colour: "held", values: days.map((day) => day.gpu_hours) },
    {
      name: "Really used",
      colour: "active",
      values: days.map((day) => day.gpu_hours_used),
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
      total("GPU-hours held", formatDecimal(sum(days, "gpu_hours"))),
      total("Really used", usedHours(days)),
      total("Jobs started", formatCount(sum(days, "started"))),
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

/** @type {(reports: Report[]) => VNode<any>} */
function usersSection(reports) {
  const allRows = reports.flatMap((report) => report.rows);
  const maxHours =
    allRows.reduce((max, row) => Math.max(max, row.gpu_hours), 0) || 1;
  const names = new Set(allRows.map((row) => row.key));
  const users = [...names].map((name) => ({
    name,
    days: reports.map((report) => report.rows.find((row) => row.key === name)),
  }));
  users.sort(
    (a, b) =>
      sum(b.days, "gpu_hours") - sum(a.days, "gpu_hours") ||
      sum(b.days, "cpu_hours") - sum(a.days, "cpu_hours"),
  );

  const headings = HEADINGS.map((heading) =>
    h("th", { scope: "col" }, heading),
  );
  const rows = users.map(({ name, days }) => {
    const bars = days.map((day, index) =>
      dayBar(reports[index], day, maxHours),
    );
    return userRow(name, days, bars);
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

/** @type {(name: string, days: Days, bars: VNode<any>[]) => VNode<any>} */
function userRow(name, days, bars) {
  const outside = sum(days, "outside_gpu_hours");
  const figures = [
    formatDecimal(sum(days, "gpu_hours")),
    usedHours(days),
    outside > 0 ? formatDecimal(outside) : muted("–"),
    formatDecimal(sum(days, "cpu_hours")),
    formatCount(sum(days, "started")),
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
