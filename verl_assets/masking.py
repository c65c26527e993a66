"""Finding secrets in text, and masking them in all that the product writes.

Code is never masked, since that would change what it does. `find_secret` tells whether it may be
published.
"""

import functools
import os
import re
from collections.abc import Iterator
from typing import Any

MASK = "***"
_SHORTEST = 8
_Found = tuple[int, int, str]
"""Where a secret starts and ends, and what it is."""

_SECRET_VARIABLE = re.compile(
    r"(?:^|_)(?:(?:API|ACCESS|SECRET|PRIVATE)?KEY|TOKEN|SECRET|PW|CREDENTIALS?)$|PASS(?:WORD|WD)?$"
    r"|_PWD$"
)
_PASSWORD_NAME = r"pass(?:word|wd|phrase)|pwd"
_KEY_NAME = r"(?:api|access|secret|private|auth|account|subscription)[_-]?key|token|secret"
_SECRET_NAME = re.compile(rf"(?:{_PASSWORD_NAME}|{_KEY_NAME}|authorization|cookie)$", re.I)
_SIGNING_NAME = re.compile(r"(?:key|sig|signature|credential|auth)$", re.I)
# A name, then its value: in quotes as in code, or bare as in a connection string.
_NAMED = re.compile(
    rf"(?:(?P<password>{_PASSWORD_NAME})|{_KEY_NAME})"
    r"""(?:['"]?\]?(?:: ?str)? ?[:=] ?(?P<quote>['"])(?P<quoted>[^'"\s]+)(?P=quote)"""
    r"""|=(?P<bare>[^'"\s;&,(){}\[\]]+)(?![^'"\s;&,)]))""",
    re.I,
)
_HEADER = re.compile(r"\b(?:Bearer|Basic) +([\w.~+/=-]{8,})")
# A password may hold a slash or an at sign. A port is not one.
_LOGIN = re.compile(
    r"""(?<=://)(?:[^\s:/@'"]*:(?!\d{1,5}/)(?P<password>[^\s'"]{1,256})|[^\s:/@'"]+)@(?=[\w\[])"""
)
_URL = re.compile(r"""(?:\b[a-z][a-z0-9+]{1,20}://|(?<=with url: ))[^\s'"]+""", re.I)
_PARAMETER = re.compile(r"[?&#;](?:(?P<name>[\w.\[\]%-]+)=)?(?P<value>[^&#;]+)")
_PLAIN_VALUE = re.compile(r"[0-9]{1,10}|[a-z]{1,7}")
_PLACEHOLDER = re.compile(
    r"[{}<>$\\]|%[s(]|\*{3}|\.{3}|(?i:xxx|your|example|dummy|changeme|placeholder)"
    r"|^[A-Z]+(?:_[A-Z0-9]+)+$|^(?i:empty|none|null|true|false|pass(?:word)?|not[_-]\w+)$"
)
_LONG_WORD = re.compile(r"[\w+/=-]{20}|PRIVATE KEY")
_PROVIDERS = r"\b(?:hf_[A-Za-z0-9]{30,}|sk-(?=[\w-]{0,80}\d)[\w-]{20,})"
"""The keys of the Hub and of model providers, which detect-secrets lacks."""


def redact(text: str, code: str = "") -> str:
    """The text with its secrets masked, and each URL's login and signed parameters.

    For what a user's `code` has raised, the value of each variable that it names is masked too.
    """
    named = set(re.findall(r"""['"](\w+)['"]""", code)) if code else set()
    spans = [*_secrets(text), *_signatures(text), *_values(text, named)]
    pieces, done = [], 0
    for start, end, _ in sorted(spans):
        if start >= done:
            pieces += [text[done:start], MASK]
        done = max(done, end)
    return "".join([*pieces, text[done:]])


def redact_values(value: Any, name: str = "") -> Any:
    """Mask the secrets in nested settings, and all that stands under a secret's name."""
    if isinstance(value, dict):
        return {key: redact_values(item, str(key)) for key, item in value.items()}
    if isinstance(value, list):
        return [redact_values(item, name) for item in value]
    if not isinstance(value, str):
        return value
    if _SECRET_NAME.search(name) and len(value) >= _SHORTEST and not _PLACEHOLDER.search(value):
        return MASK
    return redact(value)


