BEGIN TRANSACTION;
CREATE TABLE allowlists (
    id TEXT PRIMARY KEY,
    created_at TEXT NOT NULL,
    hosts JSON TEXT NOT NULL
);
CREATE TABLE audit (
    id TEXT PRIMARY KEY,
    created_at TEXT NOT NULL,
    actor TEXT NOT NULL,
    action TEXT NOT NULL,
    subject TEXT NOT NULL,
    detail TEXT NOT NULL
);
INSERT INTO "audit" VALUES('419c410bffdbde16','2027-01-04T11:20:59.547632Z','(admin)','set secrets','acme/notes1','GREETING');
INSERT INTO "audit" VALUES('e38014c8395ee85a','2027-01-04T11:21:02.763350Z','(admin)','checkpoint','notes1-pr-1','saved');
INSERT INTO "audit" VALUES('ffdeed778726b234','2027-01-04T11:21:03.385752Z','(admin)','keep','notes1-pr-1','');
INSERT INTO "audit" VALUES('45d9626bdb431574','2027-01-04T11:21:03.612729Z','(admin)','sleep','notes1-pr-1','');
CREATE TABLE base_views (
    id TEXT PRIMARY KEY,
    created_at TEXT NOT NULL,
    preview_id TEXT NOT NULL REFERENCES previews ON DELETE CASCADE,
    key TEXT NOT NULL,
    "release" JSON TEXT NOT NULL
);
CREATE TABLE bases (
    id TEXT PRIMARY KEY,
    created_at TEXT NOT NULL,
    origin TEXT NOT NULL,
    isolated INTEGER NOT NULL,
    runtime TEXT NOT NULL,
    release JSON TEXT NOT NULL,
    used_at TEXT NOT NULL,
    cold_at TEXT NOT NULL
, holds JSON TEXT NOT NULL DEFAULT '[]');
INSERT INTO "bases" VALUES('3ed2b87821637331','2027-01-04T11:20:59.487458Z','github-1001',0,'emulation','{"sha":"5fcb2b70fb8d0b4de8b57860b390d2a68e045884","project":{"machine":{"image":"default","cpus":1,"memory":536870912,"disk":10737418240,"packages":[],"services":[],"python":null,"node":null,"tools":[]},"source":{"submodules":true,"lfs":true},"env":{},"steps":{"install":{"run":"echo ran >> installs.log","dir":".","env":{},"watch":["requirements.txt"],"watch_env":[],"timeout":"15m"},"migrate":{"run":"bash migrate.sh","dir":".","env":{},"watch":null,"watch_env":[],"timeout":"15m"},"seed":{"run":"bash sql.sh \"INSERT INTO notes VALUES (''seeded'')\"","dir":".","env":{},"watch":null,"watch_env":[],"timeout":"15m"}},"processes":{"web":{"run":"python3 app.py","port":8000,"health":"/healthz","health_timeout":"2m","path":null,"host_header":null,"dir":".","env":{},"watch":null,"schedule":null}},"logins":{},"review":null,"preview":{"label":null,"drafts":false,"paths":null,"branches":[],"forks":"approve","bots":"isolated","access":null,"public_paths":[],"subdomains":false,"serve_during_deploy":false,"note":null,"open":"/","migrations":null,"on_migration_edit":"rewind","on_data_loss":"report","sleep_after":"10m","expire_after":"7d"},"egress":{"allow":null}},"step_keys":{"install":"40d12ba1116f0b75a8c44db62d99c8953d2088086631ef1c26b1b809e39fcbf6","migrate":"319b91164ce96fbf95f378abf58ee9920baefd39deca482ea2b9b462f0e1e74f","seed":"65f1e3d551b548605b01ee7a320c25a05af2cba413b164142ea1c98dc95fb5cc"},"process_keys":{},"migrations":{"migrations/001_notes.sql":"69404129b11ff1d1d56a96c261b3c2b910c38353"},"repeatable":{},"submodules":{},"env":null,"domain":null,"unused_postgres":null}','2027-01-04T11:20:59.652446Z','2027-01-04T11:20:59.487450Z','[]');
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
CREATE TABLE bug_reports (
    id TEXT PRIMARY KEY,
    created_at TEXT NOT NULL,
    preview_id TEXT NOT NULL REFERENCES previews ON DELETE CASCADE,
    pull_request_id TEXT,
    author TEXT NOT NULL,
    text TEXT NOT NULL,
    path TEXT NOT NULL,
    sha TEXT NOT NULL,
    command_id TEXT NOT NULL,
    posted INTEGER NOT NULL
, sender TEXT NOT NULL DEFAULT '', by_stranger INTEGER NOT NULL DEFAULT 0, label TEXT, "window" TEXT, sealed_session TEXT);
CREATE TABLE builders (
    id TEXT PRIMARY KEY,
    created_at TEXT NOT NULL,
    name TEXT NOT NULL,
    origin TEXT NOT NULL,
    keys JSON TEXT NOT NULL,
    provenance TEXT NOT NULL,
    isolated INTEGER NOT NULL,
    sha TEXT NOT NULL,
    generation INTEGER NOT NULL,
    tried INTEGER NOT NULL,
    error TEXT,
    failures INTEGER NOT NULL,
    retry_at TEXT,
    egress JSON TEXT,
    blocked JSON TEXT NOT NULL,
    active_at TEXT NOT NULL,
    removed_at TEXT,
    gone INTEGER NOT NULL
, holds JSON TEXT NOT NULL DEFAULT '[]');
INSERT INTO "builders" VALUES('48c2cfd37076ca76','2027-01-04T11:20:43.264225Z','base--45b047d476','github-1001','{"host_key":"-----BEGIN OPENSSH PRIVATE KEY-----\nb3BlbnNzaC1rZXktdjEAAAAABG5vbmUAAAAEbm9uZQAAAAAAAAABAAAAMwAAAAtz\nc2gtZWQyNTUxOQAAACANsVX8H196sc86oSJtK9Ml9yNw1kIuprn4oX+jYmi3YQAA\nAIjTfNAd03zQHQAAAAtzc2gtZWQyNTUxOQAAACANsVX8H196sc86oSJtK9Ml9yNw\n1kIuprn4oX+jYmi3YQAAAEDDsyU+8lW6o6CJzKqxxVBDHDJVl3WpBsChmx58CIt6\neQ2xVfwfX3qxzzqhIm0r0yX3I3DWQi6mufihf6NiaLdhAAAAAAECAwQF\n-----END OPENSSH PRIVATE KEY-----\n","client_key":"-----BEGIN OPENSSH PRIVATE KEY-----\nb3BlbnNzaC1rZXktdjEAAAAABG5vbmUAAAAEbm9uZQAAAAAAAAABAAAAMwAAAAtz\nc2gtZWQyNTUxOQAAACDWpkpYPb8Qa3mATP6Oj6QfIN+yNCt5X2iXz6bNyXXIsgAA\nAIige6aFoHumhQAAAAtzc2gtZWQyNTUxOQAAACDWpkpYPb8Qa3mATP6Oj6QfIN+y\nNCt5X2iXz6bNyXXIsgAAAEAOus4+1NPtmWnYfTI8k9s2HA6ehjr59NcDO1jQ32sb\n2damSlg9vxBreYBM/o6PpB8g37I0K3lfaJfPps3JdciyAAAAAAECAwQF\n-----END OPENSSH PRIVATE KEY-----\n","random":"801bade854ffce712d1bb4745d296ca09a87be452b15a1d38928402ba48ba35d"}','default_branch',0,'5fcb2b70fb8d0b4de8b57860b390d2a68e045884',1,1,NULL,0,NULL,NULL,'[]','2027-01-04T11:20:43.264238Z',NULL,0,'[]');
CREATE TABLE certificates (
    id TEXT PRIMARY KEY,
    created_at TEXT NOT NULL,
    domain TEXT NOT NULL,
    for_view INTEGER NOT NULL,
    asked_at TEXT NOT NULL
);
CREATE TABLE checkpoints (
    id TEXT PRIMARY KEY,
    created_at TEXT NOT NULL,
    preview_id TEXT NOT NULL REFERENCES previews ON DELETE CASCADE,
    name TEXT NOT NULL,
    reason TEXT NOT NULL,
    release JSON TEXT NOT NULL, memory_lost TEXT, use INTEGER NOT NULL DEFAULT 2, loaded_from TEXT, safe_until TEXT,
    UNIQUE (preview_id, name)
);
INSERT INTO "checkpoints" VALUES('e13fbcbc1fc790e9','2027-01-04T11:21:02.935668Z','927c8d57ac70c023','saved','manual','{"sha":"30a360cf0814f5149dce2b20d751b5b99c726813","project":{"machine":{"image":"default","cpus":1,"memory":536870912,"disk":10737418240,"packages":[],"services":[],"python":null,"node":null,"tools":[]},"source":{"submodules":true,"lfs":true},"env":{},"steps":{"install":{"run":"echo ran >> installs.log","dir":".","env":{},"watch":["requirements.txt"],"watch_env":[],"timeout":"15m"},"migrate":{"run":"bash migrate.sh","dir":".","env":{},"watch":null,"watch_env":[],"timeout":"15m"},"seed":{"run":"bash sql.sh \"INSERT INTO notes VALUES (''seeded'')\"","dir":".","env":{},"watch":null,"watch_env":[],"timeout":"15m"}},"processes":{"web":{"run":"python3 app.py","port":8000,"health":"/healthz","health_timeout":"2m","path":null,"host_header":null,"dir":".","env":{},"watch":null,"schedule":null}},"logins":{},"review":null,"preview":{"label":null,"drafts":false,"paths":null,"branches":[],"forks":"approve","bots":"isolated","access":null,"public_paths":[],"subdomains":false,"serve_during_deploy":false,"note":null,"open":"/","migrations":null,"on_migration_edit":"rewind","on_data_loss":"report","sleep_after":"10m","expire_after":"7d"},"egress":{"allow":null}},"step_keys":{"install":"40d12ba1116f0b75a8c44db62d99c8953d2088086631ef1c26b1b809e39fcbf6","migrate":"8cda1e24d39023ee713f3b2a60bddba31a447f06ad27ba1f772fc2ce00c1e8a2","seed":"65f1e3d551b548605b01ee7a320c25a05af2cba413b164142ea1c98dc95fb5cc"},"process_keys":{},"migrations":{"migrations/001_notes.sql":"69404129b11ff1d1d56a96c261b3c2b910c38353","migrations/002_tags.sql":"5620d0ad573386f1e3727e8b0a5fdc63c03c229d"},"repeatable":{},"submodules":{},"env":{},"domain":"localhost","unused_postgres":null}',NULL,2,NULL,'2027-01-18T11:21:02.935661Z');
CREATE TABLE code_hosts (
    id TEXT PRIMARY KEY,
    created_at TEXT NOT NULL,
    url TEXT
);
INSERT INTO "code_hosts" VALUES('github','2027-01-04T11:20:41.818292Z','http://127.0.0.1:39293');
CREATE TABLE commands (
    id TEXT PRIMARY KEY,
    created_at TEXT NOT NULL,
    owner_id TEXT NOT NULL,
    kind TEXT NOT NULL,
    name TEXT,
    generation INTEGER NOT NULL,
    deploy_id TEXT,
    status TEXT NOT NULL,
    error TEXT
, checkpoint TEXT, actor TEXT, finished_at TEXT, fate JSON TEXT, token_id TEXT);
INSERT INTO "commands" VALUES('e13fbcbc1fc790e9','2027-01-04T11:21:02.762681Z','927c8d57ac70c023','checkpoint','saved',1,NULL,'succeeded',NULL,NULL,'(admin)','2027-01-04T11:21:02.935815Z',NULL,NULL);
INSERT INTO "commands" VALUES('cc60bb8e2d655361','2027-01-04T11:21:03.609454Z','927c8d57ac70c023','sleep',NULL,1,NULL,'succeeded',NULL,NULL,'(admin)','2027-01-04T11:21:03.830839Z',NULL,NULL);
CREATE TABLE comparisons (
    id TEXT PRIMARY KEY,
    created_at TEXT NOT NULL,
    preview_id TEXT NOT NULL REFERENCES previews ON DELETE CASCADE,
    deploy_id TEXT,
    before_id TEXT,
    checkpoint TEXT,
    "before" JSON TEXT,
    "after" JSON TEXT NOT NULL,
    migrations JSON TEXT NOT NULL,
    seconds REAL,
    measured INTEGER NOT NULL,
    finished INTEGER NOT NULL,
    failures INTEGER NOT NULL,
    error TEXT,
    databases JSON TEXT NOT NULL,
    skipped JSON TEXT NOT NULL,
    old_code JSON TEXT,
    accepted_by TEXT
, format INTEGER NOT NULL DEFAULT 2);
INSERT INTO "comparisons" VALUES('ffa1cc4fc063b983','2027-01-04T11:21:02.149725Z','927c8d57ac70c023','7177d29d4022990e','3ed2b87821637331',NULL,'{"sha":"5fcb2b70fb8d0b4de8b57860b390d2a68e045884","project":{"machine":{"image":"default","cpus":1,"memory":536870912,"disk":10737418240,"packages":[],"services":[],"python":null,"node":null,"tools":[]},"source":{"submodules":true,"lfs":true},"env":{},"steps":{"install":{"run":"echo ran >> installs.log","dir":".","env":{},"watch":["requirements.txt"],"watch_env":[],"timeout":"15m"},"migrate":{"run":"bash migrate.sh","dir":".","env":{},"watch":null,"watch_env":[],"timeout":"15m"},"seed":{"run":"bash sql.sh \"INSERT INTO notes VALUES (''seeded'')\"","dir":".","env":{},"watch":null,"watch_env":[],"timeout":"15m"}},"processes":{"web":{"run":"python3 app.py","port":8000,"health":"/healthz","health_timeout":"2m","path":null,"host_header":null,"dir":".","env":{},"watch":null,"schedule":null}},"logins":{},"review":null,"preview":{"label":null,"drafts":false,"paths":null,"branches":[],"forks":"approve","bots":"isolated","access":null,"public_paths":[],"subdomains":false,"serve_during_deploy":false,"note":null,"open":"/","migrations":null,"on_migration_edit":"rewind","on_data_loss":"report","sleep_after":"10m","expire_after":"7d"},"egress":{"allow":null}},"step_keys":{"install":"40d12ba1116f0b75a8c44db62d99c8953d2088086631ef1c26b1b809e39fcbf6","migrate":"319b91164ce96fbf95f378abf58ee9920baefd39deca482ea2b9b462f0e1e74f","seed":"65f1e3d551b548605b01ee7a320c25a05af2cba413b164142ea1c98dc95fb5cc"},"process_keys":{},"migrations":{"migrations/001_notes.sql":"69404129b11ff1d1d56a96c261b3c2b910c38353"},"repeatable":{},"submodules":{},"env":null,"domain":null,"unused_postgres":null}','{"sha":"30a360cf0814f5149dce2b20d751b5b99c726813","project":{"machine":{"image":"default","cpus":1,"memory":536870912,"disk":10737418240,"packages":[],"services":[],"python":null,"node":null,"tools":[]},"source":{"submodules":true,"lfs":true},"env":{},"steps":{"install":{"run":"echo ran >> installs.log","dir":".","env":{},"watch":["requirements.txt"],"watch_env":[],"timeout":"15m"},"migrate":{"run":"bash migrate.sh","dir":".","env":{},"watch":null,"watch_env":[],"timeout":"15m"},"seed":{"run":"bash sql.sh \"INSERT INTO notes VALUES (''seeded'')\"","dir":".","env":{},"watch":null,"watch_env":[],"timeout":"15m"}},"processes":{"web":{"run":"python3 app.py","port":8000,"health":"/healthz","health_timeout":"2m","path":null,"host_header":null,"dir":".","env":{},"watch":null,"schedule":null}},"logins":{},"review":null,"preview":{"label":null,"drafts":false,"paths":null,"branches":[],"forks":"approve","bots":"isolated","access":null,"public_paths":[],"subdomains":false,"serve_during_deploy":false,"note":null,"open":"/","migrations":null,"on_migration_edit":"rewind","on_data_loss":"report","sleep_after":"10m","expire_after":"7d"},"egress":{"allow":null}},"step_keys":{"install":"40d12ba1116f0b75a8c44db62d99c8953d2088086631ef1c26b1b809e39fcbf6","migrate":"8cda1e24d39023ee713f3b2a60bddba31a447f06ad27ba1f772fc2ce00c1e8a2","seed":"65f1e3d551b548605b01ee7a320c25a05af2cba413b164142ea1c98dc95fb5cc"},"process_keys":{},"migrations":{"migrations/001_notes.sql":"69404129b11ff1d1d56a96c261b3c2b910c38353","migrations/002_tags.sql":"5620d0ad573386f1e3727e8b0a5fdc63c03c229d"},"repeatable":{},"submodules":{},"env":null,"domain":null,"unused_postgres":null}','{"migrations/002_tags.sql":"5620d0ad573386f1e3727e8b0a5fdc63c03c229d"}',0.168,0,0,0,NULL,'[]','[]',NULL,NULL,2);
CREATE TABLE default_branches (
    id TEXT PRIMARY KEY,
    created_at TEXT NOT NULL,
    project JSON TEXT
);
INSERT INTO "default_branches" VALUES('github-1001','2027-01-04T11:20:43.259756Z','{"machine":{"image":"default","cpus":1,"memory":536870912,"disk":10737418240,"packages":[],"services":[],"python":null,"node":null,"tools":[]},"source":{"submodules":true,"lfs":true},"env":{},"steps":{"install":{"run":"echo ran >> installs.log","dir":".","env":{},"watch":["requirements.txt"],"watch_env":[],"timeout":"15m"},"migrate":{"run":"bash migrate.sh","dir":".","env":{},"watch":null,"watch_env":[],"timeout":"15m"},"seed":{"run":"bash sql.sh \"INSERT INTO notes VALUES (''seeded'')\"","dir":".","env":{},"watch":null,"watch_env":[],"timeout":"15m"}},"processes":{"web":{"run":"python3 app.py","port":8000,"health":"/healthz","health_timeout":"2m","path":null,"host_header":null,"dir":".","env":{},"watch":null,"schedule":null}},"logins":{},"review":null,"preview":{"label":null,"drafts":false,"paths":null,"branches":[],"forks":"approve","bots":"isolated","access":null,"public_paths":[],"subdomains":false,"serve_during_deploy":false,"note":null,"open":"/","migrations":null,"on_migration_edit":"rewind","on_data_loss":"report","sleep_after":"10m","expire_after":"7d"},"egress":{"allow":null}}');
CREATE TABLE deliveries (
    id TEXT PRIMARY KEY,
    created_at TEXT NOT NULL,
    event TEXT NOT NULL,
    repository_id TEXT NOT NULL REFERENCES repositories,
    number INTEGER,
    handled INTEGER NOT NULL
, pusher TEXT);
INSERT INTO "deliveries" VALUES('486b3da3-181a-4d37-9dad-d62439f3722e','2027-01-04T11:20:43.188559Z','push','1001',NULL,1,NULL);
INSERT INTO "deliveries" VALUES('868c69e3-66b6-4889-9ece-f5ce61b05581','2027-01-04T11:20:59.565087Z','pull_request','1001',1,1,'octocat');
CREATE TABLE deploys (
    id TEXT PRIMARY KEY,
    created_at TEXT NOT NULL,
    owner_id TEXT NOT NULL,
    sha TEXT NOT NULL,
    generation INTEGER NOT NULL,
    status TEXT NOT NULL,
    rollback_id TEXT,
    checkpoint TEXT,
    rewind JSON TEXT,
    base TEXT,
    migrates INTEGER NOT NULL,
    risks JSON TEXT NOT NULL,
    ignored JSON TEXT NOT NULL,
    steps JSON TEXT NOT NULL,
    error TEXT,
    finished_at TEXT
, fate JSON TEXT, "release" JSON TEXT);
INSERT INTO "deploys" VALUES('3ed2b87821637331','2027-01-04T11:20:43.265832Z','48c2cfd37076ca76','5fcb2b70fb8d0b4de8b57860b390d2a68e045884',1,'succeeded',NULL,NULL,NULL,NULL,1,'[]','[]','[{"name":"create the machine","status":"passed","seconds":13.841},{"name":"send the commit","status":"passed","seconds":0.719},{"name":"install","status":"passed","seconds":0.163},{"name":"migrate","status":"passed","seconds":0.166},{"name":"seed","status":"passed","seconds":0.077},{"name":"start the app","status":"passed","seconds":1.022},{"name":"freeze the machine","status":"passed","seconds":0.094}]',NULL,'2027-01-04T11:20:59.487280Z',NULL,NULL);
INSERT INTO "deploys" VALUES('7177d29d4022990e','2027-01-04T11:20:59.634824Z','927c8d57ac70c023','30a360cf0814f5149dce2b20d751b5b99c726813',1,'succeeded',NULL,NULL,NULL,'5fcb2b70fb8d0b4de8b57860b390d2a68e045884',1,'[]','[]','[{"name":"clone the base 5fcb2b7","status":"passed","seconds":0.441},{"name":"send the commit","status":"passed","seconds":0.934},{"name":"install","status":"skipped","seconds":0.0},{"name":"migrate","status":"passed","seconds":0.168},{"name":"seed","status":"skipped","seconds":0.0},{"name":"start the app","status":"passed","seconds":0.87}]',NULL,'2027-01-04T11:21:02.242133Z','{"data":"new","source":null,"saved":null,"migrates":false,"checkpoints":0}','{"sha":"30a360cf0814f5149dce2b20d751b5b99c726813","project":{"machine":{"image":"default","cpus":1,"memory":536870912,"disk":10737418240,"packages":[],"services":[],"python":null,"node":null,"tools":[]},"source":{"submodules":true,"lfs":true},"env":{},"steps":{"install":{"run":"echo ran >> installs.log","dir":".","env":{},"watch":["requirements.txt"],"watch_env":[],"timeout":"15m"},"migrate":{"run":"bash migrate.sh","dir":".","env":{},"watch":null,"watch_env":[],"timeout":"15m"},"seed":{"run":"bash sql.sh \"INSERT INTO notes VALUES (''seeded'')\"","dir":".","env":{},"watch":null,"watch_env":[],"timeout":"15m"}},"processes":{"web":{"run":"python3 app.py","port":8000,"health":"/healthz","health_timeout":"2m","path":null,"host_header":null,"dir":".","env":{},"watch":null,"schedule":null}},"logins":{},"review":null,"preview":{"label":null,"drafts":false,"paths":null,"branches":[],"forks":"approve","bots":"isolated","access":null,"public_paths":[],"subdomains":false,"serve_during_deploy":false,"note":null,"open":"/","migrations":null,"on_migration_edit":"rewind","on_data_loss":"report","sleep_after":"10m","expire_after":"7d"},"egress":{"allow":null}},"step_keys":{"install":"40d12ba1116f0b75a8c44db62d99c8953d2088086631ef1c26b1b809e39fcbf6","migrate":"8cda1e24d39023ee713f3b2a60bddba31a447f06ad27ba1f772fc2ce00c1e8a2","seed":"65f1e3d551b548605b01ee7a320c25a05af2cba413b164142ea1c98dc95fb5cc"},"process_keys":{},"migrations":{"migrations/001_notes.sql":"69404129b11ff1d1d56a96c261b3c2b910c38353","migrations/002_tags.sql":"5620d0ad573386f1e3727e8b0a5fdc63c03c229d"},"repeatable":{},"submodules":{},"env":{},"domain":"localhost","unused_postgres":null}');
CREATE TABLE events (
    id TEXT PRIMARY KEY,
    created_at TEXT NOT NULL,
    preview_id TEXT NOT NULL REFERENCES previews ON DELETE CASCADE,
    kind TEXT NOT NULL,
    actor TEXT,
    sha TEXT
);
INSERT INTO "events" VALUES('7c68d671b68c52b2','2027-01-04T11:20:59.619517Z','927c8d57ac70c023','push','octocat','30a360cf0814f5149dce2b20d751b5b99c726813');
CREATE TABLE heartbeats (
    id TEXT PRIMARY KEY,
    created_at TEXT NOT NULL,
    at TEXT NOT NULL
);
INSERT INTO "heartbeats" VALUES('server','2027-01-04T11:20:43.163118Z','2027-01-04T11:20:43.163109Z');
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
CREATE TABLE members (
    id TEXT PRIMARY KEY,
    created_at TEXT NOT NULL,
    name TEXT NOT NULL,
    address TEXT NOT NULL,
    draining INTEGER NOT NULL
);
CREATE TABLE merge_checks (
    id TEXT PRIMARY KEY REFERENCES previews ON DELETE CASCADE,
    created_at TEXT NOT NULL,
    sha TEXT NOT NULL,
    migrations_key TEXT NOT NULL,
    due_since TEXT,
    tries INTEGER NOT NULL,
    result JSON TEXT
);
CREATE TABLE placements (
    id TEXT PRIMARY KEY,
    created_at TEXT NOT NULL,
    member_id TEXT,
    generation INTEGER NOT NULL,
    issued INTEGER NOT NULL
);
CREATE TABLE previews (
    id TEXT PRIMARY KEY,
    created_at TEXT NOT NULL,
    name TEXT NOT NULL,
    source TEXT NOT NULL,
    origin TEXT NOT NULL,
    pull_request_id TEXT REFERENCES pull_requests,
    keys JSON TEXT NOT NULL,
    isolated INTEGER NOT NULL,
    active_at TEXT NOT NULL,
    provenance TEXT NOT NULL DEFAULT 'unknown', spec JSON TEXT NOT NULL DEFAULT '{}', status JSON TEXT NOT NULL DEFAULT '{}', wanted_sha TEXT AS (json_extract(spec, '$.sha')), removed_at TEXT AS (json_extract(spec, '$.removed_at')), phase TEXT AS (json_extract(status, '$.phase')), gone INTEGER AS (phase = 'gone'), maker TEXT, use INTEGER NOT NULL DEFAULT 2, loaded_from TEXT, waiting_since TEXT, closed INTEGER AS (json_extract(spec, '$.closed_at') IS NOT NULL), token_id TEXT, token_lost TEXT, holds JSON TEXT NOT NULL DEFAULT '[]', barred_tokens JSON TEXT NOT NULL DEFAULT '[]', branch_id TEXT REFERENCES branches);
