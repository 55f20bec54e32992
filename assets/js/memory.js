// Keeps the controls' values in the browser. Only what differs from its default is stored, so that a new
// default reaches those who never chose otherwise.

const PREFIX = "antiphon.";
let controls = []; // {key, standard, value}, in the order of the values

export function restore(defaults) {
  controls = Object.entries(defaults).map(([name, standard]) => {
    const key = PREFIX + name;
    return { key, standard, value: attempt(() => JSON.parse(localStorage.getItem(key))) ?? standard };
  });
  // A control with nothing stored is left alone, since the user may have typed in it already.
  return controls.map(({ standard, value }) => (value === standard ? { __type__: "update" } : value));
}

export function save(values) {
  controls.forEach((control, index) => {
    const value = values[index];
    if (value === control.value) return;
    control.value = value;
    attempt(() => {
      localStorage.removeItem(control.key);
      if ((value ?? "") !== (control.standard ?? "")) localStorage.setItem(control.key, JSON.stringify(value));
    });
  });
}

// For a panel's own checkbox.
export function rememberChecked(name, box) {
  box.checked = attempt(() => JSON.parse(localStorage.getItem(PREFIX + name))) ?? box.checked;
  box.addEventListener("change", () => attempt(() => localStorage.setItem(PREFIX + name, box.checked)));
}

// The storage may be full, or barred to a page in a frame. The page then works without it.
function attempt(action) {
  try {
    return action();
  } catch {
    return null;
  }
}
