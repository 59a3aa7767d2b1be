// Logging in, by a link or with a token.

import { parameters, useTitle } from "../address.js";
import { Refusal, call, pageKey } from "../api.js";
import { useAttempt } from "../parts/actions.js";
import { Copyable, problem } from "../parts/basics.js";
import { h } from "../vendor/preact.js";

/** @param {string} token */
async function logIn(token) {
  if (!/^[!-~]+$/.test(token))
    throw new Refusal(400, "that is not a token; paste only what `labq token create` printed");
  const response = await call("session", { method: "POST", headers: { authorization: `Bearer ${token}` } });
  pageKey.set(response.headers.get("labq-page"));
  location.replace(location.pathname === "/account" ? "/" : location.pathname);
}

export function LoginView() {
  useTitle("Log in");
  const { attempt, refusal } = useAttempt();
  /** @param {Event} event */
  function onSubmit(event) {
    event.preventDefault();
    const token = new FormData(/** @type {HTMLFormElement} */ (event.currentTarget)).get("token");
    attempt(() => logIn(`${token}`.trim()));
  }
  return h(
    "form",
    { id: "login", class: "panel", onSubmit },
    h("h1", null, "Log in"),
    parameters().link === "spent" && problem("That link has been used, or is over an hour old."),
    h("p", null, "Run this on a lab box, and open the link that it prints."),
    h(Copyable, { text: "labq web" }),
    h("label", { for: "token" }, "Or paste a token"),
    h(
      "div",
      { class: "joined" },
      h("input", { id: "token", name: "token", type: "password", required: true, autocomplete: "off" }),
      h("button", { class: "primary" }, "Log in"),
    ),
    problem(refusal),
  );
}
