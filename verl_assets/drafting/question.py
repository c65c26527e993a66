"""The prompt: which field asks, and what has to be shown with it."""

import dataclasses
import re
from dataclasses import dataclass
from typing import Any

from verl_assets.drafting import names, shapes
from verl_assets.drafting.draft import Draft, UnsureError, Wanted, listed
from verl_assets.drafting.fields import MOST, Field, Fields, key_of, literal, text_of
from verl_assets.drafting.media import MediaFields, find_media
from verl_assets.errors import RecipeError, nearest
from verl_assets.templates.template import template

Turn = dict[str, str]
_SHORTEST_WRAPPED = 8
"""A shorter question may stand in another field by chance."""


@dataclass
class QuestionFields:
    fields: list[Field]
    """The one that asks comes first."""
    text: str = ""
    """The template of the user's message. Empty where the first field holds messages."""
    wording: str = ""
    """Text that every prompt has, besides its fields."""
    before: list[Turn] = dataclasses.field(default_factory=list)
    media: list[MediaFields] = dataclasses.field(default_factory=list)
    is_given: bool = False
    after: list[Turn] = dataclasses.field(default_factory=list)

    @property
    def texts(self) -> list[str]:
        """About what the model reads, for each sampled row."""
        rows = zip(*(field.values for field in self.fields), strict=True)
        return [text_of([*row, self.wording]) for row in rows]

    def says(self, *phrases: str) -> bool:
        texts = [text for text in self.texts if text]
        return sum(any(p in text for p in phrases) for text in texts) >= MOST * len(texts)

    def add_to(self, draft: Draft, ending: str = "") -> None:
        """Write the prompt, with `ending` added to the user's last message."""
        tags = "".join(media.tags for media in self.media if self._lacks_tags(media))
        if self.text:
            turns = [{"role": "user", "content": tags + self.text + ending}]
        else:
            turns = _edited(self.fields[0], tags, ending)
        turns = [*self.before, *turns, *self.after]
        draft.keys["prompt"] = turns[0]["content"] if self.text and len(turns) == 1 else turns
        draft.question = self
        draft.use("prompt", *self.fields)
        draft.required += self.fields[:1]
        for media in self.media:
            media.add_to(draft)

    def _lacks_tags(self, media: MediaFields) -> bool:
        pairs = zip(self.texts, media.counts, strict=True)
        tagged = any(count and media.tag in text for text, count in pairs)
        return not tagged and not _has_parts(self.fields[0], media.kind)


def _has_parts(field: Field, kind: str) -> bool:
    """Whether messages mark their media with parts such as {type: image}."""
    contents = [m.get("content") for v in field.filled if shapes.is_messages(v) for m in v]
    parts = [part for content in contents if isinstance(content, list) for part in content]
    return any(isinstance(part, dict) and kind in str(part.get("type")) for part in parts)


def _edited(field: Field, tags: str, ending: str) -> list[Turn]:
    if not tags and not ending:
        return [{"messages": field.reference}]
    at = -1 if field.holds(lambda messages: shapes.is_from_user(messages[-1])) else 0
    key = "content" if field.share(lambda messages: "content" in messages[at]) > 0.5 else "value"
    if not field.holds(lambda m: shapes.is_from_user(m[at]) and shapes.is_text(m[at].get(key))):
        raise UnsureError(
            f"The prompts lack {tags or ending.strip()!r}, and `{field.name}` has no plain user "
            "message to add that to.",
            "Write the prompt with --prompt.",
        )
    edited = {"role": "user", "content": f"{tags}{{{{ {field.expression}[{at}].{key} }}}}{ending}"}
    rest = {"messages": f"{{{{ {field.expression}[{':-1' if at else '1:'}] }}}}"}
    return [rest, edited] if at else [edited, rest]


def find_question(fields: Fields, wanted: Wanted, *further: str) -> QuestionFields | None:
    """`fields` holds no answer. `further` are names that ask only in the caller's layout."""
    if wanted.prompt:
        return completed(_given(fields, wanted.prompt), fields)
    asking = fields.all_named(names.QUESTIONS, shapes.is_text)
    dialogue = fields.named(*names.QUESTIONS, *names.DIALOGUES, "context", test=is_open_dialogue)
    if dialogue and (not asking or len(dialogue.path) < len(asking[0].path)):
        return completed(QuestionFields([dialogue]), fields)
    asking = asking or fields.all_named(further, shapes.is_text)[:1] or _only_question(fields)
    if not asking:
        return None
    passages = [f for f in fields.all_named(names.PASSAGES) if f not in asking]
    if "choices" in further:
        passages += fields.all_named(["hint"], shapes.is_text)
    main = _main(asking, fields, prefers_bare=bool(passages or further))
    lead = [f for f in asking if f.key == "instruction" and _adds_to(f, main)]
    passages = [field for field in passages if _adds_to(field, main)]
    after = fields.all_named(names.SUPPLEMENTS, shapes.is_scalar)
    after = [field for field in after if _adds_to(field, main)]
    after += [field for field in fields.top if field.key == "input" and not field.filled]
    text = "".join(paragraph(field, _passage(field, fields), True) for field in lead + passages)
    text += main.placeholder + "".join(paragraph(f, f.placeholder, False) for f in after)
    return completed(QuestionFields([main, *lead, *passages, *after], text), fields)


def shows_options(question: QuestionFields) -> bool:
    def mark(letter: str) -> str:
        return rf"(?<![A-Za-z])(?:[{letter}{letter.lower()}]\s?[).:]|\({letter}\}}?\)|{letter}\t)"

    texts = [text for text in question.texts if text]
    shown = sum(all(re.search(mark(letter), text) for letter in "AB") for text in texts)
    return shown >= 0.9 * len(texts)


