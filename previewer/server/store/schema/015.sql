-- Branches have previews. A preview's `source` may now be `branch`, and a project may hold
-- `preview.branches`.
CREATE TABLE branches (
    id TEXT PRIMARY KEY,
    created_at TEXT NOT NULL,
    repository_id TEXT NOT NULL REFERENCES repositories,
    name TEXT NOT NULL,
    preview_name TEXT NOT NULL UNIQUE,
    open INTEGER NOT NULL,
    head_sha TEXT NOT NULL,
    refusal TEXT,
    refusal_is_fault INTEGER NOT NULL,
    dismissed_sha TEXT,
    checks JSON TEXT NOT NULL
);
CREATE INDEX branches_by_repository ON branches (repository_id);

ALTER TABLE previews ADD COLUMN branch_id TEXT REFERENCES branches;
CREATE INDEX previews_by_branch ON previews (branch_id) WHERE branch_id IS NOT NULL;
CREATE UNIQUE INDEX one_preview_per_branch ON previews (branch_id)
    WHERE branch_id IS NOT NULL AND removed_at IS NULL;
