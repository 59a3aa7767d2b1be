// Formats numbers, sizes, times and states as text, in the same way as labq's
// commands do.

/**
 * In its two largest units: `45s`, `3m20s`, `1d6h`.
 *
 * @param {number} seconds
 * @returns {string}
 */
export function formatDuration(seconds) {
  const counts = [
    seconds / 86_400,
    (seconds / 3600) % 24,
    (seconds / 60) % 60,
    seconds % 60,
  ].map(Math.floor);
  const first = counts.findIndex((count) => count > 0);
  if (first < 0) return "0s";
  const parts = counts.map((count, unit) =>
    count > 0 ? `${count}${"dhms"[unit]}` : "",
  );
  return parts.slice(first, first + 2).join("");
}

/**
 * `512M`, `8G`, `15.6G`.
 *
 * @param {number} mib
 * @returns {string}
 */
export function formatMib(mib) {
  if (mib < 1024) return `${mib}M`;
  if (mib < 1024 ** 2) return `${Number((mib / 1024).toFixed(1))}G`;
  return `${Number((mib / 1024 ** 2).toFixed(1))}T`;
}

/** @type {(count: number) => string} */
export function formatBytes(count) {
  if (count < 1024) return pluralize(count, "byte");
  if (count < 2 ** 20) return `${Math.round(count / 1024)}K`;
  return formatMib(Math.round(count / 2 ** 20));
}

/** @type {(count: number) => string} */
export const formatCount = (count) => count.toLocaleString("en");

/**
 * `1 job`, `2,000 jobs`.
 *
 * @type {(count: number, noun: string) => string}
 */
export const pluralize = (count, noun) =>
  `${formatCount(count)} ${noun}${count === 1 ? "" : "s"}`;

/** @type {(fraction: number) => string} */
export const formatPercent = (fraction) => `${Math.round(100 * fraction)}%`;

/**
 * Smaller amounts get more decimals: `0.25`, `12.5`, `125`.
 *
 * @type {(amount: number) => string}
 */
export function formatDecimal(amount) {
  let maximumFractionDigits = 0;
  if (amount < 1) maximumFractionDigits = 2;
  else if (amount < 100) maximumFractionDigits = 1;
  return amount.toLocaleString("en", { maximumFractionDigits });
}

/** @type {(state: string) => string} */
export const formatState = (state) => state.toLowerCase().replaceAll("_", " ");

/** @type {(seconds: number) => string} */
export function formatAgo(seconds) {
  if (seconds < 60) return "just now";
  return `${formatDuration(seconds - (seconds % 60))} ago`;
}

/**
 * In the browser's time zone, with the day unless that is today.
 *
 * @param {string} time
 * @param {boolean} [withSeconds]
 * @returns {string}
 */
export function formatTime(time, withSeconds = false) {
  const date = new Date(time);
  const today = new Date();
  const clock = date.toLocaleTimeString("en-GB", {
    timeStyle: withSeconds ? "medium" : "short",
  });
  const year =
    date.getFullYear() === today.getFullYear() ? undefined : "numeric";
  const day = date.toLocaleDateString("en-GB", {
    day: "numeric",
    month: "short",
    year,
  });
  return date.toDateString() === today.toDateString()
    ? clock
    : `${day}, ${clock}`;
}

/**
 * An expected start, which is rounded more the further off it is: `in about
 * 1h20m`, or `within 1h20m` if time limits prove it.
 *
 * @param {string} time
 * @param {number} now In milliseconds.
 * @param {boolean} isProven
 * @returns {string}
 */
export function formatFromNow(time, now, isProven) {
  const seconds = (Date.parse(time) - now) / 1000;
  if (seconds < 45) return "any moment";
  let step = 3600;
  if (seconds < 1800) step = 60;
  else if (seconds < 36_000) step = 300;
  return isProven
    ? `within ${formatDuration(Math.ceil(seconds / step) * step)}`
    : `in about ${formatDuration(Math.round(seconds / step) * step)}`;
}

/** @type {(remote: { cluster: string, id: string | null }) => string} */
export function describeRemote({ cluster, id }) {
  return id === null ? cluster : `${cluster} as job ${id}`;
}
