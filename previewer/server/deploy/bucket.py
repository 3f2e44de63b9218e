"""The keys and variables with which an app finds the bucket of the service `s3`. Pure.

The endpoint is the preview's own URL, where the bucket is a path. An SDK signs for its endpoint, so
that must be an address which browsers reach. It is the app's origin, since a script sends no cookie
to any other, and so could not upload to a private preview.
"""

import hmac
from collections.abc import Mapping

from previewer.common.config.services import BUCKET
from previewer.server.model import Keys

DEFAULT_REGION = "us-east-1"
# In the oldest regions boto3 would presign with version 2, which Garage does not have.
AWS_CONFIG = "[default]\ns3 =\n  signature_version = s3v4\n"
# The variables that prepare-bucket reads, and that can differ between two deploys.
BUCKET_INPUTS = ("PREVIEW_S3_REGION", "PREVIEW_S3_ACCESS_KEY")
# The variables that lead an SDK to the bucket. The region is the app's to choose.
BUCKET_ADDRESS = ("AWS_ENDPOINT_URL", "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "S3_BUCKET")


def bucket_keys(keys: Keys) -> tuple[str, str]:
    """Return the id and the secret of a workload's key, in the forms that Garage asks for."""
    id, secret = (
        hmac.new(keys.random.encode(), purpose, "sha256").hexdigest()
        for purpose in (b"s3 access key", b"s3 secret key")
    )
    return f"GK{id[:24]}", secret


def bucket_variables(url: str, keys: Keys, env: Mapping[str, str]) -> dict[str, str]:
    """Return the variables that SDKs read, and the same values under names that [env] can use."""
    id, secret = bucket_keys(keys)
    named = (env.get(name, "") for name in ("AWS_REGION", "AWS_DEFAULT_REGION"))
    # A value such as ${PREVIEW_S3_REGION} asks for the region, and names none.
    region = next((each for each in named if each and "${" not in each), DEFAULT_REGION)
    return {
        **dict.fromkeys(("AWS_ENDPOINT_URL", "PREVIEW_URL_S3"), url),
        **dict.fromkeys(("AWS_ACCESS_KEY_ID", "PREVIEW_S3_ACCESS_KEY"), id),
        **dict.fromkeys(("AWS_SECRET_ACCESS_KEY", "PREVIEW_S3_SECRET_KEY"), secret),
        **dict.fromkeys(("AWS_REGION", "AWS_DEFAULT_REGION", "PREVIEW_S3_REGION"), region),
        **dict.fromkeys(("S3_BUCKET", "PREVIEW_S3_BUCKET"), BUCKET),
        # Otherwise the JavaScript SDK puts an empty body's checksum into each presigned upload.
        "AWS_REQUEST_CHECKSUM_CALCULATION": "WHEN_REQUIRED",
    }
