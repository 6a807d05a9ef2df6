"""Change a config's values, and leave every other character and every comment as it is."""

import json
import os
import re
import shutil
from collections.abc import Mapping
from itertools import pairwise
from pathlib import Path
from typing import Any

import yaml

from svmap.errors import InputError
from svmap.files import scratch
from svmap.project.reader import parse_yaml, validate_config

Keys = tuple[str, ...]


def edit_config(path: Path, changes: Mapping[Keys, Any]) -> None:
    """Set the value at each path of keys, or remove it for None. The file changes whole or not."""
    stored = path.read_bytes()
    text = stored.decode(encoding := yaml.reader.Reader(stored).encoding)
    for keys, value in changes.items():
        edited = _edited(text, keys, value)
        try:
            expected = _changed(parse_yaml(text.encode(), path), keys, _as_read(value, path))
            is_right = _without_blanks(parse_yaml(edited.encode(), path)) == _without_blanks(
                expected
            )
        except InputError:
            is_right = False
        if not is_right or _comments(edited) != _comments(text):
            wanted = "remove it" if value is None else f"set it to {flow_style(value)}"
            raise InputError(
                f"svmap cannot change `{'.'.join(keys)}` in {path} without touching a comment or "
                f"an alias. In a text editor, {wanted}."
            )
        text = edited
    if (data := text.encode(encoding)) != stored:
        validate_config(parse_yaml(data, path), path.absolute().parent, path)
        with scratch((target := path.resolve()).parent) as partial, partial.open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
            shutil.copymode(target, partial)
            partial.replace(target)


def flow_style(value: Any) -> str:
    """Write a value on one line, with quotes wherever YAML could read text as anything else."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{flow_style(k)}: {flow_style(v)}" for k, v in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(flow_style, value)) + "]"
    plain = re.fullmatch(r"[\w./][\w./ -]*(?<! )", str(value)) and str(value).lower() != "null"
    return str(value) if plain else json.dumps(value, ensure_ascii=False)


def _edited(text: str, keys: Keys, value: Any) -> str:
    node: Any = yaml.compose(text, yaml.SafeLoader)
    newline = "\r\n" if "\r\n" in text else "\n"
    for depth, name in enumerate(keys):
        found = next((pair for pair in node.value if pair[0].value == name), None)
        if found is None:
            entry = _entry(keys[depth:], value, node, newline)
            return text if value is None else _added(text, node, entry, newline, not depth)
        key, own = found
        if depth < len(keys) - 1 and own.id == "mapping":
            node = own
            continue
        start, end = key.start_mark.index, max(_end(own), key.end_mark.index)
        if value is not None:
            return text[:start] + _entry(keys[depth:], value, node, newline) + text[end:]
        before, after = text[:start], text[end:]
        if node.flow_style:
            return before + re.sub(r"\A\s*, *", "", after)
        return before.rstrip(" ") + re.sub(r"\A *\r?\n", "", after)
    return text


def _entry(keys: Keys, value: Any, parent: Any, newline: str) -> str:
    """Write `key: value`, with the later keys nested in the parent's style."""
    if len(keys) == 2 and not parent.flow_style:
        indent = " " * (parent.start_mark.column + 2)
        return f"{keys[0]}:{newline}{indent}{keys[1]}: {flow_style(value)}"
    for name in keys[:0:-1]:
        value = {name: value}
    return f"{keys[0]}: {flow_style(value)}"


def _added(text: str, mapping: Any, entry: str, newline: str, is_root: bool) -> str:
    if mapping.flow_style:
        at = _end(mapping.value[-1][1]) if mapping.value else mapping.end_mark.index - 1
        return text[:at] + (", " if mapping.value else "") + entry + text[at:]
    at = mapping.end_mark.index if is_root else text.find("\n", _end(mapping) - 1) + 1 or len(text)
    before = text[:at] if text[:at].endswith("\n") else text[:at] + newline
    return before + " " * mapping.start_mark.column + entry + newline + text[at:]


def _end(node: Any) -> int:
    """A block's own end mark lies beyond the comments that follow it."""
    if node.id == "scalar" or node.flow_style:
        return int(node.end_mark.index)
    return _end(node.value[-1][1] if node.id == "mapping" else node.value[-1])


def _comments(text: str) -> list[str]:
    tokens: Any = pairwise(yaml.scan(text))
    gaps = (text[a.end_mark.index : b.start_mark.index] for a, b in tokens)
    return [comment for gap in gaps for comment in re.findall(r"#[^\r\n]*", gap)]


def _as_read(value: Any, path: Path) -> Any:
    return None if value is None else parse_yaml(flow_style(value).encode(), path)


def _changed(data: Any, keys: Keys, value: Any) -> Any:
    if not keys:
        return value
    data = data if isinstance(data, dict) else {}
    return data | {keys[0]: _changed(data.get(keys[0]), keys[1:], value)}


def _without_blanks(data: Any) -> Any:
    """To a config, a key with no value is as good as absent."""
    if not isinstance(data, dict):
        return data
    return {key: own for key, value in data.items() if (own := _without_blanks(value))}
