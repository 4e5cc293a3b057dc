"""Gives `Stored.but` the signature that it cannot spell out: each field of its model, as an optional keyword."""

from mypy.nodes import ARG_NAMED_OPT, Var
from mypy.plugin import Plugin
from mypy.types import Instance, TypeVarType, get_proper_type

_STORED = "llmjobs.aws.records.Stored"


def _with_fields(context):
    model = get_proper_type(context.type)
    model = get_proper_type(model.upper_bound) if isinstance(model, TypeVarType) else model
    if not isinstance(model, Instance) or not model.type.has_base(_STORED):
        return context.default_signature
    fields = {
        name: symbol.node.type
        for base in reversed(model.type.mro)
        if base.has_base(_STORED)
        for name, symbol in base.names.items()
        if isinstance(symbol.node, Var) and symbol.node.type and not symbol.node.is_classvar
        if not name.startswith(("_", "model_config"))
    }
    return context.default_signature.copy_modified(
        arg_names=list(fields), arg_types=list(fields.values()), arg_kinds=[ARG_NAMED_OPT] * len(fields)
    )


class CheckedUpdates(Plugin):
    def get_method_signature_hook(self, fullname):
        return _with_fields if fullname.endswith(".but") else None


def plugin(version):
    return CheckedUpdates
