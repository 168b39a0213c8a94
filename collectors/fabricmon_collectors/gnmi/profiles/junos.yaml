# Junos and Junos Evolved.
extends: openconfig
detect: (?i)juniper
omits_zeros: true
management: (fxp|em|me|vme)\d*|re\d:mgmt-\d+
ignore: (lo|irb|vtep|bme|jsrv|lsi|dsc|gre|ipip|tap|mtun|pim[de]|esi|pip|cbp|rbeb)\d*|(pf[eh]|lc|gr|lt)-.*|.*\.\d+
# The default forwarding classes of the QFX series.
queues: {best-effort: 0, fcoe: 3, no-loss: 4, network-control: 7, mcast: 8}

subscriptions:
  pfc: {path: /state/interfaces/interface/counters/pfc, origin: juniper}
  fec: {path: /state/interfaces/interface/ethernet/counters, origin: juniper}
  optics: {path: /junos/system/linecard/optics, mode: slow}

leaves:
  /state/interfaces/interface[name={port}]/counters/pfc[priority={index}]:
    in-pkts: pfc_rx_frames
    out-pkts: pfc_tx_frames

  /state/interfaces/interface[name={port}]/ethernet/counters:
    fec-corrected-words: fec_corrected_blocks
    fec-uncorrectable-words: fec_uncorrectable_blocks

  /interfaces/interface[name={port}]/ethernet/state/counters/jnx-pfc-statistics[priority={index}]:
    in-mac-pause-frames: pfc_rx_frames
    out-mac-pause-frames: pfc_tx_frames

  /interfaces/interface[name={port}]/optics/lanediags/lane[lane_number={index}]:
    lane_laser_receiver_power_dbm: optic_rx_dbm
    lane_laser_output_power_dbm: optic_tx_dbm
    lane_laser_bias_current: {to: optic_bias_amperes, scale: 0.001}

  /interfaces/interface[name={port}]/optics:
    module_temp: optic_temperature_celsius
    laser_rx_power_low_alarm_threshold_dbm: optic_rx_low_alarm_dbm
    laser_rx_power_low_warning_threshold_dbm: optic_rx_low_warning_dbm
    laser_rx_power_high_warning_threshold_dbm: optic_rx_high_warning_dbm
    laser_rx_power_high_alarm_threshold_dbm: optic_rx_high_alarm_dbm
    laser_output_power_low_alarm_threshold_dbm: optic_tx_low_alarm_dbm
    laser_output_power_low_warning_threshold_dbm: optic_tx_low_warning_dbm
    laser_output_power_high_warning_threshold_dbm: optic_tx_high_warning_dbm
    laser_output_power_high_alarm_threshold_dbm: optic_tx_high_alarm_dbm
    laser_bias_current_low_alarm_threshold: {to: optic_bias_low_alarm_amperes, scale: 0.001}
    laser_bias_current_low_warning_threshold: {to: optic_bias_low_warning_amperes, scale: 0.001}
    laser_bias_current_high_warning_threshold: {to: optic_bias_high_warning_amperes, scale: 0.001}
    laser_bias_current_high_alarm_threshold: {to: optic_bias_high_alarm_amperes, scale: 0.001}
    module_temp_low_alarm_threshold: optic_temperature_low_alarm_celsius
    module_temp_low_warning_threshold: optic_temperature_low_warning_celsius
    module_temp_high_warning_threshold: optic_temperature_high_warning_celsius
    module_temp_high_alarm_threshold: optic_temperature_high_alarm_celsius
