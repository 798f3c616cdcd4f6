"""Changes some top-level keys of a YAML file with ruamel.yaml, and keeps every comment.

Only the lines of a key that has changed go through ruamel.yaml, which would re-indent the rest.
"""

import io
import re
import textwrap
from contextlib import suppress
from difflib import SequenceMatcher
from itertools import pairwise
from typing import Any

import yaml
from ruamel.yaml import YAML, YAMLError
from ruamel.yaml.comments import CommentedSeq
from ruamel.yaml.scalarstring import DoubleQuotedScalarString

from crowdgaze.config.yaml_text import StrictLoader

# For each item of a changed list, its place in the old list, or None if it is new. The order is kept.
Origins = list[int | None]
ORPHANS = "# Comments on what was removed:\n"


def edited(
    text: str, old: dict[str, Any], new: dict[str, Any], origins: dict[str, Origins], *, afresh: bool = False
) -> str:
    """`old` is what the text now means for some keys, defaults included, and `new` is what it should mean.

    A list with no `origins` has them guessed. With `afresh`, the keys are written anew, which frees them of
    anchors and merges.
    """
    mark = "\ufeff" * text.startswith("\ufeff")
    newline = next((each for each in ("\r\n", "\r") if each in text), "\n")
    text = re.sub(r"\r\n?", "\n", text)
    ending = "\n" if text and not text.endswith("\n") else ""
    text = text.removeprefix(mark) + ending
    root = yaml.compose(text, StrictLoader)
    if isinstance(root, yaml.MappingNode) and root.flow_style:
        text = _with_comments_of(text, _dump(_styled(yaml.load(text, StrictLoader) | new)))
    else:
        places = _places(text, [key for key in new if new[key] != old[key] or (afresh and key in text)])
        for key in sorted(places, key=places.__getitem__)[::-1]:
            start, end, indent = places[key]
            block = textwrap.dedent(text[start:end])
            changed = _edited_block("" if afresh else block, key, old[key], new[key], origins.get(key))
            text = text[:start] + textwrap.indent(_with_comments_of(block, changed), indent) + text[end:]
    return mark + text.removesuffix(ending).replace("\n", newline)


def _places(text: str, keys: list[str]) -> dict[str, tuple[int, int, str]]:
    """Where each key's lines start and end, and their indent. A key that is absent goes at the end."""
    root = yaml.compose(text, StrictLoader)
    starts = (
        {key.value: key.start_mark for key, _ in root.value} if isinstance(root, yaml.MappingNode) else {}
    )
    indent = " " * min((mark.column for mark in starts.values()), default=0)
    last = closing.start() if (closing := re.search(r"^\.\.\.", text, re.MULTILINE)) else len(text)
    places = dict.fromkeys(keys, (last, last, indent))
    for key in starts.keys() & keys:
        start = starts[key].index - len(indent)
        end = min((mark.index for mark in starts.values() if mark.index > starts[key].index), default=last)
        # The comments and blank lines that follow a value are about whatever comes next.
        lines = text[start:end].splitlines(keepends=True)
        while lines[-1].strip()[:1] in ("", "#"):
            lines.pop()
        places[key] = start, start + len("".join(lines)), indent
    return places


def _edited_block(block: str, key: str, old: Any, new: Any, origins: Origins | None) -> str:
    if isinstance(new, list) and old and len(items := _item_lines(block)) == len(old) + 1:
        # ruamel.yaml would hand a removed item's comments to its neighbour, so its lines are cut out first.
        origins = _guessed_origins(old, new) if origins is None else origins
        kept = [index for index in origins if index is not None]
        block, old = items[0] + "".join(items[index + 1] for index in kept), [old[index] for index in kept]
        origins = [None if index is None else kept.index(index) for index in origins]
    try:
        document = _editor(block).load(block) or {}
    except YAMLError:  # it uses an anchor from elsewhere
        document = {}
    document[key] = _updated(document.get(key), old, new, origins)
    return _spaced_like(block, _dump(document, block))


def _item_lines(block: str) -> list[str]:
    """The key's own lines, then those of each item of its list, with the comments just above it."""
    dashes: list[Any] = [
        each.start_mark for each in yaml.scan(block) if isinstance(each, yaml.BlockEntryToken)
    ]
    lines, starts = block.splitlines(keepends=True), [0]
    for dash in dashes:
        if dash.column == dashes[0].column:
            start = dash.line
            while lines[start - 1][: dash.column + 1].lstrip().startswith("#"):
                start -= 1
            starts.append(start)
    return ["".join(lines[start:end]) for start, end in pairwise([*starts, len(lines)])]


