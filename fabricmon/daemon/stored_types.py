"""Stored JSON, decoded as the daemon does it. A garbled key leaves JSON that it still can't use."""

import json

from msgspec.json import Decoder

from fabricmon.detect.active import Tracking
from fabricmon.detect.alert import Alert
from fabricmon.features.jobs.jobs import RunningJob
from fabricmon.features.notify.notice import Notice
from fabricmon.features.notify.outage_record import OutageRecord
from fabricmon.features.notify.threads import Thread
from fabricmon.features.oncall.closing import Baseline, Closing
from fabricmon.features.oncall.condition import Condition
from fabricmon.features.oncall.proving import Result
from fabricmon.features.reports.request import Request
from fabricmon.storage import encoded
from fabricmon.web.settings import Grant

TYPED: dict[str, encoded.Decoder] = {
    "alerts.body": Decoder(Alert).decode,
    "alerts.tracking": Decoder(Tracking).decode,
    "job_maps.jobs": Decoder(list[RunningJob]).decode,
    "known_links.condition": Decoder(Condition).decode,
    "maintenance.before": lambda text: text and Baseline.decode(text),
    "maintenance.closing": Decoder(Closing).decode,
    "notified.body": Decoder(Thread).decode,
    "outages.body": Decoder(OutageRecord).decode,
    "outbox.body": Decoder(Notice).decode,
    "seals.request": lambda text: Request(**json.loads(text)),
    "tokens.ingest_grant": Grant.model_validate_json,
    "verifications.result": Decoder(Result).decode,
}
