"""Filling in an app's settings: its database, its own address and its secret keys."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from previewer.cli.init import credentials, services, variables
from previewer.cli.init.accounts import first_account, open_sign_up
from previewer.cli.init.app import App, Database
from previewer.cli.init.draft import Draft
from previewer.cli.init.gaps import is_placeholder, missing_variable, real_value
from previewer.cli.init.variables import Variable
from previewer.common.names import url_variable

MAX_VARIABLES = 150
MAX_VALUE = 250

RANDOM = "${PREVIEW_RANDOM}"

# The variables that the machine sets, and NODE_ENV, with which npm would leave out what a build
# needs.
RESERVED = re.compile(r"PORT|PREVIEW_.*|HOST(NAME)?|PATH|HOME|USER|NODE_ENV")
# Only keys that the app chooses itself: STRIPE_SECRET_KEY is not among them.
_SECRET = re.compile(
    r"((DJANGO|FLASK|RAILS|NUXT|PAYLOAD|APP|ADMIN|JWT|SESSION|COOKIES?|CSRF|ACCESS|REFRESH|TOKEN"
    r"|(NEXT|BETTER_)?AUTH|SECURITY|PASSWORD)_)*(SECRET(_KEY(_BASE)?|_TOKEN)?|(SIGNING|ENCRYPTION)_KEY|SALT)"
    r"|(NUXT_)?(APP|JWT|SESSION|COOKIE)_KEY|NUXT_SESSION_PASSWORD"
    r"|\w+_(SESSION|JWT|COOKIE|CSRF)_SECRET(_KEY)?"
)
_PUBLIC = r"((NEXT|NUXT)_PUBLIC_|PUBLIC_|VITE_|REACT_APP_|VUE_APP_|DJANGO_)?"
_OWN_URL = re.compile(rf"{_PUBLIC}(SITE|APP|WEBSITE|NEXTAUTH|BETTER_AUTH)_(BASE_)?(URL|ROOT)")
# Code also reads these for other things, such as a path. So they count only where declared.
_LIKELY_URL = re.compile(rf"{_PUBLIC}((BASE|ROOT|PUBLIC|WEB|AUTH|SERVER|HOST)_URL|URL|ORIGIN)")
_LIKELY_HOST = re.compile(
    rf"{_PUBLIC}((DEFAULT|SITE|APP|PUBLIC|SERVER)_)?(DOMAIN(_NAME)?)|(SITE|APP|PUBLIC)_HOST(NAME)?"
)
_FRONT_URL = re.compile(
    r"(\w+_)?((FRONTEND|CLIENT)_(URL|ORIGIN)|(CORS|CSRF|ALLOWED|TRUSTED)_(\w+_)?ORIGINS?)"
)
API_URL = re.compile(rf"{_PUBLIC}(API|BACKEND)_(BASE_)?URL")
_NEEDS_HTTPS = re.compile(r"(\w+_)?(FORCE_(HTTPS|SSL)|COOKIES?_SECURE|SECURE_COOKIES?)")
_GENERATE = re.compile(r"generate|random|openssl", re.IGNORECASE)
_LOCAL_URL = re.compile(r"https?://(?:localhost|127\.0\.0\.1|0\.0\.0\.0)(?::(\d+))?(/\S*)?")


def fill(draft: Draft, apps: Sequence[App]) -> None:
    """Fill in the draft's variables and database.

    Of two apps with one variable, the first decides.
    """
    settled: dict[str, str | None] = {}
    longest = 0
    real: list[Variable] = []
    for app in apps:
        declared = _declared(app)
        longest = max(longest, len(declared))
        filler = _Filler(draft, app, apps, declared, services.add(draft, app, declared))
        in_code = [] if app.in_container else variables.read_in_code(app.folder)
        values = {name: value for name in in_code if (value := filler.certain(name))}
        examples = {name: each.example for name, each in declared.items()}
        account, note = first_account([*declared, *in_code], examples)
        # With a login of its own, the stack runs nothing that would make that account.
        if not (draft.note or app.logins or app.databases is None):
            settled, draft.note = settled | (account or open_sign_up(examples)), note
        for name, variable in list(declared.items())[:MAX_VARIABLES]:
            if not (name in settled or name in app.env or RESERVED.fullmatch(name)):
                values[name] = filler.value(variable, values)
        pointed = "DATABASE_URL" in (*in_code, *declared) or "PREVIEW_DB_" in "".join(
            values.values()
        )
        if filler.database and not (pointed or app.finds_database):
            draft.gaps.append(f"Have the app find {filler.database} at $DATABASE_URL.")
        settled = {**values, **app.env, **settled}
        real += filler.real_values()
    env = {name: value for name, value in settled.items() if value}
    real = [each for each in real if each.name not in env]
    draft.gaps += [real_value(each.name, each.source) for each in real]
    # A loader of .env keeps a variable that is set, even to nothing. These come first, so that the
    # limit cannot cut them off.
    env = {each.name: "" for each in real} | env
    usable = [(name, value) for name, value in env.items() if not RESERVED.fullmatch(name)]
    draft.env = dict(usable[:MAX_VARIABLES])
    if max(longest, len(usable)) > MAX_VARIABLES:
        draft.gaps.append(f"Add the variables after the first {MAX_VARIABLES}, if they are needed.")


def _declared(app: App) -> dict[str, Variable]:
    """Return the app's variables. Compose's value beats an example, which beats the image's."""
    found = variables.declared(app.folder)
    for folder in app.asset_folders:
        found |= {k: v for k, v in variables.declared(folder).items() if k not in found}
    found |= {k: v for k, v in app.variables.items() if v.example or k not in found}
    for name, source in app.needs.items():
        found.setdefault(name, app.defaults.get(name) or Variable(name, source))
    found |= {k: v for k, v in app.defaults.items() if k not in found}
    for folder in () if app.in_container else (app.folder, *app.asset_folders):
        found |= {k: v for k, v in variables.with_local_default(folder).items() if k not in found}
    return {name: _on_this_machine(each, app.hosts) for name, each in found.items()}


