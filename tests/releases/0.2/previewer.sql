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
INSERT INTO "audit" VALUES('40bb28670c584be1','2026-12-30T14:52:30.117139Z','(admin)','set secrets','acme/notes1','GREETING');
INSERT INTO "audit" VALUES('9161f785268f9123','2026-12-30T14:52:46.188464Z','(admin)','checkpoint','notes1-pr-1','saved');
INSERT INTO "audit" VALUES('31d4bf4a6249d5b2','2026-12-30T14:52:48.455502Z','(admin)','keep','notes1-pr-1','');
INSERT INTO "audit" VALUES('41725c6409bbfe7e','2026-12-30T14:52:49.761049Z','(admin)','sleep','notes1-pr-1','');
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
);
INSERT INTO "bases" VALUES('354514a9b105035f','2026-12-30T14:52:30.037420Z','github-1001',0,'emulation','{"sha":"5c63ddaa6ee6508c3aae04db3f134ab27ca06aee","project":{"machine":{"image":"default","cpus":1,"memory":536870912,"disk":10737418240,"packages":[],"services":[],"python":null,"node":null,"tools":[]},"source":{"submodules":true,"lfs":true},"env":{},"steps":{"install":{"run":"echo ran >> installs.log","dir":".","env":{},"watch":["requirements.txt"],"watch_env":[],"timeout":"15m"},"migrate":{"run":"bash migrate.sh","dir":".","env":{},"watch":null,"watch_env":[],"timeout":"15m"},"seed":{"run":"bash sql.sh \"INSERT INTO notes VALUES (''seeded'')\"","dir":".","env":{},"watch":null,"watch_env":[],"timeout":"15m"}},"processes":{"web":{"run":"python3 app.py","port":8000,"health":"/healthz","health_timeout":"2m","path":null,"host_header":null,"dir":".","env":{},"watch":null,"schedule":null}},"preview":{"label":null,"drafts":false,"paths":null,"forks":"approve","bots":"isolated","access":null,"public_paths":[],"subdomains":false,"serve_during_deploy":false,"note":null,"open":"/","migrations":null,"on_migration_edit":"rewind","on_data_loss":"report","sleep_after":"10m","expire_after":"7d"},"egress":{"allow":null}},"step_keys":{"install":"40d12ba1116f0b75a8c44db62d99c8953d2088086631ef1c26b1b809e39fcbf6","migrate":"319b91164ce96fbf95f378abf58ee9920baefd39deca482ea2b9b462f0e1e74f","seed":"65f1e3d551b548605b01ee7a320c25a05af2cba413b164142ea1c98dc95fb5cc"},"process_keys":{},"migrations":{"migrations/001_notes.sql":"69404129b11ff1d1d56a96c261b3c2b910c38353"},"repeatable":{},"submodules":{}}','2026-12-30T14:52:30.718900Z','2026-12-30T14:52:30.037402Z');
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
);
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
);
INSERT INTO "builders" VALUES('2b6c9a5be95fe5ac','2026-12-30T14:51:33.049644Z','base--45b047d476','github-1001','{"host_key":"-----BEGIN OPENSSH PRIVATE KEY-----\nb3BlbnNzaC1rZXktdjEAAAAABG5vbmUAAAAEbm9uZQAAAAAAAAABAAAAMwAAAAtz\nc2gtZWQyNTUxOQAAACClOuurqW4FB8+JkNKs10DjRnryhdoC21pdtnEwyj9lcgAA\nAIjhgUL14YFC9QAAAAtzc2gtZWQyNTUxOQAAACClOuurqW4FB8+JkNKs10DjRnry\nhdoC21pdtnEwyj9lcgAAAEAgUcpP9w2kpLveSh9DQzH0ZQqEALQgSArx2NNm64TP\n8qU666upbgUHz4mQ0qzXQONGevKF2gLbWl22cTDKP2VyAAAAAAECAwQF\n-----END OPENSSH PRIVATE KEY-----\n","client_key":"-----BEGIN OPENSSH PRIVATE KEY-----\nb3BlbnNzaC1rZXktdjEAAAAABG5vbmUAAAAEbm9uZQAAAAAAAAABAAAAMwAAAAtz\nc2gtZWQyNTUxOQAAACCIOLnpNKnH1UqGuD1icAzxeaIjE6fvXcmoQ7pu/1I/rwAA\nAIiNVXHDjVVxwwAAAAtzc2gtZWQyNTUxOQAAACCIOLnpNKnH1UqGuD1icAzxeaIj\nE6fvXcmoQ7pu/1I/rwAAAEB+a74F3ii+Zu8scYs0Vp0QQRIEe2IqiFzqfJrCGha/\ngog4uek0qcfVSoa4PWJwDPF5oiMTp+9dyahDum7/Uj+vAAAAAAECAwQF\n-----END OPENSSH PRIVATE KEY-----\n","random":"bbbdf4a15b15fa135e6375eaeb3a6de921db08cfc48fae0602203962649a3b06"}','default_branch',0,'5c63ddaa6ee6508c3aae04db3f134ab27ca06aee',1,1,NULL,0,NULL,NULL,'[]','2026-12-30T14:51:33.049662Z',NULL,0);
CREATE TABLE checkpoints (
    id TEXT PRIMARY KEY,
    created_at TEXT NOT NULL,
    preview_id TEXT NOT NULL REFERENCES previews ON DELETE CASCADE,
    name TEXT NOT NULL,
    reason TEXT NOT NULL,
    release JSON TEXT NOT NULL, memory_lost TEXT,
    UNIQUE (preview_id, name)
);
INSERT INTO "checkpoints" VALUES('3f9056f395222769','2026-12-30T14:52:46.639977Z','44fbc0da54b41073','saved','manual','{"sha":"5e3652694f9ae9e5edda5fee8aee132284fce41a","project":{"machine":{"image":"default","cpus":1,"memory":536870912,"disk":10737418240,"packages":[],"services":[],"python":null,"node":null,"tools":[]},"source":{"submodules":true,"lfs":true},"env":{},"steps":{"install":{"run":"echo ran >> installs.log","dir":".","env":{},"watch":["requirements.txt"],"watch_env":[],"timeout":"15m"},"migrate":{"run":"bash migrate.sh","dir":".","env":{},"watch":null,"watch_env":[],"timeout":"15m"},"seed":{"run":"bash sql.sh \"INSERT INTO notes VALUES (''seeded'')\"","dir":".","env":{},"watch":null,"watch_env":[],"timeout":"15m"}},"processes":{"web":{"run":"python3 app.py","port":8000,"health":"/healthz","health_timeout":"2m","path":null,"host_header":null,"dir":".","env":{},"watch":null,"schedule":null}},"preview":{"label":null,"drafts":false,"paths":null,"forks":"approve","bots":"isolated","access":null,"public_paths":[],"subdomains":false,"serve_during_deploy":false,"note":null,"open":"/","migrations":null,"on_migration_edit":"rewind","on_data_loss":"report","sleep_after":"10m","expire_after":"7d"},"egress":{"allow":null}},"step_keys":{"install":"40d12ba1116f0b75a8c44db62d99c8953d2088086631ef1c26b1b809e39fcbf6","migrate":"8cda1e24d39023ee713f3b2a60bddba31a447f06ad27ba1f772fc2ce00c1e8a2","seed":"65f1e3d551b548605b01ee7a320c25a05af2cba413b164142ea1c98dc95fb5cc"},"process_keys":{},"migrations":{"migrations/001_notes.sql":"69404129b11ff1d1d56a96c261b3c2b910c38353","migrations/002_tags.sql":"5620d0ad573386f1e3727e8b0a5fdc63c03c229d"},"repeatable":{},"submodules":{}}',NULL);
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
, checkpoint TEXT, actor TEXT, finished_at TEXT);
INSERT INTO "commands" VALUES('3f9056f395222769','2026-12-30T14:52:46.187007Z','44fbc0da54b41073','checkpoint','saved',1,NULL,'succeeded',NULL,NULL,'(admin)','2026-12-30T14:52:46.640152Z');
INSERT INTO "commands" VALUES('abc0844c0d9afeea','2026-12-30T14:52:49.756047Z','44fbc0da54b41073','sleep',NULL,1,NULL,'succeeded',NULL,NULL,'(admin)','2026-12-30T14:52:50.827311Z');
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
);
INSERT INTO "comparisons" VALUES('1a3028560d365b59','2026-12-30T14:52:44.020780Z','44fbc0da54b41073','eff93abb361b3ca1','354514a9b105035f',NULL,'{"sha":"5c63ddaa6ee6508c3aae04db3f134ab27ca06aee","project":{"machine":{"image":"default","cpus":1,"memory":536870912,"disk":10737418240,"packages":[],"services":[],"python":null,"node":null,"tools":[]},"source":{"submodules":true,"lfs":true},"env":{},"steps":{"install":{"run":"echo ran >> installs.log","dir":".","env":{},"watch":["requirements.txt"],"watch_env":[],"timeout":"15m"},"migrate":{"run":"bash migrate.sh","dir":".","env":{},"watch":null,"watch_env":[],"timeout":"15m"},"seed":{"run":"bash sql.sh \"INSERT INTO notes VALUES (''seeded'')\"","dir":".","env":{},"watch":null,"watch_env":[],"timeout":"15m"}},"processes":{"web":{"run":"python3 app.py","port":8000,"health":"/healthz","health_timeout":"2m","path":null,"host_header":null,"dir":".","env":{},"watch":null,"schedule":null}},"preview":{"label":null,"drafts":false,"paths":null,"forks":"approve","bots":"isolated","access":null,"public_paths":[],"subdomains":false,"serve_during_deploy":false,"note":null,"open":"/","migrations":null,"on_migration_edit":"rewind","on_data_loss":"report","sleep_after":"10m","expire_after":"7d"},"egress":{"allow":null}},"step_keys":{"install":"40d12ba1116f0b75a8c44db62d99c8953d2088086631ef1c26b1b809e39fcbf6","migrate":"319b91164ce96fbf95f378abf58ee9920baefd39deca482ea2b9b462f0e1e74f","seed":"65f1e3d551b548605b01ee7a320c25a05af2cba413b164142ea1c98dc95fb5cc"},"process_keys":{},"migrations":{"migrations/001_notes.sql":"69404129b11ff1d1d56a96c261b3c2b910c38353"},"repeatable":{},"submodules":{}}','{"sha":"5e3652694f9ae9e5edda5fee8aee132284fce41a","project":{"machine":{"image":"default","cpus":1,"memory":536870912,"disk":10737418240,"packages":[],"services":[],"python":null,"node":null,"tools":[]},"source":{"submodules":true,"lfs":true},"env":{},"steps":{"install":{"run":"echo ran >> installs.log","dir":".","env":{},"watch":["requirements.txt"],"watch_env":[],"timeout":"15m"},"migrate":{"run":"bash migrate.sh","dir":".","env":{},"watch":null,"watch_env":[],"timeout":"15m"},"seed":{"run":"bash sql.sh \"INSERT INTO notes VALUES (''seeded'')\"","dir":".","env":{},"watch":null,"watch_env":[],"timeout":"15m"}},"processes":{"web":{"run":"python3 app.py","port":8000,"health":"/healthz","health_timeout":"2m","path":null,"host_header":null,"dir":".","env":{},"watch":null,"schedule":null}},"preview":{"label":null,"drafts":false,"paths":null,"forks":"approve","bots":"isolated","access":null,"public_paths":[],"subdomains":false,"serve_during_deploy":false,"note":null,"open":"/","migrations":null,"on_migration_edit":"rewind","on_data_loss":"report","sleep_after":"10m","expire_after":"7d"},"egress":{"allow":null}},"step_keys":{"install":"40d12ba1116f0b75a8c44db62d99c8953d2088086631ef1c26b1b809e39fcbf6","migrate":"8cda1e24d39023ee713f3b2a60bddba31a447f06ad27ba1f772fc2ce00c1e8a2","seed":"65f1e3d551b548605b01ee7a320c25a05af2cba413b164142ea1c98dc95fb5cc"},"process_keys":{},"migrations":{"migrations/001_notes.sql":"69404129b11ff1d1d56a96c261b3c2b910c38353","migrations/002_tags.sql":"5620d0ad573386f1e3727e8b0a5fdc63c03c229d"},"repeatable":{},"submodules":{}}','{"migrations/002_tags.sql":"5620d0ad573386f1e3727e8b0a5fdc63c03c229d"}',0.883,0,0,0,NULL,'[]','[]',NULL,NULL);
CREATE TABLE default_branches (
    id TEXT PRIMARY KEY,
    created_at TEXT NOT NULL,
    project JSON TEXT
);
INSERT INTO "default_branches" VALUES('github-1001','2026-12-30T14:51:33.033741Z','{"machine":{"image":"default","cpus":1,"memory":536870912,"disk":10737418240,"packages":[],"services":[],"python":null,"node":null,"tools":[]},"source":{"submodules":true,"lfs":true},"env":{},"steps":{"install":{"run":"echo ran >> installs.log","dir":".","env":{},"watch":["requirements.txt"],"watch_env":[],"timeout":"15m"},"migrate":{"run":"bash migrate.sh","dir":".","env":{},"watch":null,"watch_env":[],"timeout":"15m"},"seed":{"run":"bash sql.sh \"INSERT INTO notes VALUES (''seeded'')\"","dir":".","env":{},"watch":null,"watch_env":[],"timeout":"15m"}},"processes":{"web":{"run":"python3 app.py","port":8000,"health":"/healthz","health_timeout":"2m","path":null,"host_header":null,"dir":".","env":{},"watch":null,"schedule":null}},"preview":{"label":null,"drafts":false,"paths":null,"forks":"approve","bots":"isolated","access":null,"public_paths":[],"subdomains":false,"serve_during_deploy":false,"note":null,"open":"/","migrations":null,"on_migration_edit":"rewind","on_data_loss":"report","sleep_after":"10m","expire_after":"7d"},"egress":{"allow":null}}');
CREATE TABLE deliveries (
    id TEXT PRIMARY KEY,
    created_at TEXT NOT NULL,
    event TEXT NOT NULL,
    repository_id TEXT NOT NULL REFERENCES repositories,
    number INTEGER,
    handled INTEGER NOT NULL
, pusher TEXT);
INSERT INTO "deliveries" VALUES('5744de86-cbf2-474a-95eb-8e4653fcb252','2026-12-30T14:51:32.701461Z','push','1001',NULL,1,NULL);
INSERT INTO "deliveries" VALUES('40e6cc86-24e8-4837-b6cf-5b9eff102142','2026-12-30T14:52:30.200569Z','pull_request','1001',1,1,'octocat');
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
);
INSERT INTO "deploys" VALUES('354514a9b105035f','2026-12-30T14:51:33.060846Z','2b6c9a5be95fe5ac','5c63ddaa6ee6508c3aae04db3f134ab27ca06aee',1,'succeeded',NULL,NULL,NULL,NULL,1,'[]','[]','[{"name":"create the machine","status":"passed","seconds":42.319},{"name":"send the commit","status":"passed","seconds":2.69},{"name":"install","status":"passed","seconds":0.978},{"name":"migrate","status":"passed","seconds":1.269},{"name":"seed","status":"passed","seconds":0.545},{"name":"start the app","status":"passed","seconds":6.397},{"name":"freeze the machine","status":"passed","seconds":0.419}]',NULL,'2026-12-30T14:52:30.036729Z');
INSERT INTO "deploys" VALUES('eff93abb361b3ca1','2026-12-30T14:52:30.571282Z','44fbc0da54b41073','5e3652694f9ae9e5edda5fee8aee132284fce41a',1,'succeeded',NULL,NULL,NULL,'5c63ddaa6ee6508c3aae04db3f134ab27ca06aee',1,'[]','[]','[{"name":"clone the base 5c63dda","status":"passed","seconds":3.491},{"name":"send the commit","status":"passed","seconds":2.074},{"name":"install","status":"skipped","seconds":0.0},{"name":"migrate","status":"passed","seconds":0.883},{"name":"seed","status":"skipped","seconds":0.0},{"name":"start the app","status":"passed","seconds":4.986}]',NULL,'2026-12-30T14:52:44.437818Z');
CREATE TABLE events (
    id TEXT PRIMARY KEY,
    created_at TEXT NOT NULL,
    preview_id TEXT NOT NULL REFERENCES previews ON DELETE CASCADE,
    kind TEXT NOT NULL,
    actor TEXT,
    sha TEXT
);
INSERT INTO "events" VALUES('314bb38ae053bc6d','2026-12-30T14:52:30.542085Z','44fbc0da54b41073','push','octocat','5e3652694f9ae9e5edda5fee8aee132284fce41a');
CREATE TABLE members (
    id TEXT PRIMARY KEY,
    created_at TEXT NOT NULL,
    name TEXT NOT NULL,
    address TEXT NOT NULL,
    draining INTEGER NOT NULL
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
    provenance TEXT NOT NULL DEFAULT 'unknown', spec JSON TEXT NOT NULL DEFAULT '{}', status JSON TEXT NOT NULL DEFAULT '{}', wanted_sha TEXT AS (json_extract(spec, '$.sha')), removed_at TEXT AS (json_extract(spec, '$.removed_at')), phase TEXT AS (json_extract(status, '$.phase')), gone INTEGER AS (phase = 'gone'), maker TEXT);
