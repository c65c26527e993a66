"""Functions and expected calls, from the layouts of BFCL, xLAM and OpenAI to one of each."""

from typing import Any

from verl_assets.errors import RowError
from verl_assets.records.values import to_text
from verl_assets.scorers.literals import structure

_JSON_TYPES = {
    **dict.fromkeys(("dict", "object"), "object"),
    **dict.fromkeys(("list", "tuple", "set", "array"), "array"),
    **dict.fromkeys(("int", "integer"), "integer"),
    **dict.fromkeys(("str", "string"), "string"),
    **dict.fromkeys(("bool", "boolean"), "boolean"),
}
_EMPTY_VALUES: dict[str, list[Any]] = {"string": [""], "array": [[]]}

Json = dict[str, Any]


def functions_of(value: Any) -> dict[str, Json]:
    """Each function by its name, with its parameters as a JSON schema."""
    value = structure(value)
    functions = {}
    for tool in map(structure, value if isinstance(value, list) else [value]):
        function = tool.get("function", tool) if isinstance(tool, dict) else None
        if not (isinstance(function, dict) and isinstance(function.get("name"), str)):
            raise RowError("bad_tools", f"{to_text(tool)[:80]!r} is no function with a name")
        parameters = structure(function.get("parameters") or function.get("input_schema") or {})
        if not isinstance(parameters, dict):
            raise RowError("bad_tools", f"the parameters of {function['name']} are not a mapping")
        functions[function["name"]] = {
            "name": function["name"],
            "description": function.get("description") or "",
            "parameters": _schema(_as_object(_without_nulls(parameters))),
        }
    if not functions:
        raise RowError("bad_tools", "the row has no function")
    return functions


def _without_nulls(mapping: Json) -> Json:
    """A parquet struct gives each row the keys of all rows, with nulls."""
    return {key: value for key, value in mapping.items() if value is not None}


def _as_object(parameters: Json) -> Json:
    """xLAM lists the parameters themselves, with types such as `str, optional`."""
    if not all(isinstance(each, dict) for each in parameters.values()) or (
        parameters.keys() == {"properties"} and "type" not in parameters["properties"]
    ):
        return parameters
    required = [
        name
        for name, each in parameters.items()
        if each.get("required", "optional" not in str(each.get("type")).lower())
    ]
    return {"type": "object", "properties": parameters, "required": required}


def _schema(schema: Any) -> Any:
    """With JSON's names for types. `float` stays, since BFCL wants its decimal point in a list."""
    if not isinstance(schema, dict):
        return schema
    result = _without_nulls(schema)
    if isinstance(kind := result.get("type"), str):
        result["type"] = _JSON_TYPES.get(kind.partition(", optional")[0].lower(), kind)
    if isinstance(properties := result.get("properties"), dict):
        result["properties"] = {k: _schema(v) for k, v in _without_nulls(properties).items()}
    if "items" in result:
        result["items"] = _schema(result["items"])
    return result


def expected_calls(answer: Any, functions: dict[str, Json]) -> tuple[list[Json], bool]:
    """The calls as `shipped.calls` takes them, and whether they were in BFCL's layout."""
    value = structure(answer)
    if isinstance(value, dict) and ("tool_calls" in value or "role" in value):
        value = structure(value.get("tool_calls")) or []
    calls, is_bfcl = [], False
    for call in map(structure, value if isinstance(value, list) else [value]):
        name, arguments, lists_values = _parts(call)
        if name not in functions:
            raise RowError("unmatchable_answer", f"it calls {name}, which the row does not offer")
        to_pattern = _listed_pattern if lists_values else _exact_pattern
        pattern = to_pattern(arguments, functions[name]["parameters"])
        calls.append({"name": name, "arguments": pattern})
        is_bfcl |= lists_values
    return calls, is_bfcl


def _parts(call: Any) -> tuple[str, Json, bool]:
    """A call's name and arguments, and whether each argument is a list of accepted values."""
    call = _without_nulls(call) if isinstance(call, dict) else {"": call}
    plain = call.get("function", call)
    if isinstance(plain, dict) and isinstance(plain.get("name"), str):
        arguments = structure(plain.get("arguments", plain.get("parameters")) or {})
        if isinstance(arguments, dict):
            return plain["name"], arguments, False
    elif len(call) == 1:
        ((name, arguments),) = call.items()
        if name and isinstance(arguments, dict):
            return name, arguments, True
    shown = to_text(call.get("", call))[:80]
    raise RowError("unmatchable_answer", f"{shown!r} is no call with a name and arguments")


def _listed_pattern(arguments: Json, schema: Any) -> Json:
    """BFCL's layout, in which an empty text among the values lets the argument be left out."""
    pattern: Json = {"required": {}, "optional": {}}
    for key, values in _without_nulls(arguments).items():
        if not (isinstance(values, list) and values):
            raise RowError("unmatchable_answer", f"`{key}` has no list of accepted values")
        is_optional = "" in values and key not in (schema.get("required") or ())
        kind = _properties(schema).get(key, {}).get("type", "string")
        empty = _EMPTY_VALUES.get(str(kind), []) if "" in values else []
        accepted = [_nested(value, _listed_pattern) for value in values if value != ""]
        pattern["optional" if is_optional else "required"][key] = accepted + empty
    return pattern


def _exact_pattern(arguments: Json, schema: Any) -> Json:
    """An optional argument with its default value is the same as none, and so is a null."""
    required, properties = schema.get("required") or (), _properties(schema)
    optional = {
        key: [_nested(each["default"], _exact_pattern)]
        for key, each in properties.items()
        if "default" in each and key not in required
    }
    needed = {}
    for key, value in arguments.items():
        accepted = _nested(value, _exact_pattern)
        if value is None and key not in required:
            if key in properties or not properties:
                optional[key] = [None, *optional.get(key, ())]
        elif accepted not in optional.get(key, ()):
            needed[key] = [accepted]
            optional.pop(key, None)
    return {"required": needed, "optional": optional}


def _properties(schema: Json) -> dict[str, Json]:
    properties = schema.get("properties")
    items = properties.items() if isinstance(properties, dict) else ()
    return {key: each for key, each in items if isinstance(each, dict)}


def _nested(value: Any, to_pattern: Any) -> Any:
    if isinstance(value, list):
        return [_nested(item, to_pattern) for item in value]
    if not isinstance(value, dict):
        return value
    # BFCL lists the accepted values in most nested mappings, but not in all.
    is_listed = all(isinstance(each, list) and each for each in _without_nulls(value).values())
    return (to_pattern if is_listed else _exact_pattern)(value, {})


def example_of(accepted: Any) -> Any:
    """A value that an accepted value or a pattern stands for."""
    if isinstance(accepted, dict):
        return {key: example_of(values[0]) for key, values in accepted["required"].items()}
    return list(map(example_of, accepted)) if isinstance(accepted, list) else accepted
