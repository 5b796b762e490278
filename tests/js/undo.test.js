import assert from "node:assert/strict";
import { beforeEach, describe, test } from "node:test";
import { ActionJournal } from "../../assets/state/action_journal.js";
import { UndoHistory } from "../../assets/state/undo_history.js";
import { createTile } from "./support.js";

describe("UndoHistory", () => {
  test("undoes the latest entry first, and redoes in the original order", () => {
    const history = new UndoHistory();
    history.push("first");
    history.push("second");
    assert.deepEqual([history.undo(), history.undo(), history.undo()], ["second", "first", undefined]);
    assert.deepEqual([history.redo(), history.redo(), history.redo()], ["first", "second", undefined]);
  });

  test("a new entry clears the redo stack", () => {
    const history = new UndoHistory();
    history.push("first");
    history.undo();
    history.push("second");
    assert.deepEqual([history.redo(), history.undo(), history.undo()], [undefined, "second", undefined]);
  });

  test("continues from the server's stacks", () => {
    const history = new UndoHistory();
    history.push("local");
    history.replaceStacks(["done"], ["undone"]);
    assert.deepEqual(
      [history.redo(), history.undo(), history.undo(), history.undo()],
      ["undone", "undone", "done", undefined],
    );
  });
});

describe("ActionJournal", () => {
  const OWN_CAT = { uid: "own", reviewer: "me", status: "rejected", label: "cat" };
  const OTHER_FOX = { uid: "other", reviewer: "someone", status: "relabelled", label: "fox" };
  let journal;
  let sequence;

  function recordAction(fields) {
    journal.record({ uid: `action ${++sequence}`, order: sequence, reviewer: "me", ...fields });
    return `action ${sequence}`;
  }

  function recordDecision(label, sampleIds = [1], status = "relabelled") {
    return recordAction({ kind: "decide", decisions: sampleIds.map((sample) => ({ sample, status, label })) });
  }

  function getLabels(tileFields) {
    return journal.getDecisions(createTile(tileFields)).map(({ label }) => label);
  }

  beforeEach(() => {
    journal = new ActionJournal(({ reviewer }) => reviewer === "me");
    sequence = 0;
  });

  test("undo restores the previous decision, and redo the later one", () => {
    recordDecision("dog");
    const target = recordDecision("fox");
    recordAction({ kind: "undo", target });
    assert.deepEqual(getLabels(), ["dog"]);
    recordAction({ kind: "redo", target });
    assert.deepEqual(getLabels(), ["fox"]);
  });

  test("undo withdraws a decision that came from the server", () => {
    recordAction({ kind: "undo", target: OWN_CAT.uid });
    assert.deepEqual(getLabels({ decisions: [OWN_CAT, OTHER_FOX] }), ["fox"]);
  });

  test("a decision replaces the reviewer's own, but not another reviewer's", () => {
    recordDecision("dog");
    assert.deepEqual(getLabels({ decisions: [OWN_CAT, OTHER_FOX] }), ["fox", "dog"]);
  });

  test("unsure replaces an own decision, except in a conflict", () => {
    recordDecision("", [1], "unsure");
    assert.deepEqual(getLabels({ decisions: [OWN_CAT] }), [""]);
    assert.deepEqual(getLabels({ decisions: [OWN_CAT, OTHER_FOX] }), ["cat", "fox", ""]);
  });

  test("reverting one sample leaves the rest of its action", () => {
    recordAction({ kind: "revert", target: recordDecision("dog", [1, 2]), target_sample: 2 });
    assert.deepEqual([getLabels({ id: 1 }), getLabels({ id: 2 })], [["dog"], []]);
  });

  test("actions that the tile already reflects are not replayed", () => {
    const uid = recordDecision("dog");
    assert.deepEqual(getLabels({ savedSequence: sequence }), []);
    assert.deepEqual(journal.getKnownUids(createTile({ savedSequence: sequence })), [uid]);
  });

  test("refused actions and stale decisions are removed", () => {
    const bulkUid = recordDecision("dog", [1, 2]);
    const refusedUid = recordDecision("fox");
    journal.removeUnsaved({ refused: { [refusedUid]: "Refused." }, stale_sample_ids: { [bulkUid]: [2] } });
    assert.deepEqual([getLabels({ id: 1 }), getLabels({ id: 2 })], [["dog"], []]);
  });
});
