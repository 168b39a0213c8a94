from fabricmon.features.doctor.check.remote import Daemon, ask
from tests.support.needs import free_port


def test_an_unusable_certificate_gives_no_verdict_so_that_the_host_is_judged_locally(tmp_path):
    daemon = Daemon(f"https://127.0.0.1:{free_port()}", ca_file=tmp_path / "gone.pem")
    answer = ask(daemon, "gpu-1", 1)
    assert answer.status == "unknown" and "gone.pem: No such file" in answer.summary
