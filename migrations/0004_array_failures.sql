ALTER TABLE jobs ADD COLUMN failures TEXT; -- JSON; where an unfinished array's tasks have failed quickly
