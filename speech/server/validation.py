"""The one check of what a client sends, for the page's socket and the API alike."""

from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, Field, ValidationError, create_model

from speech.library.voices_format import MAX_TEXT_CHARACTERS
from speech.options import Options
from speech.server.errors import RequestError

Fields = TypeVar("Fields", bound=BaseModel)
Name = Annotated[str, Field(max_length=MAX_TEXT_CHARACTERS)]


def checked(fields: type[Fields], given: object) -> Fields:
    """From JSON in bytes, or from values that are already parsed. Unknown fields are ignored."""
    try:
        return fields.model_validate_json(given) if isinstance(given, bytes) else fields.model_validate(given)
    except ValidationError as error:
        first = error.errors()[0]
        param = str(first["loc"][0]) if first["loc"] else None
        where = ".".join(map(str, first["loc"])) or "The request"
        raise RequestError(f"{where}: {first['msg']}.", param=param) from error


def option_fields(request: type[Options], **extra: Any) -> Any:
    """A pydantic model with an optional field for each declared option, and for each `extra` type."""
    declared = request.declared().items()
    types = {name: int | bool if option.counted else option.type for name, option in declared} | extra
    fields: dict[str, Any] = {name: (kind | None, None) for name, kind in types.items()}
    return create_model(f"{request.__name__}Options", **fields)


def given_options(asked: BaseModel, request: type[Options]) -> dict[str, Any]:
    return asked.model_dump(include=set(request.declared()), exclude_none=True)
