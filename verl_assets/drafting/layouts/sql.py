"""Questions about a database, answered by a query, as in Spider and BIRD."""

import os
import re
from pathlib import Path

from verl_assets.drafting import names, shapes
from verl_assets.drafting.draft import Draft, UnsureError, Wanted
from verl_assets.drafting.fields import Field, Fields, text_of
from verl_assets.drafting.grading import ending
from verl_assets.drafting.question import QuestionFields, find_question, paragraph, repeats

_QUERIES = ("query", "sql", "gold_sql", "sql_query", *names.ANSWERS, *names.REPLIES)
_DATABASES = ("db_id", "database_id", "db_name", "database", "db")
_SCHEMAS = ("schema", "db_schema", "database_schema", "sql_context")
_KNOWLEDGE = ("evidence", "external_knowledge")
_QUERY = re.compile(r"(?is)\(?\s*(?:select|with)\b.*\bfrom\b|(?:insert into|update \S+ set)\b")
_SUFFIXES = ("sqlite", "sqlite3", "db")


def graded_queries(fields: Fields, wanted: Wanted) -> Draft | None:
    query, database = _query(fields, wanted), fields.named(*_DATABASES, test=shapes.is_text)
    path = database and query and _path_template(database, wanted)
    question = query and path and _question(fields.without(query), wanted)
    if not (query and database and question):
        return None
    draft = Draft("questions about a database, with the query that answers each")
    if not question.text:
        question.before.insert(0, {"role": "system", "content": "{{ verl.schema }}"})
    elif "verl.schema" not in question.text:
        question.text = "{{ verl.schema }}\n\n" + question.text
    question.add_to(draft, ending("sql", question, gap="\n"))
    draft.keys["reward"] = {"scorer": "sql", "answer": query.reference, "database": path}
    draft.require("query", query)
    draft.use("database, whose schema is in the prompt", database)
    draft.reasons.append("scorer: sql, which compares the rows that the two queries give")
    draft.spare_all_but(fields, "history")
    return draft


def queries_to_imitate(fields: Fields, wanted: Wanted) -> Draft | None:
    """Without the databases, only a field can give the schema."""
    query = _query(fields, wanted)
    question = query and _question(fields.without(query), wanted)
    if not query or not question:
        return None
    schema = fields.named(*_SCHEMAS, test=shapes.is_text)
    if schema and question.text and not repeats(schema, question.texts):
        question.text = paragraph(schema, schema.placeholder, comes_first=True) + question.text
        question.fields.append(schema)
    if not schema and not question.says("CREATE TABLE", "create table"):
        if database := fields.named(*_DATABASES):
            raise UnsureError(
                f"The queries in `{query.name}` depend on the schema of the database that "
                f"`{database.name}` names, and the prompt would lack it.",
                "Give --databases FOLDER with the SQLite files, and no --kind: the scorer `sql` "
                "reads the schema from them. If the prompt has it already, give --leave-out "
                f"{database.name}.",
            )
        return None
    if wanted.kind == "rl":
        return None
    draft = Draft("questions about a schema, with the query to imitate")
    question.add_to(draft)
    draft.keys["sft"] = {"response": query.reference}
    draft.require("reply", query)
    draft.spare_all_but(fields, "history")
    return draft


def _query(fields: Fields, wanted: Wanted) -> Field | None:
    candidates = wanted.answers or fields.all_named(_QUERIES, shapes.is_text)
    return next((f for f in candidates if f.share(lambda v: _QUERY.match(text_of(v))) > 0.7), None)


def _question(fields: Fields, wanted: Wanted) -> QuestionFields | None:
    """BIRD's `evidence` says what the question's terms mean in the database."""
    question = find_question(fields, wanted, "sql_prompt")
    knowledge = fields.named(*_KNOWLEDGE, test=shapes.is_text)
    if question and question.text and knowledge and knowledge not in question.fields:
        question.text += paragraph(knowledge, knowledge.placeholder, comes_first=False)
        question.fields.append(knowledge)
    return question


def _path_template(database: Field, wanted: Wanted) -> str | None:
    """Where the files lie, found by the first row's. It may have a folder of the same name."""
    name, root = text_of(database.filled[0]), wanted.databases
    if root is None or not root.is_dir():
        return None
    for folder in [root, *sorted(path for path in root.iterdir() if path.is_dir())]:
        for pattern in (f"{inner}{{0}}.{end}" for inner in ("{0}/", "") for end in _SUFFIXES):
            if os.path.isfile(folder / pattern.format(name)):
                return str(Path(wanted.spelled(folder), pattern.format(database.placeholder)))
    return None
