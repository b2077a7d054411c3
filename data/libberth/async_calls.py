"""async_calls.py HEADER: prints the C code of NAME_async() and NAME_finish() for each blocking call NAME().

NAME_async() copies the arguments into a struct, and lib/async.c runs NAME() on them in a thread. NAME_finish() hands
over the result. To give a new call its twins, declare them in berth.h.
"""

import re
import sys

from declarations import Declaration, read_declarations

# For each type of argument: the type of its copy, and how to make that.
COPIES = {
    "BerthOptions *": ("BerthOptions *", "{0} ? berth_options_copy({0}) : nullptr"),
    "GBytes *": ("GBytes *", "{0} ? g_bytes_ref({0}) : nullptr"),
    "const char *": ("char *", "g_strdup({0})"),
    "const char *const *": ("char **", "g_strdupv((char **){0})"),
}
FREE_FUNCTIONS = {
    "BerthOptions *": "g_object_unref",
    "BerthProcess *": "g_object_unref",
    "GBytes *": "g_bytes_unref",
    "GVariant *": "g_variant_unref",
    "char *": "g_free",
    "char **": "g_strfreev",
}
OUTPUTS = {"GBytes **", "int *"}
BY_HAND = {"berth_process_wait"}  # It needs no thread.

TEMPLATE = """
typedef struct {{
{members}
}} {name}_call;

static void {name}_free(gpointer data)
{{
    {name}_call *call = data;
{frees}
    g_free(call);
}}

static void {name}_run(gpointer self, gpointer data, GCancellable *cancellable, GError **error)
{{
    {name}_call *call = data;
    call->result = {name}({arguments});
}}

void {name}_async({async_parameters})
{{
    {name}_call *call = g_new0({name}_call, 1);
{copies}
    async_start({self}, {name}_run, call, {name}_free, cancellable, callback, user_data);
}}

{result}{name}_finish({finish_parameters})
{{
    {name}_call *call = async_finish(result, error);
    if (!call)
        return ({result}){{}};
{handovers}
}}"""


def split(parameter: str) -> tuple[str, str]:
    name = re.split(r"[ *]", parameter)[-1]
    return parameter.removesuffix(name), name


def take(kind: str, name: str) -> str:
    return f"g_steal_pointer(&call->{name})" if kind in FREE_FUNCTIONS else f"call->{name}"


def block(lines: list[str]) -> str:
    return "\n".join(f"    {line}" for line in lines)


def twins(call: Declaration, start: Declaration, finish: Declaration) -> str:
    members = [(call.result, "result")]
    arguments, copies, handovers = ["self"], [], []
    for kind, name in map(split, call.parameters[1:-2]):
        if kind in OUTPUTS:
            members.append((kind[:-1], name))
            arguments.append(f"&call->{name}")
            handovers += [f"if ({name})", f"    *{name} = {take(kind[:-1], name)};"]
            continue
        kept, copy = COPIES[kind] if "*" in kind else (kind, "{0}")
        members.append((kept, name))
        arguments.append(f"({kind})call->{name}")
        copies.append(f"call->{name} = {copy.format(name)};")
    if call.result == "BerthProcess *":
        handovers.append("process_watch(call->result);")
    handovers.append(f"return {take(call.result, 'result')};")
    return TEMPLATE.format(
        name=call.function,
        result=call.result,
        self=split(start.parameters[0])[1],
        async_parameters=", ".join(start.parameters),
        finish_parameters=", ".join(finish.parameters),
        arguments=", ".join([*arguments, "cancellable", "error"]),
        members=block([f"{kind}{name};" for kind, name in members]),
        frees=block([f"g_clear_pointer(&call->{name}, {FREE_FUNCTIONS[kind]});" for kind, name in members if "*" in kind]),
        copies=block(copies),
        handovers=block(handovers),
    )


declared = {declaration.function: declaration for declaration in read_declarations(sys.argv[1])}
print('/* Made from berth.h by data/libberth/async_calls.py. */\n#include "lib/private.h"')
for function, declaration in declared.items():
    if f"{function}_async" in declared and function not in BY_HAND:
        print(twins(declaration, declared[f"{function}_async"], declared[f"{function}_finish"]))
