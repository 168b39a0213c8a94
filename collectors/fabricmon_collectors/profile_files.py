"""Reads the profiles and mappings of collectors, from the config or a YAML file."""

from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, BeforeValidator, Field, ValidationError

from fabricmon.model.errors import InputError
from fabricmon.model.settings import Settings
from fabricmon.util.yaml_file import YamlFile

ProfileName = Annotated[str, Field(min_length=1), AfterValidator(str.lower)]  # people write SONiC
P = TypeVar("P", bound=Settings)


def read_built_in(model: type[P], package_file: str, folder: str = "profiles") -> dict[str, P]:
    """Read a folder beside `package_file`, and return the profiles sorted by name."""
    files = sorted(Path(package_file).with_name(folder).glob("*.yaml"))
    return {path.stem: _read(model, path) for path in files}


def in_place_or_file(model: type[P]) -> BeforeValidator:
    """Accept `{file: PATH}` in place of a profile. The config loader has already resolved PATH."""

    def read(value: Any) -> Any:
        match value:
            case {"file": str(path)} if len(value) == 1:
                return _read(model, Path(path))
            case str():
                raise ValueError("expected a profile's keys, or {file: PATH}")
        return value

    return BeforeValidator(read, json_schema_input_type=model | dict[str, str])


def _read(model: type[P], path: Path) -> P:
    try:
        document = YamlFile(path)
    except InputError as error:
        raise ValueError(str(error)) from None
    if not isinstance(document.data, dict):
        raise ValueError(f"{path}: expected a profile's keys, such as extends")
    try:
        return model.model_validate(document.data)
    except ValidationError as error:
        place = error.errors()[0]["loc"]
        while place not in document.lines:
            place = place[:-1]
        raise ValueError(f"{path}:{document.lines[place]}: {first_problem(error)}") from None


def first_problem(error: ValidationError) -> str:
    """Describe the first error as `key: message`."""
    problem = error.errors()[0]
    place = ".".join(map(str, problem["loc"]))
    unknown = problem["type"] == "extra_forbidden"
    message = "unknown key" if unknown else problem["msg"].removeprefix("Value error, ")
    return f"{place}: {message}" if place else message
