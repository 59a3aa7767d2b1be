// The view at /account, where users create and revoke their own tokens and
// browser sessions, and log out.

/** @import { Actor, Token, VNode } from "../types.js" */
/** @import { Choice } from "../components/inputs.js" */
/** @import { Loaded } from "../use-api.js" */
import { callApi, pageKey } from "../api.js";
import { Copyable } from "../components/copyable.js";
import { useConfirmation } from "../components/dialog.js";
import {
  errorAlert,
  muted,
  section,
  sentence,
} from "../components/elements.js";
import { select, valueHandler } from "../components/inputs.js";
import { formatTime } from "../format.js";
import { useTitle } from "../router.js";
import { useAction } from "../use-action.js";
import { useApi } from "../use-api.js";
import { h, useState } from "../vendor/preact.js";

/** @type {Record<string, string>} */
const KIND_LABELS = {
  personal: "API token",
  session: "Browser",
  login: "Login link",
  join: "Join token",
  forward: "Link to a job",
};
/** @type {Choice[]} */
const LIFETIMES = [
  ["90d", "For 90 days"],
  ["7d", "For 7 days"],
  ["", "Until revoked"],
];

async function logOut() {
  await callApi("session", { method: "DELETE" });
  pageKey.set(null);
  sessionStorage.clear();
  location.assign("/");
}

/** @param {{caller: Actor, sessionId: number | null}} props */
export function AccountView({ caller, sessionId }) {
  useTitle("Account");
  /** @type {Loaded<Token[]>} */
  const tokens = useApi("tokens");
  const [lifetime, setLifetime] = useState(LIFETIMES[0][0]);
  const [tokenName, setTokenName] = useState("");
  const [created, setCreated] = useState(
    /** @type {{id: number, token: string} | null} */ (null),
  );
  const { run, error } = useAction();
  const { dialog, confirm } = useConfirmation();

  async function createToken() {
    const json = {
      kind: "personal",
      valid_for: lifetime || null,
      name: tokenName,
    };
    const response = await callApi("tokens", { method: "POST", json });
    setCreated(await response.json());
    setTokenName("");
  }

  /** @param {number} id */
  async function revokeToken(id) {
    await callApi(`tokens/${id}`, { method: "DELETE" });
    if (created?.id === id) setCreated(null);
  }

  /** @type {(token: Token) => VNode<any>} */
  function tokenRow({ id, kind, name: given, created_at, expires_at }) {
    const name = `${KIND_LABELS[kind]} ${id}${given ? `: ${given}` : ""}`;
    const onClick = () =>
      confirm({
        title: `Revoke ${name}?`,
        body: h(
          "p",
          null,
          "Whatever uses it stops working at once, and so do the tokens and logins that were made with it.",
        ),
        confirmText: "Revoke",
        onConfirm: () => revokeToken(id),
      });
    const expiry = expires_at
      ? `expires ${formatTime(expires_at)}`
      : "never expires";
    return h(
      "li",
      { key: id, "data-kind": kind },
      h(
        "div",
        null,
        h("b", null, name, id === sessionId && muted(" · this one")),
        muted(`Made ${formatTime(created_at)} · ${expiry}`),
      ),
      h("button", { onClick, "aria-label": `Revoke ${name}` }, "Revoke"),
    );
  }

  const ownTokens = tokens.data
    ?.filter((token) => token.subject === caller.user)
    .reverse();
  return h(
    "div",
    { id: "account" },
    h(
      "div",
      { class: "heading" },
      h("h1", null, caller.user, caller.admin && muted(" admin")),
      h("button", { id: "log-out", onClick: () => run(logOut) }, "Log out"),
    ),
    section(
      "new-token",
      "A token for scripts",
      sentence(
        "It can do all that you can. Send it as `Authorization: Bearer TOKEN`, or set `LABQ_TOKEN`.",
        "muted",
      ),
      h(
        "div",
        { class: "joined" },
        h("input", {
          id: "token-name",
          "aria-label": "Name",
          placeholder: "What it is for",
          maxlength: 80,
          value: tokenName,
          onInput: valueHandler(setTokenName),
        }),
        select("How long it works", lifetime, LIFETIMES, setLifetime),
        h(
          "button",
          { class: "primary", onClick: () => run(createToken) },
          "Make a token",
        ),
      ),
      created && h(Copyable, { text: created.token }),
      created &&
        h("p", { role: "status" }, "Copy it now: it is shown only this once."),
      errorAlert(error || tokens.error),
    ),
    ownTokens &&
      section(
        "tokens",
        "Your tokens and browsers",
        h("ul", { class: "panel" }, ownTokens.map(tokenRow)),
      ),
    dialog,
  );
}
