"""Finding a program or a query in a reply."""

import re

# At the start of a line, or with a language at the end of one.
_OPENING = re.compile(r"(?:^\s*|(?=`{3,9}\w+\s*$))(`{3,}|~{3,})[ \t]*([\w+#-]*)")
_DEFINES = re.compile(r"^(?:async def|def|class) ", re.MULTILINE)
_DEFINED_NAME = re.compile(r"\b(?:def|class) (\w+)")
_READS_OR_DEFINES = re.compile(r"\b(?:input|stdin|open|read|def)\b")


def code_blocks(reply: str, languages: str) -> list[str]:
    """The fenced blocks whose language matches a pattern, or else those that name none."""
    blocks, lines = [], iter(reply.replace("\r\n", "\n").split("\n"))
    for line in lines:
        if not (opening := _OPENING.search(line)):
            continue
        fence, language = opening.groups()
        if (one_line := line[opening.end() :].partition(fence))[1]:
            blocks.append((language.lower(), one_line[0].strip()))
            continue
        margin, body = len(line) - len(line.lstrip()), []
        for inner in lines:
            if inner.lstrip().startswith(fence):
                break
            code = inner.rstrip().removesuffix(fence)
            is_last = code != inner.rstrip()
            body.append(re.sub(rf"^[ \t]{{0,{margin}}}", "", code if is_last else inner))
            if is_last:
                break
        blocks.append((language.lower(), "\n".join(body)))
    named = [code for language, code in blocks if re.fullmatch(languages, language)]
    return named or [code for language, code in blocks if not language]


def python_program(reply: str, *, called_by: str = "") -> str:
    """The last block that looks like a solution, since examples and tests often follow it.

    `called_by` holds the names that the tests use. Without it, the program reads standard input.
    """
    blocks = code_blocks(reply, r"py(?:thon|py)?3?") or [reply]
    whole = list(filter((_DEFINES if called_by else _READS_OR_DEFINES).search, blocks))
    names = set(re.findall(r"\w+", called_by))
    called = [code for code in whole if names.intersection(_DEFINED_NAME.findall(code))]
    return (called or whole or blocks)[-1]
