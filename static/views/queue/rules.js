// The section with the boosts, limits and reservations that admins have set for
// a time.

/** @import { Reservation, Rule, Shares } from "../../types.js" */
/** @import { Loaded } from "../../use-api.js" */
import { section } from "../../components/elements.js";
import { formatTime, pluralize } from "../../format.js";
import { useApi } from "../../use-api.js";
import { h } from "../../vendor/preact.js";

/** @type {(rule: Rule) => string} */
function describeRule({ user, kind, max, until }) {
  const figures = [
    max.gpus !== null && pluralize(max.gpus, "GPU"),
    max.cpus !== null && pluralize(max.cpus, "CPU"),
    max.jobs !== null && pluralize(max.jobs, "job"),
  ];
  const effect =
    kind === "boost"
      ? "is boosted, and goes before all others,"
      : `is limited to ${figures.filter(Boolean).join(" and ")} at once`;
  return `${user} ${effect} until ${formatTime(until)}.`;
}

/** @type {(reservation: Reservation) => string} */
function describeReservation(reservation) {
  const { name, nodes, gpus, gpu_count: count, users } = reservation;
  const cards = count
    ? pluralize(count.count, count.type ? `${count.type} GPU` : "GPU")
    : gpus.length > 0 && `GPU ${gpus.join(", ")}`;
  const what = [cards, nodes.join(", ")].filter(Boolean).join(" of ");
  const from = formatTime(reservation.from);
  const until = formatTime(reservation.until);
  const lending = count ? " Preemptible jobs may use them meanwhile." : "";
  return `Reserved for ${users.join(", ") || "maintenance"} from ${from} until ${until}: ${what} (${name}).${lending}`;
}

export function Rules() {
  /** @type {Loaded<Shares>} */
  const { data } = useApi("shares", 2000);
  const sentences = [
    ...(data?.rules.map(describeRule) ?? []),
    ...(data?.reservations.map(describeReservation) ?? []),
  ];
  if (sentences.length === 0) return null;
  const paragraphs = sentences.map((text) => h("p", null, text));
  return section(
    "rules",
    "Boosts, limits and reservations",
    h("div", { class: "panel padded" }, ...paragraphs),
  );
}
