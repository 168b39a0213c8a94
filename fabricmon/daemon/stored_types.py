"""Stored JSON, decoded as the daemon does it. A garbled key leaves JSON that it still can't use."""

import json

from msgspec.json import Decoder

from fabricmon.detect.active import Tracking
from fabricmon.detect.alert import Alert
from fabricmon.features.notify.incidents import Incident
from fabricmon.features.notify.notification import Notification
from fabricmon.features.notify.outage_record import OutageRecord
from fabricmon.features.oncall.condition import Condition
from fabricmon.features.oncall.link_tests import Result
from fabricmon.features.oncall.post_check import Baseline, PostCheck
from fabricmon.features.reports.request import ReportRequest
from fabricmon.storage import salvage
from fabricmon.storage.jobs import JobRun
from fabricmon.web.settings import Grant

TYPED: dict[str, salvage.Decoder] = {
    "alerts.body": Decoder(Alert).decode,
    "alerts.tracking": Decoder(Tracking).decode,
    "job_maps.jobs": Decoder(list[JobRun]).decode,
    "known_links.condition": Decoder(Condition).decode,
    "maintenance.before": lambda text: text and Baseline.decode(text),
    "maintenance.closing": Decoder(PostCheck).decode,
    "notified.body": Decoder(Incident).decode,
    "outages.body": Decoder(OutageRecord).decode,
    "outbox.body": Decoder(Notification).decode,
    "seals.request": lambda text: ReportRequest(**json.loads(text)),
    "tokens.ingest_grant": Grant.model_validate_json,
    "verifications.result": Decoder(Result).decode,
}
