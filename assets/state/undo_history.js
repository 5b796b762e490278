// @ts-check
// One reviewer's undo and redo stacks. The server's decision log is authoritative; this copy lets undo respond at
// once, and work while the server is unreachable.

export class UndoHistory {
  /** @type {UndoEntry[]} */
  #undoStack = [];
  /** @type {UndoEntry[]} */
  #redoStack = [];

  /**
   * Replaces both stacks with the server's. In each, the next entry is the last.
   * @param {UndoEntry[]} undoStack
   * @param {UndoEntry[]} redoStack
   */
  replaceStacks(undoStack, redoStack) {
    this.#undoStack = undoStack;
    this.#redoStack = redoStack;
  }

  /**
   * Adds a new action, which ends the possibility to redo.
   * @param {UndoEntry} entry
   */
  push(entry) {
    this.#undoStack.push(entry);
    this.#redoStack = [];
  }

  /** Moves the latest entry to the redo stack and returns it, or returns undefined if there is none. */
  undo() {
    const entry = this.#undoStack.pop();
    if (entry) this.#redoStack.push(entry);
    return entry;
  }

  /** Moves the last undone entry back and returns it, or returns undefined if there is none. */
  redo() {
    const entry = this.#redoStack.pop();
    if (entry) this.#undoStack.push(entry);
    return entry;
  }
}
