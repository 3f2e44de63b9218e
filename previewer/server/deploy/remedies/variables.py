"""Variables that are not set."""

import re

from previewer.common.config.services import SERVICES
from previewer.server.deploy.remedies.causes import Causes, Circumstances, subject

_NAME = r"([A-Z][A-Z0-9_]{2,127})"

causes = Causes()


@causes.add(
    rf"raise KeyError\(key\) from None\nKeyError: '{_NAME}'",
    rf'File "<frozen os>", line \d+, in __getitem__\nKeyError: \'{_NAME}\'',
    # Tools also say this of a switch, and then go on with what it is for.
    rf"Set the {_NAME} environment variable\.?$",
    rf"(?:key not found: \"|resolve placeholder '){_NAME}\b",
    r"(?i:(?:missing|required|undefined)(?: env(?:ironment)?)? var(?:iable)?s?|variable not found)"
    rf":?[ \n]['\"`]?{_NAME}\b",
    rf"\b{_NAME}(?:: unbound variable| not found\. Declare)",
    # Without an underscore or these words, it may be any term in capitals, such as URL.
    rf"\b(?=\w+_|\w+['\"`]? environment variable){_NAME}['\"`]?(?: environment variable)?"
    r" (?:is (?:required|not set|missing)|must (?:be set|not be empty))",
    lasting=True,
    # Django numbers its warnings with a W.
    unless=r"Hash#fetch|optional|skipping|disabl|default|falling back|\binfo\b|\.W\d{3}\)",
    in_containers=True,
)
def _no_variable(match: re.Match[str], given: Circumstances) -> str | None:
    return _set_variable(subject(match), given)


def _set_variable(name: str, given: Circumstances) -> str | None:
    if name in given.variables:
        return None
    if services := [f'"{each}"' for each in SERVICES if SERVICES[each].url_variable == name]:
        return f"{name} is not set. Add {' or '.join(services)} to machine.services, which sets it."
    if given.isolated:
        return f"{name} is not set, and an isolated preview gets no secrets. Give it in [env]."
    return f"{name} is not set. Give it in [env], or with `previewer secret set` if it is secret."


@causes.add(
    r"validation errors? for \w*Settings\n(\w+)\n[Ff]ield required",
    lasting=True,
    in_containers=True,
)
def _no_setting(match: re.Match[str], given: Circumstances) -> str | None:
    remedy = _set_variable(name := subject(match).upper(), given)
    return remedy and f"{remedy} If the settings have an env_prefix, that goes before {name}."
