/* Where the sockets are, and the version of the subscriber protocol. */
#pragma once

#define SOCKET_DIR_VARIABLE "XRAYD_DIR"
#define SOCKET_DIR_SYSTEM "/run/xrayd"
/* Under $XDG_RUNTIME_DIR. Clients try it after the system's. */
#define SOCKET_DIR_USER "xrayd"

#define SOCKET_INGEST "ingest.sock"
#define SOCKET_SUBSCRIBE "subscribe.sock"

/* Set to 1 by `xrayctl -- CMD`: start-up waits for the private daemon, however long it takes. */
#define SOCKET_WAIT_VARIABLE "XRAYD_WAIT"
/* Set to 1 by a program's owner, or by `xrayctl --capture ... -- CMD`: its memory may be read. */
#define SOCKET_CAPTURE_VARIABLE "XRAYD_CAPTURE"
#define SOCKET_LAUNCHER_VARIABLE "XRAYD_CAPTURE_UID"

enum { SUBSCRIBE_VERSION = 1 };
