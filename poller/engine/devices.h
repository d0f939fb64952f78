/* SPDX-License-Identifier: BSD-3-Clause */
/* What the library sees of the ports: opening and following them, XDP steering and reinjection. */
#pragma once

#include "poller/net/reinject.h"
#include "poller/port/device.h"
#include "poller/port/ethdev.h"
#include "poller/port/files.h"
#include "poller/port/kernel.h"
#include "poller/port/nic.h"
#include "poller/port/nic_drops.h"
#include "poller/port/pci.h"
#include "poller/port/xdp.h"
#include "poller/port/xdp_steering.h"
