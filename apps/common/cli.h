/* SPDX-License-Identifier: BSD-3-Clause */
/* What the programs share in reading their command line and writing their results. */
#pragma once

#include <jansson.h>
#include <netinet/in.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

enum { EXIT_USAGE = 2, ADDRESS_TEXT_SIZE = INET_ADDRSTRLEN + sizeof(":65535") };

/* Writes "PROGRAM: ...\n" to standard error. */
void complain(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* As complain(), with a pointer to --help. Then exits. */
_Noreturn void usage_error(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Ends the program over an option that getopt_long() has complained of. */
_Noreturn void bad_option(void);

/* What getopt_long() returns for --version. It is no program's letter or own number. */
enum { OPTION_VERSION = 2 };

/* Writes "PROGRAM VERSION" to standard output, and exits. */
_Noreturn void print_version(void);

/* A whole text in decimal. 0 or -EINVAL. */
int number_read(const char *text, uint64_t min, uint64_t max, uint64_t *number);

/* These parse an option's value, and exit if it is wrong. */
uint64_t parse_count(const char *option, const char *text, uint64_t min, uint64_t max);
double parse_seconds(const char *option, const char *text);

/* "ADDRESS", "ADDRESS:PORT" or "PORT". What is absent stays as it is in `address`. */
void parse_address(const char *option, const char *text, struct sockaddr_in *address);

const char *format_address(const struct sockaddr_in *address, char text[ADDRESS_TEXT_SIZE]);

/* Adds the value of an option -i to a configuration of the form "xdp:IFACE,xdp:IFACE". */
enum { INTERFACES_TEXT_SIZE = 256 };
void add_interface(char config[INTERFACES_TEXT_SIZE], const char *name);

/* Prints a value on one line, and releases it. */
void print_json(FILE *file, json_t *value);

/* Opens the log file. Returns NULL for a NULL path, and exits if it cannot be created. */
FILE *log_open(const char *path);

/* False, after complaining, if anything written to the log or to standard output was lost. */
bool outputs_close(FILE *log, const char *path);
