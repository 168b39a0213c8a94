# NVIDIA Cumulus Linux. The PFC and PHY leaves moved between releases, so all paths are read.
extends: openconfig
detect: (?i)cumulus|nvidia
basic_auth: true
encodings: [proto, json]
management: eth\d+
ignore: (lo|mgmt|br_default|bridge|vlan\d+.*|vxlan\d*|vni.*|.*\.\d+)

subscriptions:
  ethernet: {path: /interfaces/interface/ethernet}
  phy: {path: /interfaces/interface/phy}
  queues: {path: /qos/interfaces/interface}
  # It streams no QoS settings.
  port_classifiers: null
  classifiers: null
  forwarding_groups: null
  queue_numbers: null
  queue_profiles: null

leaves:
  /components/component[name={component}]/transceiver/state:
    serial-number: module_serial

  /interfaces/interface[name={port}]/ethernet/state/counters:
    carrier-transitions: link_transitions

  /interfaces/interface[name={port}]/state/counters:
    carrier-down-transitions: link_downs

  /qos/interfaces/interface[interface-id={port}]/output/queues/queue[name={index}]/state:
    no-buffer-uc-dropped-pkts: tx_queue_discards

  /qos/interfaces/interface[interface-id={port}]/state/switch-priority[priority={index}]:
    counters/in-pause-pkts: pfc_rx_frames
    counters/out-pause-pkts: pfc_tx_frames

  /qos/interfaces/interface[interface-id={port}]/switch-priority[priority={index}]/state:
    counters/in-pause-pkts: pfc_rx_frames
    counters/out-pause-pkts: pfc_tx_frames
    counters/in-discards: rx_priority_discards
    in-pause-duration: {to: pfc_rx_seconds, scale: 1.0e-6}
    out-pause-duration: {to: pfc_tx_seconds, scale: 1.0e-6}

  /interfaces/interface[name={port}]/ethernet/phy/state:
    corrected-bits: fec_bit_errors
    rs-fec-uncorrectable-blocks: fec_uncorrectable_blocks
    effective-ber: effective_ber
    symbol-ber: symbol_ber
    symbol-errors: symbol_errors

  /interfaces/interface[name={port}]/phy:
    fec/state/corrected-bits: fec_bit_errors
    fec/state/rs-fec-uncorrectable-blocks: fec_uncorrectable_blocks
    ber/state/effective-ber: effective_ber
    ber/state/symbol-ber: symbol_ber
    state/symbol-errors: symbol_errors
