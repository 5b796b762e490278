// @ts-check
// The client for one project's endpoints. lib/types.d.ts declares the responses.
import { Outbox } from "./outbox.js";
import { ReviewerStore } from "./reviewer_store.js";

const REQUEST_TIMEOUT_MS = 60000;

/** By access token. @type {Map<string, ApiClient>} */
const clients = new Map();

/** A JSON replacer. One lone surrogate in a note would make the request undecodable, and block the outbox. */
function replaceLoneSurrogates(_key, value) {
  return typeof value === "string" ? value.toWellFormed() : value;
}

export class ApiClient {
  /**
   * Returns the project's client. All screens share it, so that saving and undo continue across screens.
   * @param {ApiConfig} config
   */
  static of(config) {
    const client = clients.get(config.token) ?? new ApiClient(config);
    clients.set(config.token, client);
    return client;
  }

  /** @param {ApiConfig} config */
  constructor({ base, token, project }) {
    this.baseUrl = base;
    this.token = token;
    /** The project's id. */
    this.project = project;
    this.outbox = new Outbox(project, (actions) => this.call("save_actions", { project, actions }));
    this.reviewer = new ReviewerStore(this);
    window.addEventListener("beforeunload", (event) => this.outbox.hasVolatileActions && event.preventDefault());
    this.outbox.flush();
  }

  /**
   * Posts `body` to an endpoint. Rejects with an error whose message can be shown to the reviewer.
   * @template {string} Endpoint
   * @param {Endpoint} endpoint
   * @param {object} [body]
   * @returns {Promise<ApiResponse<Endpoint>>}
   */
  async call(endpoint, body = {}) {
    const { savedSequence } = this.outbox;
    const response = await fetch(`${this.baseUrl}/${endpoint}`, {
      method: "POST",
      headers: { "x-dld-token": this.token },
      body: JSON.stringify(body, replaceLoneSurrogates),
      signal: AbortSignal.timeout(REQUEST_TIMEOUT_MS),
    }).catch(() => {
      throw new Error("The server cannot be reached.");
    });
    // The server has restarted with a new secret. The page that it then serves explains how to get access.
    if (response.headers.has("x-dld-needs-link")) location.reload();
    const payload = await response.json().catch(() => ({ error: `The server failed (${response.status}).` }));
    if (payload.error) throw new Error(payload.error);
    const tiles = endpoint === "get_card" ? [payload] : (payload.cards ?? payload.tiles ?? []);
    for (const tile of tiles) tile.savedSequence = savedSequence;
    return payload;
  }

  /**
   * Fetches the next samples of the queue, and keeps them from other reviewers until the lease expires.
   * @param {LeaseRequest} request
   * @param {number} limit The maximum number of samples. 0 only renews the lease on those displayed.
   */
  leaseSamples(request, limit) {
    const { id, activity } = this.reviewer;
    return this.call("lease_samples", { ...request, limit, reviewer: id, idle_seconds: activity.idleSeconds });
  }

  /**
   * @param {ImageRef} image
   * @param {"thumb" | "tile" | "card" | "full"} size
   */
  getImageUrl({ id, version }, size) {
    return `${this.baseUrl}/image/${id}/${size}?token=${this.token}&v=${version ?? ""}`;
  }
}
