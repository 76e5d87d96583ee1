---
# xrayd process 0 0 stored
# xrayd thread 12193 0 stored
- { id: 7, address: 0x1390, function: 0x1390, kind: function-enter, always-instrument: true, function-name: main, version: 2 }
- { id: 6, address: 0x1370, function: 0x1370, kind: function-enter, always-instrument: true, function-name: hot, version: 2 }
- { id: 1, address: 0x11F0, function: 0x11F0, kind: function-enter, always-instrument: true, function-name: nap, version: 2 }
