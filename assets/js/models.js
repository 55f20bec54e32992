// The Models tab's buttons. Python draws the cards.

import { showCheck } from "./check.js";

export function mount({ element, trigger }) {
  element.addEventListener("click", ({ target }) => {
    const { action, model, question } = target.closest("button")?.dataset ?? {};
    if (action === "check") showCheck(model);
    else if (action && (!question || confirm(question))) trigger("click", { action, model });
  });
}
