# SONiC's Redis databases. COUNTERS_DB gives a port under its alias ({port}); the others use its
# internal name ({interface}), and PORT_TABLE joins the two.
detect: (?i)sonic
encodings: [json_ietf, json]
management: eth\d+
lags: PortChannel\d+
# `global` and a chassis's `card|asic|port` are rows of CONFIG_DB that are not ports here.
ignore: CPU|Ethernet-(BP|IB|Rec)\d+|global|.*\|.*

subscriptions:
  counters: {target: COUNTERS_DB, path: /COUNTERS/Ethernet*}
  queues: {target: COUNTERS_DB, path: /COUNTERS/Ethernet*/Queues}
  watchdog: {target: COUNTERS_DB, path: /COUNTERS/Ethernet*/Pfcwd}
  rates: {target: COUNTERS_DB, path: /RATES/Ethernet*, mode: slow}
  ports: {target: APPL_DB, path: /PORT_TABLE}
  lags: {target: APPL_DB, path: /LAG_TABLE}
  lag_members: {target: APPL_DB, path: /LAG_MEMBER_TABLE, mode: slow}
  lldp: {target: APPL_DB, path: /LLDP_ENTRY_TABLE, mode: slow}
  modules: {target: STATE_DB, path: /TRANSCEIVER_INFO, mode: slow}
  optics: {target: STATE_DB, path: /TRANSCEIVER_DOM_SENSOR, mode: slow}
  optic_limits: {target: STATE_DB, path: /TRANSCEIVER_DOM_THRESHOLD, mode: slow}
  qos: {target: CONFIG_DB, path: /PORT_QOS_MAP, mode: slow, whole: true}
  dscp_maps: {target: CONFIG_DB, path: /DSCP_TO_TC_MAP, mode: slow, whole: true}
  queue_settings: {target: CONFIG_DB, path: /QUEUE, mode: slow, whole: true}
  queue_profiles: {target: CONFIG_DB, path: /WRED_PROFILE, mode: slow, whole: true}
  model: {target: CONFIG_DB, path: /DEVICE_METADATA, mode: slow}
  version: {target: OTHERS, path: /osversion/build, mode: slow}

