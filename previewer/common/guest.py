"""A guest's ports and paths. This imports nothing, so the CLI can use it."""

SSH_PORT = 22
MAILPIT_PORT = 1025
# Garage's ports for S3 and for its own commands.
S3_PORT = 3900
S3_SERVICE_PORTS = (S3_PORT, 3901)
# No process may listen on these beside the service `mail`.
MAIL_SERVICE_PORTS = (25, 465, 587, MAILPIT_PORT, 2465, 2525, 2587)
# The ports of mail servers and large sending services. On SMTPS_PORTS, TLS comes first.
SMTPS_PORTS = (465, 2465, 8465)
SMTP_PORTS = (*SMTPS_PORTS, 25, 26, 587, 588, 2525, 2587, 8025, MAILPIT_PORT)
MAIL_REMEDY = (
    'To capture mail, set services = ["mail"] under [machine] in previewer.toml. '
    'To really send it, allow its host by name: "*" does not cover mail.'
)
# To a guest, this name means its own site and its own inbox.
SELF_HOST = "self.previewer.internal"
# The image of the machines in which a browser runs.
BROWSER_IMAGE = "previewer-browser"
GUEST_USER = "preview"
GUEST_CHECKOUT = "/app"
GUEST_LANGUAGES = "/opt/languages"
GUEST_HELPER = "/opt/previewer/previewer-guest"
GUEST_INSTALLER = "/opt/previewer/install-tools"
GUEST_POSTGRES_INSTALLER = "/opt/previewer/install-postgres"
GUEST_BUCKET_SETUP = "/opt/previewer/prepare-bucket"
# The last line of an export that has failed in the middle starts with this.
EXPORT_FAILED = "-- previewer could not finish this dump: "
IMAGE_PYTHON, IMAGE_NODE, IMAGE_POSTGRES = "3.13", "20.19", 17


def is_mail(blocked: str) -> bool:
    """Whether an entry among a machine's blocked hosts was mail. Only mail entries have a port."""
    return ":" in blocked
