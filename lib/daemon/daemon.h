/* SPDX-License-Identifier: BSD-3-Clause */
/* udpdk-daemon's way into the library. It is no part of the public API. */
#pragma once

/*
 * Runs an instance from a configuration until SIGTERM, and returns an exit status. It takes over
 * the process, which must have one thread. With `on_demand`, the instance's default name, a client
 * has started it; see lib/client/rendezvous.h.
 */
__attribute__((visibility("default"))) int udpdk_daemon_run(const char *path,
                                                            const char *on_demand);
