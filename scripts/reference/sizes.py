"""The limits that no setting changes, from the constants that enforce them."""

from datetime import timedelta
from importlib import import_module

from previewer.common.config.units import format_duration, format_size
from scripts.reference.tables import table


def _count(value):
    return f"{value:,}"


def _time(value):
    return format_duration(value if isinstance(value, timedelta) else timedelta(seconds=value))


# Each row has what is limited, the constant's place below `previewer`, and its unit.
LIMITS = {
    "Requests to an app": [
        ("Requests and streams at once", "server.gateway.limits.REQUESTS_PER_PREVIEW", _count),
        ("Waiting for a deploy or a wake, before 503", "server.gateway.limits.HOLD_SECONDS", _time),
        ("Waiting for a response, before 504", "common.proxy.limits.FIRST_BYTE_SECONDS", _time),
        ("A silent stream or WebSocket", "common.proxy.limits.SILENCE_SECONDS", _time),
        ("Headers of a request or response", "common.proxy.limits.HEADERS", _count),
        ("One header, or the URL", "common.proxy.limits.HEADER_BYTES", format_size),
        ("A body that a view translates", "common.proxy.limits.EDITED_BODY_BYTES", format_size),
    ],
    "Deploys": [
        ("Submodules of a commit", "server.source.submodules.MAX_SUBMODULES", _count),
        ("Deploys whose logs a preview keeps", "server.upkeep.housekeeping.DEPLOYS_KEPT", _count),
        ("Time in which a first deploy resumes", "server.deploy.step_snapshots.MAX_AGE", _time),
        ("Life of a base that nothing uses", "server.bases.catalog.UNUSED_KEPT", _time),
        ("A terminal with no keystroke", "server.shells.terminal.IDLE_SECONDS", _time),
    ],
    "Variables, secrets and logins": [
        ("Variables from `env set`", "server.previews.env.MAX_VARIABLES", _count),
        ("Their size in all", "server.previews.env.MAX_BYTES", format_size),
        ("Secrets of a repository or a preview", "server.store.vault.MAX_SECRETS", _count),
        ("One secret", "server.store.vault.MAX_BYTES", format_size),
        ("Fewest characters of a masked secret", "server.deploy.redaction.SHORTEST", _count),
        ("Fewest of one that stays outside", "common.masking.SHORTEST_OUTSIDE", _count),
        ("Hosts of such a secret", "server.secrets.api.MAX_HOSTS", _count),
        ("Time for a login's command", "server.deploy.login_command.SECONDS", _time),
        ("Its output", "server.deploy.login_output.MAX_BYTES", format_size),
        ("Cookies that it sets", "server.deploy.login_output.MAX_COOKIES", _count),
        ("Time to finish a login by OAuth", "server.oauth.app_logins.LOGIN_SECONDS", _time),
    ],
    "Checkpoints and bug reports": [
        ("Checkpoints that people have saved", "server.previews.retention.MAX_NAMED", _count),
        ("Checkpoints of failed tests", "server.previews.retention.TESTS_KEPT", _count),
        ("Reports from teammates and guests", "server.bug_reports.service.MAX_REPORTS", _count),
        ("Reports from other people", "server.bug_reports.service.MAX_OF_STRANGERS", _count),
        ("Characters in a report", "server.bug_reports.service.MAX_TEXT", _count),
        (
            "Browser storage that a report keeps",
            "server.bug_reports.capture.STORAGE_BYTES",
            format_size,
        ),
        ("Time for an export", "server.exports.exporter.LONGEST", _time),
    ],
    "Migrations": [
        ("Files that are searched for risks", "server.source.commit.MAX_INSPECTED", _count),
        ("One such file", "server.source.migrations.risks.MAX_BYTES", format_size),
        (
            "A database that is compared",
            "server.comparisons.measure.survey.MAX_DATABASE",
            format_size,
        ),
        ("Values in changed columns", "server.comparisons.measure.plan.MAX_VALUES", _count),
        ("Time for a comparison", "server.comparisons.worker.WORK_TIME", _time),
        ("Its wait for a turn", "server.comparisons.worker.PATIENCE", _time),
        ("Visitors' paths tried on the old code", "server.comparisons.recent_paths.PATHS", _count),
    ],
    "Reviews": [
        ("Time in which links are followed", "server.tours.tour.EXPLORE_SECONDS", _time),
        ("Pages of one pattern, as `/orders/N`", "server.tours.itinerary.PER_PATTERN", _count),
        ("Time for a page to answer", "server.tours.tab.LOAD_SECONDS", _time),
        ("A picture's height, in pixels", "server.tours.captures.MAX_HEIGHT", _count),
        ("Lines of a page's text", "server.tours.captures.MAX_LINES", _count),
        ("Pictures of one review", "server.reviews.pictures.MAX_KEPT", format_size),
        ("Time for which they are kept", "server.reviews.pictures.KEPT", _time),
        ("A review's wait for a turn", "server.reviews.worker.PATIENCE", _time),
    ],
    "Test copies and agents": [
        ("Copies of one preview", "server.copies.service.MOST_OF_PREVIEW", _count),
        ("Copies on a server", "server.copies.service.MOST_OF_SERVER", _count),
        ("A copy's life", "server.copies.catalog.LONGEST", _time),
        ("Its life once its test run is lost", "server.copies.catalog.LEASE", _time),
        ("Characters in an MCP tool's result", "cli.mcp.output.MAX_RESULT", _count),
    ],
}


def blocks():
    for heading, limits in LIMITS.items():
        yield f"## {heading}\n"
        yield table(("What", "Limit"), *((what, unit(_find(at))) for what, at, unit in limits))


def _find(place):
    module, _, name = place.rpartition(".")
    return getattr(import_module(f"previewer.{module}"), name)
