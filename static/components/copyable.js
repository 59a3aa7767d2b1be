// Text with a button that copies it. Over plain HTTP a browser offers no
// clipboard, so there is no button, but a click still selects all the text.

import { h, useState } from "../vendor/preact.js";

/** @param {{text: string}} props */
export function Copyable({ text }) {
  const [copied, setCopied] = useState("");
  async function copy() {
    await navigator.clipboard.writeText(text);
    setCopied(text);
  }
  const button = h(
    "button",
    { type: "button", onClick: copy },
    copied === text ? "Copied" : "Copy",
  );
  return h(
    "div",
    { class: "copyable" },
    h("pre", null, text),
    isSecureContext && button,
  );
}
