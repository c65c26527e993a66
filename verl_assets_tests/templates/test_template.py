import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from verl_assets.records.batch import Batch, Problems
from verl_assets.records.table import Records
from verl_assets.records.values import from_json
from verl_assets.templates.template import template


def batch_of(records):
    return Batch("train", pa.array(range(len(records)), pa.int64()), Records.from_dicts(records))


def render(text, record):
    problems = Problems()
    [result] = template(text).render(batch_of([record]), problems).to_pylist()
    return problems[0].reason if problems else result


scalars = st.none() | st.booleans() | st.integers() | st.floats() | st.text()
values = scalars | st.lists(scalars, max_size=2) | st.fixed_dictionaries({"x": scalars})
records = st.dictionaries(st.sampled_from(["a", "b", "B", "items"]), values)
fields = ["a", "b", "items", "a.x", "a[0]", "b['x']", "record['a']", "verl.index", "verl.split"]
pieces = st.text("ab \\}$\n\r<é", max_size=5) | st.sampled_from(fields).map("{{{{ {} }}}}".format)


@given(st.lists(pieces, max_size=5), st.lists(records, min_size=1, max_size=5))
def test_the_column_path_equals_the_row_path(parts, rows):
    compiled, batch = template("".join(parts)), batch_of(rows)
    by_column, by_row = Problems(), Problems()
    assert compiled.render(batch, by_column).equals(compiled.render_rows(batch, by_row))
    assert by_column.keys() == by_row.keys()


@pytest.mark.parametrize(
    ("text", "record", "result"),
    [
        ("{{ q }}!", '{"q": "{{ 7 * 7 }}"}', "{{ 7 * 7 }}!"),
        ("{{ q | trim }}", '{"q": " {% raw %} "}', "{% raw %}"),
        ("{{ n }} {{ n ~ '' }} {{ [n] | join }}", '{"n": 1.50}', "1.50 1.50 1.50"),
        (
            "{{ a }} {{ a | tojson }}",
            '{"a": [1.0, null, "<é>"]}',
            '[1.0,null,"<é>"] [1.0,null,"<é>"]',
        ),
        ("{{ m.items | upper }}", '{"m": {"items": "x"}}', "X"),
        ("{% if hint %}{{ hint }}{% endif %}.", '{"hint": null}', "."),
        ("{{ hint | default('-') }}", "{}", "-"),
        ("{{ record['My Field'] }}", '{"my field": "x"}', "x"),
        ("{{ q | upper }}", '{"q": null}', "missing_field"),
        ("{{ q | int }}", '{"q": "many"}', "template_error"),
        ("{{ q | int }}", '{"q": 2.5}', "template_error"),
        ("{{ q.__class__.__mro__ | string }}", '{"q": "x"}', "template_error"),
    ],
)
def test_rendering(text, record, result):
    assert render(text, from_json(record)) == result


@pytest.mark.parametrize("name", ["int", "float", "bool", "fromjson"])
def test_a_filter_that_cannot_read_a_value_names_it(name):
    problems = Problems()
    template(f"{{{{ q | {name} }}}}").render(batch_of([{"q": "?"}]), problems)
    assert problems[0].detail.startswith("'?' is not ")


@pytest.mark.parametrize(
    ("test", "text", "value"),
    [("!= 1", "1", 1), ("not in [-1, 2]", "-1", -1), ("> 0.5", "0", 0), ("!= true", "True", True)],
)
def test_text_is_compared_as_the_number_that_it_spells(test, text, value):
    assert render(f"{{{{ n {test} }}}}", {"n": text}) == "false"
    assert render(f"{{{{ n {test} }}}}", {"n": value}) == "false"


def test_other_text_is_unequal_to_a_number():
    assert render("{{ n != 1 }} {{ m in [1, '1'] }}", {"n": "?", "m": "1"}) == "true true"
