// Small helpers. Text only ever enters the page as `textContent`, so markup in it stays text.

export function create(tag, className, textContent = "") {
  return Object.assign(document.createElement(tag), { className, textContent });
}

// 83 gives "1:23", and 3683 gives "1:01:23".
export function clock(seconds) {
  const pad = (count) => String(Math.floor(count) % 60).padStart(2, "0");
  const hours = Math.floor(seconds / 3600);
  return `${hours ? `${hours}:${pad(seconds / 60)}` : Math.floor(seconds / 60)}:${pad(seconds)}`;
}

// Not through `onkeydown`, where a handler that gives false swallows the key.
export function onEnter(field, action) {
  field.addEventListener("keydown", (event) => event.key === "Enter" && !event.isComposing && action(event));
}

// Makes a change to a list, and keeps its end in view unless the user has scrolled away.
export function following(list, change) {
  const atEnd = list.scrollHeight - list.scrollTop - list.clientHeight < 40;
  change();
  if (atEnd) list.scrollTop = list.scrollHeight;
}

// Draws a widget's markup, and gives it with its `data-part` elements by name. Gradio redraws its own
// element whenever a value changes, so the markup stands beside that.
export function draw({ element, markup }, className) {
  const root = create("section", className);
  root.innerHTML = markup;
  element.after(root);
  const parts = [...root.querySelectorAll("[data-part]")].map((part) => [part.dataset.part, part]);
  return { root, parts: Object.fromEntries(parts) };
}

let sounding = null;

// One thing sounds at a time: `silence` is called when another `source` takes the speakers.
export function takeSpeakers(silence, source) {
  if (sounding?.source !== source) sounding?.silence();
  sounding = { silence, source };
}
