// Requests to the cloud. Addresses are relative, so a proxy may serve the page under any path.

const TOKEN_KEY = "fogline-token";
/** Longer than the cloud gives itself to answer, so that its own reason comes first. */
const PATIENCE_MS = 7000;

/** The cloud answered, and said no. */
export class Refusal extends Error {
  /**
   * @param {number} status
   * @param {string} reason
   */
  constructor(status, reason) {
    super(reason);
    this.status = status;
  }
}

/** Kept for this tab only. Unlike a cookie, it is not sent to other ports of the same host. */
let token = withStorage((storage) => storage.getItem(TOKEN_KEY));

/**
 * A browser that blocks site data throws at the mere mention of storage.
 * @template T
 * @param {(storage: Storage) => T} use
 */
function withStorage(use) {
  try {
    return use(sessionStorage);
  } catch {
    return null;
  }
}

export const hasToken = () => token !== null;

/** @param {string} text */
export function setToken(text) {
  token = text;
  withStorage((storage) => storage.setItem(TOKEN_KEY, text));
}

/**
 * @template T
 * @param {string[]} path The segments after `/api/v1`.
 * @param {object} [body] Makes it a POST.
 * @returns {Promise<T>}
 */
export async function request(path, body) {
  const headers = new Headers();
  if (token !== null) headers.set("Authorization", `Bearer ${token}`);
  if (body) headers.set("Content-Type", "application/json");
  const response = await fetch(`api/v1/${path.map(encodeURIComponent).join("/")}`, {
    method: body ? "POST" : "GET",
    headers,
    body: body && JSON.stringify(body),
    cache: "no-store",
    signal: AbortSignal.timeout(PATIENCE_MS),
  });
  if (response.ok) return response.json();
  // A proxy's error is not JSON.
  const reason = (await response.json().catch(() => null))?.error;
  throw new Refusal(response.status, reason ?? `HTTP status ${response.status}`);
}

/** @param {unknown} error */
export const reasonFor = (error) => (error instanceof Refusal ? error.message : "no answer came");
