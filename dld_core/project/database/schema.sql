-- Format 2. A change here needs a new version, a migration in store.py and a stored project in tests/fixtures.

CREATE TABLE meta (key TEXT PRIMARY KEY, value TEXT NOT NULL);  -- values are JSON

-- One row for each way that a label was spelt. Rows with the same name are one class.
CREATE TABLE classes (
    id INTEGER PRIMARY KEY,
    spelling TEXT UNIQUE,  -- NULL for a class that a reviewer added
    name TEXT NOT NULL,
    listed INTEGER NOT NULL DEFAULT 1  -- whether the data set still has it
);

CREATE TABLE samples (
    id INTEGER PRIMARY KEY,
    path TEXT NOT NULL,
    content TEXT NOT NULL,  -- hash of the file
    size INTEGER NOT NULL,
    modified INTEGER NOT NULL,
    problem TEXT NOT NULL,  -- why it is unreadable
    class INTEGER REFERENCES classes,
    version INTEGER NOT NULL,  -- hash of the content and the label; a decision holds for one version
    split TEXT NOT NULL,
    extra TEXT NOT NULL,  -- the label file's other columns, as JSON
    excluded INTEGER NOT NULL,  -- by the label file
    missing INTEGER NOT NULL
);

CREATE TABLE runs (
    id INTEGER PRIMARY KEY,
    key TEXT NOT NULL UNIQUE,  -- hash of all that decides the result
    created REAL NOT NULL,
    settings TEXT NOT NULL,
    noise TEXT NOT NULL,  -- planted noise, as JSON; null for a run on the real labels
    matrix TEXT NOT NULL,
    sorting TEXT NOT NULL,
    results TEXT NOT NULL,
    complete INTEGER NOT NULL DEFAULT 0
);

CREATE TABLE actions (
    seq INTEGER PRIMARY KEY,
    uid TEXT NOT NULL UNIQUE,  -- made by the sender, so that a repeat is recognised
    who TEXT NOT NULL,
    at REAL NOT NULL,
    kind TEXT NOT NULL,  -- decide, undo, redo or revert
    how TEXT NOT NULL,
    run INTEGER,
    target TEXT,  -- the uid that an undo, redo or revert acts on
    target_sample INTEGER,  -- set if it acts on one image only
    reviewer TEXT NOT NULL DEFAULT ''  -- the browser's id, which outlasts a change of name; empty if there is none
);
CREATE INDEX actions_by_target ON actions (target);

CREATE TABLE decisions (
    action INTEGER NOT NULL REFERENCES actions,
    sample INTEGER NOT NULL REFERENCES samples,
    version INTEGER NOT NULL,
    status TEXT NOT NULL,
    class INTEGER REFERENCES classes,
    label TEXT NOT NULL,  -- the class's name at the time
    suggestion TEXT NOT NULL,  -- as shown; empty if it was hidden
    seen INTEGER NOT NULL,
    note TEXT NOT NULL,
    settles INTEGER NOT NULL DEFAULT 0,  -- it replaces the earlier decisions, which its maker had seen
    PRIMARY KEY (action, sample)
) WITHOUT ROWID;

-- Measured once for each distinct file.
CREATE TABLE quality (
    content TEXT PRIMARY KEY,
    width INTEGER,  -- all are NULL if the file could not be decoded
    height INTEGER,
    blur REAL,
    darkness REAL,
    blankness REAL
) WITHOUT ROWID;

CREATE TRIGGER actions_stay BEFORE UPDATE ON actions BEGIN SELECT RAISE(ABORT, 'the log is append-only'); END;
CREATE TRIGGER actions_last BEFORE DELETE ON actions BEGIN SELECT RAISE(ABORT, 'the log is append-only'); END;
CREATE TRIGGER decisions_stay BEFORE UPDATE ON decisions BEGIN SELECT RAISE(ABORT, 'the log is append-only'); END;
CREATE TRIGGER decisions_last BEFORE DELETE ON decisions BEGIN SELECT RAISE(ABORT, 'the log is append-only'); END;
