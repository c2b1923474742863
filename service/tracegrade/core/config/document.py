"""The one reader of YAML and JSON documents: plain data, with the line of each key.

ruamel.yaml parses the syntax. Values are built here, because its loader would turn `010` into 10 and `2027-01-02`
into a date, and would expand aliases without limit. Such values stay text, which a field that wants another type
converts.
"""

import io
import re
from typing import Any

from ruamel import yaml
from ruamel.yaml.error import MarkedYAMLError
from ruamel.yaml.reader import ReaderError
from ruamel.yaml.resolver import VersionedResolver
from ruamel.yaml.tag import Tag

MAX_VALUES = 100_000
MAX_DEPTH = 40

Location = tuple[str | int, ...]

_WORDS = {"": None, "~": None, "null": None, "true": True, "false": False}
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,30}")
_FLOAT = re.compile(r"-?((0|[1-9][0-9]*)(\.[0-9]+)?|\.[0-9]+)([eE][-+]?[0-9]{1,2})?")
_PLAIN = "tag:plain"


class DocumentError(Exception):
    def __init__(self, line: int, problem: str) -> None:
        super().__init__(problem)
        self.line = line


class _WrittenFloat(float):
    """A number that a text field takes as it was written: 1.10, not 1.1."""

    written: str

    def __str__(self) -> str:
        return self.written


class _UntypedResolver(VersionedResolver):
    """Marks unquoted scalars, and leaves their type to `_plain_scalar`."""

    def resolve(self, kind: Any, value: Any, implicit: Any) -> Any:
        unquoted = kind is yaml.ScalarNode and implicit[0]
        return Tag(suffix=_PLAIN) if unquoted else super().resolve(kind, value, implicit)


def yaml_text(value: Any) -> str:
    """Plain data as block YAML with sorted keys, for people to read."""
    writer, text = yaml.YAML(typ="safe", pure=True), io.StringIO()
    writer.default_flow_style, writer.width = False, 2**20
    writer.dump(value, text)
    return text.getvalue()


class YamlDocument:
    """`data` is the content, and `lines` says where each key and item is. Raises DocumentError."""

    def __init__(self, source: bytes) -> None:
        self.lines: dict[Location, int] = {}
        self._values = 0
        parser = yaml.YAML(typ="safe", pure=True)
        parser.Resolver = _UntypedResolver
        parser.composer.warn_double_anchors = False  # YAML allows them: an alias means the latest
        try:
            root = parser.compose(source)
        except MarkedYAMLError as error:
            raise _syntax_error(error) from None
        except ReaderError as error:
            line = source.count(b"\n", 0, error.position) + 1
            raise DocumentError(line, f"{error.reason}; save the file as UTF-8 text") from None
        except AssertionError:  # how the library refuses a version
            raise DocumentError(1, "this version of YAML is not supported; remove the %YAML line") from None
        except (RecursionError, ValueError, OverflowError):
            raise DocumentError(
                1, "this is nested too deeply, or holds an escape that is no character"
            ) from None
        self.data = None if root is None else self._read(root, ())

    def _read(self, node: yaml.Node, at: Location) -> Any:
        line = node.start_mark.line + 1
        self.lines.setdefault(at, line)
        self._count(line, len(at))
        if node.tag != _PLAIN and not str(node.tag).endswith((":str", ":seq", ":map")):
            raise DocumentError(
                line, f"the tag {node.tag} is not supported; put text that starts with ! in quotes"
            )
        if isinstance(node, yaml.SequenceNode):
            return [self._read(item, (*at, index)) for index, item in enumerate(node.value)]
        if isinstance(node, yaml.MappingNode):
            members = self._members(node, len(at))
            for name, (key, _) in members.items():
                self.lines[*at, name] = key.start_mark.line + 1
            return {name: self._read(value, (*at, name)) for name, (_, value) in members.items()}
        return _plain_scalar(node.value) if node.tag == _PLAIN else _joined_surrogates(node.value)

    def _members(self, node: yaml.Node, depth: int) -> dict[str, tuple[yaml.Node, yaml.Node]]:
        if not isinstance(node, yaml.MappingNode):
            raise DocumentError(node.start_mark.line + 1, "`<<` merges mappings only")
        own: dict[str, tuple[yaml.Node, yaml.Node]] = {}
        for key, value in node.value:
            line = key.start_mark.line + 1
            self._count(line, depth)
            if not isinstance(key, yaml.ScalarNode):
                raise DocumentError(line, "a key must be a name; put text that holds { or [ in quotes")
            name = _joined_surrogates(key.value)
            if name in own:
                first = own[name][0].start_mark.line + 1
                raise DocumentError(line, f"`{name}` is already set on line {first}; remove one of them")
            own[name] = key, value
        if "<<" in own:
            _, merged = own.pop("<<")
            for parent in merged.value if isinstance(merged, yaml.SequenceNode) else [merged]:
                self._count(parent.start_mark.line + 1, depth)
                own = self._members(parent, depth + 1) | own
        return own

    def _count(self, line: int, depth: int) -> None:
        self._values += 1
        if self._values > MAX_VALUES:
            raise DocumentError(
                line, f"the file holds over {MAX_VALUES:,} values once its aliases are expanded"
            )
        if depth > MAX_DEPTH:
            raise DocumentError(
                line, f"this is nested over {MAX_DEPTH} levels deep, or an alias contains itself"
            )


def _plain_scalar(text: str) -> Any:
    if text.lower() in _WORDS:
        return _WORDS[text.lower()]
    if _INTEGER.fullmatch(text):
        return int(text)
    if not _FLOAT.fullmatch(text) or text.lstrip("-").isdigit():
        return text
    if repr(float(text)) == text:
        return float(text)
    number = _WrittenFloat(text)
    number.written = text
    return number


def _joined_surrogates(text: str) -> str:
    """JSON is YAML too, and escapes an emoji as two halves."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _syntax_error(error: MarkedYAMLError) -> DocumentError:
    problem = ", ".join(filter(None, (error.context, error.problem)))
    if "'\\t'" in problem:
        fix = "use spaces, not tabs"
    elif "single document" in problem:
        fix = "remove the extra ---"
    elif "escape" in problem:
        fix = "put text that holds a backslash in single quotes"
    else:
        fix = "check the indentation and the space after each colon, and quote text that holds any of : # [ { * &"
    mark = error.problem_mark or error.context_mark
    return DocumentError(mark.line + 1 if mark else 1, f"not valid YAML ({problem}); {fix}")
