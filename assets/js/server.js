// The app's own routes, and whether it can be reached.

export const BASE = new URL("..", import.meta.url).href.replace(/\/$/, "");
export const LOST = "The connection to the app was lost. Check that it is still running.";
export const SILENT = "The app is not answering.";
export const LOGGED_OUT = "Your login has expired.";

// `status` is 0 if no answer came. The message is written for the user.
export class RequestError extends Error {
  constructor(message, status = 0) {
    super(message);
    this.status = status;
  }
}

// Gives the JSON at a path below BASE, or null if there is none. With a `body` it is a POST.
export async function ask(path, body, timeoutMs = 60_000) {
  const post = body && { method: "POST", headers: { "content-type": "application/json" }, body: JSON.stringify(body) };
  const signal = AbortSignal.timeout(timeoutMs);
  const response = await fetch(BASE + path, { ...post, cache: "no-store", signal }).catch((error) => {
    throw new RequestError(error.name === "TimeoutError" ? SILENT : LOST);
  });
  const content = await response.json().catch(() => null);
  if (response.ok) return content;
  if (response.status === 401) throw new RequestError(LOGGED_OUT, 401);
  // Any other refusal without a reason is a proxy's.
  throw typeof content?.detail === "string" ? new RequestError(content.detail, response.status) : new RequestError(LOST);
}

// Why the app cannot be used now, or null.
export function trouble() {
  return ask("/../login_check", null, 4000).then(
    () => null,
    (error) => error.message,
  );
}
