import pytest

from previewer.common.protocol import GIB
from tests.support.projects import EXPRESS, Has, package, picked

INSTALL, RUN, NODE = "steps.install.run", "processes.web.run", "machine.node"
BUILD, START = {"build": "x"}, {"start": "node server.js"}
WORKSPACE = (
    package(at="packages/ui/", scripts=BUILD, main="index.js", devDependencies={"vite": "5"})
    | package("next ^15", "ui workspace:*", at="apps/web/", scripts=BUILD)
    | package("express", at="apps/api/", scripts=START)
)

CASES = {
    "npm": (EXPRESS | {"package-lock.json": ""}, {INSTALL: "npm ci --no-audit", NODE: None}),
    "a stated pnpm and range": (
        package(scripts=START, engines={"node": ">=22"}, packageManager="pnpm@9.0.0+sha512.ab")
        | {"pnpm-lock.yaml": "", "package-lock.json": ""},
        {INSTALL: Has("pnpm@9.0.0 && pnpm install --frozen-lockfile"), NODE: "22"},
    ),
    "the pnpm of a lock file": (
        EXPRESS | {"pnpm-lock.yaml": "lockfileVersion: '6.0'"},
        {INSTALL: Has("pnpm@8 "), RUN: "pnpm run start"},
    ),
    "Yarn 1": (EXPRESS | {"yarn.lock": ""}, {INSTALL: Has("yarn@1 && yarn install --frozen")}),
    "Yarn 4": (
        EXPRESS | {"yarn.lock": "__metadata:"},
        {INSTALL: Has("dist@4 && yarn install --imm")},
    ),
    "Bun": (
        package("hono") | {"bun.lock": "", "src/index.ts": ""},
        {INSTALL: Has("bun install --frozen"), RUN: "bun run src/index.ts"},
    ),
    "a manager's version is no command": (
        package(scripts=START, packageManager="yarn@1; rm x"),
        {INSTALL: Has("'yarn@1; rm x'")},
    ),
    ".nvmrc": (EXPRESS | {".nvmrc": "# for 2 reasons\nv22.1.0"}, {NODE: "22"}),
    "a code name": (EXPRESS | {".nvmrc": "lts/Hydrogen"}, {NODE: "18"}),
    "the image's series": (EXPRESS | {".node-version": "20.11.0"}, {NODE: None}),
    "Volta": (package(scripts=START, volta={"node": "24.1.0"}), {NODE: "24"}),
    "a range with gaps": (package(scripts=START, engines={"node": "^18 || >= 22"}), {NODE: "22"}),
    "one release": (package(scripts=START, engines={"node": "18.17.1"}), {NODE: "18"}),
    "what dependencies need": (EXPRESS | {"package-lock.json": '"node": ">=24"'}, {NODE: "24"}),
    "an old webpack": (package("react-scripts ^4.0.3", scripts=BUILD), {NODE: "16"}),
    "a note among the scripts": (
        package(scripts=START | {"//": ["a note"]}),
        {RUN: "npm run start"},
    ),
    "tools that download": (
        package("express", "puppeteer", scripts=START, devDependencies={"@playwright/test": "1"})
        | {"package-lock.json": '"node_modules/cypress": {'},
        {
            "steps.install.env": {
                "CYPRESS_INSTALL_BINARY": "0",
                "PLAYWRIGHT_SKIP_BROWSER_DOWNLOAD": "1",
            }
        },
    ),
    "a start that migrates first": (
        package("express", scripts={"start": "node tools/migrate.js && node a"}),
        {"steps.migrate.run": Has("; node tools/migrate.js")},
    ),
    "a script called prod that serves": (
        package("express", scripts=START | {"prod": "npm ci && node index.js"}),
        {"steps": ["install"]},
    ),
    "a bundler and a heap that only the Dockerfile names": (
        package("express", "webpack", scripts=START)
        | {
            "Dockerfile": "FROM node\nENV NODE_OPTIONS=--max_old_space_size=4096\n"
            "RUN npx webpack -p"
        },
        {
            "steps.build.run": "npx webpack -p",
            "steps.build.env": {"NODE_OPTIONS": "--max-old-space-size=4096"},
            "machine.memory": 5 * GIB,
        },
    ),
    "a workspace with a schema, a library, a phone's app and a tool": (
        package(workspaces=["packages/*"])
        | package("next", "db", scripts=BUILD, at="packages/web/")
        | package("prisma", name="db", at="packages/db/")
        | {"packages/db/schema.prisma": 'provider = "postgresql"'}
        | package("next", at="packages/hooks/")
        | package("expo", scripts={"start": "expo start"}, at="packages/phone/")
        | package(scripts={"start": "node mail.js"}, at="packages/tool/"),
        {
            "processes": ["web"],
            "steps.migrate.dir": "packages/db",
            "machine.services": ["postgres"],
        },
    ),
    "Next.js": (
        package("next ^15", scripts=BUILD),
        {RUN: Has("next start"), "machine.memory": 4 * GIB},
    ),
    "Next.js, exported": (
        package("next ^15", scripts=BUILD) | {"next.config.mjs": "output: 'export'"},
        {RUN: Has("serve --listen $PORT ./out")},
    ),
    "Nuxt": (package("nuxt ^3", scripts=BUILD), {RUN: "node .output/server/index.mjs"}),
    "SvelteKit for Node.js": (
        package("@sveltejs/kit", "vite", scripts=BUILD) | {"svelte.config.js": "adapter-node"},
        {RUN: "ORIGIN=$PREVIEW_URL node build"},
    ),
    "SvelteKit": (package("@sveltejs/kit", scripts=BUILD), {RUN: Has("vite preview")}),
    "Astro": (
        package("astro", scripts=BUILD | {"start": "astro dev"}),
        {RUN: Has("astro preview")},
    ),
    "Astro for Node.js": (
        package("astro", "@astrojs/node", scripts=BUILD),
        {RUN: Has("entry.mjs")},
    ),
    "React Router": (
        package("@react-router/dev", "vite", scripts=BUILD | {"start": "react-router-serve x"}),
        {RUN: "npm run start", "processes.web.host_header": None},
    ),
    "React Router with no server": (
        package("@react-router/dev", scripts=BUILD) | {"react-router.config.ts": "ssr: false"},
        {RUN: Has("--single ./build/client")},
    ),
    "Vite": (package("vite", scripts=BUILD | {"start": "vite"}), {RUN: Has("vite preview")}),
    "Vite before a server": (package("vite", scripts=BUILD | START), {RUN: "npm run start"}),
    "Eleventy": (
        package("@11ty/eleventy", scripts=BUILD | {"start": "eleventy --serve"}),
        {"steps": ["install", "server", "build"], RUN: Has(" ./_site")},
    ),
    "an old webpack that is told its hashes": (
        package("react-scripts ^4", scripts={"build": "NODE_OPTIONS=--openssl-legacy-provider x"}),
        {NODE: None},
    ),
    "Knex with no file of its own": (package("knex", scripts=START), {"steps": ["install"]}),
    "a script that sets the database up": (
        package("sails", "sails-postgresql", scripts=START | {"db:setup": "x"}),
        {"steps.seed.run": "npm run db:setup", "machine.services": ["postgres"]},
    ),
    "a start script that enters another package": (
        package(scripts={"start": "node api/a.js"}) | package("express", at="api/", scripts=START),
        {"processes": ["api"], "steps.install.dir": "api"},
    ),
    "a port in the script": (package(scripts={"start": "x -p 4000"}), {"processes.web.port": 4000}),
    "a port in the code": (
        package() | {"server.js": "http.createServer().listen(8123)"},
        {RUN: "node server.js", "processes.web.port": 8123},
    ),
    "a large heap": (
        package("vite", scripts={"build": "NODE_OPTIONS=--max_old_space_size=4096 vite build"}),
        {"machine.memory": 5 * GIB},
    ),
    "Prisma": (
        package("prisma", "next ^15", scripts=BUILD | {"migrate": "prisma migrate dev"})
        | {"prisma/schema.prisma": 'provider = "mysql"', "prisma/migrations/1/migration.sql": ""},
        {
            "steps": ["install", "generate", "migrate", "build"],
            "steps.migrate.run": "npx prisma migrate deploy",
            "machine.services": ["mariadb"],
        },
    ),
    "SQLite, with drivers to spare": (
        package("better-sqlite3", "pg", "mysql2", scripts=START),
        {"machine.services": [], "steps.install.env": {"CFLAGS": "-O0"}},
    ),
    "two drivers": (package("pg", "mysql2", scripts=START), {"machine.services": ["postgres"]}),
    "a pnpm workspace": (
        WORKSPACE | package() | {"pnpm-workspace.yaml": "packages: [apps/*, packages/*]"},
        {
            "steps": ["install", "build"],
            "steps.install.dir": ".",
            "steps.build.run": "pnpm --recursive run build",
            "processes": ["web", "api"],
            "processes.web.dir": "apps/web",
            "processes.api.port": 3001,
        },
    ),
    "an npm workspace that Turbo runs": (
        WORKSPACE | package(scripts=BUILD | {"start": "turbo start"}, workspaces=["*/*"]),
        {"steps": ["install", "build"], "steps.build.dir": ".", "processes": ["web", "api"]},
    ),
}


