// The changes that the page can ask of the cloud. Each gives whether it was accepted.

import { Refusal, request } from "./api.js";
import { refreshNow } from "./refresh.js";
import { change, state } from "./state.js";

/** @import { Pin, Policy } from "./answers" */

const SUCCESS_SHOWN_MS = 4000;
const FAILURE_SHOWN_MS = 15_000;

/**
 * @param {string} fog
 * @param {Pin} pin
 */
export function pinFog(fog, pin) {
  const done = pin === "auto" ? `${fog} follows the policy.` : `${fog} is pinned to the ${pin}.`;
  return order(["fogs", fog, "pin"], { pin }, done);
}

/**
 * @param {string} topic
 * @param {string} fog Empty to remove the pin.
 */
export function pinTopic(topic, fog) {
  const done = fog ? `${topic} is pinned to ${fog}.` : `${topic} is not pinned.`;
  return order(["topics", "pin"], { topic, fog: fog || null }, done);
}

/**
 * @param {string} max
 * @param {string} min Empty to keep its proportion.
 */
export function setBudget(max, min) {
  return order(["budget"], { max, min: min || null }, `The budget is ${max}.`);
}

/** @param {Policy} policy */
export function setPolicy(policy) {
  return order(["policy"], { policy }, `The policy is ${policy}.`);
}

/** @param {string} edge */
export function forgetEdge(edge) {
  return order(["edges", edge, "forget"], {}, `No more rows are expected from ${edge}.`);
}

/** @param {string} fog */
export function forgetFog(fog) {
  return order(["fogs", fog, "forget"], {}, `${fog} is no longer listed.`);
}

/**
 * @param {string} sql
 * @param {string[]} reset
 */
export function submit(sql, reset) {
  return order(["job", "submit"], { sql, reset }, "The job has changed.");
}

/** @param {string} query */
export function cancel(query) {
  return order(["job", "cancel"], { query }, `${query} is cancelled.`);
}

/**
 * @param {string[]} path
 * @param {object} body
 * @param {string} done
 */
async function order(path, body, done) {
  const failure = await request(path, { body }).then(
    () => null,
    (error) =>
      error instanceof Refusal
        ? `${error.status < 500 ? "Refused" : "Not done"}: ${error.message}`
        : "The cloud did not answer, so the change may not have been made.",
  );
  const outcome = { text: failure ?? done, failed: failure !== null };
  change({ outcome });
  const shownMs = failure ? FAILURE_SHOWN_MS : SUCCESS_SHOWN_MS;
  setTimeout(() => state.outcome === outcome && change({ outcome: null }), shownMs);
  if (!failure) refreshNow();
  return !failure;
}
