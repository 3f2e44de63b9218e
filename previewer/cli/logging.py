"""The daemons' log: a fixed message, then its fields as key=value."""

import json
import logging

_STANDARD = {*vars(logging.makeLogRecord({})), "message", "asctime"}
_CHATTY = ("apscheduler", "httpx", "paramiko", "invoke", "fabric", "qemu", "github", "urllib3")


class _Formatter(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:
        fields = (
            f" {name}={json.dumps(value, default=str)}"
            for name, value in vars(record).items()
            if name not in _STANDARD
        )
        return super().formatMessage(record) + "".join(fields)


def log_to_stderr(process: str) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter(f"%(asctime)s {process} %(levelname)s %(message)s"))
    logging.basicConfig(level=logging.INFO, handlers=[handler])
    for name in _CHATTY:
        logging.getLogger(name).setLevel(logging.ERROR)
