// A model's check, as in `doctor --verify`: the offer, and the dialog with the report.

import { create } from "./dom.js";
import { ask } from "./server.js";

const POLL_MS = 500;

// The server names each large model once, after its first load.
export async function offerChecks(messages) {
  for (const { model, title } of await ask("/checks/offers", {}).catch(() => [])) {
    const text =
      `${title} has loaded for the first time. When you have finished, check that it works on this machine, ` +
      "here or in the Models tab. That gives a report for a bug.";
    messages.show("info", { code: `check-${model}`, text }, { label: "Run the check", action: () => showCheck(model) });
  }
}

// The Models tab's buttons.
export function mount({ element }) {
  element.addEventListener("click", ({ target }) => {
    const model = target.closest("button")?.dataset.check;
    if (model) showCheck(model);
  });
}

// The check goes on if the dialog is closed, and a second call shows it again.
async function showCheck(model) {
  const dialog = create("dialog", "card check");
  const [status, report] = [create("p", "", "Checking…"), create("pre", "")];
  const [copy, close] = [create("button", "", "Copy the report"), create("button", "", "Close")];
  dialog.setAttribute("aria-label", `Check of ${model}`);
  status.setAttribute("role", "status");
  report.tabIndex = 0;
  copy.disabled = true;
  copy.onclick = async () => {
    getSelection().selectAllChildren(report); // for the keyboard, where the page may not use the clipboard
    await navigator.clipboard?.writeText(report.textContent).then(
      () => (copy.textContent = "Copied"),
      () => {},
    );
  };
  close.onclick = () => dialog.close();
  dialog.onclose = () => dialog.remove();
  dialog.append(create("h3", "", `Check of ${model}`), status, report, copy, close);
  document.querySelector(".masthead").after(dialog);
  dialog.showModal();
  try {
    for (let run = await ask("/checks", { model }); dialog.open; run = await ask("/checks")) {
      report.textContent = run.lines.join("\n");
      status.textContent = run.running ? run.progress || "Checking…" : run.error || run.lines.at(-1);
      if (!run.running) break;
      await new Promise((resolve) => setTimeout(resolve, POLL_MS));
    }
  } catch (error) {
    status.textContent = error.message;
  }
  copy.disabled = !report.textContent;
}
