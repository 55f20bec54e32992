// What holds on every tab.

import { create, takeSpeakers } from "./dom.js";
import { LOGGED_OUT, ask, trouble } from "./server.js";
import { register } from "./tabs.js";

const CHECK_MS = 2000;

export function mount({ element, trigger, login, panels }) {
  register("shell", { trigger });
  // Now, since a script that cannot be fetched when its tab is first selected is never tried again.
  for (const name of panels) import(`./${name}.js`).catch(() => {});
  element.querySelector(".log-out").hidden = !login;
  ask("/models/machine").then(
    (line) => (element.querySelector(".machine").textContent = line),
    () => {}, // the banner tells why
  );
  const capture = (type, listener) => document.addEventListener(type, listener, { capture: true });

  // A dropdown's list would take the focus as it closes, because it scrolls.
  capture("keydown", () => {
    for (const list of document.querySelectorAll("ul[role=listbox]")) list.setAttribute("tabindex", "-1");
  });

  // A double click is one click. Its second half would undo Stop, or do the work twice.
  capture("click", (event) => {
    if (event.detail > 1 && event.target.closest("button:not([aria-pressed])")) event.stopImmediatePropagation();
  });

  capture("play", ({ target }) => takeSpeakers(() => target.pause(), target));

  const banner = create("p.banner", { role: "alert" });
  element.after(banner);
  watchConnection(banner);
}

async function watchConnection(banner) {
  for (let shown = null; ; ) {
    await new Promise((resolve) => setTimeout(resolve, CHECK_MS));
    const text = document.hidden ? shown : await trouble();
    if (text === shown) continue;
    shown = text;
    banner.textContent = text;
    // In another tab, so that captions in this one go on afterwards.
    const login = create("a", { href: location.href, target: "_blank" }, "Log in again");
    if (text === LOGGED_OUT) banner.append(" ", login);
  }
}
