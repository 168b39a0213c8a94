# The interface tables of snmp_exporter. Its metrics have the names of the MIB objects.
kind: switch
port: ["{ifName}", "{ifDescr}", "{ifIndex}"]
names: {sysName: sysName}
table: snmp
prefix: ""
states: {1: up, 2: down, 3: init, 5: init, 6: down, 7: down}
wraps_at: 9007199254740992  # 2^53
metrics:
  sysUpTime: {to: uptime, scale: 0.01}
  ifOperStatus: {to: state, facts: {description: ifAlias}}
  ifAdminStatus: admin_state
  ifHighSpeed: {to: speed_bps, scale: 1.0e+6}
  ifLastChange: last_change
  ifType: type
  ifType_info: {facts: {type: ifType}}
