// Test doubles and factories for the unit tests of assets/.

/** An in-memory localStorage. As in a browser, its entries are its enumerable properties. */
class MemoryStorage {
  getItem(key) {
    return Object.hasOwn(this, key) ? this[key] : null;
  }

  setItem(key, value) {
    this[key] = value;
  }

  removeItem(key) {
    delete this[key];
  }
}

/** Replaces the global localStorage with an empty one. */
export function resetLocalStorage() {
  Object.defineProperty(globalThis, "localStorage", { value: new MemoryStorage(), configurable: true });
}

/** Resolves after all pending promise callbacks have run. */
export function flushMicrotasks() {
  return new Promise((resolve) => setImmediate(resolve));
}

/** Returns an undecided tile that is labeled cat and suggested as dog. */
export function createTile(overrides = {}) {
  return {
    id: 1,
    version: 0,
    path: "cat/1.png",
    given: "cat",
    label: "cat",
    status: "unreviewed",
    decisions: [],
    suggestion: { kind: "class", label: "dog" },
    savedSequence: 0,
    ...overrides,
  };
}

export const SUGGESTS_EXCLUSION = { suggestion: { kind: "exclusion", reason: "non_photo" } };
export const SUGGESTS_NOTHING = { suggestion: { kind: "class", label: "cat" } };
