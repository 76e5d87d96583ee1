---
- { id: 1, address: 0x24650, function: 0x24650, kind: function-enter, always-instrument: false, function-name: price, version: 2 }
- { id: 1, address: 0x24668, function: 0x24650, kind: function-exit, always-instrument: false, function-name: price, version: 2 }
- { id: 2, address: 0x24680, function: 0x24680, kind: log-args-enter, always-instrument: true, function-name: order, version: 2 }
- { id: 2, address: 0x246AC, function: 0x24680, kind: function-exit, always-instrument: true, function-name: order, version: 2 }
- { id: 3, address: 0x246C0, function: 0x246C0, kind: function-enter, always-instrument: false, function-name: refund, version: 2 }
- { id: 3, address: 0x246D2, function: 0x246C0, kind: function-exit, always-instrument: false, function-name: refund, version: 2 }
...
