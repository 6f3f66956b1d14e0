"""What every section of the settings has in common: strictness, and errors in plain words."""

from typing import Annotated, Any, ClassVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError, model_validator

from hou_jax.core.errors import ConfigError, suggestion


def _as_list(value: Any) -> Any:
    if value is None:
        return []
    return [value] if isinstance(value, str | int | float) else value


def as_mapping(value: Any) -> Any:
    return dict.fromkeys(_as_list(value)) if isinstance(value, str | list | tuple | None) else value


Names = Annotated[list[str], BeforeValidator(_as_list)]
Cell = bool | int | float | str
Cells = Annotated[list[Cell], BeforeValidator(_as_list)]


class Strict(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True, defer_build=True
    )

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, given: Any) -> Any:
        for key in given if isinstance(given, dict) else ():
            if key not in cls.model_fields:
                raise ValueError(f"{key!r} is not a setting. {suggestion(str(key), cls.model_fields)}")
        return given


class Section(Strict):
    """A section of the config file. Building one from bad values raises `ConfigError`."""

    section: ClassVar[str]

    def __init__(self, /, **settings: Any) -> None:
        try:
            super().__init__(**settings)
        except ValidationError as invalid:
            raise ConfigError("\n".join(self._explain(error) for error in invalid.errors())) from None

    @classmethod
    def _explain(cls, error: Any) -> str:
        where = ".".join(map(str, (cls.section, *error["loc"])))
        if error["type"] == "missing":
            return f"{where} is required. Add it."
        if error["type"] == "value_error":
            return f"{where}: {error['ctx']['error']}"
        return f"{where}: {error['msg'].replace('Input', 'The value')}, but it is {error['input']!r}."
