from tests.support.files import files  # noqa: F401
