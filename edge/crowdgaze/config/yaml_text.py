"""Turns a config's bytes into plain values, and a syntax error into one line."""

import re
from collections.abc import Hashable
from pathlib import Path
from typing import Any

import yaml

from crowdgaze.errors import CrowdgazeError, brief


class StrictLoader(yaml.SafeLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        """Refuses a repeated key, of which PyYAML would silently keep the last."""
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    problem = f"{brief(key.value)} is given twice"
                    raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
                seen.add(key.value)
        return super().construct_mapping(node, deep)

    def flatten_mapping(self, node: yaml.MappingNode) -> None:
        """Bounds `<<` merges, which can double a mapping with each line."""
        super().flatten_mapping(node)
        if len(node.value) > 1000:
            raise yaml.MarkedYAMLError(problem="over 1000 keys in one place", problem_mark=node.start_mark)

    def construct_yaml_int(self, node: yaml.ScalarNode) -> Any:
        """Reads `045` as 45, and `4:3` as text. YAML 1.1 takes them for octal and for base 60."""
        if ":" in node.value:
            return node.value
        if re.fullmatch(r"[-+]?\d+", node.value):
            return int(node.value)
        return super().construct_yaml_int(node)


StrictLoader.add_constructor("tag:yaml.org,2002:int", StrictLoader.construct_yaml_int)


def parse_yaml(content: bytes, file: Path | None) -> object:
    name = file or "the config"
    try:
        return yaml.load(content, StrictLoader)
    except yaml.MarkedYAMLError as error:
        # PyYAML's own message quotes the line, which may hold a camera's password.
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        problem = "use spaces, not tabs" if "'\\t'" in str(error.problem) else error.problem
        if "\xa0".encode() in content:
            problem = f"{problem} (the file holds no-break spaces, as pasted from a web page: retype them)"
        raise CrowdgazeError(f"{name}{line}: {problem}") from None
    except yaml.YAMLError:
        raise CrowdgazeError(f"{name} is not YAML text: save it as UTF-8") from None
    except RecursionError:
        raise CrowdgazeError(f"{name} is nested too deeply to be a config") from None
    except (ValueError, LookupError, AttributeError, TypeError):
        raise CrowdgazeError(f"{name} holds an impossible date, number or tag: put it in quotes") from None
