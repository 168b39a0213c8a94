import re

from fabricmon.daemon.config_reference import config_keys, page


def test_a_row_gives_the_type_and_the_default_as_a_user_would_write_it():
    text = page()
    assert "| `retention` | duration, `400 days` |" in text
    assert "| `link_flap.warning_drops` | integer, `2` |" in text
    assert "| `pagerduty[].url` | secret |" in text
    assert not re.search(r"interval` \| (?!duration)", text)


def test_a_ratio_or_a_size_is_not_called_a_duration():
    text = page()
    assert "| `oversubscription.leaf` | ratio |" in text
    assert "| `oversubscription.spine` | ratio |" in text
    assert "| `collectives.targets[].size` | size, required |" in text


def test_keys_that_sections_share_are_explained_once_and_named_in_each():
    text = page()
    assert text.count("The authentication protocol.") == 1
    assert "| `traps.v3.…` | | As in `v3`: `user`, `auth`," in text
    names = {path.rpartition(".")[2] for path, _, _ in config_keys()}
    assert not [name for name in names if not re.search(f"{name}(`|: false`)", text)]
