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
