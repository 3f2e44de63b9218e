-- The code host that the ids and logins in this database come from. Earlier releases knew only
-- GitHub, and did not record its address.
CREATE TABLE code_hosts (
    id TEXT PRIMARY KEY,
    created_at TEXT NOT NULL,
    url TEXT
);
INSERT INTO code_hosts (id, created_at) SELECT 'github', min(created_at) FROM repositories
HAVING count(*) > 0;
