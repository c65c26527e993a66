"""The kinds of recipe key that a recipe's sections and a scorer's parameters both take."""

import re
from typing import Annotated

import jinja2
from pydantic import AfterValidator, BaseModel, ConfigDict

from verl_assets.templates.sandbox import SANDBOX

# What YAML's double quotes make of \boxed, \frac, \alpha, \vec, \text, \times and \right.
_SWALLOWED = re.compile(r"[\a\b\f\v]|\t(?:ext\{|imes\b)|\right\b")


class Section(BaseModel):
    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        use_attribute_docstrings=True,
        coerce_numbers_to_str=True,
        defer_build=True,
    )


def checked_template(text: str) -> str:
    if _SWALLOWED.search(text):
        raise ValueError(
            "holds a control character. In YAML's double quotes \\b and \\f are escapes: "
            "put LaTeX in single quotes"
        )
    try:
        SANDBOX.from_string(text)
    except jinja2.TemplateSyntaxError as error:
        raise ValueError(
            f"is not a valid template (line {error.lineno}): {error.message}. Write a field as "
            "{{ name }}, and text with {{ or {# between {% raw %} and {% endraw %}"
        ) from None
    return text


def _function(text: str) -> str:
    if not re.fullmatch(r".+\.py:[^\W\d]\w*", text):
        raise ValueError("must have the form file.py:function")
    return text


Text = Annotated[str, AfterValidator(checked_template)]
"""A template. Where a key names a field, a plain name or dotted path will do."""
Function = Annotated[str, AfterValidator(_function)]
