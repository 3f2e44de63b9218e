-- Views have host names of their own, and a bug report keeps its reviewer's screen. A project may
-- now hold `logins`.

-- A name outlasts its preview, since a later view may need its certificate.
CREATE TABLE leases (
    id TEXT PRIMARY KEY,
    created_at TEXT NOT NULL,
    name TEXT UNIQUE,
    domain TEXT NOT NULL,
    pool TEXT,
    preview_id TEXT NOT NULL,
    kind TEXT NOT NULL,
    subject_id TEXT NOT NULL,
    "grant" JSON TEXT NOT NULL,
    by_stranger INTEGER NOT NULL,
    changed INTEGER NOT NULL
);
CREATE INDEX leases_by_preview ON leases (preview_id);
CREATE INDEX leases_by_pool ON leases (pool);

CREATE TABLE certificates (
    id TEXT PRIMARY KEY,
    created_at TEXT NOT NULL,
    domain TEXT NOT NULL,
    for_view INTEGER NOT NULL,
    asked_at TEXT NOT NULL
);

ALTER TABLE bug_reports ADD COLUMN sender TEXT NOT NULL DEFAULT '';
ALTER TABLE bug_reports ADD COLUMN by_stranger INTEGER NOT NULL DEFAULT 0;
ALTER TABLE bug_reports ADD COLUMN label TEXT;
ALTER TABLE bug_reports ADD COLUMN "window" TEXT;
ALTER TABLE bug_reports ADD COLUMN sealed_session TEXT;