def is_open_dialogue(value: Any) -> bool:
    return shapes.is_messages(value) and shapes.is_from_user(value[-1])


def completed(question: QuestionFields, fields: Fields) -> QuestionFields:
    """With the row's system message and media."""
    question.media = find_media(fields.without(*question.fields))
    system = fields.without(*question.fields).named(*names.SYSTEM, test=shapes.is_text)
    if system and not repeats(system, question.texts):
        question.before.insert(0, {"role": "system", "content": system.placeholder})
        question.fields.append(system)
    return question


def _given(fields: Fields, prompt: str) -> QuestionFields:
    if "{{" not in prompt and "{%" not in prompt:
        if (field := fields.at(prompt)) is None:
            known = nearest(prompt, [field.name for field in fields.every])
            raise RecipeError(f"--prompt takes a template or a field, not '{prompt}'. {known}")
        prompt = field.placeholder
    compiled = template(prompt)
    used = [fields.at(".".join(map(str, p))) or fields.at(str(p[0])) for p in compiled.fields if p]
    for name in compiled.required:
        if not any(field.name.split(".")[0].casefold() == name.casefold() for field in fields.top):
            known = nearest(name, [field.name for field in fields.top])
            if not fields.at(name):
                raise RecipeError(f"--prompt uses '{name}', which is no field to ask with. {known}")
    found = list(dict.fromkeys(filter(None, used)))
    if not found:
        raise RecipeError("--prompt uses no field, so every row would have the same prompt.")
    if compiled.lone_field and found[0].holds(shapes.is_messages):
        return QuestionFields(found, is_given=True)
    return QuestionFields(found, prompt, "".join(compiled.literals), is_given=True)


def _only_question(fields: Fields) -> list[Field]:
    """Whatever its name, the one field whose values ask something."""
    found = [field for field in fields.top if field.share(shapes.is_question) >= 0.8]
    return found if len(found) == 1 and not is_never_asked(found[0]) else []


def is_never_asked(field: Field) -> bool:
    spellings = (key_of(name) for part in field.path for name in (part, part.lower()))  # CoT
    return any(names.NEVER_ASKED.intersection(key.split("_")) for key in spellings)


def _main(asking: list[Field], fields: Fields, prefers_bare: bool) -> Field:
    """Of `question` and a `prompt` that wraps it, the one that says all there is to say."""
    full = [field for field in asking if len(field.filled) >= fields.size / 2]
    main, *others = full or asking
    for other in [] if prefers_bare else others:
        pairs = zip(map(text_of, main.values), map(text_of, other.values), strict=True)
        added = [long.replace(short, "", 1) for short, long in pairs if short and short in long]
        if len(added) >= MOST * fields.size and len(set(added)) > max(1, len(added) / 2):
            return other
    return main


def repeats(field: Field, texts: list[str]) -> bool:
    """Whether each row's text already holds the field."""
    pairs = [(text_of(v), text) for v, text in zip(field.values, texts, strict=True) if v]
    return sum(own in text for own, text in pairs) >= MOST * len(pairs)


def wraps(field: Field, main: Field) -> bool:
    """Whether the field is the question again, in a template or with its answer."""
    if main.share(lambda value: len(text_of(value)) < _SHORTEST_WRAPPED) > 0.5:
        return False
    pairs = [(text_of(v), text_of(q)) for v, q in zip(field.values, main.values, strict=True) if v]
    return sum(asked in own for own, asked in pairs) >= MOST * len(pairs)


def _adds_to(field: Field, main: Field) -> bool:
    is_copy = field.key in ("text", "input", "inputs", "instruction") and wraps(field, main)
    return field is not main and not is_copy and not repeats(field, list(map(text_of, main.values)))


def paragraph(field: Field, text: str, comes_first: bool) -> str:
    text = f"{text}\n\n" if comes_first else f"\n\n{text}"
    # Alpaca's later rows may have no input even where the sampled ones do.
    optional = field.has_gaps or field.key in ("input", "hint")
    return f"{{% if {field.stored} %}}{text}{{% endif %}}" if optional else text


def _passage(field: Field, fields: Fields) -> str:
    """A passage's template, in the shapes that reading-comprehension datasets have."""
    value, blank = field.expression, literal("\n\n")

    def each(items: str, body: str) -> str:
        gap = f"{{{{ {blank} if not loop.last else '' }}}}"
        return f"{{% for item in {items} %}}{body}{gap}{{% endfor %}}"

    if field.holds(shapes.is_scalar):
        return field.placeholder
    if field.holds(shapes.is_texts):
        return f"{{{{ {value} | join({blank}) }}}}"
    if field.holds(lambda v: shapes.has_keys(v, "title", "sentences")):
        title = f"{{{{ {value}.title[loop.index0] }}}}"
        return each(f"{value}.sentences", title + ": {{ item | join }}")
    if field.holds(lambda v: isinstance(v, list) and all(map(_is_titled, v))):
        return each(value, "{{ item[0] }}: {{ item[1] | join }}")
    for key in ("paragraph_text", "passage_text", "contexts", "text", "content"):
        if field.holds(lambda v: shapes.is_list_of(v, key)):  # noqa: B023
            titled = field.holds(lambda v: shapes.is_list_of(v, "title"))
            return each(value, "{{ item.title }}: " * titled + f"{{{{ item.{key} }}}}")
        if inner := next((f for f in fields.children(field) if f.key == key), None):
            return _passage(inner, fields)
    raise UnsureError(
        f"{listed([field])} seems to belong in the prompt, but is not plain text.",
        "Show how to print it with --prompt.",
    )


def _is_titled(item: Any) -> bool:
    return isinstance(item, list) and len(item) == 2 and shapes.is_texts(item[1])
