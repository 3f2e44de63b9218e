"""The values that a node holds for one machine, in memory alone, and the count of their uses."""

import secrets
import time
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from previewer.common.errors import Invalid, PreviewerError, Unavailable
from previewer.common.masking import placeholder
from previewer.common.protocol import SecretRule, Tally
from previewer.node.egress import credentials
from previewer.node.egress.mask import TRACER, Lead, Mask, Value

Headers = list[tuple[bytes, bytes]]

# How many schemes and Basic users a machine may try with one value. Answers are searched for each.
# The forms are forgotten at a restart and not shared between machines, so a cut echo that the host
# has stored can be missed.
MAX_FORMS = 16


class RateLimited(PreviewerError):
    status = 429


@dataclass
class _Secret:
    value: Value
    # The leads of each form in which it was sent. A later answer can quote an earlier request.
    forms: set[tuple[Lead, ...]] = field(default_factory=set)


class Masks:
    """A factory of the masks for the answer to one request."""

    def __init__(self, held: Sequence[_Secret]) -> None:
        self._held = held

    def new(self, *, in_error: bool = False, in_rejection: bool = False) -> Mask:
        leads = frozenset(lead for each in self._held for form in each.forms for lead in form)
        return Mask(
            [each.value for each in self._held], leads, in_error=in_error, in_rejection=in_rejection
        )


class SecretValues:
    def __init__(self) -> None:
        self._by_version: dict[str, _Secret] = {}
        self._requests = Counter[str]()
        # The time at which each secret's token bucket will be full again, by name.
        self._full_at: dict[str, float] = {}
        self._id = secrets.token_hex(8)

    def load(self, rules: Iterable[SecretRule], values: Mapping[str, str]) -> None:
        self._by_version = {
            each.version: self._by_version.get(each.version) or _Secret(Value(value))
            for each in rules
            if (value := values.get(each.name))
        }

    def tallies(self) -> tuple[Tally, ...]:
        counts = self._requests.items()
        return tuple(Tally(id=f"{self._id}-{name}", name=name, requests=n) for name, n in counts)

    def inject(
        self, rules: Sequence[SecretRule], target: bytes, headers: Headers
    ) -> tuple[Headers, Masks]:
        """Put each value into its own header. Refuse a placeholder that the host would not know."""
        if any(rule.version not in self._by_version for rule in rules):
            raise Unavailable("This node has just started, and has no secrets yet. Try again.")
        sent, used = list(headers), dict[SecretRule, credentials.Credential]()
        # WSGI servers join headers of one name, and read an underscore as a hyphen.
        names = Counter(name.lower().replace(b"_", b"-") for name, _ in headers)
        for index, (name, text) in enumerate(headers):
            own = {
                placeholder(each.name): each
                for each in rules
                if each.header.lower().encode() == name.lower()
            }
            if not own or names[name.lower().replace(b"_", b"-")] > 1:
                continue
            values = {mark: self._by_version[each.version].value.text for mark, each in own.items()}
            if found := credentials.exchange(text.decode("latin-1"), values):
                sent[index] = name, found.header.encode()
                used |= {own[mark]: found for mark in found.used}
        _refuse_strays([each for each in rules if each not in used], target, headers)
        for rule, credential in used.items():
            self._note_form(rule, credential)
            self._use(rule)
        masks = Masks([self._by_version[each.version] for each in rules])
        return ([TRACER, *sent] if used else sent), masks

    def _note_form(self, rule: SecretRule, credential: credentials.Credential) -> None:
        forms = self._by_version[rule.version].forms
        form = tuple(Lead(rule.header, each) for each in credential.leads)
        if form not in forms and len(forms) >= MAX_FORMS:
            raise Invalid(
                f"A preview may send {rule.name} with {MAX_FORMS} different schemes or users.",
                "Use one of the earlier ones, or set the secret again.",
            )
        forms.add(form)

    def _use(self, rule: SecretRule) -> None:
        now = time.monotonic()
        full_at = max(self._full_at.get(rule.name, 0), now) + 60 / rule.per_minute
        if full_at > now + 60.001:
            raise RateLimited(f"A preview may use {rule.name} {rule.per_minute} times a minute.")
        self._full_at[rule.name] = full_at
        self._requests[rule.name] += 1


def _refuse_strays(unused: Sequence[SecretRule], target: bytes, headers: Headers) -> None:
    """Refuse a request with a placeholder that was not exchanged, and say why.

    The host itself would answer only with a 401.
    """
    if not unused:
        return
    places = [(name.decode(), text.decode("latin-1")) for name, text in headers]
    places = [(name, f"{text} {credentials.decode_basic(text)}") for name, text in places]
    for rule in unused:
        mark = placeholder(rule.name)
        found = [name for name, text in places if mark in text]
        if rule.header.lower() in map(str.lower, found):
            raise Invalid(
                f"{rule.name} is not put into this {rule.header} header, or into one of several.",
                credentials.FORMS,
            )
        if found or mark.encode() in target:
            raise Invalid(
                f"{rule.name} is put only into the {rule.header} header, and this request has it "
                f"in {found[0] if found else 'its URL'}.",
                "Send it there, or name another header with `previewer secret set --header`.",
            )
