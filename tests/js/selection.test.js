import assert from "node:assert/strict";
import { beforeEach, mock, test } from "node:test";
import { getIndicesInRectangle, Selection } from "../../assets/gallery/selection.js";

const ALL_IDS = new Uint32Array([50, 40, 30, 20, 10]);
let selection;
let onChange;

beforeEach(() => {
  onChange = mock.fn();
  selection = new Selection(onChange);
  selection.reset(ALL_IDS);
});

test("toggling twice leaves the selection unchanged", () => {
  selection.toggle(1);
  assert.deepEqual(selection.ids, new Set([40]));
  selection.toggle(1);
  assert.deepEqual([selection.size, selection.cursorIndex], [0, 1]);
});

test("a range extends from the cursor in either direction, and keeps earlier ids", () => {
  selection.toggle(0);
  selection.toggle(4);
  selection.extendTo(2);
  assert.deepEqual(selection.ids, new Set([50, 30, 20, 10]));
  assert.equal(selection.cursorIndex, 2);
});

test("a range without a cursor selects one sample", () => {
  selection.extendTo(3);
  assert.deepEqual(selection.ids, new Set([20]));
});

test("the cursor and a range stop at the ends of the list", () => {
  selection.moveCursor(-7);
  assert.equal(selection.cursorIndex, 0);
  selection.extendTo(99);
  assert.deepEqual(selection.ids, new Set(ALL_IDS));
});

test("a new list starts without selection or cursor", () => {
  selection.selectAll();
  selection.moveCursor(2);
  selection.reset([7, 8]);
  assert.deepEqual([selection.size, selection.cursorIndex], [0, -1]);
});

test("each operation notifies once", () => {
  onChange.mock.resetCalls();
  selection.toggle(0);
  selection.extendTo(3);
  selection.selectAll();
  selection.clear();
  assert.equal(onChange.mock.callCount(), 4);
});

test("a rectangle selects the cells that it touches, and none outside the grid", () => {
  const layout = { columnCount: 3, cellWidth: 100, cellHeight: 50 };
  assert.deepEqual(getIndicesInRectangle({ left: 150, top: 10, right: 210, bottom: 60 }, layout, 7), [1, 2, 4, 5]);
  assert.deepEqual(getIndicesInRectangle({ left: 250, top: 0, right: 900, bottom: 10 }, layout, 7), [2]);
  assert.deepEqual(getIndicesInRectangle({ left: -80, top: 110, right: 900, bottom: 900 }, layout, 7), [6]);
});
