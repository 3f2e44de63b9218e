import pytest
from hypothesis import HealthCheck, settings

pytest.register_assert_rewrite("tests.support.contract")

# Seeded, and never judged by the clock.
settings.register_profile(
    "seeded", derandomize=True, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")
