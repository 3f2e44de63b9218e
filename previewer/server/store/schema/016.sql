-- Pull requests' migrations are tried on the default branch. A row has its preview's id.
CREATE TABLE merge_checks (
    id TEXT PRIMARY KEY REFERENCES previews ON DELETE CASCADE,
    created_at TEXT NOT NULL,
    sha TEXT NOT NULL,
    migrations_key TEXT NOT NULL,
    due_since TEXT,
    tries INTEGER NOT NULL,
    result JSON TEXT
);

-- Earlier releases did not record a pull request's target, so each open one is read again.
ALTER TABLE pull_requests ADD COLUMN base_branch TEXT NOT NULL DEFAULT '';
UPDATE pull_requests SET fingerprint = NULL WHERE open;

-- In format 2, the JSON in `databases` and `old_code` has conversions, relations, locks against
-- writes, sizes, and the tables and paths of which nothing was learned. model/comparison.py
-- describes each field. What an earlier release measured lacks them, and is shown with a caveat.
ALTER TABLE comparisons ADD COLUMN format INTEGER NOT NULL DEFAULT 2;
UPDATE comparisons SET format = 1 WHERE measured;
