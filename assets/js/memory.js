// What the browser keeps over a reload. Its storage may be full, or barred to a page in a frame. The page
// then works without it.

const PREFIX = "antiphon.";

/** @param {"localStorage" | "sessionStorage"} storage */
const memory = (storage) => ({
  // Gives null if nothing is kept under this name.
  recall(name) {
    try {
      return JSON.parse(window[storage].getItem(PREFIX + name));
    } catch {
      return null;
    }
  },

  // Null forgets it.
  remember(name, value) {
    try {
      window[storage].removeItem(PREFIX + name);
      if (value !== null) window[storage].setItem(PREFIX + name, JSON.stringify(value));
    } catch {
      // See above.
    }
  },
});

export const inBrowser = memory("localStorage");
export const inTab = memory("sessionStorage");
export const { recall, remember } = inBrowser;

// For a panel's own checkbox.
export function rememberChecked(name, box) {
  box.checked = recall(name) ?? box.checked;
  box.addEventListener("change", () => remember(name, box.checked));
}
