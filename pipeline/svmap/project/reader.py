"""From a YAML file to a `Config`, or to a message that names the key, the value and the fix."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError

from svmap.errors import InputError
from svmap.project.schema import Config
from svmap.settings import explain_mistakes

_KEPT_TAGS = ("tag:yaml.org,2002:null", "tag:yaml.org,2002:merge")
MAX_BYTES = 1 << 20
MAX_DEPTH = 32
MAX_VALUES = 200_000  # with each alias counted in full


class _Mistake(yaml.MarkedYAMLError):
    """Valid YAML that a config may not be."""


class _Loader(yaml.SafeLoader):
    """Leaves scalars as typed, so that `no` and `2023_06_01` can be names, and refuses repeats."""

    yaml_implicit_resolvers = {  # noqa: RUF012
        first: [resolver for resolver in resolvers if resolver[0] in _KEPT_TAGS]
        for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    def __init__(self, text: bytes) -> None:
        super().__init__(text)
        self._depth = 0
        self._sizes: dict[int, tuple[int, int]] = {}  # each finished node's values and depth

    def compose_node(self, parent: Any, index: Any) -> Any:
        mark = self.peek_event().start_mark
        is_alias = self.check_event(yaml.AliasEvent)
        self._depth += 1
        node = super().compose_node(parent, index) if self._depth <= MAX_DEPTH else None
        self._depth -= 1
        if node is not None and not is_alias:
            inner = [] if isinstance(node, yaml.ScalarNode) else node.value
            children = [n for item in inner for n in (item if isinstance(item, tuple) else [item])]
            sizes = [self._sizes[id(child)] for child in children]
            below = max((depth for _, depth in sizes), default=0)
            self._sizes[id(node)] = 1 + sum(values for values, _ in sizes), 1 + below
        # A node that is not finished by now contains itself.
        values, depth = self._sizes.get(id(node), (0, MAX_DEPTH + 1))
        if depth > MAX_DEPTH:
            raise _Mistake(problem=f"the nesting is more than {MAX_DEPTH} deep", problem_mark=mark)
        if values > MAX_VALUES:
            problem = f"there are more than {MAX_VALUES:,} values; use a `glob`"
            raise _Mistake(problem=problem, problem_mark=mark)
        return node

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        node = super().compose_mapping_node(anchor)
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    problem = f"the key '{key.value}' is given twice; keep one"
                    raise _Mistake(problem=problem, problem_mark=key.start_mark)
                seen.add(key.value)
        return node


def load_config(path: Path, overrides: Mapping[str, Any] | None = None) -> Config:
    try:
        with path.open("rb") as file:
            text = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"Cannot read the config {path}: {error.strerror}.") from None
    if len(text) > MAX_BYTES:
        raise InputError(f"{path} is over 1 MB, the limit for a config. Is it the right file?")
    try:
        given = _merged(parse_yaml(text, path), overrides or {})
        return validate_config(given, path.absolute().parent, path)
    except InputError as error:
        if "\N{NO-BREAK SPACE}".encode() not in text:
            raise
        hint = "The file has no-break spaces, as from a web page. Type them again as spaces."
        raise InputError(f"{error} {hint}") from None


def validate_config(given: Any, folder: Path, title: object) -> Config:
    """Check a config whose paths start at `folder`. Messages begin with `title`."""
    if not isinstance(given, dict):
        raise InputError(f"{title}: expected keys such as `output`, `scenes` and `training`.")
    try:
        return Config.model_validate(given, context={"folder": str(folder.resolve())})
    except ValidationError as error:
        lines = explain_mistakes(error, Config)
        raise InputError("\n".join(f"{title}: {line}" for line in lines)) from None


def parse_yaml(text: bytes, path: Path) -> Any:
    try:
        return yaml.load(text, _Loader)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        found, hint = " ".join(filter(None, [error.context, error.problem])), ""
        if not isinstance(error, _Mistake):
            hint = " Indent with spaces, and put single quotes round text that has : # * { [ or \\."
        raise InputError(f"{path}{line}: {found}.{hint}") from None
    except (ValueError, LookupError, AttributeError):  # from a tag such as !!int
        raise InputError(
            f"{path} has a value that does not fit its !! tag. Remove the tag."
        ) from None
    except yaml.YAMLError:
        raise InputError(f"{path} is not UTF-8 text. Save it again as UTF-8.") from None


def _merged(base: Any, overrides: Any) -> Any:
    if not (isinstance(base, Mapping) and isinstance(overrides, Mapping)):
        return overrides
    return {**base, **{key: _merged(base.get(key), value) for key, value in overrides.items()}}
