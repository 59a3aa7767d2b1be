// The page's entry point. It loads the session, and renders the header and the
// view for the URL's path. A new view also needs its path in the head's list of
// page routes, which serves index.html for it.

/** @import { Session, VNode } from "./types.js" */
/** @import { Loaded } from "./use-api.js" */
import { useConnection } from "./changes.js";
import { getQuery, usePath } from "./router.js";
import { useApi } from "./use-api.js";
import { Fragment, h, render } from "./vendor/preact.js";
import { AccountView } from "./views/account.js";
import { HistoryView } from "./views/history.js";
import { JobView } from "./views/job.js";
import { LoginView } from "./views/login.js";
import { QueueView } from "./views/queue.js";
import { SubmitView } from "./views/submit.js";
import { UsageView } from "./views/usage.js";

const TABS = {
  "/": "Queue",
  "/submit": "Submit",
  "/history": "History",
  "/usage": "Usage",
};
const CONNECTION_LABELS = {
  live: "Live",
  lost: "Connection lost; trying again",
};

/** @type {(path: string, session: Session) => VNode<any>} */
function viewFor(path, { id, caller, public_queue }) {
  const isPublic = public_queue && getQuery().link !== "spent";
  if (path === "/" && (caller || isPublic)) return h(QueueView, { caller });
  if (!caller) return h(LoginView, {});
  if (path === "/submit" || path === "/notebook") {
    return h(SubmitView, { key: path, isNotebook: path === "/notebook" });
  }
  if (path === "/history") return h(HistoryView, { caller });
  if (path === "/usage") return h(UsageView, {});
  if (path === "/account") return h(AccountView, { caller, sessionId: id });
  return h(JobView, { key: path, path: path.slice(1), caller });
}

function Page() {
  const path = usePath();
  /** @type {Loaded<Session>} */
  const { data: session } = useApi("session");
  const hasAccess = Boolean(session?.caller || session?.public_queue);
  const connection = useConnection(hasAccess);
  if (!session) return null;

  /** @type {(href: string, text: string) => VNode<any>} */
  const tab = (href, text) =>
    h("a", { href, "aria-current": href === path ? "page" : undefined }, text);
  const tabs = Object.entries(TABS).map(([href, text]) => tab(href, text));
  const header = h(
    "header",
    null,
    h(
      "a",
      { class: "brand", href: "/" },
      h("img", { src: "/static/icon.svg", alt: "" }),
      session.cluster_name,
    ),
    session.caller && h("nav", null, ...tabs),
    h(
      "p",
      { id: "connection", role: "status", class: connection },
      connection && CONNECTION_LABELS[connection],
    ),
    hasAccess &&
      h(
        "div",
        { id: "identity" },
        tab("/account", session.caller?.user ?? "Log in"),
      ),
  );
  return h(
    Fragment,
    null,
    header,
    h("main", { tabindex: -1, class: connection }, viewFor(path, session)),
  );
}

/** @param {KeyboardEvent} event */
function focusSearchOnSlash(event) {
  const search = document.getElementById("search");
  if (
    event.key !== "/" ||
    !search ||
    event.target instanceof HTMLInputElement
  ) {
    return;
  }
  event.preventDefault();
  search.focus();
}

/**
 * The first click may have finished its action, or put another button there.
 *
 * @param {MouseEvent} event
 */
function ignoreSecondClickOnButton(event) {
  const { target, detail } = event;
  if (detail > 1 && target instanceof Element && target.closest("button")) {
    event.preventDefault();
    event.stopPropagation();
  }
}

addEventListener("click", ignoreSecondClickOnButton, { capture: true });
addEventListener("keydown", focusSearchOnSlash);
render(
  h(Page, {}),
  /** @type {HTMLElement} */ (document.getElementById("page")),
);
