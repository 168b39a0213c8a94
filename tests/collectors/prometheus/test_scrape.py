from fabricmon.collect.saved_output import read_saved

TEXT = """# HELP node_infiniband_state_id State of the InfiniBand port
# TYPE node_infiniband_state_id gauge
node_infiniband_state_id{device="mlx5_0",port="1"} 4
node_infiniband_symbol_error_total{device="mlx5_0",port="1"} 65535
node_infiniband_link_downed_total{device="mlx5_0",port="1"} many
node_load1 0.5
"""


def read(folder, text):
    (path := folder / "gpu-9.txt").write_text(text)
    return read_saved(path)


def test_a_scrape_is_of_the_host_that_its_file_names(tmp_path):
    name, parsed = read(tmp_path, TEXT)
    (reading,) = parsed.readings
    assert (name, reading.device) == ("Prometheus scrape", "gpu-9")
    assert (reading.ports[0].state, reading.ports[0].saturated) == ("up", ("symbol_errors",))
    assert [number for number, _ in parsed.skipped] == [5]


def test_a_scrape_may_name_its_host(tmp_path):
    _, parsed = read(tmp_path, TEXT + 'node_uname_info{nodename="gpu-1"} 1\n')
    assert parsed.readings[0].device == "gpu-1"


def test_a_scrape_of_fabricmon_keeps_its_names(tmp_path):
    own = '{fabric="a",device="leaf",port="1"}'
    text = f"fabricmon_port_up{own} 0\nfabricmon_port_last_reading_timestamp_seconds{own} 1.7e9\n"
    (reading,) = read(tmp_path, text)[1].readings
    assert (reading.fabric, reading.device, reading.ports[0].state) == ("a", "leaf", "down")
