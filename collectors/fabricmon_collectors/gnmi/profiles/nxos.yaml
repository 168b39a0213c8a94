# Cisco NX-OS, through the standard models. It allows 8 calls at once by default, for all clients.
extends: openconfig
detect: (?i)cisco-nx-os
share_calls: true
