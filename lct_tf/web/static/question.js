/** Asks for a confirmation in a modal dialog. Each page has the template `question`. */

import { copyOf, setItems, setPicture, showText } from "./dom.js";

/**
 * Returns whether the person agreed.
 * @param {{title: string, yes: string, no?: string, text?: string, items?: string[],
 *   picture?: ArrayBuffer, isDestructive?: boolean, signal?: AbortSignal}} question
 */
export function ask({ title, yes, no = "Cancel", text, items, picture, isDestructive, signal }) {
  const parts = copyOf("question");
  const dialog = parts.root;
  dialog.setAttribute("aria-label", title);
  parts.title.textContent = title;
  showText(parts.text, text);
  setItems(parts.items, items ?? []);
  if (picture) {
    const image = Object.assign(new Image(), {
      alt: "The photograph as the model sees it",
    });
    setPicture(image, picture);
    parts.title.after(image);
  }
  parts.no.textContent = no;
  parts.yes.textContent = yes;
  parts.yes.className = isDestructive ? "destructive" : "primary";

  const dismiss = () => dialog.close();
  parts.no.onclick = dismiss;
  parts.yes.onclick = () => dialog.close("yes");
  signal?.addEventListener("abort", dismiss);
  document.body.append(dialog);
  dialog.showModal();
  parts.title.focus(); // On a button, the focus would scroll a long text's beginning out of sight.
  return new Promise((resolve) => {
    dialog.onclose = () => {
      signal?.removeEventListener("abort", dismiss);
      dialog.remove();
      resolve(dialog.returnValue === "yes");
    };
  });
}
