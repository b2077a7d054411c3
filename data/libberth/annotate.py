"""annotate.py HEADER: prints the annotations of berth.h for g-ir-scanner.

They follow from the names and types in a declaration, so a call and its twins cannot disagree.
"""

import re
import sys

from declarations import read_declarations

LIST = "(array zero-terminated=1)"
PATH = "(type filename)"
PARAMETERS = {
    "BerthOptions *options": "(nullable)",
    "GBytes *input": "(nullable)",
    "const char *value": f"{PATH} (nullable)",
    "const char *kernel": f"{PATH} (nullable)",
    "const char *file": PATH,
    "const char *share": PATH,
    "const char *source": PATH,
    "const char *target": PATH,
    "const char *const *argv": f"{LIST} (element-type filename)",
    "const char *const *paths": f"{LIST} (element-type filename) (nullable)",
    "const char *const *hosts": LIST,
    "int *status": "(out) (optional)",
    "BerthMode *mode": "(out)",
    "char **source": f"(out) {PATH}",
    "char **target": f"(out) {PATH}",
    "GBytes **output": "(out) (optional)",
    "GBytes **errors": "(out) (optional)",
}
RESULTS = {
    "BerthOptions *": "(transfer full)",
    "const BerthOptionInfo *": "(transfer none) (nullable)",
    "BerthProcess *": "(transfer full)",
    "GVariant *": "(transfer full)",
    "GInputStream *": "(transfer none) (nullable)",
    "GOutputStream *": "(transfer none) (nullable)",
    "const char *": "(nullable)",
    "const char *const *": f"{LIST} (transfer none)",
}


def annotate(result: str, function: str, parameters: list[str]) -> None:
    print(f"/**\n * {function}:")
    for index, parameter in enumerate(parameters):
        name = re.split(r"[ *]", parameter)[-1]
        is_instance = index == 0 and function.startswith(f"berth_{name}_")
        annotation = "(nullable)" if function == "berth_workspace_new" else PARAMETERS.get(parameter)
        if parameter != "void":
            print(f" * @{name}: {annotation + ': ' if annotation and not is_instance else ''}{name}")
    if result in RESULTS:
        print(f" *\n * Returns: {RESULTS[result]}: the result")
    print(" */")


for declaration in read_declarations(sys.argv[1]):
    annotate(*declaration)
