"""A preview's page of settings: its variables, egress, share links and expiry."""

import asyncio
from collections.abc import Sequence

from aiohttp import web

from previewer.common.errors import PreviewerError
from previewer.server.machines.firewall import Firewall
from previewer.server.model import Preview, now
from previewer.server.previews.env import stale_variables
from previewer.server.store.rules import secrets_of
from previewer.server.web.access import Writable
from previewer.server.web.api import commands, egress, env, previews, tokens
from previewer.server.web.dashboard.forms import Fault, Sent, status_of
from previewer.server.web.dashboard.frame import Frame
from previewer.server.web.dashboard.rendering import render
from previewer.server.web.dashboard.sections import Sections
from previewer.server.web.dashboard.session import redirect
from previewer.server.web.inputs import Form
from previewer.server.web.routing import Handlers, Routes

routes = Routes()


@routes.get("/previews/{preview}/settings")
async def show(preview: Writable, frame: Frame, api: Handlers, sections: Sections) -> web.Response:
    return await _render(preview, frame, api, sections, None)


@routes.post("/previews/{preview}/settings")
async def change(
    request: web.Request,
    preview: Writable,
    sent: Form[Sent],
    frame: Frame,
    api: Handlers,
    sections: Sections,
    firewall: Firewall,
) -> web.Response:
    name, value = sent.name.strip(), sent.text
    onward = f"/previews/{preview.name}/settings"
    try:
        match sent.kind:
            case "set_variable" | "remove_variable":
                wanted = {name: value if sent.kind == "set_variable" else None}
                if command := (await api.call(env.change_env, {"env": wanted}))["command"]:
                    onward += f"?command={command['id']}"
            case "restart":
                command = await api.call(commands.add_command, {"kind": "restart"})
                onward += f"?command={command['id']}"
            case "set_egress":
                shown, typed = name.split(), value.replace(",", " ").split()
                present = (await api.call(egress.get_egress))["allow"]
                await api.call(egress.set_egress, {"allow": _merged(shown, typed, present)})
            case "reset_egress":
                await api.call(egress.set_egress, {"allow": None})
            case "allow_host":
                rules = await api.call(egress.get_egress)
                hosts = await asyncio.to_thread(_with_host, rules, name, preview, firewall)
                await api.call(egress.set_egress, {"allow": hosts})
            case "share":
                link = await api.call(tokens.add_share, {"expires_in": value.strip() or None})
                return render(request, "share_link.html", link=link)
            case "revoke":
                await api.call(tokens.revoke_token, id=name)
            case "keep":
                await api.call(previews.change_preview, {"kept": bool(value)})
            case _:
                await sections.press("settings", sent)
    except PreviewerError as error:
        await frame.access.require("write", preview)
        return await _render(preview, frame, api, sections, Fault.of(sent, error))
    return redirect(onward)


async def _render(
    preview: Preview, frame: Frame, api: Handlers, sections: Sections, fault: Fault | None
) -> web.Response:
    store = frame.store
    try:
        rules = await api.call(egress.get_egress)
    except PreviewerError:
        rules = None
    links = [each for each in store.tokens.all(preview_id=preview.id) if each.expires_at > now()]
    return await frame.render(
        preview,
        "settings.html",
        status_of(fault),
        fault=fault,
        command=store.commands.last(id=frame.request.query.get("command"), owner_id=preview.id),
        env=preview.env,
        stale=stale_variables(preview),
        secret_names={each.name for each in secrets_of(store, preview)},
        **await sections.values("settings"),
        egress=rules,
        links=[frame.present.token(each) for each in links],
    )


def _merged(shown: list[str], typed: list[str], present: Sequence[str]) -> list[str]:
    """Return the typed hosts, with what others have added and removed since they were shown."""
    kept = (each for each in typed if each in present or each not in shown)
    return [*dict.fromkeys([*kept, *(each for each in present if each not in shown)])]


def _with_host(
    rules: egress.EgressJson, host: str, preview: Preview, firewall: Firewall
) -> list[str]:
    """Return the allowed hosts with one more, for an override.

    An override holds during steps too, so it includes the hosts that they install from.
    It lasts, so this raises if one of those cannot be learnt.
    """
    steps = sorted(firewall.allowed_in_steps(preview, ask=True))
    return [*dict.fromkeys([*rules["allow"], *steps, host])]
