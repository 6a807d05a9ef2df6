"""The config's JSON Schema, with which editors complete and check it."""

from pathlib import Path
from typing import Any

from svmap.features import expressions
from svmap.project.schema import Config

PATH = Path(__file__).with_name("schema.json")  # written by docs/generate.py

_POWER = {
    "type": "string",
    "pattern": r"^\s*[-+]?[0-9.]+\s*([eE]|\^|\*\*)\s*\(?[-+]?[0-9.]+\)?\s*$",
}
_NOTES = ("description", "default")


def json_schema() -> dict[str, Any]:
    """pydantic's, widened by the short forms that the reader accepts."""
    schema = _widened(Config.model_json_schema())
    sections = schema["$defs"]
    for name, short in (("SceneSpec", "string"), ("ClassSpec", ["string", "null"])):
        sections[name] = {"anyOf": [sections[name], {"type": short}]}
    index = {
        "anyOf": [
            {"enum": list(expressions.NAMED)},
            {"type": "object", "additionalProperties": {"type": "string"}},
        ]
    }
    features = sections["FeatureSettings"]["properties"]
    features["indices"] = {
        "anyOf": [index, {"type": "array", "items": index}],
        "description": features["indices"]["description"],
    }
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema}


def _widened(node: Any) -> Any:
    if isinstance(node, list):
        return [_widened(item) for item in node]
    if not isinstance(node, dict):
        return node
    node = {
        key: _widened(value) for key, value in node.items() if key not in ("title", "propertyNames")
    }
    notes = {key: node.pop(key) for key in _NOTES if key in node}
    if isinstance(notes.get("default"), dict | None):
        notes.pop("default", None)
    if node.get("type") == "array" and "items" in node:
        node = {"anyOf": [node, node["items"]]}
    elif node.get("type") == "number":
        node = {"anyOf": [node, _POWER]}
    elif node.get("type") == "string" and "maxLength" in node:  # Any scalar is read as text.
        node["type"] = ["string", "number", "boolean"]
    return node | notes
