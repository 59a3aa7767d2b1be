// A modal dialog that asks for confirmation before an action. If the action
// fails, the dialog stays open and shows the error.

/** @import { Children } from "../types.js" */
import { useAction } from "../use-action.js";
import { h, useLayoutEffect, useRef, useState } from "../vendor/preact.js";
import { errorAlert } from "./elements.js";

/**
 * @typedef {object} Confirmation
 * @property {string} title
 * @property {Children} body It may hold form fields.
 * @property {string} confirmText
 * @property {(form: FormData) => Promise<unknown>} onConfirm
 */

/** @param {Confirmation & {onClose: () => void}} props */
function Dialog({ title, body, confirmText, onConfirm, onClose }) {
  const dialog = useRef(/** @type {HTMLDialogElement | null} */ (null));
  const { run, error } = useAction();
  useLayoutEffect(() => dialog.current?.showModal(), []);
  const close = () => dialog.current?.close();

  /** @param {Event} event */
  function onSubmit(event) {
    event.preventDefault();
    const form = new FormData(
      /** @type {HTMLFormElement} */ (event.currentTarget),
    );
    run(() => onConfirm(form).then(close));
  }

  const buttons = h(
    "div",
    { class: "buttons" },
    h("button", { type: "button", onClick: close }, "Back"),
    h("button", { class: "danger" }, confirmText),
  );
  return h(
    "dialog",
    { ref: dialog, onClose, "aria-label": title },
    h(
      "form",
      { onSubmit },
      h("h2", null, title),
      body,
      errorAlert(error),
      buttons,
    ),
  );
}

/**
 * The component must render `dialog`, which is empty until `confirm` is called.
 *
 * @returns {{dialog: Children, confirm: (confirmation: Confirmation) => void}}
 */
export function useConfirmation() {
  const [confirmation, setConfirmation] = useState(
    /** @type {Confirmation | null} */ (null),
  );
  const onClose = () => setConfirmation(null);
  const dialog = confirmation && h(Dialog, { ...confirmation, onClose });
  return { dialog, confirm: setConfirmation };
}