@pytest.mark.parametrize(("files", "expected"), CASES.values(), ids=CASES)
def test_javascript(init, files, expected):
    assert picked(init(files), expected) == expected


@pytest.mark.parametrize(
    ("tool", "build", "files"),
    [
        ("@11ty/eleventy", "eleventy", {".eleventy.js": 'return { dir: { output: "www" } }'}),
        ("@11ty/eleventy", "eleventy", {"eleventy.config.mjs": "c.setOutputDirectory('www')"}),
        ("@11ty/eleventy", "sass --output=a && eleventy --output=www", {}),
        ("hexo", "hexo generate", {"_config.yml": "# public_dir: a\npublic_dir: www\n"}),
        ("vitepress", "vitepress build d", {"d/.vitepress/config.mts": "outDir: '../www'"}),
        ("@docusaurus/core", "docusaurus build --out-dir www", {}),
        ("@vue/cli-service", "x", {"vue.config.js": "outputDir: path.resolve(__dirname, 'www')"}),
        ("parcel", "parcel build --dist-dir www", {}),
        ("react-scripts", "BUILD_PATH=www react-scripts build", {}),
        ("next", "x", {"next.config.js": "output: 'export', distDir: 'www'"}),
    ],
)
def test_the_folder_that_the_build_writes_is_served(init, tool, build, files):
    project = init(package(tool, scripts={"build": build}) | files)
    assert project.processes["web"].run.endswith(" ./www")