def find_secret(text: str) -> tuple[int, str] | None:
    """The line of the first thing that is surely a secret, and what it is."""
    found = min(_secrets(text), default=None)
    return found and (text.count("\n", 0, found[0]) + 1, found[2])


def _secrets(text: str) -> Iterator[_Found]:
    yield from _values(text, _secret_variables(tuple(os.environ)))
    for match in _LOGIN.finditer(text):
        if _is_random(match[0], 20) or not _PLACEHOLDER.search(match["password"] or "none"):
            yield match.start(), match.end() - 1, "a login in a URL"
    for match in _parameters(text):
        if _is_signing(match["name"]) and _is_random(match["value"], _SHORTEST):
            yield *match.span("value"), "a key in a URL"
    for match in _HEADER.finditer(text):
        if _is_random(match[1], _SHORTEST):
            yield *match.span(1), "a key in a header"
    for match in _NAMED.finditer(text):
        group = "quoted" if match["quoted"] else "bare"
        if _is_literal_secret(match[group], bool(match["password"]), is_bare=group == "bare"):
            yield *match.span(group), "a password" if match["password"] else "a key"
    for kind, pattern in _known_keys() if _LONG_WORD.search(text) else ():
        for match in pattern.finditer(text):
            yield *match.span(), kind


def _is_literal_secret(value: str, is_password: bool, *, is_bare: bool) -> bool:
    if is_bare:  # in code, `password=args.password` passes a variable
        return _is_random(value, _SHORTEST) and not re.fullmatch(r"[a-z_.]+\d?[a-z_.]*", value)
    if is_password:
        return len(value) >= 6 and not _PLACEHOLDER.search(value)
    return _is_random(value, 12)


def _is_random(value: str, shortest: int) -> bool:
    """Whether a value looks like a key, and not like a word or a template."""
    if len(value) < shortest or _PLACEHOLDER.search(value) or not re.search("[A-Za-z]", value):
        return False
    return bool(re.search("[0-9]", value)) or len(re.findall("[a-z][A-Z]", value)) > 3


def _is_signing(name: str | None) -> bool:
    return bool(name and (_SECRET_NAME.search(name) or _SIGNING_NAME.search(name)))


def _parameters(text: str) -> Iterator[re.Match[str]]:
    for url in _URL.finditer(text):
        yield from _PARAMETER.finditer(text, *url.span())


def _signatures(text: str) -> Iterator[_Found]:
    """What may be secret in a URL: any login, and any parameter but one like `gid=2`."""
    for match in _LOGIN.finditer(text):
        yield match.start(), match.end() - 1, ""
    for match in _parameters(text):
        is_query = match["name"] or match[0][0] == "?"
        if is_query and (_is_signing(match["name"]) or not _PLAIN_VALUE.fullmatch(match["value"])):
            yield *match.span("value"), ""


@functools.lru_cache(1)
def _secret_variables(names: tuple[str, ...]) -> set[str]:
    return {name for name in names if _SECRET_VARIABLE.search(name.upper())}


def _values(text: str, variables: set[str]) -> Iterator[_Found]:
    for name in variables:
        value = os.environ.get(name, "")
        if len(value) >= _SHORTEST and value in text and not os.path.exists(value):
            for match in re.finditer(re.escape(value), text):
                yield *match.span(), f"the value of {name}"


@functools.cache
def _known_keys() -> list[tuple[str, re.Pattern[str]]]:
    """Keys with a shape of their own. The detectors that guess by entropy would fire on data."""
    from detect_secrets.plugins import (
        aws,
        azure_storage_key,
        github_token,
        gitlab_token,
        jwt,
        private_key,
        pypi_token,
        sendgrid,
        slack,
        stripe,
    )

    detectors = (
        aws.AWSKeyDetector(),
        azure_storage_key.AzureStorageKeyDetector(),
        github_token.GitHubTokenDetector(),
        gitlab_token.GitLabTokenDetector(),
        jwt.JwtTokenDetector(),
        private_key.PrivateKeyDetector(),
        pypi_token.PypiTokenDetector(),
        sendgrid.SendGridDetector(),
        slack.SlackDetector(),
        stripe.StripeDetector(),
    )
    # Several patterns stop before a key's end, and the rest must be masked too.
    return [("an API key", re.compile(_PROVIDERS))] + [
        (f"a secret ({each.secret_type})", re.compile(rf"(?:{p.pattern})[\w.+/=-]*", p.flags))
        for each in detectors
        for p in each.denylist
    ]
