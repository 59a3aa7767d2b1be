-- Boosts and limits for one user, which end by themselves.
CREATE TABLE temporary_rules (
    user TEXT NOT NULL,
    kind TEXT NOT NULL,
    rule TEXT NOT NULL, -- JSON
    PRIMARY KEY (user, kind)
) STRICT, WITHOUT ROWID;

-- The terms of tasks.dependency whose status has changed since the task's row was written. A dependency can have
-- thousands of terms, and the end of one job changes only one of them.
CREATE TABLE term_statuses (
    task INTEGER NOT NULL,
    position INTEGER NOT NULL,
    status TEXT NOT NULL, -- JSON
    PRIMARY KEY (task, position)
) STRICT, WITHOUT ROWID;
