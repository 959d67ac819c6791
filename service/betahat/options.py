"""What the options of every request share."""

from typing import Annotated, Any, get_args

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

Label = bool | int | float | str
ColumnName = Annotated[str, Field(max_length=10_000)]
ColumnNames = Annotated[list[ColumnName], Field(max_length=100_000)]


class Options(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True)

    @model_validator(mode="before")
    @classmethod
    def _no_flag_for_a_number(cls, fields: Any) -> Any:
        """Pydantic would read `true` as 1. Its strict mode would refuse the text of a query as well."""
        for name, value in fields.items() if isinstance(fields, dict) else ():
            field = cls.model_fields.get(name) if isinstance(value, bool) else None
            has_shorthand = field and any(isinstance(part, BeforeValidator) for part in field.metadata)
            if field and not has_shorthand and bool not in (field.annotation, *get_args(field.annotation)):
                raise ValueError(f"`{name}` cannot be true or false")
        return fields

    def given(self) -> set[str]:
        return {name for name, value in self if value is not None}


class Costs(Options):
    """What each kind of mistake costs, in any unit."""

    fn: float = Field(gt=0, le=1e100)
    """A false negative."""
    fp: float = Field(gt=0, le=1e100)
    """A false positive."""
