"""Changes values in YAML text and leaves every other character, and every comment, as the user wrote it.

A round trip through a YAML library would re-indent the file, and drop a deleted item's comments.
"""

import bisect
import difflib
import math
import re
from typing import Any

import yaml
from yaml import MappingNode, Node, ScalarNode, SequenceNode

from crowdgaze.config import StrictLoader


class _Loader(yaml.SafeLoader):
    def compose_node(self, parent: Node | None, index: Any) -> Node:
        """An alias stands where it is written, not where its anchor is."""
        is_alias = self.check_event(yaml.AliasEvent)
        event: Any = self.peek_event()
        node = super().compose_node(parent, index)
        return ScalarNode("", "", event.start_mark, event.end_mark) if is_alias else node


def edited(text: str, old: dict[str, Any], new: dict[str, Any], *, whole: bool = False) -> str:
    """`old` is what the text now means for some top-level keys, defaults included, and `new` what it should.

    With `whole`, those keys are written afresh, which frees them of anchors and merges.
    """
    editor = _Editor(text)
    root = yaml.compose(text, _Loader)
    if isinstance(root, MappingNode) and root.flow_style:
        editor.rewrite(root.start_mark.index, root, _block(yaml.load(text, StrictLoader) | new))
        return editor.result()
    pairs = {key.value: (key, value) for key, value in root.value} if isinstance(root, MappingNode) else {}
    for key, value in new.items():
        if key in pairs and whole:
            editor.rewrite(pairs[key][0].start_mark.index, pairs[key][1], _block({key: value}))
        elif key in pairs:
            editor.change_pair(*pairs[key], old[key], value)
        elif value != old[key]:
            editor.append(_block({key: value}), root.start_mark.column if root and pairs else 0)
    return editor.result()


