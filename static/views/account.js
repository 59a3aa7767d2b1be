// One's own tokens and browser sessions.

/** @import { Actor, Token, VNode } from "../types.js" */
/** @import { Loaded } from "../live.js" */
import { useTitle } from "../address.js";
import { call, pageKey } from "../api.js";
import { moment } from "../format.js";
import { useLoaded } from "../live.js";
import { useAttempt, useQuestion } from "../parts/actions.js";
import { Copyable, choice, problem, quiet, section, sentence } from "../parts/basics.js";
import { h, useState } from "../vendor/preact.js";

/** @type {Record<string, string>} */
const KINDS = { personal: "API token", session: "Browser", login: "Login link", join: "Join token" };
/** @type {[value: string, text: string][]} */
const LIFETIMES = [
  ["90d", "For 90 days"],
  ["7d", "For 7 days"],
  ["", "Until revoked"],
];

async function logOut() {
  await call("session", { method: "DELETE" });
  pageKey.set(null);
  sessionStorage.clear();
  location.assign("/");
}

/** @param {{caller: Actor, sessionId: number | null}} props */
export function AccountView({ caller, sessionId }) {
  useTitle("Account");
  /** @type {Loaded<Token[]>} */
  const tokens = useLoaded("tokens");
  const [lifetime, setLifetime] = useState(LIFETIMES[0][0]);
  const [made, setMade] = useState(/** @type {{id: number, token: string} | null} */ (null));
  const { attempt, refusal } = useAttempt();
  const [dialog, ask] = useQuestion();
  const make = async () =>
    setMade(
      await (await call("tokens", { method: "POST", json: { kind: "personal", valid_for: lifetime || null } })).json(),
    );

  /** @type {(token: Token) => VNode<any>} */
  function row({ id, kind, created_at, expires_at }) {
    const name = `${KINDS[kind]} ${id}`;
    const change = () => call(`tokens/${id}`, { method: "DELETE" }).then(() => made?.id === id && setMade(null));
    const revoke = () =>
      ask({
        title: `Revoke ${name}?`,
        body: h(
          "p",
          null,
          "Whatever uses it stops working at once, and so do the tokens and logins that were made with it.",
        ),
        yes: "Revoke",
        change,
      });
    const dates = `Made ${moment(created_at)} · ${expires_at ? `expires ${moment(expires_at)}` : "never expires"}`;
    return h(
      "li",
      { key: id, "data-kind": kind },
      h("div", null, h("b", null, name, id === sessionId && quiet(" · this one")), quiet(dates)),
      h("button", { onClick: revoke, "aria-label": `Revoke ${name}` }, "Revoke"),
    );
  }

  const own = tokens.data?.filter((token) => token.subject === caller.user).reverse();
  return h(
    "div",
    { id: "account" },
    h(
      "div",
      { class: "heading" },
      h("h1", null, caller.user, caller.admin && quiet(" admin")),
      h("button", { id: "log-out", onClick: () => attempt(logOut) }, "Log out"),
    ),
    section(
      "new-token",
      "A token for scripts",
      sentence("It can do all that you can. Send it as `Authorization: Bearer TOKEN`, or set `LABQ_TOKEN`.", "quiet"),
      h(
        "div",
        { class: "joined" },
        choice("How long it works", lifetime, LIFETIMES, setLifetime),
        h("button", { class: "primary", onClick: () => attempt(make) }, "Make a token"),
      ),
      made && h(Copyable, { text: made.token }),
      made && h("p", { role: "status" }, "Copy it now: it is shown only this once."),
      problem(refusal || tokens.refusal),
    ),
    own && section("tokens", "Your tokens and browsers", h("ul", { class: "panel" }, own.map(row))),
    dialog,
  );
}
