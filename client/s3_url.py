"""`s3://[KEY:SECRET@]BUCKET/PREFIX[?region=...&endpoint_override=...]`, in Arrow's spelling."""

import os
from dataclasses import dataclass, field, replace
from urllib.parse import parse_qsl, quote, unquote, urlencode, urlsplit

from stylobate.errors import InputError, suggest_nearest

_VARIABLES = {
    "region": ("AWS_REGION", "AWS_DEFAULT_REGION"),
    "endpoint_override": ("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"),
}
_KEY_VARIABLES = {
    "access_key": "AWS_ACCESS_KEY_ID",
    "secret_key": "AWS_SECRET_ACCESS_KEY",
    "session_token": "AWS_SESSION_TOKEN",
}
_OPTIONS = (*_VARIABLES, *_KEY_VARIABLES, "scheme", "allow_bucket_creation", "tls_ca_file_path")


def is_url(place: str) -> bool:
    return "://" in place


@dataclass(frozen=True, slots=True)
class S3Url:
    """Prints without its options, which hold the keys.

    >>> print(S3Url.parse("s3://key:secret@lake/shop/?region=eu-west-1"))
    s3://lake/shop
    """

    path: str  # The bucket, then the prefix.
    options: dict[str, str] = field(repr=False)

    @staticmethod
    def parse(text: str) -> "S3Url":
        parts = urlsplit(text)
        bucket = parts.netloc.rpartition("@")[2]
        if parts.scheme != "s3" or not bucket or ":" in bucket:
            raise InputError(
                "a URL must be s3://BUCKET/PREFIX; give a server as ?endpoint_override=, "
                "and write a / in a key as %2F"
            )
        options = dict(parse_qsl(parts.query))
        for name in options.keys() - _OPTIONS:
            raise InputError(f'an S3 URL has no option "{name}"{suggest_nearest(name, _OPTIONS)}')
        if parts.username:
            options["access_key"] = unquote(parts.username)
            options["secret_key"] = unquote(parts.password or "")
        return S3Url(bucket + unquote(parts.path).rstrip("/"), options)

    def with_environment(self) -> "S3Url":
        """With this process's AWS_* settings, for a daemon or worker that lacks them."""
        found = {
            option: os.environ[name]
            for option, names in _VARIABLES.items()
            for name in reversed(names)
            if os.environ.get(name)
        }
        if "access_key" not in self.options:
            found |= {key: os.environ[at] for key, at in _KEY_VARIABLES.items() if at in os.environ}
        return replace(self, options=found | self.options)

    def in_full(self) -> str:
        return f"s3://{quote(self.path)}?{urlencode(self.options)}"

    def __str__(self) -> str:
        return f"s3://{self.path}"
