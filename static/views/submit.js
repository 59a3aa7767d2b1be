// The views at /submit and /notebook: a form that submits a script, or starts
// JupyterLab. What is typed survives a reload of the tab.

/** @import { Cluster } from "../types.js" */
/** @import { Choice } from "../components/inputs.js" */
/** @import { Loaded } from "../use-api.js" */
import { ApiError, callApi, jobPath } from "../api.js";
import { errorAlert, notebookLink, sentence } from "../components/elements.js";
import { select, valueHandler } from "../components/inputs.js";
import { navigate, useTitle } from "../router.js";
import { useAction } from "../use-action.js";
import { useApi } from "../use-api.js";
import { Fragment, h, useMemo, useState } from "../vendor/preact.js";
import { curlSection } from "./submit/curl.js";
import { forecastLines, useForecast } from "./submit/forecast.js";

/** `name` is the job option's name in the API. */
const FIELDS = [
  { name: "gpus", label: "GPUs", example: "1, or a100:2" },
  { name: "cpus_per_task", label: "CPUs", example: "4" },
  { name: "mem", label: "Memory", example: "16G" },
  { name: "time", label: "Time limit", example: "2h" },
  { name: "name", label: "Name", example: "train" },
  { name: "array", label: "Array", example: "0-99%10" },
  { name: "chdir", label: "Folder", example: "/data/project" },
];

const SCRIPT_FORM = {
  title: "Submit a job",
  fields: FIELDS,
  hint: "All are optional, and win over the script's `#SBATCH` lines. Without a folder, it runs in your home.",
  button: "Submit",
  draftKey: "draft",
};
const NOTEBOOK_FORM = {
  title: "Start a notebook",
  fields: FIELDS.filter(({ name }) => name !== "array"),
  hint: "All are optional. It runs the `jupyter-lab` that a login of yours finds, in your home unless you name a folder.",
  button: "Start",
  draftKey: "notebook-draft",
};

/**
 * Leaves out blank fields, and trims all but the script.
 *
 * @type {(draft: Record<string, string>) => Record<string, string>}
 */
function jobFromDraft(draft) {
  /** @type {Record<string, string>} */
  const job = {};
  for (const [name, value] of Object.entries(draft)) {
    if (value.trim()) job[name] = name === "script" ? value : value.trim();
  }
  // These would add to the field, where the other options give way to theirs.
  if (job.gpus && /--(gres|gpus-per-|tres-per-task)/.test(job.script ?? "")) {
    job.gpus_per_node = "0";
    job.gpus_per_task = "0";
  }
  return job;
}

/** @param {{isNotebook: boolean}} props */
export function SubmitView({ isNotebook }) {
  const form = isNotebook ? NOTEBOOK_FORM : SCRIPT_FORM;
  useTitle(form.title);
  /** @type {Loaded<Cluster>} */
  const cluster = useApi("cluster", 30_000);
  const [draft, setDraft] = useState(
    /** @returns {Record<string, string>} */
    () => JSON.parse(sessionStorage.getItem(form.draftKey) ?? "{}"),
  );
  const { run, error } = useAction();
  const job = { ...jobFromDraft(draft), ...(isNotebook && { notebook: true }) };
  const isComplete = isNotebook || "script" in job;
  const request = JSON.stringify(job);
  const forecast = useForecast(isComplete ? job : null);
  // Pressing again after a lost response must not make a second job.
  const idempotencyKey = useMemo(
    () => crypto.getRandomValues(new Uint32Array(4)).join("-"),
    [request],
  );

  /** @type {(name: string, value: string) => void} */
  function setField(name, value) {
    const changed = { ...draft, [name]: value };
    setDraft(changed);
    sessionStorage.setItem(form.draftKey, JSON.stringify(changed));
  }

  /** @type {(name: string) => object} */
  const fieldProps = (name) => ({
    name,
    value: draft[name] ?? "",
    spellcheck: false,
    autocapitalize: "off",
    autocomplete: "off",
    onInput: valueHandler((value) => setField(name, value)),
  });

  /** @param {Event} event */
  function onSubmit(event) {
    event.preventDefault();
    run(async () => {
      const headers = { "idempotency-key": idempotencyKey };
      const response = await callApi("jobs", {
        method: "POST",
        json: job,
        headers,
      });
      const { label } = await response.json();
      if (!label) {
        throw new ApiError(
          400,
          "nothing was submitted, because the script has `--test-only`; remove that",
        );
      }
      navigate(`/${jobPath(label)}`);
    });
  }

  const partitions = cluster.data?.settings.partitions ?? [];
  /** @type {Choice[]} */
  const choices = [["", "The default"]];
  for (const { name } of partitions) choices.push([name, name]);
  const partitionField = h(
    "label",
    { class: "partition" },
    "Partition",
    select("Partition", draft.partition ?? "", choices, (name) =>
      setField("partition", name),
    ),
  );
  const scriptField = h(
    "label",
    { class: "script" },
    "Script or command",
    h("textarea", {
      ...fieldProps("script"),
      required: true,
      wrap: "off",
      placeholder: "python train.py --epochs 10",
    }),
  );
  const isStale = isComplete && forecast?.request !== request;
  const options = h(
    "div",
    { class: "fields" },
    ...form.fields.map(({ name, label, example }) =>
      h(
        "label",
        { class: name },
        label,
        h("input", { ...fieldProps(name), placeholder: `e.g. ${example}` }),
      ),
    ),
    partitions.length > 1 && partitionField,
    sentence(form.hint, "muted"),
    h(
      "div",
      { id: "forecast", role: "status", class: isStale ? "stale" : "" },
      ...forecastLines(isComplete ? forecast : null),
    ),
    error !== forecast?.error && errorAlert(error),
    h("button", { class: "primary" }, form.button),
  );
  return h(
    Fragment,
    null,
    h(
      "div",
      { class: "heading" },
      h("h1", null, form.title),
      !isNotebook && notebookLink(),
    ),
    h(
      "form",
      { id: "submit", class: isNotebook ? "notebook" : "", onSubmit },
      !isNotebook && scriptField,
      options,
    ),
    isComplete && !isNotebook && curlSection(request),
  );
}
