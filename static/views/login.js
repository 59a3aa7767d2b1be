// The login form, shown in place of any view that needs a session. It points to
// `labq web`, and also exchanges a pasted token for a session.

import { ApiError, callApi, pageKey } from "../api.js";
import { Copyable } from "../components/copyable.js";
import { errorAlert } from "../components/elements.js";
import { currentUrlWith, getQuery, useTitle } from "../router.js";
import { useAction } from "../use-action.js";
import { h } from "../vendor/preact.js";

const PRINTABLE_ASCII = /^[!-~]+$/;

/** @param {string} token */
async function logIn(token) {
  if (!PRINTABLE_ASCII.test(token)) {
    throw new ApiError(
      400,
      "that is not a token; paste only what `labq token create` printed",
    );
  }
  const response = await callApi("session", {
    method: "POST",
    headers: { authorization: `Bearer ${token}` },
  });
  pageKey.set(response.headers.get("labq-page"));
  const isAccount = location.pathname === "/account";
  location.replace(isAccount ? "/" : currentUrlWith({ link: null }));
}

export function LoginView() {
  useTitle("Log in");
  const { run, error } = useAction();

  /** @param {Event} event */
  function onSubmit(event) {
    event.preventDefault();
    const form = new FormData(
      /** @type {HTMLFormElement} */ (event.currentTarget),
    );
    run(() => logIn(`${form.get("token")}`.trim()));
  }

  return h(
    "form",
    { id: "login", class: "panel", onSubmit },
    h("h1", null, "Log in"),
    getQuery().link === "spent" &&
      errorAlert("That link has been used, or is over an hour old."),
    h("p", null, "Run this on a lab box, and open the link that it prints."),
    h(Copyable, { text: "labq web" }),
    h("label", { for: "token" }, "Or paste a token"),
    h(
      "div",
      { class: "joined" },
      h("input", {
        id: "token",
        name: "token",
        type: "password",
        required: true,
        autocomplete: "off",
      }),
      h("button", { class: "primary" }, "Log in"),
    ),
    errorAlert(error),
  );
}
