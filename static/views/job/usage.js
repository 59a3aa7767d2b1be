// The section that compares what a job requested with what it used, and plots
// its use over time.

/** @import { Children, Efficiency, Job, Point, Usage, VNode } from "../../types.js" */
/** @import { PlotProps, Series } from "../../components/plot.js" */
import { gauge, section, sentence } from "../../components/elements.js";
import { Plot } from "../../components/plot.js";
import {
  formatDecimal,
  formatDuration,
  formatMib,
  formatPercent,
  pluralize,
} from "../../format.js";
import { h } from "../../vendor/preact.js";

/** @type {Pick<PlotProps, "formatY" | "tickSteps">} */
const MEMORY_AXIS = {
  formatY: (mib) => (mib ? formatMib(mib) : "0"),
  tickSteps: Array.from({ length: 26 }, (_, power) => 2 ** power),
};

/** @type {(job: Job, usage: Usage) => Children} */
export function usageSection(job, { efficiency, advice, series, spread }) {
  if (!efficiency) return null;
  const nodes = Object.entries(series).filter(
    ([, { points }]) => points.length > 1,
  );
  const plots = nodes.flatMap(([node, { points }]) =>
    nodePlots(job, node, points, nodes.length > 1),
  );
  const awaitsPlots =
    nodes.length === 0 && !spread && !job.remote && job.state === "RUNNING";
  return section(
    "use",
    "Use against request",
    h(
      "div",
      { class: "panel padded" },
      arrayNote(spread),
      h("div", { class: "gauges" }, ...gauges(efficiency, spread)),
      ...advice.map((text) => sentence(text, "advice")),
      awaitsPlots && sentence("Plots appear within half a minute.", "muted"),
      nodes.length > 0 && h("div", { class: "plots" }, plots),
    ),
  );
}

/** @type {(spread: Usage["spread"]) => Children} */
function arrayNote(spread) {
  if (!spread?.seconds) return null;
  const tasks = pluralize(spread.tasks, "ended task");
  const least = formatDuration(spread.seconds.least);
  const most = formatDuration(spread.seconds.most);
  return sentence(
    `A typical task of ${tasks}, which took from ${least} to ${most}.`,
    "muted",
  );
}

/** @type {(name: string, fraction: number | null) => VNode<any>} */
function busyGauge(name, fraction) {
  if (fraction === null) return gauge(name, "unknown", 0);
  return gauge(name, `${formatPercent(fraction)} busy`, fraction);
}

/** @type {(efficiency: Efficiency, spread: Usage["spread"]) => Children[]} */
function gauges(efficiency, spread) {
  const { time_limit, cpus, gpus } = efficiency;
  const seconds = spread?.seconds?.median ?? efficiency.seconds;
  const cpu = spread?.cpu?.median ?? efficiency.cpu;
  const gpu = spread?.gpu?.median ?? efficiency.gpu;
  const { memory_mib, peak_memory_mib: peak } = efficiency;
  const memory =
    peak === null
      ? "unknown"
      : `${formatMib(peak)} of ${formatMib(memory_mib)}`;
  const limit = time_limit ? ` of ${formatDuration(time_limit)}` : ", no limit";
  return [
    gpus > 0 && busyGauge(pluralize(gpus, "GPU"), gpu),
    busyGauge(pluralize(cpus, "CPU"), cpu),
    gauge(
      spread ? "Peak memory of any" : "Peak memory",
      memory,
      (peak ?? 0) / memory_mib,
    ),
    gauge(
      "Time",
      formatDuration(seconds) + limit,
      time_limit ? seconds / time_limit : 0,
    ),
  ];
}

/** @type {(series: Series) => boolean} */
const hasValues = ({ values }) => values.some((value) => value !== null);

/** @type {(job: Job, node: string, points: Point[], showsNodeName: boolean) => VNode<any>[]} */
function nodePlots(job, node, points, showsNodeName) {
  const gpus =
    job.allocation.find((allocated) => allocated.node === node)?.gpus ?? [];
  /** @type {(field: "gpu_utilization" | "gpu_memory_mib") => Series[]} */
  const perGpu = (field) =>
    gpus.map((gpu, position) => ({
      name: `GPU ${gpu}`,
      values: points.map((point) => point[field]?.[position] ?? null),
    }));
  /** @type {Omit<PlotProps, "xs" | "formatX">[]} */
  const plots = [
    {
      title: "GPU busy",
      series: perGpu("gpu_utilization"),
      formatY: (percent) => formatPercent(percent / 100),
      softMax: 100,
      tickSteps: [25, 50],
    },
    { title: "GPU memory", series: perGpu("gpu_memory_mib"), ...MEMORY_AXIS },
    {
      title: "CPUs busy",
      series: [{ name: "CPUs", values: points.map((point) => point.cpus) }],
      formatY: formatDecimal,
      softMax: 1,
    },
    {
      title: "Memory",
      series: [
        { name: "Memory", values: points.map((point) => point.memory_mib) },
      ],
      ...MEMORY_AXIS,
    },
  ];
  const xs = points.map((point) => point.until_ms / 1000);
  return plots
    .filter((plot) => plot.series.some(hasValues))
    .map((plot) =>
      h(Plot, {
        ...plot,
        key: `${node} ${plot.title}`,
        title: showsNodeName ? `${plot.title} on ${node}` : plot.title,
        xs,
        formatX: formatDuration,
      }),
    );
}
