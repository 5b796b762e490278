// @ts-check
// Keeps actions in localStorage until the server confirms that they are on disk. The server ignores a repeated uid,
// so an action may be sent more than once.
import { getErrorMessage } from "../lib/format.js";
import { createRandomId, listStorageKeys, readStorage, removeFromStorage, writeStorage } from "../lib/storage.js";
import { sleep } from "../lib/timing.js";

const MAX_BATCH_SIZE = 50;
const RETRY_DELAY_MS = 500;

/** Dispatches "change" when its state changes, and "saved" with the server's response as `detail`. */
export class Outbox extends EventTarget {
  /** The messages with which the server refused actions of the last batch. @type {string[]} */
  refusalMessages = [];
  /** Why the last request failed, or "" if it succeeded. */
  errorMessage = "";
  /** The sequence number of the last action that the server has answered. */
  savedSequence = 0;
  /** The uids of pending actions that localStorage could not hold. @type {Set<string>} */
  #volatileUids = new Set();
  /** @type {Promise<void> | null} */
  #activeFlush = null;
  #projectId;
  #sendActions;
  #lastSequence;

  /**
   * Restores the actions that an earlier page left unsaved.
   * @param {string} projectId
   * @param {(actions: Action[]) => Promise<ApiResponses["save_actions"]>} sendActions
   */
  constructor(projectId, sendActions) {
    super();
    this.#projectId = projectId;
    this.#sendActions = sendActions;
    /** Each action has its own key under this prefix, so that two tabs cannot overwrite each other's. */
    this.keyPrefix = `outbox:${projectId}:`;
    /** Oldest first. @type {Action[]} */
    this.pendingActions = listStorageKeys(this.keyPrefix)
      .flatMap((key) => readStorage(key) ?? [])
      .sort((first, second) => first.order - second.order);
    this.#lastSequence = this.pendingActions.at(-1)?.order ?? 0;
  }

  /** Whether closing the page would lose actions. */
  get hasVolatileActions() {
    return this.#volatileUids.size > 0;
  }

  /**
   * Stores an action and starts to send it.
   * @param {Omit<Action, "uid" | "timestamp" | "order">} fields
   * @returns {Action}
   */
  enqueue(fields) {
    // Based on the clock, so that the actions of several tabs are restored in the order in which they were made.
    this.#lastSequence = Math.max(this.#lastSequence + 1, Date.now());
    const action = { ...fields, uid: createRandomId(), timestamp: Date.now() / 1000, order: this.#lastSequence };
    const isPersisted = writeStorage(this.keyPrefix + action.uid, action);
    if (!isPersisted) this.#volatileUids.add(action.uid);
    this.pendingActions.push(action);
    this.#dispatchChange();
    this.flush();
    return action;
  }

  /** Sends the pending actions, retrying without limit. Resolves when none is left. */
  flush() {
    if (this.pendingActions.length) this.#activeFlush ??= this.#sendPendingActions();
    return this.#activeFlush ?? Promise.resolve();
  }

  async #sendPendingActions() {
    while (this.pendingActions.length) {
      const batch = this.pendingActions.slice(0, MAX_BATCH_SIZE);
      try {
        this.#acknowledgeBatch(batch, await this.#sendActions(batch));
      } catch (error) {
        this.errorMessage = getErrorMessage(error);
        this.#dispatchChange();
        await sleep(RETRY_DELAY_MS);
      }
    }
    this.#activeFlush = null;
  }

  /**
   * @param {Action[]} batch
   * @param {ApiResponses["save_actions"]} response
   */
  #acknowledgeBatch(batch, response) {
    for (const action of batch) {
      removeFromStorage(this.keyPrefix + action.uid);
      this.#volatileUids.delete(action.uid);
      this.savedSequence = action.order;
      // A refused action is never sent again, but it stays recoverable.
      if (action.uid in response.refused) writeStorage(`refused:${this.#projectId}:${action.uid}`, action);
    }
    this.pendingActions.splice(0, batch.length);
    this.refusalMessages = Object.values(response.refused);
    this.errorMessage = "";
    this.dispatchEvent(new CustomEvent("saved", { detail: response }));
    this.#dispatchChange();
  }

  #dispatchChange() {
    this.dispatchEvent(new Event("change"));
  }
}
