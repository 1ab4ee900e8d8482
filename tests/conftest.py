from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def pytest_collection_modifyitems(items):
    """Start the longest file first, so that the workers end together."""
    items.sort(key=lambda item: item.path.name != "test_feature_matrix.py")
