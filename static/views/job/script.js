// The section that shows a job's script, which it fetches only once.

import { callApi, errorMessage } from "../../api.js";
import { useAsyncEffect } from "../../async.js";
import { emptyState, section, sentence } from "../../components/elements.js";
import { h, useState } from "../../vendor/preact.js";

/** @param {{path: string}} props The job's path in the API. */
export function Script({ path }) {
  const [script, setScript] = useState(
    /** @type {{text?: string, error?: string}} */ ({}),
  );

  /** @param {AbortSignal} signal */
  async function load(signal) {
    try {
      const response = await callApi(`${path}/script`, { signal });
      setScript({ text: await response.text() });
    } catch (error) {
      setScript({ error: errorMessage(error) });
    }
  }

  useAsyncEffect(load, [path]);
  const content = script.error
    ? emptyState(sentence(script.error))
    : h("pre", { class: "panel padded", tabindex: 0 }, script.text);
  return section("script", "Script", content);
}
