"""A subject goes from pending to firing, and then by way of clearing or stale to its end."""

from fabricmon.detect.finding import Finding
from fabricmon.detect.subjects import SubjectStates, subject_keys
from fabricmon.detect.view import View
from tests.support.watch import START, Watch, port, reading


class Timeline:
    """One port, with a fault that must be gone for 20 s."""

    def __init__(self, kind="link_errors"):
        self.watch, self.states, self.kind = Watch(), SubjectStates(), kind
        self.watch.feed(reading(0, port()))
        subject = self.watch.port()
        words = {"kind": kind, "severity": "warning", "summary": "", "action": ""}
        self.finding = Finding(
            culprit=subject, began_at=START, inputs=[(subject, None)], clear_after=20, **words
        )
        self.keys = subject_keys(self.finding)

    def at(self, time, found=False, read=True, alerted=True):
        if read:
            self.watch.feed(reading(time, port()))
        self.states.advance(View(self.watch.fabric, START + time), [self.finding] * found)
        self.states.settle(self.keys if alerted else (), self.keys)
        return self.states.phase(self.kind, self.keys)


def test_a_fault_is_mended_once_it_has_been_gone_for_its_whole_clearing_time():
    subject = Timeline()
    assert subject.at(10, found=True, alerted=False) == "pending"
    assert subject.at(20, found=True) == "firing"
    assert subject.at(30) == "clearing"
    assert subject.at(40, found=True) == "firing"
    assert [subject.at(time) for time in (50, 60, 70)] == ["clearing", "clearing", "mended"]


def test_time_without_data_does_not_count_as_clearing():
    subject = Timeline()
    subject.at(10, found=True)
    assert subject.at(20) == "clearing"
    assert subject.at(500, read=False) == "stale"
    assert [subject.at(time) for time in (510, 520, 530)] == ["clearing", "clearing", "mended"]


def test_a_fault_that_pauses_before_its_alert_is_pending_anew():
    subject = Timeline()
    for time, found in ((10, True), (20, False), (30, True), (40, True)):
        subject.at(time, found, alerted=False)
    assert subject.states.pending_since(subject.keys, START + 40) == START + 30


def test_a_storm_that_is_soon_back_must_stay_away_for_longer():
    subject = Timeline("pause_storm")
    subject.states.note_end("pause_storm", subject.keys, START)
    subject.at(10, found=True)
    assert [subject.at(time) for time in (20, 610, 620)] == ["clearing", "clearing", "mended"]
