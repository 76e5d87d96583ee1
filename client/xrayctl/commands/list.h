/* The commands, in the order of --help. COMMAND(x) stands for `x_command`. */
COMMAND(subscribe)
COMMAND(account)
COMMAND(record)
COMMAND(send)
COMMAND(dump)
COMMAND(ps)
COMMAND(functions)
COMMAND(status)
