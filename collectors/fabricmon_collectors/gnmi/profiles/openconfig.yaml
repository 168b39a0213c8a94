# The standard models. They have no PFC, so each vendor's profile adds its own paths.
# If the switch sends several leaves for one field, the one listed last here is used.
encodings: [proto, json_ietf, json]
management: (?i)(management|mgmt|ma)[\d/]+
lags: (?i)(port-?channel|bond|ae|lag)\d+
ignore: (?i)(lo|loopback|vlan|vxlan|tunnel|null)\d*

subscriptions:
  interfaces: {path: /interfaces/interface/state}
  link_changes: {path: /interfaces/interface/state/oper-status, mode: on_change}
  admin_changes: {path: /interfaces/interface/state/admin-status, mode: on_change}
  ethernet: {path: /interfaces/interface/ethernet/state}
  queues: {path: /qos/interfaces/interface/output/queues/queue/state}
  port_classifiers: {path: /qos/interfaces/interface/input/classifiers/classifier/state, mode: slow}
  classifiers: {path: /qos/classifiers, mode: slow}
  forwarding_groups: {path: /qos/forwarding-groups, mode: slow}
  queue_numbers: {path: /qos/queues, mode: slow}
  queue_profiles: {path: /qos/queue-management-profiles, mode: slow}
  lldp: {path: /lldp/interfaces/interface/neighbors/neighbor/state, mode: slow}
  components: {path: /components/component/state, mode: slow}
  transceivers: {path: /components/component/transceiver, mode: slow}
  system: {path: /system/state, mode: slow}

leaves:
  /interfaces/interface[name={port}]/state:
    type: type
    oper-status: oper_status
    admin-status: admin_status
    description: description
    mtu: mtu
    management: management
    transceiver: transceiver
    physical-channel: channels

  /interfaces/interface[name={port}]/ethernet/state:
    port-speed: speed_bps
    negotiated-port-speed: speed_bps
    hw-mac-address: mac
    aggregate-id: lag
    fec-mode: fec
    enable-flow-control: global_pause

  /interfaces/interface[name={port}]/ethernet/state/counters:
    in-crc-errors: crc_errors
    in-fcs-errors: crc_errors
    in-symbol-error: symbol_errors
    in-mac-pause-frames: pause_rx_frames
    out-mac-pause-frames: pause_tx_frames
    fec-corrected-blocks: fec_corrected_blocks
    fec-uncorrectable-blocks: fec_uncorrectable_blocks

  /interfaces/interface[name={port}]/state/counters:
    in-octets: rx_bytes
    out-octets: tx_bytes
    in-pkts: rx_packets
    out-pkts: tx_packets
    in-unicast-pkts: rx_unicast_packets
    out-unicast-pkts: tx_unicast_packets
    in-multicast-pkts: rx_multicast_packets
    out-multicast-pkts: tx_multicast_packets
    in-broadcast-pkts: rx_broadcast_packets
    out-broadcast-pkts: tx_broadcast_packets
    in-errors: rx_errors
    out-errors: tx_errors
    in-discards: rx_discards
    out-discards: tx_discards
    in-fcs-errors: crc_errors
    carrier-transitions: link_transitions
    interface-transitions: link_transitions
    link-transitions: link_transitions  # also counts flaps that a hold timer hides

  /qos/interfaces/interface[interface-id={port}]/output/queues/queue[name={index}]/state:
    ecn-marked-pkts: ecn_marked_tx_packets
    dropped-pkts: tx_queue_discards
    queue-management-profile: queue_profile

  /qos/interfaces/interface[interface-id={port}]/input/classifiers:
    classifier[type=IPV6]/state/name: dscp_classifier
    classifier[type=IPV4]/state/name: dscp_classifier

  /qos/classifiers/classifier[name={qos}]/terms/term[id={index}]:
    conditions/ipv6/state/dscp: term_dscps
    conditions/ipv6/state/dscp-set: term_dscps
    conditions/ipv4/state/dscp: term_dscps
    conditions/ipv4/state/dscp-set: term_dscps
    actions/state/target-group: term_group

  /qos/forwarding-groups/forwarding-group[name={qos}]/state:
    output-queue: group_queue
    unicast-output-queue: group_queue

  /qos/queues/queue[name={qos}]/state:
    queue-id: queue_number

  /qos/queue-management-profiles/queue-management-profile[name={qos}]/red/uniform/state: &marking
    enable-ecn: ecn
    min-threshold: ecn_min_bytes
    max-threshold: ecn_max_bytes
    min-threshold-percent: ecn_min_percent
    max-threshold-percent: ecn_max_percent

  /qos/queue-management-profiles/queue-management-profile[name={qos}]/wred/uniform/state:
    <<: *marking
    max-drop-probability-percent: ecn_probability_percent

  /lldp/interfaces/interface[name={port}]/neighbors/neighbor[id={index}]/state:
    system-name: peer_name
    chassis-id: peer_chassis
    port-id: peer_port
    port-description: peer_description

  /components/component[name={component}]/state:
    type: type
    description: model  # read from the chassis only
    part-no: model
    model-name: model
    software-version: firmware
    # These replace two deprecated transceiver leaves. `*` lets part-no feed a second field.
    part-no*: module_part
    serial-no: module_serial
    temperature/instant: optic_temperature_celsius

  /components/component[name={component}]/transceiver/state:
    present: present
    form-factor: module_type
    vendor: module_vendor
    vendor-part: module_part
    serial-no: module_serial
    supply-voltage/instant: optic_supply_volts
    pre-fec-ber/instant: raw_ber
    post-fec-ber/instant: effective_ber

  /components/component[name={component}]/transceiver/physical-channels/channel[index={index}]/state:
    input-power/instant: optic_rx_dbm
    output-power/instant: optic_tx_dbm
    laser-bias-current/instant: {to: optic_bias_amperes, scale: 0.001}

  /components/component[name={component}]/transceiver/thresholds/threshold[severity=*WARNING]/state:
    input-power-lower: optic_rx_low_warning_dbm
    input-power-upper: optic_rx_high_warning_dbm
    output-power-lower: optic_tx_low_warning_dbm
    output-power-upper: optic_tx_high_warning_dbm
    laser-bias-current-lower: {to: optic_bias_low_warning_amperes, scale: 0.001}
    laser-bias-current-upper: {to: optic_bias_high_warning_amperes, scale: 0.001}
    module-temperature-lower: optic_temperature_low_warning_celsius
    module-temperature-upper: optic_temperature_high_warning_celsius

  /components/component[name={component}]/transceiver/thresholds/threshold[severity=*CRITICAL]/state:
    input-power-lower: optic_rx_low_alarm_dbm
    input-power-upper: optic_rx_high_alarm_dbm
    output-power-lower: optic_tx_low_alarm_dbm
    output-power-upper: optic_tx_high_alarm_dbm
    laser-bias-current-lower: {to: optic_bias_low_alarm_amperes, scale: 0.001}
    laser-bias-current-upper: {to: optic_bias_high_alarm_amperes, scale: 0.001}
    module-temperature-lower: optic_temperature_low_alarm_celsius
    module-temperature-upper: optic_temperature_high_alarm_celsius

  /system/state:
    software-version: firmware
