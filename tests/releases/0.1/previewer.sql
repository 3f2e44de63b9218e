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
INSERT INTO "audit" VALUES('e668bcfe36a1c909','2026-12-25T21:20:15.725083Z','(admin)','set secrets','acme/notes1','GREETING');
INSERT INTO "audit" VALUES('fb952d7dd2b59dc4','2026-12-25T21:20:26.271752Z','(admin)','checkpoint','notes1-pr-1','saved');
INSERT INTO "audit" VALUES('2b1bf7bca8b1d870','2026-12-25T21:20:28.308159Z','(admin)','keep','notes1-pr-1','');
INSERT INTO "audit" VALUES('99aeaff90f3d63de','2026-12-25T21:20:30.115069Z','(admin)','sleep','notes1-pr-1','');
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
INSERT INTO "bases" VALUES('03946a9529e64069','2026-12-25T21:20:15.572047Z','github-1001',0,'emulation','{"sha":"c205a404fa414e8bccbcf76255a0fb3fce10f9e8","project":{"machine":{"image":"default","cpus":1,"memory":536870912,"disk":10737418240,"packages":[],"services":[],"python":null,"node":null},"source":{"submodules":true,"lfs":true},"env":{},"steps":{"install":{"run":"echo ran >> installs.log","dir":".","env":{},"watch":["requirements.txt"],"watch_env":[],"timeout":"15m"},"migrate":{"run":"bash migrate.sh","dir":".","env":{},"watch":null,"watch_env":[],"timeout":"15m"},"seed":{"run":"bash sql.sh \"INSERT INTO notes VALUES (''seeded'')\"","dir":".","env":{},"watch":null,"watch_env":[],"timeout":"15m"}},"processes":{"web":{"run":"python3 app.py","port":8000,"health":"/healthz","health_timeout":"2m","path":null,"host_header":null,"dir":".","env":{}}},"preview":{"label":null,"drafts":false,"paths":null,"forks":"approve","bots":"isolated","access":null,"public_paths":[],"note":null,"open":"/","migrations":null,"on_migration_edit":"rewind","sleep_after":"10m","expire_after":"7d"},"egress":{"allow":null}},"step_keys":{"install":"40d12ba1116f0b75a8c44db62d99c8953d2088086631ef1c26b1b809e39fcbf6","migrate":"319b91164ce96fbf95f378abf58ee9920baefd39deca482ea2b9b462f0e1e74f","seed":"65f1e3d551b548605b01ee7a320c25a05af2cba413b164142ea1c98dc95fb5cc"},"migrations":{"migrations/001_notes.sql":"69404129b11ff1d1d56a96c261b3c2b910c38353"},"repeatable":{},"submodules":{}}','2026-12-25T21:20:16.710271Z','2026-12-25T21:20:15.572036Z');
CREATE TABLE checkpoints (
    id TEXT PRIMARY KEY,
    created_at TEXT NOT NULL,
    preview_id TEXT NOT NULL REFERENCES previews ON DELETE CASCADE,
    name TEXT NOT NULL,
    reason TEXT NOT NULL,
    release JSON TEXT NOT NULL,
    UNIQUE (preview_id, name)
);
INSERT INTO "checkpoints" VALUES('ad902c50c3909fe1','2026-12-25T21:20:26.431495Z','ef2f77dfd1d9bb61','saved','manual','{"sha":"b966cf9fa7ba8b9b82588b73290d4f249aa3c9c8","project":{"machine":{"image":"default","cpus":1,"memory":536870912,"disk":10737418240,"packages":[],"services":[],"python":null,"node":null},"source":{"submodules":true,"lfs":true},"env":{},"steps":{"install":{"run":"echo ran >> installs.log","dir":".","env":{},"watch":["requirements.txt"],"watch_env":[],"timeout":"15m"},"migrate":{"run":"bash migrate.sh","dir":".","env":{},"watch":null,"watch_env":[],"timeout":"15m"},"seed":{"run":"bash sql.sh \"INSERT INTO notes VALUES (''seeded'')\"","dir":".","env":{},"watch":null,"watch_env":[],"timeout":"15m"}},"processes":{"web":{"run":"python3 app.py","port":8000,"health":"/healthz","health_timeout":"2m","path":null,"host_header":null,"dir":".","env":{}}},"preview":{"label":null,"drafts":false,"paths":null,"forks":"approve","bots":"isolated","access":null,"public_paths":[],"note":null,"open":"/","migrations":null,"on_migration_edit":"rewind","sleep_after":"10m","expire_after":"7d"},"egress":{"allow":null}},"step_keys":{"install":"40d12ba1116f0b75a8c44db62d99c8953d2088086631ef1c26b1b809e39fcbf6","migrate":"8cda1e24d39023ee713f3b2a60bddba31a447f06ad27ba1f772fc2ce00c1e8a2","seed":"65f1e3d551b548605b01ee7a320c25a05af2cba413b164142ea1c98dc95fb5cc"},"migrations":{"migrations/001_notes.sql":"69404129b11ff1d1d56a96c261b3c2b910c38353","migrations/002_tags.sql":"5620d0ad573386f1e3727e8b0a5fdc63c03c229d"},"repeatable":{},"submodules":{}}');
CREATE TABLE commands (
    id TEXT PRIMARY KEY,
    created_at TEXT NOT NULL,
    preview_id TEXT NOT NULL REFERENCES previews ON DELETE CASCADE,
    kind TEXT NOT NULL,
    name TEXT,
    deploy_id TEXT,
    status TEXT NOT NULL,
    error TEXT
);
INSERT INTO "commands" VALUES('ad902c50c3909fe1','2026-12-25T21:20:26.263197Z','ef2f77dfd1d9bb61','checkpoint','saved',NULL,'succeeded',NULL);
INSERT INTO "commands" VALUES('686e346be7c85d1a','2026-12-25T21:20:30.107069Z','ef2f77dfd1d9bb61','sleep',NULL,NULL,'succeeded',NULL);
CREATE TABLE deliveries (
    id TEXT PRIMARY KEY,
    created_at TEXT NOT NULL,
    event TEXT NOT NULL,
    repository_id TEXT NOT NULL REFERENCES repositories,
    number INTEGER,
    handled INTEGER NOT NULL
);
INSERT INTO "deliveries" VALUES('24de6074-b87e-437c-ab23-25f14b8f846f','2026-12-25T21:19:42.020980Z','push','1001',NULL,1);
INSERT INTO "deliveries" VALUES('a438a82c-41f3-4de9-adf9-8eafbe57bbcf','2026-12-25T21:20:15.794363Z','pull_request','1001',1,1);
CREATE TABLE deploys (
    id TEXT PRIMARY KEY,
    created_at TEXT NOT NULL,
    preview_id TEXT NOT NULL REFERENCES previews ON DELETE CASCADE,
    sha TEXT NOT NULL,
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
INSERT INTO "deploys" VALUES('03946a9529e64069','2026-12-25T21:19:46.181148Z','5ed190b77450daaf','c205a404fa414e8bccbcf76255a0fb3fce10f9e8','succeeded',NULL,NULL,NULL,NULL,1,'[]','[]','[{"name":"create the machine","status":"passed","seconds":21.085},{"name":"send the commit","status":"passed","seconds":1.353},{"name":"install","status":"passed","seconds":0.409},{"name":"migrate","status":"passed","seconds":0.568},{"name":"seed","status":"passed","seconds":0.2},{"name":"start the app","status":"passed","seconds":3.968},{"name":"freeze the machine","status":"passed","seconds":0.241}]',NULL,'2026-12-25T21:20:15.571648Z');
INSERT INTO "deploys" VALUES('1b0c29f43c3d4e67','2026-12-25T21:20:16.075721Z','ef2f77dfd1d9bb61','b966cf9fa7ba8b9b82588b73290d4f249aa3c9c8','succeeded',NULL,NULL,NULL,'c205a404fa414e8bccbcf76255a0fb3fce10f9e8',1,'[]','[]','[{"name":"clone the base c205a40","status":"passed","seconds":1.761},{"name":"send the commit","status":"passed","seconds":1.222},{"name":"install","status":"skipped","seconds":0.0},{"name":"migrate","status":"passed","seconds":1.058},{"name":"seed","status":"skipped","seconds":0.0},{"name":"start the app","status":"passed","seconds":3.863}]',NULL,'2026-12-25T21:20:25.519000Z');
CREATE TABLE members (
    id TEXT PRIMARY KEY,
    created_at TEXT NOT NULL,
    name TEXT NOT NULL,
    address TEXT NOT NULL,
    draining INTEGER NOT NULL
);
CREATE TABLE placements (
    id TEXT PRIMARY KEY REFERENCES previews ON DELETE CASCADE,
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
    fork INTEGER NOT NULL,
    copy_of JSON TEXT,
    wanted_sha TEXT,
    parked INTEGER NOT NULL,
    kept INTEGER NOT NULL,
    removed_at TEXT,
    egress JSON TEXT,
    active_at TEXT NOT NULL,
    state TEXT NOT NULL,
    release JSON TEXT,
    settled_sha TEXT,
    error TEXT,
    notice TEXT,
    restored TEXT,
    runtime TEXT,
    blocked JSON TEXT NOT NULL,
    unavailable_since TEXT,
    torn_down INTEGER NOT NULL
);
INSERT INTO "previews" VALUES('5ed190b77450daaf','2026-12-25T21:19:42.646730Z','base--45b047d476','base','github-1001',NULL,'{"host_key":"","client_key":"","random":"cbdee5aae6ef12b951fb88f463f485f22dfffc850cbe845ed1618f11c3adc3a1"}',0,0,NULL,'c205a404fa414e8bccbcf76255a0fb3fce10f9e8',0,0,NULL,NULL,'2026-12-25T21:20:15.571845Z','asleep',NULL,'c205a404fa414e8bccbcf76255a0fb3fce10f9e8',NULL,NULL,NULL,'emulation','[]',NULL,0);
INSERT INTO "previews" VALUES('ef2f77dfd1d9bb61','2026-12-25T21:20:16.049311Z','notes1-pr-1','pull_request','github-1001','1001#1','{"host_key":"","client_key":"","random":"303126cf7a159169b4f7cb505aef123668763d4dfdd5d91f4de988092c1a1815"}',0,0,NULL,'b966cf9fa7ba8b9b82588b73290d4f249aa3c9c8',0,1,NULL,NULL,'2026-12-25T21:20:30.106079Z','asleep','{"sha":"b966cf9fa7ba8b9b82588b73290d4f249aa3c9c8","project":{"machine":{"image":"default","cpus":1,"memory":536870912,"disk":10737418240,"packages":[],"services":[],"python":null,"node":null},"source":{"submodules":true,"lfs":true},"env":{},"steps":{"install":{"run":"echo ran >> installs.log","dir":".","env":{},"watch":["requirements.txt"],"watch_env":[],"timeout":"15m"},"migrate":{"run":"bash migrate.sh","dir":".","env":{},"watch":null,"watch_env":[],"timeout":"15m"},"seed":{"run":"bash sql.sh \"INSERT INTO notes VALUES (''seeded'')\"","dir":".","env":{},"watch":null,"watch_env":[],"timeout":"15m"}},"processes":{"web":{"run":"python3 app.py","port":8000,"health":"/healthz","health_timeout":"2m","path":null,"host_header":null,"dir":".","env":{}}},"preview":{"label":null,"drafts":false,"paths":null,"forks":"approve","bots":"isolated","access":null,"public_paths":[],"note":null,"open":"/","migrations":null,"on_migration_edit":"rewind","sleep_after":"10m","expire_after":"7d"},"egress":{"allow":null}},"step_keys":{"install":"40d12ba1116f0b75a8c44db62d99c8953d2088086631ef1c26b1b809e39fcbf6","migrate":"8cda1e24d39023ee713f3b2a60bddba31a447f06ad27ba1f772fc2ce00c1e8a2","seed":"65f1e3d551b548605b01ee7a320c25a05af2cba413b164142ea1c98dc95fb5cc"},"migrations":{"migrations/001_notes.sql":"69404129b11ff1d1d56a96c261b3c2b910c38353","migrations/002_tags.sql":"5620d0ad573386f1e3727e8b0a5fdc63c03c229d"},"repeatable":{},"submodules":{}}','b966cf9fa7ba8b9b82588b73290d4f249aa3c9c8',NULL,NULL,NULL,'emulation','[]',NULL,0);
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
    fork INTEGER NOT NULL,
    isolated INTEGER NOT NULL,
    approved_sha TEXT
);
INSERT INTO "pull_requests" VALUES('1001#1','2026-12-25T21:20:16.047276Z','1001',1,1,'b966cf9fa7ba8b9b82588b73290d4f249aa3c9c8','eace3148eb5154997010084c4d514a8d7ad6e6bd1128c8e3d67edc1e974b6e1a',NULL,0,NULL,0,0,NULL);
CREATE TABLE reports (
    id TEXT PRIMARY KEY REFERENCES pull_requests ON DELETE CASCADE,
    created_at TEXT NOT NULL,
    comment_id INTEGER,
    comment_digest TEXT,
    check_run JSON TEXT,
    deployments JSON TEXT NOT NULL,
    stale INTEGER NOT NULL
);
INSERT INTO "reports" VALUES('1001#1','2026-12-25T21:20:16.047491Z',1002,'fda737fc6925499f53ad2bdb1c358530bbc4ef206da2d4b4cd7c75ac0f0f5806','{"sha":"b966cf9fa7ba8b9b82588b73290d4f249aa3c9c8","key":"1-5aed3cb817b056fd","id":null,"digest":"9369483e430354af522ac66cdf025a56fc3977ab5b3b6bc6650b2b671281c647","finished":true}','[{"sha":"b966cf9fa7ba8b9b82588b73290d4f249aa3c9c8","key":"8d970d6f05c875b2","id":1005,"digest":"c3c6002d8343374e27cb99c7706f28db48cff75a1f65a418f465ddc64c31711c","finished":false}]',0);
CREATE TABLE repositories (
    id TEXT PRIMARY KEY,
    created_at TEXT NOT NULL,
    full_name TEXT NOT NULL COLLATE NOCASE,
    clone_url TEXT NOT NULL,
    default_branch TEXT NOT NULL,
    private INTEGER NOT NULL,
    installation_id INTEGER,
    access TEXT,
    public_paths JSON TEXT NOT NULL,
    first_name TEXT NOT NULL
);
INSERT INTO "repositories" VALUES('1001','2026-12-25T21:19:42.015578Z','acme/notes1','http://127.0.0.1:32829/acme/notes1.git','main',0,NULL,NULL,'[]','acme/notes1');
CREATE TABLE secrets (
    id TEXT PRIMARY KEY,
    created_at TEXT NOT NULL,
    origin TEXT NOT NULL,
    name TEXT NOT NULL,
    sealed TEXT NOT NULL,
    current INTEGER NOT NULL
);
INSERT INTO "secrets" VALUES('c38d90db60147922','2026-12-25T21:20:15.723303Z','github-1001','GREETING','gAAAAABrLt4PO0O7Yl6odPilY7JRpEXMNapl4hR4rYnvZR64MlcU3f4-a1DlZWGMYTsn44r8g3WvMLVpxgyUTGvNiI9tS0R9IQ==',1);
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
);
CREATE INDEX deliveries_by_target ON deliveries (handled, repository_id, number);
CREATE INDEX summonses_by_pull_request ON summonses (answered, pull_request_id);
CREATE INDEX summonses_by_stage ON summonses (stage, repository_id);
CREATE INDEX previews_by_name ON previews (name);
CREATE INDEX previews_by_pull_request ON previews (pull_request_id);
CREATE INDEX previews_by_origin ON previews (origin, source);
CREATE UNIQUE INDEX one_preview_per_name ON previews (name) WHERE removed_at IS NULL;
CREATE UNIQUE INDEX one_preview_per_pull_request ON previews (pull_request_id)
    WHERE removed_at IS NULL;
CREATE INDEX deploys_by_preview ON deploys (preview_id);
CREATE UNIQUE INDEX one_value_per_secret ON secrets (origin, name) WHERE current;
CREATE INDEX commands_by_preview ON commands (preview_id);
CREATE INDEX tokens_by_owner ON tokens (owner);
CREATE INDEX placements_by_member ON placements (member_id);
COMMIT;
PRAGMA user_version = 1;
