// A line or bar chart, drawn by uPlot. It follows its container's width and the
// colour scheme.

import { h, useEffect, useRef, useState } from "../vendor/preact.js";
import { uPlot } from "../vendor/uplot.js";

/**
 * @typedef {object} Series
 * @property {string} name
 * @property {(number | null)[]} values
 * @property {string} [colour] The name of a CSS variable, without its dashes.
 * @property {boolean} [isLine] Even among bars.
 */

/**
 * @typedef {object} PlotProps
 * @property {string} title
 * @property {number[]} xs In seconds.
 * @property {Series[]} series
 * @property {(x: number) => string} formatX
 * @property {(y: number) => string} formatY
 * @property {number} [softMax] The y axis reaches at least this far.
 * @property {number[]} [tickSteps] The allowed distances between y ticks.
 * @property {boolean} [asBars] One bar for each day.
 */

/** The style sheet defines --series-0 to --series-7. */
const SERIES_COLOURS = 8;
const DAY = 86_400;
const TIME_STEPS = [
  1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 14_400, 21_600,
  43_200,
];
const DAY_STEPS = [1, 2, 7, 14, 28, 56, 112].map((days) => days * DAY);

/**
 * Returns a function, so that each redraw reads the current scheme's colour.
 *
 * @type {(name: string) => () => string}
 */
const cssColour = (name) => () =>
  getComputedStyle(document.body).getPropertyValue(`--${name}`);

/** @type {(props: PlotProps, width: number) => import("../vendor/uplot.js").uPlot.Options} */
function plotOptions(
  { series, formatX, formatY, softMax = 0, tickSteps, asBars },
  width,
) {
  const axis = {
    stroke: cssColour("muted"),
    font: `11px ${getComputedStyle(document.body).fontFamily}`,
    ticks: { show: false },
  };
  const ySeries = series.map(({ name, colour, isLine }, index) => {
    const stroke = cssColour(colour ?? `series-${index % SERIES_COLOURS}`);
    const style =
      asBars && !isLine
        ? {
            fill: stroke,
            width: 0,
            paths: uPlot.paths.bars?.({ size: [0.75, 48] }),
          }
        : { stroke, width: 1.5 };
    /** @type {(plot: unknown, y: number | null) => string} */
    const value = (_, y) => (y === null ? "" : formatY(y));
    return {
      label: name,
      points: { show: Boolean(isLine), fill: stroke },
      value,
      ...style,
    };
  });
  return {
    width,
    height: asBars ? 220 : 140,
    padding: [10, 18, 0, 0],
    cursor: { y: false, drag: { x: false }, points: { show: !asBars } },
    scales: {
      x: {
        time: false,
        range: (_, min, max) =>
          asBars ? [min - DAY / 2, max + DAY / 2] : [0, max],
      },
      y: {
        range: (_, __, max) => [0, max > softMax ? max * 1.1 : softMax || 1],
      },
    },
    axes: [
      {
        ...axis,
        size: 24,
        space: 70,
        grid: { show: false },
        incrs: asBars ? DAY_STEPS : [...TIME_STEPS, ...DAY_STEPS],
        values: (_, xs) => xs.map(formatX),
      },
      {
        ...axis,
        size: 46,
        space: 26,
        grid: { stroke: cssColour("line"), width: 1 },
        ...(tickSteps && { incrs: tickSteps }),
        values: (_, ys) => ys.map(formatY),
      },
    ],
    series: [
      { label: " ", value: (_, x) => (x === null ? "" : formatX(x)) },
      ...ySeries,
    ],
  };
}

/** @param {PlotProps} props */
export function Plot(props) {
  const { title, xs, series, softMax } = props;
  const container = useRef(/** @type {HTMLDivElement | null} */ (null));
  const plotRef = useRef(/** @type {uPlot | null} */ (null));
  /** @type {import("../vendor/uplot.js").uPlot.AlignedData} */
  const data = [xs, ...series.map(({ values }) => values)];
  const [isDark, setIsDark] = useState(/** @type {boolean | null} */ (null));
  const names = series.map(({ name }) => name).join();

  useEffect(() => {
    const element = /** @type {HTMLDivElement} */ (container.current);
    const plot = new uPlot(
      plotOptions(props, element.clientWidth),
      data,
      element,
    );
    plotRef.current = plot;
    const resizes = new ResizeObserver(() =>
      plot.setSize({ width: element.clientWidth, height: plot.height }),
    );
    resizes.observe(element);
    const scheme = matchMedia("(prefers-color-scheme: dark)");
    // The legend takes its colours only when the plot is made.
    scheme.onchange = () => setIsDark(scheme.matches);
    return () => {
      resizes.disconnect();
      scheme.onchange = null;
      plot.destroy();
    };
  }, [names, softMax, isDark]);
  useEffect(() => plotRef.current?.setData(data), [JSON.stringify(data)]);

  return h(
    "figure",
    { class: series.length > 1 ? "plot" : "plot single" },
    h("figcaption", null, title),
    h("div", { ref: container }),
  );
}