leaves:
  /COUNTERS/*/{port}: &port_counters
    SAI_PORT_STAT_IF_IN_OCTETS: rx_bytes
    SAI_PORT_STAT_IF_OUT_OCTETS: tx_bytes
    SAI_PORT_STAT_IF_IN_UCAST_PKTS: rx_unicast_packets
    SAI_PORT_STAT_IF_OUT_UCAST_PKTS: tx_unicast_packets
    SAI_PORT_STAT_IF_IN_NON_UCAST_PKTS: rx_non_unicast_packets
    SAI_PORT_STAT_IF_OUT_NON_UCAST_PKTS: tx_non_unicast_packets
    SAI_PORT_STAT_IF_IN_MULTICAST_PKTS: rx_multicast_packets
    SAI_PORT_STAT_IF_OUT_MULTICAST_PKTS: tx_multicast_packets
    SAI_PORT_STAT_IF_IN_ERRORS: rx_errors
    SAI_PORT_STAT_IF_OUT_ERRORS: tx_errors
    SAI_PORT_STAT_IF_IN_DISCARDS: rx_discards
    SAI_PORT_STAT_IF_OUT_DISCARDS: tx_discards
    SAI_PORT_STAT_ETHER_STATS_CRC_ALIGN_ERRORS: crc_errors  # in old databases only
    SAI_PORT_STAT_DOT3_STATS_FCS_ERRORS: crc_errors
    SAI_PORT_STAT_DOT3_STATS_SYMBOL_ERRORS: symbol_errors
    SAI_PORT_STAT_PAUSE_RX_PKTS: pause_rx_frames
    SAI_PORT_STAT_PAUSE_TX_PKTS: pause_tx_frames
    SAI_PORT_STAT_PFC_{index}_RX_PKTS: pfc_rx_frames
    SAI_PORT_STAT_PFC_{index}_TX_PKTS: pfc_tx_frames
    SAI_PORT_STAT_PFC_{index}_RX_PAUSE_DURATION_US: {to: pfc_rx_seconds, scale: 1.0e-6}
    SAI_PORT_STAT_PFC_{index}_TX_PAUSE_DURATION_US: {to: pfc_tx_seconds, scale: 1.0e-6}
    SAI_PORT_STAT_IF_IN_FEC_CORRECTED_BITS: fec_bit_errors
    SAI_PORT_STAT_IF_IN_FEC_CORRECTABLE_FRAMES: fec_corrected_blocks
    SAI_PORT_STAT_IF_IN_FEC_NOT_CORRECTABLE_FRAMES: fec_uncorrectable_blocks
    SAI_PORT_STAT_IF_IN_FEC_CODEWORD_ERRORS_S{index}: fec_codewords
  /COUNTERS/{port}: *port_counters  # for a subscription to one port

  /COUNTERS/*/Queues/{port}:{index}:
    SAI_QUEUE_STAT_WRED_ECN_MARKED_PACKETS: ecn_marked_tx_packets
    SAI_QUEUE_STAT_DROPPED_PACKETS: tx_queue_discards

  /COUNTERS/*/Pfcwd/{port}:{index}:
    PFC_WD_QUEUE_STATS_DEADLOCK_DETECTED: pfc_watchdog_events

  /RATES/*/{port}:
    FEC_PRE_BER: raw_ber

  /PORT_TABLE/{interface}:
    alias: name
    oper_status: oper_status
    admin_status: admin_status
    speed: {to: speed_bps, scale: 1.0e+6}
    description: description
    mtu: mtu
    fec: fec
    flap_count: link_transitions

  /LAG_TABLE/{interface}:
    oper_status: oper_status
    admin_status: admin_status
    mtu: mtu

  /LAG_MEMBER_TABLE/{index}:{interface}:
    status: member_of

  /LLDP_ENTRY_TABLE/{interface}:
    lldp_rem_sys_name: peer_name
    lldp_rem_chassis_id: peer_chassis
    lldp_rem_port_id: peer_port
    lldp_rem_port_desc: peer_description

  /PORT_QOS_MAP/{interface}:
    pfc_enable: pfc_priorities
    dscp_to_tc_map: dscp_classifier
    dot1p_to_tc_map: pcp_classifier

  /DSCP_TO_TC_MAP/{qos}:
    "{index}": dscp_priority

  /QUEUE/{interface}|{index}:
    wred_profile: queue_profile
    scheduler: queue_scheduler

  /WRED_PROFILE/{qos}:
    ecn: ecn
    green_min_threshold: ecn_min_bytes
    green_max_threshold: ecn_max_bytes
    green_drop_probability: ecn_probability_percent

  /DEVICE_METADATA/localhost:
    hwsku: model

  /osversion/build:
    build_version: firmware

  /TRANSCEIVER_INFO/{interface}:
    type: module_type
    manufacturer: module_vendor
    model: module_part
    serial: module_serial

  /TRANSCEIVER_DOM_SENSOR/{interface}:
    temperature: optic_temperature_celsius
    voltage: optic_supply_volts
    rx{index}power: optic_rx_dbm
    tx{index}power: optic_tx_dbm
    tx{index}bias: {to: optic_bias_amperes, scale: 0.001}

  /TRANSCEIVER_DOM_THRESHOLD/{interface}:
    rxpowerlowalarm: optic_rx_low_alarm_dbm
    rxpowerlowwarning: optic_rx_low_warning_dbm
    rxpowerhighwarning: optic_rx_high_warning_dbm
    rxpowerhighalarm: optic_rx_high_alarm_dbm
    txpowerlowalarm: optic_tx_low_alarm_dbm
    txpowerlowwarning: optic_tx_low_warning_dbm
    txpowerhighwarning: optic_tx_high_warning_dbm
    txpowerhighalarm: optic_tx_high_alarm_dbm
    txbiaslowalarm: {to: optic_bias_low_alarm_amperes, scale: 0.001}
    txbiaslowwarning: {to: optic_bias_low_warning_amperes, scale: 0.001}
    txbiashighwarning: {to: optic_bias_high_warning_amperes, scale: 0.001}
    txbiashighalarm: {to: optic_bias_high_alarm_amperes, scale: 0.001}
    templowalarm: optic_temperature_low_alarm_celsius
    templowwarning: optic_temperature_low_warning_celsius
    temphighwarning: optic_temperature_high_warning_celsius
    temphighalarm: optic_temperature_high_alarm_celsius
