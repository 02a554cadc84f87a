"""Finding a plan and reading its YAML, with errors that name the key."""

import difflib
import shlex
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import yaml
from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from capsule.errors import InputError
from capsule.plans.schema import Plan

Document = TypeVar("Document", bound=BaseModel)

BUILTIN = Path(__file__).parent / "builtin"
_MOST_BYTES = 1_000_000
_DEEPEST = 16


@dataclass(frozen=True)
class PlanFile:
    path: Path
    text: bytes
    plan: Plan

    @property
    def name(self) -> str:
        """As a command would take it."""
        return self.path.stem if self.path.parent == BUILTIN else shlex.quote(str(self.path))


def load_plan(source: str | Path) -> PlanFile:
    """`source` is a file or a built-in plan's name."""
    builtin = {path.stem: path for path in BUILTIN.glob("*.yaml")}
    path = Path(source) if Path(source).is_file() else builtin.get(str(source))
    if path is None:
        raise InputError(
            f"The plan '{source}' is neither a file nor built in ({', '.join(sorted(builtin))}). "
            "'capsule init' writes one for your data."
        )
    text = read_small(path)
    return PlanFile(path, text, parse(text, Plan, path))


def read_small(path: Path) -> bytes:
    if path.stat().st_size > _MOST_BYTES:
        raise InputError(
            f"{path} is over 1 MB, so it is no plan. 'capsule init' writes one for your data."
        )
    return path.read_bytes()


def parse(text: bytes, kind: type[Document], path: Path) -> Document:
    try:
        content = yaml.load(text, _TextLoader)
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark or error.context_mark
        where = f"{path}, line {mark.line + 1}" if mark else str(path)
        raise InputError(
            f"{where}: {error.problem}. In YAML, indent with spaces, write each key once as "
            "'key: value', and quote text that holds ':' or '#'."
        ) from error
    except yaml.YAMLError as error:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
    return validate(content, kind, path)


def validate(content: object, kind: type[Document], path: Path) -> Document:
    try:
        return kind.model_validate(content)
    except ValidationError as error:
        problems = "".join(f"\n  {_explain(detail, kind)}" for detail in error.errors()[:20])
        raise InputError(f"{path} needs correcting:{problems}") from None


class _TextLoader(yaml.BaseLoader):
    """Keeps every value as typed (`007`, `no`, `1e-2`), so that the schema decides its type."""

    depth = 0

    def compose_node(self, parent: yaml.Node | None, index: Any) -> yaml.Node:
        if self.depth > _DEEPEST:
            raise _at(self.get_mark(), f"nesting goes deeper than {_DEEPEST} levels")
        self.depth += 1
        node = super().compose_node(parent, index)
        self.depth -= 1
        return node

    def construct_scalar(self, node: Any) -> Any:
        return None if node.style is None and node.value in ("", "~", "null") else node.value

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise _at(key.start_mark, "a key must be plain text")
            if key.value in seen:
                raise _at(key.start_mark, f"the key '{key.value}' appears twice")
            seen.add(key.value)
        return super().construct_mapping(node, deep)


def _at(mark: Any, problem: str) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=mark)


def _explain(detail: ErrorDetails, kind: type[BaseModel]) -> str:
    key = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in detail["loc"])
    value = detail["input"]
    match detail["type"]:
        case "missing":
            problem = "is missing; add it"
        case "extra_forbidden":
            problem = f"is not a known key; {_suggest(str(detail['loc'][-1]), kind)}"
        case "model_type" | "dict_type":
            problem = "must hold 'key: value' lines"
        case "list_type":
            problem = "must be a list, such as [first, second]"
        case _ if value is None:
            problem = "has no value; give one or remove the key"
        case _:
            problem = detail["msg"].removeprefix("Value error, ").removeprefix("Input ")
            problem += f" (found '{value[:60]}')" if isinstance(value, str) else ""
    return f"{key.lstrip('.') or 'the file'}: {problem}"


def _suggest(key: str, kind: type[BaseModel]) -> str:
    schema = kind.model_json_schema()
    sections = [schema, *schema.get("$defs", {}).values()]
    known = {name.lower(): name for section in sections for name in section["properties"]}
    close = [known[name] for name in difflib.get_close_matches(key.lower(), known, n=1)]
    if close == [key]:
        return "it belongs in another section, so check its indentation"
    return f"did you mean '{close[0]}'?" if close else "docs/plans.md lists them"
