"""A function's tool schema, read from its text: its libraries may exist only in the trainer."""

import ast
from typing import Any

from verl_assets.errors import RecipeError, nearest

_TYPES = {
    "str": "string",
    "int": "integer",
    "float": "number",
    "bool": "boolean",
    **dict.fromkeys(("list", "List", "Sequence", "tuple", "Tuple"), "array"),
    **dict.fromkeys(("dict", "Dict", "Mapping"), "object"),
}
_FROM_THE_ROW = "create_kwargs"


def schema_of(tree: ast.Module, name: str, file: str) -> dict[str, Any]:
    """Return the schema of the function `name`, in the part of OpenAI's format that verl keeps."""
    from docstring_parser import parse

    kinds = ast.FunctionDef | ast.AsyncFunctionDef
    functions = {node.name: node for node in tree.body if isinstance(node, kinds)}
    if name not in functions:
        raise RecipeError(
            f"toolbox: {file} has no function '{name}'. {nearest(name, functions)} "
            "For a class, name verl's tool configuration file."
        )
    place, arguments = f"toolbox: {file}:{name}", functions[name].args
    doc = parse(ast.get_docstring(functions[name]) or "")
    if not doc.description:
        raise RecipeError(f"{place} needs a docstring, which tells the model what it does.")
    if arguments.posonlyargs or arguments.vararg:
        raise RecipeError(f"{place} must take its arguments by name.")
    described = {param.arg_name: param.description for param in doc.params}
    defaults = [None] * (len(arguments.args) - len(arguments.defaults)) + [*arguments.defaults]
    properties, required = {}, []
    for argument, default in zip(
        [*arguments.args, *arguments.kwonlyargs], [*defaults, *arguments.kw_defaults], strict=True
    ):
        if argument.arg == _FROM_THE_ROW:
            continue
        if not (typed := _typed(argument.annotation)):
            raise RecipeError(
                f"{place} needs a type for '{argument.arg}': str, int, float, bool, list, dict "
                "or Literal."
            )
        description = described.get(argument.arg)
        properties[argument.arg] = typed | ({"description": description} if description else {})
        required += [] if default else [argument.arg]
    parameters = {"type": "object", "properties": properties, "required": required}
    function = {"name": name, "description": doc.description.strip(), "parameters": parameters}
    return {"type": "function", "function": function}


def _typed(node: ast.expr | None) -> dict[str, Any]:
    match node:
        case ast.Name(id=name) | ast.Attribute(attr=name) if name in _TYPES:
            return {"type": _TYPES[name]}
        case ast.BinOp(left=left, right=right):
            return _either([left, right])
        case ast.Subscript(value=ast.Name(id=name) | ast.Attribute(attr=name), slice=inner):
            members = inner.elts if isinstance(inner, ast.Tuple) else [inner]
            if name == "Literal":
                values = [m.value for m in members if isinstance(m, ast.Constant)]
                kinds = _either([ast.Name(type(value).__name__) for value in values])
                return kinds | {"enum": values} if len(values) == len(members) and kinds else {}
            if name in ("Optional", "Union", "Annotated"):
                return _either(members[:1] if name == "Annotated" else members)
            return _typed(node.value)
    return {}


def _either(members: list[ast.expr]) -> dict[str, Any]:
    typed = [_typed(member) for member in members if ast.unparse(member) != "None"]
    if len(typed) == 1 or not all(typed):
        return typed[0] if len(typed) == 1 else {}
    listed = ([t["type"]] if isinstance(t["type"], str) else t["type"] for t in typed)
    kinds = sorted({kind for some in listed for kind in some})
    return {"type": kinds[0] if len(kinds) == 1 else kinds} if kinds else {}
