"""How an option is declared. The command line, the page and the HTTP API build themselves from that."""

from dataclasses import dataclass, field, fields, replace
from typing import Any, get_args

from speech.errors import InputError


@dataclass(frozen=True)
class Option:
    label: str  # in the page and in messages
    help: str = ""
    flag: str = ""  # by default its name. That of a switch gives the opposite of the default
    metavar: str | None = None
    limits: tuple[float, float] | None = None  # of a number, or of a text's length
    step: float = 1  # of its slider
    per_model: bool = False  # only a model whose catalogue entry lists it in `options` supports it
    counted: bool = False  # a switch that also takes a whole number, which turns it on
    # From the field that it is declared on:
    name: str = ""
    type: Any = str  # bool, int, float or str
    default: Any = None

    def check(self, value: Any) -> None:
        if value is None or isinstance(value, bool) or self.limits is None:
            return
        (low, high), subject = self.limits, f"The {self.label.lower()}"
        if self.type is str:
            if len(value) > high:
                raise InputError(f"{subject} has {len(value):,} characters; the limit is {high:,}.")
        elif not low <= value <= high:
            raise InputError(f"{subject} must be between {low} and {high}, not {value}.")
        elif self.type is not float and value != int(value):
            raise InputError(f"{subject} must be a whole number, not {value}.")


def option(default: Any, label: str, help: str = "", **how: Any) -> Any:
    """A dataclass field that every front end offers. `how` holds further fields of `Option`."""
    return field(default=default, metadata={Option: Option(label, help, **how)})


@dataclass(frozen=True)
class Options:
    """The base of dataclasses with `option` fields, whose values it checks."""

    def __post_init__(self) -> None:
        for name, declared in self.declared().items():
            declared.check(getattr(self, name))

    @classmethod
    def declared(cls) -> dict[str, Option]:
        return {
            f.name: replace(
                f.metadata[Option], name=f.name, type=(get_args(f.type) or [f.type])[0], default=f.default
            )
            for f in fields(cls)
            if Option in f.metadata
        }

    def values(self) -> dict[str, Any]:
        """Of the declared options, as JSON can hold them."""
        return {name: getattr(self, name) for name in self.declared()}
