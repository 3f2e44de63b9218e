import pytest
from hypothesis import HealthCheck, settings

pytest.register_assert_rewrite("tests.support.contract")

# Seeded, and never judged by the clock.
settings.register_profile(
    "seeded", derandomize=True, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
# New inputs at every run: pytest tests/unit -m hypothesis --hypothesis-profile=long
settings.register_profile(
    "long", settings.get_profile("seeded"), derandomize=False, max_examples=1000, print_blob=True
)
settings.load_profile("seeded")
