"""Runs as any Python starts in a guest, and adds previewer's authority to each list that it loads.

Libraries such as Stripe's bring their own list of authorities, and heed no variable. They would
refuse the node, which answers for the hosts of secrets that stay outside, and of captured mail.
"""

import os
import sys

HERE = os.path.dirname(__file__)  # noqa: PTH120 (importing pathlib would slow every start)


def trust_authority(ssl):
    load = ssl.SSLContext.load_verify_locations

    def load_verify_locations(self, *arguments, **options):
        load(self, *arguments, **options)
        try:  # noqa: SIM105
            load(self, HERE + "/../authority")
        except OSError:
            pass  # a deploy is replacing the file

    ssl.SSLContext.load_verify_locations = load_verify_locations


class SslFinder:
    """An import hook that waits for `ssl`, which is slow to import, and which gevent must patch."""

    @staticmethod
    def find_spec(name, path=None, target=None):
        if name != "ssl":
            return None
        from importlib.machinery import PathFinder

        spec = PathFinder.find_spec(name)
        if spec:
            execute = spec.loader.exec_module

            def exec_module(module):
                execute(module)
                trust_authority(module)

            spec.loader.exec_module = exec_module
        return spec


def run_hidden_module():
    """Run the sitecustomize that this one hides, such as Debian's or the app's."""
    own = sys.modules.pop(__name__)
    sys.path[:] = [each for each in sys.path if each != HERE]
    try:
        __import__(__name__)
    except ImportError as error:
        if getattr(error, "name", __name__) != __name__:
            raise
    finally:
        sys.modules.setdefault(__name__, own)


if "ssl" in sys.modules:
    trust_authority(sys.modules["ssl"])
elif sys.version_info[0] > 2:  # noqa: UP036 (a guest may have any Python)
    sys.meta_path.insert(0, SslFinder)
run_hidden_module()
