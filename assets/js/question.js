// The question before something is replaced or deleted.

import { create } from "./dom.js";

// Tells whether the user has pressed the button `yes`. If the promise `moot` settles first, the answer is yes.
export function confirm(text, yes, moot = null) {
  const dialog = create("dialog", "card question");
  const [cancel, agree] = [create("button", "", "Cancel"), create("button", "primary", yes)];
  dialog.ariaLabel = text;
  dialog.append(create("p", "", text), cancel, agree);
  cancel.onclick = () => dialog.close();
  agree.onclick = () => dialog.close("yes");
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
