/*
 * Real processes in a test. The programs that we build come first in PATH.
 *
 * Output goes to files, so a process never blocks on it; to stall one, send it SIGSTOP. A wait
 * fails the test at its deadline, or as soon as the process has ended without doing what is
 * awaited. So does a crash, unless the test sent that signal or set `may_crash`. When the test
 * ends, xrayd and xrayctl get SIGTERM and time to exit, and everything else is killed.
 * All results last until the test ends.
 */
#pragma once

#include <jansson.h>
#include <signal.h>
#include <stdbool.h>
#include <sys/types.h>

#define ARGS(...) ((const char *const[]){__VA_ARGS__, NULL})

struct process_options {
    const char *const *argv;
    const char *const *env; /* "NAME=value" sets a variable, "NAME" removes it. */
    uid_t uid;              /* If not 0, runs as this user and group. Skips unless we are root. */
    gid_t extra_group;      /* With `uid`: a supplementary group. */
    int stdin_fd;           /* If not 0, replaces the pipe that process_write() feeds. */
    int stdout_fd;          /* If not 0, replaces the file. */
    bool discard_output;
    bool may_crash;
    void (*before_exec)(void); /* Runs in the child. */
};

struct process_stream {
    const char *path;
    off_t offset; /* Where the next line starts. */
};

struct process {
    pid_t pid;
    const char *name;
    int input_fd;
    struct process_stream output, errors;
    bool has_ended;
    int status; /* The exit status, or 128 plus the signal. */
    bool may_crash;
};

struct process *process_start(struct process_options options);
/* spawn("xrayctl", "ps") starts a process, and run() also waits for it to end. */
#define spawn(...) process_start((struct process_options){.argv = ARGS(__VA_ARGS__)})
#define run(...) process_finish(spawn(__VA_ARGS__))
/* Runs a command that must succeed, and gives its output. */
#define output_of(...) process_output(process_expect_exit(spawn(__VA_ARGS__), 0))

void process_write(struct process *process, const void *bytes, size_t size);
void process_write_text(struct process *process, const char *text);
void process_close_input(struct process *process);
/* With SIGSTOP it returns once the process has stopped. */
void process_signal(struct process *process, int number);

bool process_is_running(struct process *process);
/* Each closes the process's input, and waits for it to end. */
int process_wait(struct process *process);
struct process *process_finish(struct process *process);
struct process *process_expect_exit(struct process *process, int status);
/* Sends SIGTERM, waits, and gives the status. */
int process_stop(struct process *process);

/* Each waits for the next line that fits, and moves past it. */
const char *process_wait_line(struct process *process, const char *part);
const char *process_wait_error(struct process *process, const char *part);
json_t *process_wait_row(struct process *process, const char *pattern);
/* The next line, or NULL once the process has ended and there is none. */
json_t *process_next_row(struct process *process);

/* All that it has written so far, whatever was waited for. */
const char *process_output(const struct process *process);
const char *process_errors(const struct process *process);
/* The same without advice on rights, which depends on the user and on whether a wait was seen. */
const char *process_complaints(const struct process *process);
/* The whole lines of its output, as an array. */
json_t *process_rows(const struct process *process);

/* A field of /proc/PID/status that is in kB, such as "VmRSS" or "VmHWM". */
size_t process_memory_bytes(const struct process *process, const char *field);
size_t process_descriptor_count(const struct process *process);
