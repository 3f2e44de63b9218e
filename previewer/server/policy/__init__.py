"""What a machine may have, reach and show, and whose code may run. Pure.

Nothing here is stored. Each answer is derived from an owner's fixed trust, what it has been given
and its repository's present rules. Where something is unknown the answer is no.
"""

from previewer.server.policy.access import (
    is_guarded_inbox,
    may_get_deployment,
    may_take_upload,
    merge_visibility,
    right_to_open,
)
from previewer.server.policy.confinement import confine
from previewer.server.policy.data_loss import made_by, still_applied, unaccepted
from previewer.server.policy.egress import PUBLIC, allowed_hosts, allowed_in_step, is_within
from previewer.server.policy.mail import mail_hosts
from previewer.server.policy.privacy import Privacy, PrivacyReason, because, is_rule, privacy
from previewer.server.policy.rules import Rules
from previewer.server.policy.secrets import holdings_in, hosts_for_secrets, secrets_for
from previewer.server.policy.trust import (
    asks_for_secrets,
    awaits_approval,
    boundary_obstacle,
    buildable_sha,
    container_obstacle,
    domain_obstacle,
    gets_private_submodules,
    gets_secrets,
    is_isolated,
    is_stranger,
    is_trusted,
    needs_approval,
    ownership_obstacle,
    unwelcome,
)

__all__ = [
    "PUBLIC",
    "Privacy",
    "PrivacyReason",
    "Rules",
    "allowed_hosts",
    "allowed_in_step",
    "asks_for_secrets",
    "awaits_approval",
    "because",
    "boundary_obstacle",
    "buildable_sha",
    "confine",
    "container_obstacle",
    "domain_obstacle",
    "gets_private_submodules",
    "gets_secrets",
    "holdings_in",
    "hosts_for_secrets",
    "is_guarded_inbox",
    "is_isolated",
    "is_rule",
    "is_stranger",
    "is_trusted",
    "is_within",
    "made_by",
    "mail_hosts",
    "may_get_deployment",
    "may_take_upload",
    "merge_visibility",
    "needs_approval",
    "ownership_obstacle",
    "privacy",
    "right_to_open",
    "secrets_for",
    "still_applied",
    "unaccepted",
    "unwelcome",
]
