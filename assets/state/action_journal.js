// @ts-check
// This page's recent actions. Replayed over a tile that was fetched earlier, they give its current decisions without
// another request.

const MAX_ENTRY_COUNT = 500;

/**
 * Returns whether `decisions` disagree on the label. An exclusion has the empty label, and "unsure" has no say.
 * @param {EffectiveDecision[]} decisions
 */
export function isConflict(decisions) {
  const labels = decisions.filter(({ status }) => status !== "unsure").map(({ label }) => label);
  return new Set(labels).size > 1;
}

export class ActionJournal {
  /** Oldest first. @type {{action: Action, decisionsBySample: Map<number, DecisionInput>}[]} */
  #entries = [];
  #isOwnDecision;

  /** @param {(decision: EffectiveDecision) => boolean} isOwnDecision */
  constructor(isOwnDecision) {
    this.#isOwnDecision = isOwnDecision;
  }

  /** @param {Action} action */
  record(action) {
    const decisionsBySample = new Map(action.decisions?.map((decision) => [decision.sample, decision]));
    this.#entries.push({ action, decisionsBySample });
    if (this.#entries.length > MAX_ENTRY_COUNT) this.#entries.shift();
  }

  /**
   * Removes what the server did not store: whole actions that it refused, and single stale decisions.
   * @param {Pick<ApiResponses["save_actions"], "refused" | "stale_sample_ids">} response
   */
  removeUnsaved({ refused, stale_sample_ids: staleSampleIds }) {
    this.#entries = this.#entries.filter(({ action }) => !(action.uid in refused));
    for (const { action, decisionsBySample } of this.#entries) {
      for (const sampleId of staleSampleIds[action.uid] ?? []) decisionsBySample.delete(sampleId);
    }
  }

  /**
   * Returns the effective decisions on `tile`: the server's, updated by the actions since the tile was fetched.
   * @param {Tile} tile
   * @returns {EffectiveDecision[]}
   */
  getDecisions(tile) {
    const withdrawnUids = new Set();
    /** @type {EffectiveDecision[]} */
    const localDecisions = [];
    for (const { action, decisionsBySample } of this.#entries) {
      if (action.order <= (tile.savedSequence ?? 0)) continue;
      const decision = decisionsBySample.get(tile.id);
      if (decision)
        localDecisions.push({
          ...decision,
          uid: action.uid,
          reviewer_name: action.reviewer_name,
          reviewer: action.reviewer,
        });
      const appliesToTile = (action.target_sample ?? tile.id) === tile.id;
      if (action.kind === "redo") withdrawnUids.delete(action.target);
      else if (action.target && appliesToTile) withdrawnUids.add(action.target);
    }
    const serverDecisions = tile.decisions.filter(({ uid }) => !withdrawnUids.has(uid));
    const latestDecision = localDecisions.findLast(({ uid }) => !withdrawnUids.has(uid));
    if (!latestDecision) return serverDecisions;
    // A reviewer's decision replaces their earlier one, except that "unsure" leaves a conflict open.
    if (latestDecision.status === "unsure" && isConflict(serverDecisions)) return [...serverDecisions, latestDecision];
    return [...serverDecisions.filter((decision) => !this.#isOwnDecision(decision)), latestDecision];
  }

  /**
   * Returns the uids of all actions on `tile` that this page knows of, effective or not.
   * @param {Tile} tile
   */
  getKnownUids(tile) {
    const localEntries = this.#entries.filter(({ decisionsBySample }) => decisionsBySample.has(tile.id));
    return [...tile.decisions.map(({ uid }) => uid), ...localEntries.map(({ action }) => action.uid)];
  }
}
