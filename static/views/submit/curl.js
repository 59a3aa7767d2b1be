// The section with a curl command that submits the same job as the form.

/** @import { VNode } from "../../types.js" */
import { Copyable } from "../../components/copyable.js";
import { section, sentence } from "../../components/elements.js";
import { h } from "../../vendor/preact.js";

/** @type {(text: string) => string} */
const shellQuote = (text) => `'${text.replaceAll("'", "'\\''")}'`;

/**
 * @param {string} request The body, as JSON.
 * @returns {VNode<any>}
 */
export function curlSection(request) {
  const url = shellQuote(`${location.origin}/api/v1/jobs`);
  const headers = `-H "Authorization: Bearer $LABQ_TOKEN" -H 'Content-Type: application/json'`;
  const command = `curl ${url} ${headers} -d ${shellQuote(request)}`;
  const tokenHint = h(
    "p",
    { class: "muted" },
    "Set ",
    h("code", null, "LABQ_TOKEN"),
    " to a token from ",
    h("a", { href: "/account" }, "your account"),
    ".",
  );
  const certificateHint =
    location.protocol === "https:" &&
    sentence(
      "If this browser warned about the certificate, curl needs `--cacert` with a copy of it.",
      "muted",
    );
  return section(
    "curl",
    "The same with curl",
    h(Copyable, { text: command }),
    tokenHint,
    certificateHint,
  );
}
