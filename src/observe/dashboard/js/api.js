// Requests to the cloud. Addresses are relative, so a proxy may serve the page under any path.

import { keep, recall } from "./storage.js";

/** Longer than the cloud gives itself to answer, so that its own reason comes first. */
const PATIENCE_MS = 9000;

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

let token = recall("token");

export const hasToken = () => token !== null;

/** @param {string} text */
export function setToken(text) {
  token = text;
  keep("token", text);
}

/**
 * @template T
 * @param {string[]} path The segments after `/api/v1`.
 * @param {{ body?: object, parameters?: Record<string, string> }} [more] A body makes it a POST.
 * @returns {Promise<T>}
 */
export async function request(path, { body, parameters } = {}) {
  const headers = new Headers();
  if (token !== null) headers.set("Authorization", `Bearer ${token}`);
  if (body) headers.set("Content-Type", "application/json");
  const search = parameters ? `?${new URLSearchParams(parameters)}` : "";
  const response = await fetch(`api/v1/${path.map(encodeURIComponent).join("/")}${search}`, {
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
