// A button that is held down, by pointer, touch or the space bar.

const TAKES_SPACE = "textarea, select, input:not([type=range])";

// Calls `onchange(held)`. The space bar works anywhere in the page while the button can be seen, and so it does
// in the text `box` while that is empty.
export function watchHold(button, onchange, box) {
  let held = false;
  const set = (down) => {
    if (down === held) return;
    button.setAttribute("aria-pressed", (held = down));
    onchange(held);
  };
  button.onpointerdown = (event) => {
    if (event.button) return;
    button.setPointerCapture(event.pointerId);
    set(true);
  };
  button.onlostpointercapture = () => set(false);
  button.oncontextmenu = (event) => event.preventDefault(); // a long touch asks for one
  const onkey = (event) => {
    const typing = event.target === box ? box.value : event.target.matches(TAKES_SPACE);
    if (event.code !== "Space" || !(held || (button.offsetParent && !typing))) return;
    event.preventDefault(); // or it would scroll, or press the button that has the focus
    set(event.type === "keydown");
  };
  for (const type of ["keydown", "keyup"]) document.addEventListener(type, onkey, { capture: true });
  for (const type of ["blur", "pointerup"]) window.addEventListener(type, () => set(false));
}
