-- Spaces around a version's name are no part of it.
UPDATE runs SET version = btrim(version, E' \t\r\n') WHERE version <> btrim(version, E' \t\r\n');
UPDATE releases SET version = btrim(version, E' \t\r\n') WHERE version <> btrim(version, E' \t\r\n');
