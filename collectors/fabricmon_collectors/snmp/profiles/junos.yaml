object_ids: [enterprises.2636]
description: Juniper Networks.*JUNOS
model: Juniper Networks, Inc\. (\S+)
firmware: JUNOS ([^\s,]+)
management_ports: ^(fxp|em|me|vme|re\d:mgmt-)\d*$
virtual_ports: ^(bme|jsrv|irb|vtep|esi|pip|cbp|fti)\d*$
ignored_ports: \.\d+$  # logical units, which duplicate their physical port
sensors: none
zero_is_blank: true
signals:
  link_downs: {oid: ifJnxCarrierTrans, transitions: true}
  pfc_rx_frames: {oid: jnxCosPfcPriorityRequestsRx, row: port.index}
  pfc_tx_frames: {oid: jnxCosPfcPriorityRequestsTx, row: port.index}
  pfc_watchdog_events: {oid: jnxCosWatchdogTxQueueStuckCount, row: port.index}
  tx_queue_discards:
    - {oid: jnxCosQstatTotalDropPkts, row: port.index}
    - {oid: [jnxCosQstatTailDropPkts, jnxCosQstatTotalRedDropPkts], row: port.index}

  # Lanes count from 0. Older releases have only the table without lanes.
  optic_rx_dbm:
    - {oid: jnxDomCurrentLaneRxLaserPower, row: port.index, index_offset: 1, scale: 0.01}
    - {oid: jnxDomCurrentRxLaserPower, scale: 0.01}
  optic_tx_dbm:
    - {oid: jnxDomCurrentLaneTxLaserOutputPower, row: port.index, index_offset: 1, scale: 0.01}
    - {oid: jnxDomCurrentTxLaserOutputPower, scale: 0.01}
  optic_bias_amperes:
    - {oid: jnxDomCurrentLaneTxLaserBiasCurrent, row: port.index, index_offset: 1, scale: 0.000001}
    - {oid: jnxDomCurrentTxLaserBiasCurrent, scale: 0.000001}
  optic_temperature_celsius: jnxDomCurrentModuleTemperature
  optic_supply_volts: {oid: jnxDomCurrentModuleVoltage, scale: 0.001}

  optic_rx_low_alarm_dbm: {oid: jnxDomCurrentRxLaserPowerLowAlarmThreshold, scale: 0.01}
  optic_rx_low_warning_dbm: {oid: jnxDomCurrentRxLaserPowerLowWarningThreshold, scale: 0.01}
  optic_rx_high_warning_dbm: {oid: jnxDomCurrentRxLaserPowerHighWarningThreshold, scale: 0.01}
  optic_rx_high_alarm_dbm: {oid: jnxDomCurrentRxLaserPowerHighAlarmThreshold, scale: 0.01}
  optic_tx_low_alarm_dbm: {oid: jnxDomCurrentTxLaserOutputPowerLowAlarmThreshold, scale: 0.01}
  optic_tx_low_warning_dbm: {oid: jnxDomCurrentTxLaserOutputPowerLowWarningThreshold, scale: 0.01}
  optic_tx_high_warning_dbm: {oid: jnxDomCurrentTxLaserOutputPowerHighWarningThreshold, scale: 0.01}
  optic_tx_high_alarm_dbm: {oid: jnxDomCurrentTxLaserOutputPowerHighAlarmThreshold, scale: 0.01}
  optic_bias_low_alarm_amperes: {oid: jnxDomCurrentTxLaserBiasCurrentLowAlarmThreshold, scale: 0.000001}
  optic_bias_low_warning_amperes: {oid: jnxDomCurrentTxLaserBiasCurrentLowWarningThreshold, scale: 0.000001}
  optic_bias_high_warning_amperes: {oid: jnxDomCurrentTxLaserBiasCurrentHighWarningThreshold, scale: 0.000001}
  optic_bias_high_alarm_amperes: {oid: jnxDomCurrentTxLaserBiasCurrentHighAlarmThreshold, scale: 0.000001}
  optic_temperature_low_alarm_celsius: jnxDomCurrentModuleTemperatureLowAlarmThreshold
  optic_temperature_low_warning_celsius: jnxDomCurrentModuleTemperatureLowWarningThreshold
  optic_temperature_high_warning_celsius: jnxDomCurrentModuleTemperatureHighWarningThreshold
  optic_temperature_high_alarm_celsius: jnxDomCurrentModuleTemperatureHighAlarmThreshold
