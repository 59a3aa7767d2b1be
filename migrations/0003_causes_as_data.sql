-- Causes are JSON. One that was stored as a sentence is a JSON string.
UPDATE tasks SET cause = json_quote(cause) WHERE cause IS NOT NULL;

-- An attempt that its first node did not take does not count as a start, so that cause must be data.
UPDATE attempts
SET verdict = json_set(verdict, '$.cause', json_object(
    'kind', 'launch_failed',
    'node', allocation ->> '$[0].node',
    'error', substr(verdict ->> '$.cause', length((allocation ->> '$[0].node') || ' could not launch it: ') + 1)
))
WHERE instr(verdict ->> '$.cause', (allocation ->> '$[0].node') || ' could not launch it: ') = 1;

ALTER TABLE events ADD COLUMN data TEXT; -- JSON; NULL for an event that has only its sentence in `detail`

-- The head's wish that a step end is kept apart from what its nodes report.
UPDATE steps
SET plan = json_set(plan, '$.stop', plan ->> '$.ending.stopped', '$.ending', NULL)
WHERE ended_at IS NULL AND plan ->> '$.ending.stopped' IS NOT NULL AND NOT ifnull(plan ->> '$.was_interrupted', 0);
