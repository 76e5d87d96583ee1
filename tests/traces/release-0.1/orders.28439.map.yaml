---
# xrayd process 0 0 orders
# xrayd thread 28439 0 orders
# xrayd event-type 7 2 order
- { id: 1, address: 0x24690, function: 0x24690, kind: function-enter, always-instrument: true, function-name: main, version: 2 }
- { id: 3, address: 0x247E0, function: 0x247E0, kind: function-enter, always-instrument: true, function-name: handle, version: 2 }
- { id: 5, address: 0x24880, function: 0x24880, kind: function-enter, always-instrument: true, function-name: lookup, version: 2 }
- { id: 3, address: 0x247E0, function: 0x247E0, kind: log-args-enter, always-instrument: true, function-name: handle, version: 2 }
