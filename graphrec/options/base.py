"""What all groups of settings share."""

from typing import Any, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    ValidationError,
)

from graphrec.errors import GraphrecError, suggest


class Options(BaseModel):
    """A frozen group of settings that refuses unknown names."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, use_attribute_docstrings=True, allow_inf_nan=False
    )

    @classmethod
    def parse(cls, values: dict[str, Any]) -> Self:
        """Validates ``values``, and reports the first mistake in one sentence."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            first = error.errors()[0]
            if not first["loc"]:
                raise GraphrecError(first["msg"].removeprefix("Value error, ")) from None
            name = str(first["loc"][0])
            if first["type"] == "extra_forbidden":
                hint = suggest(name, cls.model_fields)
                raise GraphrecError(f"There is no option {name}.{hint}") from None
            raise GraphrecError(f"{name} is {first['input']!r}. {first['msg']}.") from None
