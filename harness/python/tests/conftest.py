import os

from hypothesis import HealthCheck, settings

# The same examples on every run. LAYOUTBENCH_EXAMPLES=20000 searches further.
settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=int(os.environ.get("LAYOUTBENCH_EXAMPLES", 200)),
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")
