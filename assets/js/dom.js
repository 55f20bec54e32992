// Small helpers. Text only ever enters the page as text nodes, so markup in it stays text.

// `selector` is a tag with its classes, such as "button.small". A plain object in `content` sets properties.
// Texts and elements, also in arrays, become children, and anything false is left out.
export function create(selector, ...content) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes.filter(Boolean));
  for (const item of content.flat().filter(Boolean)) {
    if (item.constructor === Object) Object.assign(element, item);
    else element.append(item);
  }
  return element;
}

// The terms and values of a `dl`, from pairs.
export const definitions = (pairs) => pairs.flatMap(([term, value]) => [create("dt", term), create("dd", value)]);

// A line of small print, from those of the `facts` that are there.
export const smallPrint = (...facts) => create("small", facts.filter(Boolean).join(" · "));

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

// Calls `take(files)` for those that are chosen in the file `input`, or dropped on the `area` if there is one.
export function onFiles(input, area, take) {
  input.onchange = () => {
    if (input.files.length) take([...input.files]);
    input.value = "";
  };
  for (const type of ["dragover", "dragleave", "drop"]) {
    area?.addEventListener(type, (event) => {
      if (!event.dataTransfer.types.includes("Files")) return;
      event.preventDefault();
      area.classList.toggle("dropping", type === "dragover");
      if (type === "drop") take([...event.dataTransfer.files]);
    });
  }
}

// Makes a change to a list, and keeps its end in view unless the user has scrolled away.
export function following(list, change) {
  const atEnd = list.scrollHeight - list.scrollTop - list.clientHeight < 40;
  change();
  if (atEnd) list.scrollTop = list.scrollHeight;
}

// Fills `root` with markup of assets/panels, and gives its `data-part` elements by name.
export function draw(root, markup) {
  root.innerHTML = markup;
  return Object.fromEntries([...root.querySelectorAll("[data-part]")].map((part) => [part.dataset.part, part]));
}

let sounding = null;

// One thing sounds at a time: `silence` is called when another `source` takes the speakers.
export function takeSpeakers(silence, source) {
  if (sounding?.source !== source) sounding?.silence();
  sounding = { silence, source };
}
