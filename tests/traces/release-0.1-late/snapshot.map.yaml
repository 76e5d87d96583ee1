---
# xrayd process 0 0 stored
# xrayd event-type 7 2 order%20placed
# xrayd thread 23768 0 stored
- { id: 7, address: 0x1390, function: 0x1390, kind: function-enter, always-instrument: true, function-name: main, version: 2 }
- { id: 2, address: 0x1220, function: 0x1220, kind: function-enter, always-instrument: true, function-name: handle, version: 2 }
- { id: 1, address: 0x11F0, function: 0x11F0, kind: function-enter, always-instrument: true, function-name: nap, version: 2 }
- { id: 3, address: 0x12C0, function: 0x12C0, kind: function-enter, always-instrument: true, function-name: leap, version: 2 }
- { id: 4, address: 0x12E0, function: 0x12E0, kind: function-enter, always-instrument: true, function-name: fiber, version: 2 }
- { id: 5, address: 0x1320, function: 0x1320, kind: function-enter, always-instrument: true, function-name: resume, version: 2 }
# xrayd thread 23768 0 stored
# xrayd thread 23787 0 stored
