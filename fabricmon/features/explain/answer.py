"""The answer of `explain`, as the API gives it. Times are in RFC 3339."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

Verdict = Literal["implicated", "clear", "unknown"]


class Model(BaseModel):
    model_config = ConfigDict(use_attribute_docstrings=True, populate_by_name=True)


class Suspect(Model):
    fabric: str | None
    device: str
    port: str | None
    """Null for a whole switch or host"""
    at: str | None
    reason: str
    alert: str | None = None
    """The id of the alert about it"""
    is_symptom: bool = False
    """It only shows that requests went unanswered, as they also do when a peer dies"""


class TimelineEntry(Model):
    at: str | None
    about: Literal["traffic", "fabric", "host", "log"]
    text: str


class TrafficPoint(Model):
    at: str
    seconds: float
    bytes_per_second: float
    """Sent by all of the job's NICs"""
    held_back: float
    """The share of time in which its worst NIC could not send"""
    rails: dict[str, float]
    """`bytes_per_second` of each rail"""


class ExplainedJob(Model):
    id: str
    name: str
    tenant: str
    outcome: str
    """How it ended, `running`, or empty if the scheduler did not say"""


class Explanation(Model):
    verdict: Verdict
    coverage: float
    """The share of the window in which the job's links were watched"""
    summary: str
    suspects: list[Suspect]
    """The most likely first"""
    points_to: list[Suspect] = []
    """The hosts that failed or went quiet first, where the fabric was not the cause"""
    missing: list[str] = []
    """What was not watched"""
    notes: list[str] = []
    job: ExplainedJob | None = None
    hosts: str
    """As a host list"""
    from_: str | None = Field(None, alias="from")
    to: str | None = None
    timeline: list[TimelineEntry] = []
    traffic: list[TrafficPoint] = []
