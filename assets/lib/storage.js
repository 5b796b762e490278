// @ts-check
// JSON values in localStorage. All keys of the app share one prefix.

export const STORAGE_PREFIX = "dld:";

/**
 * @param {string} key
 * @param {any} [defaultValue] Returned if `key` is absent.
 * @returns {any}
 */
export function readStorage(key, defaultValue) {
  return JSON.parse(localStorage.getItem(STORAGE_PREFIX + key) ?? "null") ?? defaultValue;
}

/**
 * @param {string} key
 * @param {unknown} value
 * @returns {boolean} False if localStorage is full or disabled.
 */
export function writeStorage(key, value) {
  try {
    localStorage.setItem(STORAGE_PREFIX + key, JSON.stringify(value));
    return true;
  } catch {
    return false;
  }
}

/** @param {string} key */
export function removeFromStorage(key) {
  localStorage.removeItem(STORAGE_PREFIX + key);
}

/**
 * Lists the stored keys that start with `keyPrefix`, in the form that `readStorage` takes.
 * @param {string} keyPrefix
 */
export function listStorageKeys(keyPrefix) {
  return Object.keys(localStorage)
    .filter((key) => key.startsWith(STORAGE_PREFIX + keyPrefix))
    .map((key) => key.slice(STORAGE_PREFIX.length));
}

/** Returns 128 random bits as text. `crypto.randomUUID` is unavailable on a shared link, which is plain HTTP. */
export function createRandomId() {
  const words = crypto.getRandomValues(new Uint32Array(4));
  return [...words].map((word) => word.toString(36)).join("");
}