def _guessed_origins(old: list[Any], new: list[Any]) -> Origins:
    """Items are matched by name, or else by content, or else by place."""
    names = [
        [repr(item.get("name") if isinstance(item, dict) else item) for item in side] for side in (old, new)
    ]
    origins: Origins = []
    for _, first, last, new_first, new_last in SequenceMatcher(a=names[0], b=names[1]).get_opcodes():
        origins += [index if index < last else None for index in range(first, first + new_last - new_first)]
    return origins


def _spaced_like(old: str, new: str) -> str:
    """ruamel.yaml indents every level alike. This puts the user's own spacing back, if the meaning holds."""
    before, after = old.splitlines(keepends=True), new.splitlines(keepends=True)
    bare = [["".join(line.split()) for line in lines] for lines in (before, after)]
    for kind, first, last, new_first, new_last in SequenceMatcher(a=bare[0], b=bare[1]).get_opcodes():
        if last - first == new_last - new_first:
            for row, line in enumerate(before[first:last], new_first):
                lead = line[: len(line) - len(line.lstrip(" -"))]
                after[row] = line if kind == "equal" else lead + after[row].lstrip(" -")
    with suppress(yaml.YAMLError):
        if yaml.load("".join(after), StrictLoader) == yaml.load(new, StrictLoader):
            return "".join(after)
    return new


def _updated(node: Any, old: Any, new: Any, origins: Origins | None = None) -> Any:
    """`node`, changed where `new` differs from `old`. What is equal keeps its spelling and its comments."""
    if node is not None and old == new:
        return node
    if isinstance(node, dict) and new:
        for key in old.keys() - new.keys():
            node.pop(key, None)
        for key in new:
            if new[key] != old.get(key):
                node[key] = _updated(node.get(key), old.get(key), new[key])
        return node
    if not (isinstance(node, list) and new):
        return _styled(new)
    origins = _guessed_origins(old, new) if origins is None else origins
    for index in sorted(set(range(len(old))) - set(origins), reverse=True):
        del node[index]
    for index, (origin, item) in enumerate(zip(origins, new, strict=True)):
        if origin is None:
            node.insert(index, _styled(item))
        else:
            node[index] = _updated(node[index], old[origin], item)
    return node


def _styled(value: Any) -> Any:
    """A polygon goes on one line. Text is quoted if it could be read as anything else."""
    if isinstance(value, dict):
        return {key: _styled(item) for key, item in value.items()}
    if isinstance(value, list):
        items = CommentedSeq(map(_styled, value))
        if not any(
            isinstance(item, dict) or (isinstance(item, list) and isinstance(item[0], list)) for item in value
        ):
            items.fa.set_flow_style()
        return items
    if isinstance(value, str) and not (value.isprintable() and yaml.safe_dump(value).startswith(value)):
        return DoubleQuotedScalarString(value)
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _editor(example: str) -> YAML:
    """One that indents as the example does."""
    editor = YAML()
    editor.preserve_quotes, editor.width = True, 2**20
    dash = re.search(r"^( *)- +", example, re.MULTILINE)
    key = re.search(r"^ +(?=\w)", example, re.MULTILINE)
    sequence, offset = (len(dash[0]), len(dash[1])) if dash else (4, 2)
    editor.indent(mapping=len(key[0]) if key and not dash else 2, sequence=sequence, offset=offset)
    return editor


def _dump(document: Any, example: str = "") -> str:
    _editor(example).dump(document, out := io.StringIO())
    return out.getvalue()


def _with_comments_of(old: str, new: str) -> str:
    """A removed item's comments may be about its neighbours, or hold an old setting. They go at the end."""
    letters = list(old)
    for event in yaml.parse(old):
        if isinstance(event, yaml.ScalarEvent) and event.start_mark and event.end_mark:  # a quoted # is text
            start, end = event.start_mark.index, event.end_mark.index
            letters[start:end] = "x" * (end - start)
    lost = "".join(f"{comment}\n" for comment in re.findall("#.*", "".join(letters)) if comment not in new)
    return new + (lost and ORPHANS + lost)
