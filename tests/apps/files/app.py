"""An app that keeps files in a bucket, with an SDK that is told nothing but the environment."""

import json
import os
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import boto3

s3, BUCKET = boto3.client("s3"), os.environ["S3_BUCKET"]


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        """For /KEY, the signed ways to that object, and the keys of all."""
        key = self.path[1:] or "none"
        place = {"Bucket": BUCKET, "Key": key}
        answer = {
            "get": s3.generate_presigned_url("get_object", place),
            "put": s3.generate_presigned_url("put_object", place),
            "form": s3.generate_presigned_post(BUCKET, key),
            "keys": [each["Key"] for each in s3.list_objects_v2(Bucket=BUCKET)["Contents"]],
        }
        self.send_response(200)
        self.send_header("Content-Type", "text/plain")
        self.end_headers()
        self.wfile.write(json.dumps(answer).encode())


if sys.argv[1:] == ["seed"]:
    s3.put_object(Bucket=BUCKET, Key="seeded", Body=b"from the base")
else:
    ThreadingHTTPServer(("127.0.0.1", int(os.environ["PORT"])), Handler).serve_forever()
