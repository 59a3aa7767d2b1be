-- The values of a sweep. Its names are in the job's request.
CREATE TABLE sweep_rows (
    job INTEGER NOT NULL,
    axis INTEGER NOT NULL,
    position INTEGER NOT NULL,
    cells TEXT NOT NULL, -- JSON
    PRIMARY KEY (job, axis, position)
) STRICT, WITHOUT ROWID;

ALTER TABLE tasks ADD COLUMN reruns TEXT; -- JSON
