"""Reads the function declarations of berth.h, for the code and the annotations that are made from them."""

import re
from pathlib import Path
from typing import NamedTuple


class Declaration(NamedTuple):
    result: str  # such as "gboolean " or "GBytes *"
    function: str
    parameters: list[str]  # such as "const char *name"


def read_declarations(header: str) -> list[Declaration]:
    found = re.finditer(r"^(\w[\w *]*[ *])(berth_\w+)\(([^)]*)\);", Path(header).read_text(), re.MULTILINE)
    return [Declaration(match[1], match[2], [" ".join(part.split()) for part in match[3].split(",")]) for match in found]
