// The question before something is replaced or deleted.

import { create } from "./dom.js";

// Tells whether the user has pressed the button `yes`. If the promise `moot` settles first, the answer is yes.
export function confirm(text, yes, moot = null) {
  const cancel = create("button", { onclick: () => dialog.close() }, "Cancel");
  const agree = create("button.primary", { onclick: () => dialog.close("yes") }, yes);
  const dialog = create("dialog.card.question", { ariaLabel: text }, create("p", text), cancel, agree);
  moot?.then(() => dialog.close("yes"));
  document.querySelector(".masthead").parentElement.after(dialog);
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.onclose = () => {
      dialog.remove();
      resolve(dialog.returnValue === "yes");
    };
  });
}
