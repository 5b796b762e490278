import assert from "node:assert/strict";
import { beforeEach, test } from "node:test";
import { Outbox } from "../../assets/state/outbox.js";
import { flushMicrotasks, resetLocalStorage } from "./support.js";

const SUCCESS = { refused: {} };

/** Returns an outbox, and its requests, which the test resolves or rejects. */
function createOutbox(projectId = "project") {
  const requests = [];
  const outbox = new Outbox(projectId, (actions) => {
    const request = { actions, ...Promise.withResolvers() };
    requests.push(request);
    return request.promise;
  });
  return { outbox, requests };
}

function getUids(actions) {
  return actions.map(({ uid }) => uid);
}

beforeEach(resetLocalStorage);

test("an action stays in localStorage until the server confirms it", async () => {
  const { outbox, requests } = createOutbox();
  const action = outbox.enqueue({ kind: "decide" });
  assert.deepEqual(Object.keys(localStorage), [`dld:outbox:project:${action.uid}`]);
  assert.equal(outbox.savedSequence, 0);

  requests[0].resolve(SUCCESS);
  await outbox.flush();
  assert.deepEqual(Object.keys(localStorage), []);
  assert.deepEqual(outbox.pendingActions, []);
  assert.equal(outbox.savedSequence, action.order);
});

test("actions are sent in order, one request at a time, at most 50 in each", async () => {
  const { outbox, requests } = createOutbox();
  const actions = Array.from({ length: 60 }, () => outbox.enqueue({ kind: "decide" }));
  for (let index = 0; index < 3; index++) {
    assert.equal(requests.length, index + 1);
    requests[index].resolve(SUCCESS);
    await flushMicrotasks();
  }
  const batchSizes = requests.map((request) => request.actions.length);
  assert.deepEqual(batchSizes, [1, 50, 9]);
  assert.deepEqual(getUids(requests.flatMap((request) => request.actions)), getUids(actions));
});

test("a failed request is reported, and retried with the same uid", async (context) => {
  context.mock.timers.enable({ apis: ["setTimeout"] });
  const { outbox, requests } = createOutbox();
  const action = outbox.enqueue({ kind: "decide" });
  requests[0].reject(new Error("Unreachable."));
  await flushMicrotasks();
  assert.equal(outbox.errorMessage, "Unreachable.");

  context.mock.timers.runAll();
  await flushMicrotasks();
  assert.deepEqual(requests[1].actions, [action]);
  requests[1].resolve(SUCCESS);
  await outbox.flush();
  assert.equal(outbox.errorMessage, "");
});

test("a new page restores the unsaved actions of all tabs of its project, oldest first", (context) => {
  context.mock.timers.enable({ apis: ["Date"], now: 1000 });
  const tabs = [createOutbox().outbox, createOutbox().outbox];
  createOutbox("other project").outbox.enqueue({ kind: "decide" });
  const actions = [0, 1, 0, 1].map((tabIndex) => {
    context.mock.timers.tick(10);
    return tabs[tabIndex].enqueue({ kind: "decide" });
  });
  context.mock.timers.setTime(0);

  const { outbox } = createOutbox();
  assert.deepEqual(outbox.pendingActions, actions);
  const nextAction = outbox.enqueue({ kind: "undo" });
  assert.ok(nextAction.order > actions.at(-1).order, "the order must survive a clock that was set back");
});

test("a refused action is archived and does not block the next one", async () => {
  const { outbox, requests } = createOutbox();
  const refusedAction = outbox.enqueue({ kind: "undo" });
  const nextAction = outbox.enqueue({ kind: "decide" });
  requests[0].resolve({ refused: { [refusedAction.uid]: "No such action." } });
  await flushMicrotasks();
  assert.deepEqual(outbox.refusalMessages, ["No such action."]);
  assert.deepEqual(JSON.parse(localStorage.getItem(`dld:refused:project:${refusedAction.uid}`)), refusedAction);
  assert.deepEqual(requests[1].actions, [nextAction]);
});

test("with a full localStorage an action is still sent, and is volatile until then", async (context) => {
  context.mock.method(localStorage, "setItem", () => {
    throw new Error("QuotaExceededError");
  });
  const { outbox, requests } = createOutbox();
  outbox.enqueue({ kind: "decide" });
  assert.equal(outbox.hasVolatileActions, true);
  requests[0].resolve(SUCCESS);
  await outbox.flush();
  assert.equal(outbox.hasVolatileActions, false);
});
