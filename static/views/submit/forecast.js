// Says when the job in the submit form would start, or why it would be refused.
// It asks the head with `test_only`, which submits nothing.

/** @import { Children, DryRun } from "../../types.js" */
import { callApi, errorMessage, serverTime } from "../../api.js";
import { sleep, useAsyncEffect } from "../../async.js";
import { errorAlert, sentence } from "../../components/elements.js";
import { describeStart, whyUnknown } from "../../components/job-summary.js";
import { formatMib, pluralize } from "../../format.js";
import { h, useState } from "../../vendor/preact.js";

/**
 * @typedef {object} Forecast
 * @property {string} request The JSON that it is for. The form may have changed since.
 * @property {DryRun} [dryRun]
 * @property {number} [now] The head's time, in milliseconds.
 * @property {string} [error]
 */

const DEBOUNCE_MS = 300;
const REFRESH_MS = 10_000;

/** @type {(job: object, signal: AbortSignal) => Promise<Omit<Forecast, "request">>} */
async function fetchForecast(job, signal) {
  try {
    const json = { ...job, test_only: true };
    const response = await callApi("jobs", { method: "POST", json, signal });
    return { dryRun: await response.json(), now: serverTime(response) };
  } catch (error) {
    return { error: errorMessage(error) };
  }
}

/**
 * @param {object | null} job Null while there is nothing to submit.
 * @returns {Forecast | null}
 */
export function useForecast(job) {
  const [forecast, setForecast] = useState(
    /** @type {Forecast | null} */ (null),
  );
  const request = JSON.stringify(job);

  /** @param {AbortSignal} signal */
  async function keepFresh(signal) {
    await sleep(DEBOUNCE_MS);
    while (job && !signal.aborted) {
      const result = await fetchForecast(job, signal);
      if (!signal.aborted) setForecast({ request, ...result });
      await sleep(REFRESH_MS);
    }
  }

  useAsyncEffect(keepFresh, [request]);
  return forecast;
}

/** @type {(dryRun: DryRun, now: number) => string} */
function startSentence(dryRun, now) {
  const nodes = dryRun.allocation.map(({ node }) => node).join(", ");
  if (!nodes) return "It would wait for a node to join.";
  if (dryRun.at_once) return `It would start now, on ${nodes}.`;
  const start = describeStart(dryRun, now);
  return start
    ? `It would start ${start.wait}, ${start.time}.`
    : `It would wait. Its start is ${whyUnknown(dryRun)}.`;
}

/** @type {(dryRun: DryRun) => Children} */
function understood({ allocation }) {
  /** @type {(amount: (share: DryRun["allocation"][0]) => number) => number} */
  const total = (amount) =>
    allocation.reduce((sum, share) => sum + amount(share), 0);
  const memory = total((share) => share.memory_mib);
  if (memory === 0) return null;
  const slice = allocation[0].gpu_memory_mib;
  const gpus = total((share) => share.gpus?.length ?? 0);
  const whole = gpus ? pluralize(gpus, "GPU") : "no GPU";
  const cards = slice ? `${formatMib(slice)} of a GPU` : whole;
  const cpus = pluralize(
    total((share) => share.cpus),
    "CPU",
  );
  return h(
    "p",
    null,
    `It gets ${cards}, ${cpus} and ${formatMib(memory)} of memory.`,
  );
}

/** @type {(forecast: Forecast | null) => Children[]} */
export function forecastLines(forecast) {
  if (!forecast) {
    return [
      h("p", { class: "muted" }, "The expected start shows here as you type."),
    ];
  }
  const { dryRun, now = 0, error } = forecast;
  if (!dryRun) return [errorAlert(error)];
  return [
    h("p", null, h("b", null, startSentence(dryRun, now))),
    understood(dryRun),
    ...dryRun.notices.map((notice) => sentence(notice, "note")),
  ];
}
