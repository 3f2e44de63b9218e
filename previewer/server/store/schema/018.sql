-- The review of each preview's last deploy. model/review.py describes the JSON in `pages`.
CREATE TABLE reviews (
    id TEXT PRIMARY KEY,
    created_at TEXT NOT NULL,
    format INTEGER NOT NULL,
    preview_id TEXT NOT NULL REFERENCES previews ON DELETE CASCADE,
    deploy_id TEXT NOT NULL,
    sha TEXT NOT NULL,
    before JSON TEXT,
    finished INTEGER NOT NULL,
    tries INTEGER NOT NULL,
    skipped TEXT,
    error TEXT,
    pages JSON TEXT NOT NULL,
    gaps JSON TEXT NOT NULL,
    seconds REAL
);
CREATE INDEX reviews_by_preview ON reviews (preview_id);
