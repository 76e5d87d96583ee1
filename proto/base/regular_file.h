/* Opens a file at a path that somebody else chose, which may lead to a device or a pipe. */
#pragma once

/*
 * A descriptor for reading, or -1 unless it is a regular file. Nothing else is ever opened. With a
 * `top`, such as /proc/PID/root, the path and its symbolic links take that directory for "/".
 */
int regular_file_open(const char *top, const char *path);
