from tests.support.stores import open_rig, rig  # noqa: F401
