// The way from one part of the page to another. Gradio draws a tab only when it is first selected.

const waiting = new Map(); // of promises with their `resolve`, by name

function slot(name) {
  if (!waiting.has(name)) {
    let resolve;
    waiting.set(name, { promise: new Promise((fulfil) => (resolve = fulfil)), resolve });
  }
  return waiting.get(name);
}

export function register(name, component) {
  slot(name).resolve(component);
}

// The component of this name, once it is drawn.
export function mounted(name) {
  return slot(name).promise;
}

// Triggers one of the events that ui/shell.py has for each tab.
export async function triggerInTab(tab, event) {
  (await mounted("shell")).trigger(`${tab}_${event}`);
}

// `tab` is its title in lower case.
export function showTab(tab) {
  return triggerInTab(tab, "show");
}