INSERT INTO "previews" VALUES('927c8d57ac70c023','2027-01-04T11:20:59.619051Z','notes1-pr-1','pull_request','github-1001','1001#1','{"host_key":"","client_key":"","random":"3f54144a6b40c0a8be6e8c37c10403492ede59f3f82b9b9817cb1830acdbc434"}',0,'2027-01-04T11:21:03.608871Z','team','{"sha":"30a360cf0814f5149dce2b20d751b5b99c726813","generation":1,"start":null,"suspended":false,"pinned":true,"egress":null,"env":{},"secrets":false,"disowned":false,"public":null,"closed_at":null,"removed_at":null}','{"phase":"asleep","generation":1,"revision":1799061662241,"release":{"sha":"30a360cf0814f5149dce2b20d751b5b99c726813","project":{"machine":{"image":"default","cpus":1,"memory":536870912,"disk":10737418240,"packages":[],"services":[],"python":null,"node":null,"tools":[]},"source":{"submodules":true,"lfs":true},"env":{},"steps":{"install":{"run":"echo ran >> installs.log","dir":".","env":{},"watch":["requirements.txt"],"watch_env":[],"timeout":"15m"},"migrate":{"run":"bash migrate.sh","dir":".","env":{},"watch":null,"watch_env":[],"timeout":"15m"},"seed":{"run":"bash sql.sh \"INSERT INTO notes VALUES (''seeded'')\"","dir":".","env":{},"watch":null,"watch_env":[],"timeout":"15m"}},"processes":{"web":{"run":"python3 app.py","port":8000,"health":"/healthz","health_timeout":"2m","path":null,"host_header":null,"dir":".","env":{},"watch":null,"schedule":null}},"logins":{},"review":null,"preview":{"label":null,"drafts":false,"paths":null,"branches":[],"forks":"approve","bots":"isolated","access":null,"public_paths":[],"subdomains":false,"serve_during_deploy":false,"note":null,"open":"/","migrations":null,"on_migration_edit":"rewind","on_data_loss":"report","sleep_after":"10m","expire_after":"7d"},"egress":{"allow":null}},"step_keys":{"install":"40d12ba1116f0b75a8c44db62d99c8953d2088086631ef1c26b1b809e39fcbf6","migrate":"8cda1e24d39023ee713f3b2a60bddba31a447f06ad27ba1f772fc2ce00c1e8a2","seed":"65f1e3d551b548605b01ee7a320c25a05af2cba413b164142ea1c98dc95fb5cc"},"process_keys":{},"migrations":{"migrations/001_notes.sql":"69404129b11ff1d1d56a96c261b3c2b910c38353","migrations/002_tags.sql":"5620d0ad573386f1e3727e8b0a5fdc63c03c229d"},"repeatable":{},"submodules":{},"env":{},"domain":"localhost","unused_postgres":null},"restored":null,"fallback":null,"fallback_release":null,"saving":null,"restricted":false,"crashed":false,"looping":null,"masking":null,"error":null,"fault":null,"notice":null,"runtime":"emulation","blocked":[],"certificate_error":null,"unavailable_since":null}',NULL,2,NULL,NULL,NULL,NULL,'["secrets"]','[]',NULL);
CREATE TABLE pull_requests (
    id TEXT PRIMARY KEY,
    created_at TEXT NOT NULL,
    repository_id TEXT NOT NULL REFERENCES repositories,
    number INTEGER NOT NULL,
    open INTEGER NOT NULL,
    head_sha TEXT NOT NULL,
    fingerprint TEXT,
    refusal TEXT,
    refusal_is_fault INTEGER NOT NULL,
    dismissed_sha TEXT,
    isolated INTEGER NOT NULL,
    approved_sha TEXT
, provenance TEXT NOT NULL DEFAULT 'team', title TEXT NOT NULL DEFAULT '', branch TEXT NOT NULL DEFAULT '', author TEXT NOT NULL DEFAULT '', base_branch TEXT NOT NULL DEFAULT '');
INSERT INTO "pull_requests" VALUES('1001#1','2027-01-04T11:20:59.618151Z','1001',1,1,'30a360cf0814f5149dce2b20d751b5b99c726813','f751443e05c87e5f3546617a650b8b96f4c087413b9e452f0ac80707213e3892',NULL,0,NULL,0,NULL,'team','Topic','topic','octocat','main');
CREATE TABLE receipts (
    id TEXT PRIMARY KEY,
    created_at TEXT NOT NULL,
    fingerprint TEXT NOT NULL,
    sealed TEXT
);
CREATE TABLE removals (
    id TEXT PRIMARY KEY,
    created_at TEXT NOT NULL,
    reason TEXT NOT NULL,
    preview_id TEXT
);
INSERT INTO "removals" VALUES('7177d29d4022990e','2027-01-04T11:21:02.242373Z','its deploy has ended',NULL);
CREATE TABLE reports (
    id TEXT PRIMARY KEY REFERENCES pull_requests ON DELETE CASCADE,
    created_at TEXT NOT NULL,
    comment_id INTEGER,
    comment_digest TEXT,
    check_run JSON TEXT,
    deployments JSON TEXT NOT NULL,
    stale INTEGER NOT NULL
);
INSERT INTO "reports" VALUES('1001#1','2027-01-04T11:20:59.618292Z',1002,'39ee0f419721d78f471e4c7ba7c8e0e94d7264f3af665f763caf144926fadd36','{"sha":"30a360cf0814f5149dce2b20d751b5b99c726813","key":"1-062e8ee2735f1c24","id":null,"digest":"b9e49e69a81983c2ec2d883140ac175ace5d6a0ec8025a5954b4026082497a17","finished":true}','[{"sha":"30a360cf0814f5149dce2b20d751b5b99c726813","key":"c7172df7beb619bc","id":1005,"digest":"9eacebe4ff74011af94ba6432d95efd596bff2f7674980e854f2f714c2fbe88f","finished":false}]',0);
CREATE TABLE repositories (
    id TEXT PRIMARY KEY,
    created_at TEXT NOT NULL,
    full_name TEXT NOT NULL COLLATE NOCASE,
    clone_url TEXT NOT NULL,
    default_branch TEXT NOT NULL,
    private INTEGER NOT NULL,
    installation_id INTEGER,
    first_name TEXT NOT NULL
, private_as_of TEXT, surely_private INTEGER NOT NULL DEFAULT 0);
INSERT INTO "repositories" VALUES('1001','2027-01-04T11:20:43.187837Z','acme/notes1','http://127.0.0.1:39293/acme/notes1.git','main',0,NULL,'acme/notes1','2027-01-04T11:20:59.565788Z',0);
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
CREATE TABLE secret_uses (
    id TEXT PRIMARY KEY,
    created_at TEXT NOT NULL,
    preview_id TEXT NOT NULL REFERENCES previews ON DELETE CASCADE,
    name TEXT NOT NULL,
    requests INTEGER NOT NULL
);
CREATE TABLE secrets (
    id TEXT PRIMARY KEY,
    created_at TEXT NOT NULL,
    origin TEXT NOT NULL,
    name TEXT NOT NULL,
    sealed TEXT NOT NULL,
    current INTEGER NOT NULL
, target JSON TEXT);
INSERT INTO "secrets" VALUES('19258c2a1debf414','2027-01-04T11:20:59.546933Z','github-1001','GREETING','gAAAAABrO4CbQdJmPPYmRLlsaEF61VpHKGlq-IFNK-hwcRJTqce0zXFYR9IdzmCMeNhacJ5zNQLe0TIQ-uxLHkt3cGPzNTbYPQ==',1,NULL);
CREATE TABLE step_snapshots (
    id TEXT PRIMARY KEY,
    created_at TEXT NOT NULL,
    owner_id TEXT NOT NULL,
    step TEXT NOT NULL,
    key TEXT NOT NULL,
    "release" JSON TEXT NOT NULL,
    baked JSON TEXT NOT NULL,
    began_at TEXT NOT NULL,
    taken INTEGER NOT NULL
);
CREATE TABLE summonses (
    id TEXT PRIMARY KEY,
    created_at TEXT NOT NULL,
    repository_id TEXT NOT NULL REFERENCES repositories,
    number INTEGER NOT NULL,
    pull_request_id TEXT NOT NULL,
    author TEXT NOT NULL,
    lines JSON TEXT NOT NULL,
    stage TEXT NOT NULL,
    command_ids JSON TEXT NOT NULL,
    refusal TEXT,
    needs_help INTEGER NOT NULL,
    acknowledged INTEGER NOT NULL,
    answered INTEGER NOT NULL
, fate JSON TEXT, foretold INTEGER NOT NULL DEFAULT 0);
CREATE TABLE tokens (
    id TEXT PRIMARY KEY,
    created_at TEXT NOT NULL,
    kind TEXT NOT NULL,
    digest TEXT NOT NULL UNIQUE,
    owner TEXT NOT NULL,
    preview_id TEXT REFERENCES previews ON DELETE CASCADE,
    expires_at TEXT NOT NULL
, checkpoint_id TEXT REFERENCES checkpoints ON DELETE CASCADE, limits JSON TEXT);
CREATE TABLE used_names (
    id TEXT PRIMARY KEY,
    created_at TEXT NOT NULL,
    preview_id TEXT NOT NULL REFERENCES previews ON DELETE CASCADE,
    name TEXT NOT NULL,
    automatic INTEGER NOT NULL
);
INSERT INTO "used_names" VALUES('46b0dbad7451d022','2027-01-04T11:21:02.935573Z','927c8d57ac70c023','saved',0);
CREATE INDEX deliveries_by_target ON deliveries (handled, repository_id, number);
CREATE INDEX summonses_by_pull_request ON summonses (answered, pull_request_id);
CREATE INDEX summonses_by_stage ON summonses (stage, repository_id);
CREATE INDEX previews_by_name ON previews (name);
CREATE INDEX previews_by_pull_request ON previews (pull_request_id);
CREATE INDEX previews_by_origin ON previews (origin, source);
CREATE UNIQUE INDEX one_value_per_secret ON secrets (origin, name) WHERE current;
CREATE INDEX tokens_by_owner ON tokens (owner);
CREATE UNIQUE INDEX one_builder_per_name ON builders (name) WHERE removed_at IS NULL;
CREATE INDEX deploys_by_owner ON deploys (owner_id);
CREATE INDEX commands_by_owner ON commands (owner_id);
CREATE INDEX placements_by_member ON placements (member_id);
CREATE UNIQUE INDEX one_preview_per_name ON previews (name) WHERE removed_at IS NULL;
CREATE UNIQUE INDEX one_preview_per_pull_request ON previews (pull_request_id)
    WHERE removed_at IS NULL;
CREATE INDEX previews_by_phase ON previews (phase);
CREATE INDEX used_names_by_preview ON used_names (preview_id, name);
CREATE INDEX removals_by_preview ON removals (preview_id);
CREATE INDEX step_snapshots_by_owner ON step_snapshots (owner_id);
CREATE INDEX base_views_by_preview ON base_views (preview_id);
CREATE INDEX bug_reports_by_pull_request ON bug_reports (pull_request_id);
CREATE INDEX comparisons_by_preview ON comparisons (preview_id);
CREATE INDEX events_by_preview ON events (preview_id);
CREATE INDEX secret_uses_by_preview ON secret_uses (preview_id);
CREATE INDEX leases_by_preview ON leases (preview_id);
CREATE INDEX leases_by_pool ON leases (pool);
CREATE INDEX branches_by_repository ON branches (repository_id);
CREATE INDEX previews_by_branch ON previews (branch_id) WHERE branch_id IS NOT NULL;
CREATE UNIQUE INDEX one_preview_per_branch ON previews (branch_id)
    WHERE branch_id IS NOT NULL AND removed_at IS NULL;
CREATE INDEX reviews_by_preview ON reviews (preview_id);
COMMIT;
PRAGMA user_version = 18;
