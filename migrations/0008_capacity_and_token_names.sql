-- What the lab had and lacked in spells of a few minutes. The figures are in milliseconds.
CREATE TABLE capacity (
    until INTEGER NOT NULL,
    since INTEGER NOT NULL,
    cards_in_service INTEGER NOT NULL,
    cards_waited_for INTEGER NOT NULL,
    all_taken INTEGER NOT NULL
) STRICT;
CREATE INDEX capacity_by_end ON capacity (until);

ALTER TABLE tokens ADD COLUMN name TEXT;
