"""The refusal of an export that cannot render a model."""

from betahat.errors import Invalid


def not_exportable(export: str, what: str, instead: str) -> Invalid:
    return Invalid("not_exportable", f"{export} cannot express {what}. Use {instead}.")
