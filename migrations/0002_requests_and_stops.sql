-- A task's NULL request now stands for its job's first one, which no update changes.
ALTER TABLE jobs ADD COLUMN first_request TEXT; -- JSON; NULL while it is `request`
ALTER TABLE tasks ADD COLUMN updated_alone INTEGER NOT NULL DEFAULT 0;
UPDATE tasks SET updated_alone = 1 WHERE request IS NOT NULL;

ALTER TABLE tasks ADD COLUMN backoff TEXT; -- JSON
UPDATE tasks
SET avoided = (SELECT json_group_array(json_object('node', value)) FROM json_each(tasks.avoided))
WHERE avoided != '[]';

ALTER TABLE attempts ADD COLUMN request TEXT; -- JSON; NULL for the task's current attempt, which has the task's
UPDATE attempts
SET request = (SELECT ifnull(t.request, j.request) FROM tasks t JOIN jobs j ON j.id = t.job WHERE t.id = attempts.task)
WHERE number IS NOT (SELECT attempt FROM tasks WHERE id = attempts.task);

-- What is wanted of an attempt is kept apart from how it ends.
ALTER TABLE attempts ADD COLUMN stop TEXT; -- JSON
ALTER TABLE attempts ADD COLUMN signals TEXT NOT NULL DEFAULT '[]'; -- JSON
UPDATE attempts
SET
    stop = json_object(
        'kind', CASE
            WHEN verdict ->> '$.state' = 'CANCELLED' THEN 'cancel'
            WHEN verdict ->> '$.by' IS NULL THEN 'preempt'
            ELSE 'requeue'
        END,
        'cause', verdict ->> '$.cause',
        'by', verdict ->> '$.by'
    ),
    verdict = NULL
WHERE state = 'COMPLETING' AND verdict ->> '$.state' IN ('CANCELLED', 'REQUEUED');

ALTER TABLE tokens ADD COLUMN made_with INTEGER; -- the id of another token
-- These have no page key, and so can no longer be used.
DELETE FROM tokens WHERE kind = 'session';

ALTER TABLE uploads ADD COLUMN archive_bytes INTEGER NOT NULL DEFAULT 0;
UPDATE uploads SET archive_bytes = bytes;
