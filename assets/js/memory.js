// What the browser keeps over a reload. Its storage may be full, or barred to a page in a frame. The page
// then works without it.

const PREFIX = "antiphon.";

// Gives null if nothing is kept under this name.
export function recall(name) {
  try {
    return JSON.parse(localStorage.getItem(PREFIX + name));
  } catch {
    return null;
  }
}

// Null forgets it.
export function remember(name, value) {
  try {
    localStorage.removeItem(PREFIX + name);
    if (value !== null) localStorage.setItem(PREFIX + name, JSON.stringify(value));
  } catch {
    // See above.
  }
}

// For a panel's own checkbox.
export function rememberChecked(name, box) {
  box.checked = recall(name) ?? box.checked;
  box.addEventListener("change", () => remember(name, box.checked));
}