class _Editor:
    def __init__(self, text: str) -> None:
        self.text = text
        self.newline = "\r\n" if "\r\n" in text else "\n"
        self.edits: list[tuple[int, int, str]] = []
        tokens = list(yaml.scan(text))
        self.dashes = [_span(token)[0] for token in tokens if isinstance(token, yaml.BlockEntryToken)]
        ends = (token for token in tokens if isinstance(token, yaml.DocumentEndToken | yaml.StreamEndToken))
        self.document_end = _span(next(ends))[0]
        blanked = list(text)
        for token in tokens:
            if isinstance(token, yaml.ScalarToken):
                start, end = _span(token)
                blanked[start:end] = "x" * (end - start)
        self.comments = list(re.finditer(r"#[^\r\n]*", "".join(blanked)))

    def result(self) -> str:
        pieces, done = [], 0
        for start, end, replacement in sorted(self.edits, key=lambda edit: edit[:2]):
            pieces += [self.text[done:start], replacement]
            done = max(done, end)
        return "".join([*pieces, self.text[done:]])

    def change_pair(self, key: Node, node: Node, old: Any, new: Any) -> None:
        if not self._change(node, old, new):
            self.rewrite(key.start_mark.index, node, _block({key.value: new}))

    def rewrite(self, start: int, node: Node, lines: list[str]) -> None:
        """Replaces all from `start` to the end of the node's last line. Its comments follow the new lines."""
        end = self._line_end(self._end(node))
        comments = [match[0] for match in self.comments if start <= match.start() < end]
        if comments and len(lines) == 1:
            lines = [f"{lines[0]}  {comments.pop(0)}"]
        if not lines and not comments:
            start = len(self.text[:start].rstrip(" ").removesuffix(self.newline))
        self.edits.append((start, end, self._break(self._column(start)).join(lines + comments)))

    def append(self, lines: list[str], column: int) -> None:
        at = self.document_end
        opening = (
            "" if self.text[:at].lstrip("\ufeff")[-1:] in ("", "\n") or self._has_edit(at) else self.newline
        )
        self.edits.append((at, at, opening + " " * column + self._break(column).join(lines) + self.newline))

    def _has_edit(self, at: int) -> bool:
        return any(edit[:2] == (at, at) and edit[2].endswith("\n") for edit in self.edits)

    def _change(self, node: Node, old: Any, new: Any) -> bool:
        """False if the node cannot be changed where it stands."""
        if old == new:
            return True
        if isinstance(node, MappingNode | SequenceNode) and not node.flow_style:
            change = self._change_mapping if isinstance(node, MappingNode) else self._change_sequence
            return bool(new) and change(node, old, new)
        start, end = node.start_mark.index, self._end(node)
        commented = any(start <= match.start() < end for match in self.comments)
        if start == end or commented or (not old and not _fits_a_line(new)):
            return False
        self.edits.append((start, end, _flow(new)))
        return True

    def _change_mapping(self, node: Any, old: dict[str, Any], new: dict[str, Any]) -> bool:
        pairs = {key.value: (key, value) for key, value in node.value}
        first = node.value[0][0]
        if first.value in old and first.value not in new:
            return False  # it may share its line with a dash
        added = {key: value for key, value in new.items() if key not in pairs and value != old.get(key)}
        self._insert_after(node, _block(added), first.start_mark.column)
        for name, (key, value) in pairs.items():
            if name in new:
                self.change_pair(key, value, old.get(name), new[name])
            elif name in old:
                self.rewrite(key.start_mark.index, value, [])
        return True

    def _change_sequence(self, node: Any, old: list[Any], new: list[Any]) -> bool:
        items = node.value
        dashes = [self.dashes[bisect.bisect_left(self.dashes, item.start_mark.index) - 1] for item in items]
        column = self._column(dashes[0])
        # Items are told apart by name, so that a comment stays with its target.
        names = [
            [repr(item.get("name") if isinstance(item, dict) else item) for item in side]
            for side in (old, new)
        ]
        for _, first, last, new_first, new_last in difflib.SequenceMatcher(
            a=names[0], b=names[1]
        ).get_opcodes():
            fresh = new[new_first:new_last]
            for index in range(first, last):
                if not fresh:
                    if self.text[: dashes[index]].rstrip(" ").endswith("-"):
                        return False
                    self.rewrite(dashes[index], items[index], [])
                elif not self._change(items[index], old[index], value := fresh.pop(0)):
                    self.rewrite(dashes[index], items[index], _block([value]))
            if fresh and last:
                self._insert_after(items[last - 1], _block(fresh), column)
            elif fresh:
                self.edits.append((dashes[0], dashes[0], self._break(column).join([*_block(fresh), ""])))
        return True

    def _insert_after(self, node: Node, lines: list[str], column: int) -> None:
        end = self._line_end(self._end(node))
        self.edits.append((end, end, "".join(self._break(column) + line for line in lines)))

    def _end(self, node: Node) -> int:
        """PyYAML's own end of a block runs on to whatever follows it."""
        while isinstance(node, MappingNode | SequenceNode) and not node.flow_style:
            node = node.value[-1][1] if isinstance(node, MappingNode) else node.value[-1]
        return node.start_mark.index + len(self.text[node.start_mark.index : node.end_mark.index].rstrip())

    def _line_end(self, index: int) -> int:
        return index + len(re.split(r"[\r\n]", self.text[index:], maxsplit=1)[0])

    def _column(self, index: int) -> int:
        return len(self.text[:index].rpartition("\n")[2].lstrip("\ufeff"))

    def _break(self, column: int) -> str:
        return self.newline + " " * column


def _span(token: Any) -> tuple[int, int]:
    return token.start_mark.index, token.end_mark.index


def _fits_a_line(value: Any) -> bool:
    """True of a scalar or a polygon."""
    if isinstance(value, list):
        return not any(
            isinstance(item, dict) or (isinstance(item, list) and isinstance(item[0], list)) for item in value
        )
    return not isinstance(value, dict)


def _block(value: dict[str, Any] | list[Any]) -> list[str]:
    lines = []
    for key, item in value.items() if isinstance(value, dict) else ((None, item) for item in value):
        if _fits_a_line(item) or not item:
            lines.append(f"{key}: {_flow(item)}" if key else f"- {_flow(item)}")
        elif key:
            lines += [f"{key}:", *(f"  {line}" for line in _block(item))]
        else:
            lines += [f"{' ' if number else '-'} {line}" for number, line in enumerate(_block(item))]
    return lines


def _flow(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key}: {_flow(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(_flow, value))}]"
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    style = '"' if isinstance(value, str) and not value.isprintable() else None
    listed = yaml.safe_dump(
        [value], default_flow_style=True, default_style=style, allow_unicode=True, width=math.inf
    )
    return listed.strip()[1:-1]
