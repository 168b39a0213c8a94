"""The settings for running collectors."""

import os
import socket
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field, ValidationError, field_validator
from pydantic_core import InitErrorDetails, PydanticCustomError

from fabricmon.model.collector import CollectorSettings
from fabricmon.model.reading import DEFAULT_FABRIC
from fabricmon.model.settings import Seconds, Settings
from fabricmon.util.plugins import collector_class, installed_collectors
from fabricmon.util.text import suggest

Label = Annotated[str, Field(min_length=1, max_length=255)]


def default_data_dir() -> Path:
    if state := os.environ.get("STATE_DIRECTORY"):  # systemd puts colons between several
        return Path(state.split(":")[0])
    base = Path(os.environ.get("XDG_STATE_HOME", ""))
    if not base.is_absolute():
        base = Path(os.path.expanduser("~/.local/state"))  # noqa: PTH111 - never raises
    return base / "fabricmon"


class CollectConfig(Settings):
    """The keys of the config file that say what to collect, and how often."""

    fabric: Label = DEFAULT_FABRIC
    """The fabric that readings belong to, unless a collector or target names another."""
    host: Label = Field(default_factory=socket.gethostname)
    """This host's name in readings and topics; by default the kernel's."""
    interval: Annotated[Seconds, Field(le=86400)] = 10.0
    """Time between collections."""
    sysfs_root: Path = Path("/sys")
    """Where sysfs is mounted."""
    data_dir: Path = Field(default_factory=default_data_dir)
    """For the history or the spool; by default `$STATE_DIRECTORY` or `~/.local/state/fabricmon`."""
    collectors: dict[str, CollectorSettings] | None = None
    """The collectors to run, with their settings. Without this key: rdma, ethtool and optics."""

    @field_validator("collectors", mode="before")
    @classmethod
    def _validate_each_collector(cls, sections: Any) -> Any:
        if not isinstance(sections, dict):
            return {} if sections is None else sections
        settings: dict[str, CollectorSettings] = {}
        problems: list[InitErrorDetails] = []
        for name, section in sections.items():
            try:
                settings[name] = _settings_model(name).model_validate(section)
            except ValidationError as error:
                problems += [_under(name, detail) for detail in error.errors()]
            except ValueError as error:
                problems.append(_under(name, {"type": "value_error", "loc": (), "msg": str(error)}))
        if problems:
            raise ValidationError.from_exception_data("collectors", problems, hide_input=True)
        return settings


def _settings_model(name: str) -> type[CollectorSettings]:
    if name not in installed_collectors():
        raise ValueError("unknown collector" + suggest(name, installed_collectors()))
    try:
        return collector_class(name).settings_model
    except ImportError as error:
        raise ValueError(f"this collector cannot be loaded: {error}") from None


def _under(name: str, detail: Any) -> InitErrorDetails:
    kind = PydanticCustomError(detail["type"], "{message}", {"message": detail["msg"]})
    return InitErrorDetails(type=kind, loc=(name, *detail["loc"]), input=None)