INSERT INTO "previews" VALUES('44fbc0da54b41073','2026-12-30T14:52:30.541141Z','notes1-pr-1','pull_request','github-1001','1001#1','{"host_key":"","client_key":"","random":"9f7266cc30a81790ed2d0a9eeab79e6a57ab8acc95a26c277f2adb62d921064c"}',0,'2026-12-30T14:52:49.755202Z','team','{"sha":"5e3652694f9ae9e5edda5fee8aee132284fce41a","generation":1,"start":null,"suspended":false,"pinned":true,"egress":null,"env":{},"secrets":false,"disowned":false,"removed_at":null}','{"phase":"asleep","generation":1,"revision":1798642364434,"release":{"sha":"5e3652694f9ae9e5edda5fee8aee132284fce41a","project":{"machine":{"image":"default","cpus":1,"memory":536870912,"disk":10737418240,"packages":[],"services":[],"python":null,"node":null,"tools":[]},"source":{"submodules":true,"lfs":true},"env":{},"steps":{"install":{"run":"echo ran >> installs.log","dir":".","env":{},"watch":["requirements.txt"],"watch_env":[],"timeout":"15m"},"migrate":{"run":"bash migrate.sh","dir":".","env":{},"watch":null,"watch_env":[],"timeout":"15m"},"seed":{"run":"bash sql.sh \"INSERT INTO notes VALUES (''seeded'')\"","dir":".","env":{},"watch":null,"watch_env":[],"timeout":"15m"}},"processes":{"web":{"run":"python3 app.py","port":8000,"health":"/healthz","health_timeout":"2m","path":null,"host_header":null,"dir":".","env":{},"watch":null,"schedule":null}},"preview":{"label":null,"drafts":false,"paths":null,"forks":"approve","bots":"isolated","access":null,"public_paths":[],"subdomains":false,"serve_during_deploy":false,"note":null,"open":"/","migrations":null,"on_migration_edit":"rewind","on_data_loss":"report","sleep_after":"10m","expire_after":"7d"},"egress":{"allow":null}},"step_keys":{"install":"40d12ba1116f0b75a8c44db62d99c8953d2088086631ef1c26b1b809e39fcbf6","migrate":"8cda1e24d39023ee713f3b2a60bddba31a447f06ad27ba1f772fc2ce00c1e8a2","seed":"65f1e3d551b548605b01ee7a320c25a05af2cba413b164142ea1c98dc95fb5cc"},"process_keys":{},"migrations":{"migrations/001_notes.sql":"69404129b11ff1d1d56a96c261b3c2b910c38353","migrations/002_tags.sql":"5620d0ad573386f1e3727e8b0a5fdc63c03c229d"},"repeatable":{},"submodules":{}},"restored":null,"fallback":null,"error":null,"fault":null,"notice":null,"runtime":"emulation","blocked":[],"certificate_error":null,"unavailable_since":null}',NULL);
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
, provenance TEXT NOT NULL DEFAULT 'team', title TEXT NOT NULL DEFAULT '', branch TEXT NOT NULL DEFAULT '', author TEXT NOT NULL DEFAULT '');
INSERT INTO "pull_requests" VALUES('1001#1','2026-12-30T14:52:30.535120Z','1001',1,1,'5e3652694f9ae9e5edda5fee8aee132284fce41a','4f36f56535b92a55cf3e9908f7b569b5aae02e989aaccdff6b6120f5f7015d9a',NULL,0,NULL,0,NULL,'team','Topic','topic','octocat');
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
INSERT INTO "removals" VALUES('eff93abb361b3ca1','2026-12-30T14:52:44.437973Z','its deploy has ended',NULL);
CREATE TABLE reports (
    id TEXT PRIMARY KEY REFERENCES pull_requests ON DELETE CASCADE,
    created_at TEXT NOT NULL,
    comment_id INTEGER,
    comment_digest TEXT,
    check_run JSON TEXT,
    deployments JSON TEXT NOT NULL,
    stale INTEGER NOT NULL
);
INSERT INTO "reports" VALUES('1001#1','2026-12-30T14:52:30.535393Z',1002,'0a6f238720bca3cee574fe8967b812bf768284f20990d1de3e5b1b0a4dbe86e1','{"sha":"5e3652694f9ae9e5edda5fee8aee132284fce41a","key":"1-6849958552953e48","id":null,"digest":"976c3cccae47143220500cc5da560396956d2b875ec4b8bcc2cfbf27adef0dbd","finished":true}','[{"sha":"5e3652694f9ae9e5edda5fee8aee132284fce41a","key":"b7831162e52519b8","id":1005,"digest":"ced462366edebaca9af92ece5dca1d037f2aff1f55bfb4dfdc8da9b5634a6474","finished":false}]',0);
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
INSERT INTO "repositories" VALUES('1001','2026-12-30T14:51:32.698318Z','acme/notes1','http://127.0.0.1:39929/acme/notes1.git','main',0,NULL,'acme/notes1','2026-12-30T14:52:30.209001Z',0);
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
INSERT INTO "secrets" VALUES('c51d6a3b8ff6d815','2026-12-30T14:52:30.114570Z','github-1001','GREETING','gAAAAABrNRqugFbKc2J8N1COrpftwdOu15WJv1ce6GnOygPQ5P7I5_1JR4cdlvRBCbe_0XDmMwXuyJEOFJPkrszhZAPbA98n0g==',1,NULL);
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
);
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
INSERT INTO "used_names" VALUES('5f63cefab43a9347','2026-12-30T14:52:46.639863Z','44fbc0da54b41073','saved',0);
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
COMMIT;
PRAGMA user_version = 8;
