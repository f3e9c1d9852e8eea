// What this tab keeps through a reload. Unlike a cookie, it is not sent to other ports of the same host.
//
// A browser that blocks site data throws at the mere mention of storage.

/** @param {string} key */
export function recall(key) {
  try {
    return sessionStorage.getItem(`fogline-${key}`);
  } catch {
    return null;
  }
}

/**
 * @param {string} key
 * @param {string} text
 */
export function keep(key, text) {
  try {
    sessionStorage.setItem(`fogline-${key}`, text);
  } catch {
    // It lasts until the reload, then.
  }
}