def _on_this_machine(variable: Variable, hosts: Sequence[str]) -> Variable:
    """Return the variable with localhost in place of a container's host name."""
    example = variable.example
    for host in map(re.escape, hosts):
        start = "^|" if re.search("HOST|SERVER|ADDR", variable.name) else ""
        example = re.sub(rf"({start}://(?:[^/@]*@)?){host}(?=:\d|/|$)", r"\1localhost", example)
    return replace(
        variable, example=example, loaded=variable.loaded and example == variable.example
    )


@dataclass(frozen=True)
class _Filler:
    draft: Draft
    app: App
    apps: Sequence[App]
    declared: Mapping[str, Variable]
    database: Database | None

    def certain(self, name: str) -> str | None:
        """Return the value of a variable whose name alone says what it is."""
        if _SECRET.fullmatch(name) or _SECRET.fullmatch(self._without_project(name)):
            return RANDOM
        if _OWN_URL.fullmatch(name) or _OWN_URL.fullmatch(self._without_project(name)):
            return self._own_url
        if re.fullmatch(r"(\w+_)?SECURE_SSL_REDIRECT", name):
            return "False"  # the gateway does that, where the server has HTTPS
        if self.database and (part := services.DATABASE_PART.fullmatch(name)):
            return f"${{PREVIEW_DB_{part.lastgroup}}}"
        return None

    def value(self, variable: Variable, earlier: Mapping[str, str]) -> str:
        """Return a variable's value, or an empty string to leave it out of the file.

        A value that cannot be known becomes a gap.
        """
        name, example = variable.name, variable.example
        for known in (
            self.certain(name),
            services.value(self.draft, self.app, self.database, variable),
            self._address(self._without_project(name), example),
        ):
            if known is not None:
                return known
        if variable.random or (credentials.is_own_key(variable) and _GENERATE.search(example)):
            return RANDOM
        if credentials.is_real(variable) and self.app.databases is not None:
            if credentials.is_own_key(variable):
                return RANDOM
            self.draft.gaps.append(real_value(name, variable.source))
            return ""
        too_odd = len(example) > MAX_VALUE or bool(re.search(r"[\x00-\x1f\x7f]", example))
        if too_odd or is_placeholder(example) or _LOCAL_URL.fullmatch(example):
            if variable.optional or services.is_switched_off(name, self.declared):
                return ""
            self.draft.gaps.append(missing_variable(name, variable.source))
        if too_odd or variable.loaded or self.app.databases is None:
            return ""
        # Even a placeholder lets an app start that only checks that it has a value.
        return re.sub(r"\$\{(\w+)\}", lambda match: earlier.get(match[1], ""), example)

    def real_values(self) -> list[Variable]:
        """Return the real credentials and servers that the app would load from a committed .env."""
        found = () if self.app.databases is None else variables.committed(self.app.folder)
        real = filter(credentials.is_real, found)
        return [each for each in real if not services.is_given(self.draft, each.name)]

    def _address(self, name: str, example: str) -> str | None:
        local = _LOCAL_URL.fullmatch(example)
        port, path = (local[1], local[2] or "") if local else (None, "")
        others = [each for each in self.apps if each is not self.app]
        if name.endswith("ALLOWED_HOSTS"):
            return "*"  # only the gateway can connect, and it goes by the host name
        if name.endswith("TRUST_PROXY") and example.lower() == "false":
            return "true"
        if _NEEDS_HTTPS.fullmatch(name) and example.lower() == "true":
            return "false" if example.islower() else "False"  # a server may have no HTTPS
        if _LIKELY_HOST.fullmatch(name):
            return self._own_url if "://" in example else "${PREVIEW_HOST}"
        if _FRONT_URL.fullmatch(name):
            return '["${PREVIEW_URL}"]' if example.startswith("[") else "${PREVIEW_URL}"
        if example.startswith("/"):
            return None
        if API_URL.fullmatch(name) and len(others) == 1:
            return self._url_of(others[0] if self.app.front_end else self.app) + path
        if API_URL.fullmatch(name) and local and self.app.asset_folders:
            return self._own_url + path
        own_ports = {_port(self.app), self.declared.get("PORT", Variable("", "")).example}
        other = next((each for each in others if _port(each) == port), None)
        if other and port not in own_ports:
            return self._url_of(other) + path
        return self._own_url + path if port in own_ports or _LIKELY_URL.fullmatch(name) else None

    def _without_project(self, name: str) -> str:
        """Return SECRET_KEY for SHOP_SECRET_KEY, in a project called shop."""
        first, _, rest = name.partition("_")
        return rest if first.lower() in self._project_names else name

    @cached_property
    def _project_names(self) -> list[str]:
        """The project's names, and an abbreviation of one that most variables begin with."""
        names = self.app.folder.project_names
        starts = Counter(name.partition("_")[0].lower() for name in self.declared)
        for start, count in starts.most_common(1):
            abbreviates = any(re.match(".*?".join(start[:6]), name) for name in names)
            if count > max(2, len(self.declared) / 2) and abbreviates and start != "db":
                return [*names, start]
        return names

    @property
    def _own_url(self) -> str:
        return self._url_of(self.app)

    def _url_of(self, app: App) -> str:
        process = self.draft.servers[app.folder.name]
        if app.behind_front_end or process == next(iter(self.draft.processes)):
            return "${PREVIEW_URL}"
        return f"${{{url_variable(process)}}}"


def _port(app: App) -> str:
    return str(app.processes[0].keys["port"])
