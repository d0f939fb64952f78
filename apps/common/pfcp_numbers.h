/* SPDX-License-Identifier: BSD-3-Clause */
/* The numbers of 3GPP TS 29.244 that udpdk-upf and udpdk-ran use. */
#pragma once

enum { PFCP_PORT = 8805, PFCP_VERSION = 1, PFCP_SEQUENCE_MASK = 0xffffff };

/* Clause 7.3. A response's type is one more than its request's. */
enum pfcp_type {
    PFCP_HEARTBEAT = 1,
    PFCP_PFD_MANAGEMENT = 3,
    PFCP_ASSOCIATION_SETUP = 5,
    PFCP_ASSOCIATION_UPDATE = 7,
    PFCP_ASSOCIATION_RELEASE = 9,
    PFCP_VERSION_NOT_SUPPORTED = 11,
    PFCP_NODE_REPORT = 12,
    PFCP_SET_DELETION = 14,
    PFCP_SET_MODIFICATION = 16,
    PFCP_ESTABLISHMENT = 50, /* from here on, the header has a SEID */
    PFCP_MODIFICATION = 52,
    PFCP_DELETION = 54,
    PFCP_REPORT = 56,
};

/* Clause 8.2.1. */
enum pfcp_cause {
    CAUSE_ACCEPTED = 1,
    CAUSE_REJECTED = 64,
    CAUSE_NO_SESSION = 65,
    CAUSE_MANDATORY_MISSING = 66,
    CAUSE_CONDITIONAL_MISSING = 67,
    CAUSE_INVALID_LENGTH = 68,
    CAUSE_MANDATORY_INCORRECT = 69,
    CAUSE_INVALID_POLICY = 70,
    CAUSE_INVALID_ALLOCATION = 71,
    CAUSE_NO_ASSOCIATION = 72,
    CAUSE_RULE_FAILURE = 73,
    CAUSE_NO_RESOURCES = 75,
    CAUSE_NOT_SUPPORTED = 76,
    CAUSE_NO_ADDRESS = 79,
    CAUSE_UNKNOWN_RULE = 80,
};

/* Clause 8.1.2. */
#define PFCP_IES(X)                 \
    X(CREATE_PDR, 1)                \
    X(PDI, 2)                       \
    X(CREATE_FAR, 3)                \
    X(FORWARDING, 4)                \
    X(CREATE_URR, 6)                \
    X(CREATE_QER, 7)                \
    X(CREATED_PDR, 8)               \
    X(UPDATE_PDR, 9)                \
    X(UPDATE_FAR, 10)               \
    X(UPDATE_FORWARDING, 11)        \
    X(UPDATE_URR, 13)               \
    X(UPDATE_QER, 14)               \
    X(REMOVE_PDR, 15)               \
    X(REMOVE_FAR, 16)               \
    X(REMOVE_URR, 17)               \
    X(REMOVE_QER, 18)               \
    X(CAUSE, 19)                    \
    X(SOURCE_INTERFACE, 20)         \
    X(F_TEID, 21)                   \
    X(NETWORK_INSTANCE, 22)         \
    X(SDF_FILTER, 23)               \
    X(APPLICATION_ID, 24)           \
    X(GATE_STATUS, 25)              \
    X(MBR, 26)                      \
    X(GBR, 27)                      \
    X(QER_CORRELATION_ID, 28)       \
    X(PRECEDENCE, 29)               \
    X(TRANSPORT_MARKING, 30)        \
    X(VOLUME_THRESHOLD, 31)         \
    X(TIME_THRESHOLD, 32)           \
    X(MONITORING_TIME, 33)          \
    X(INACTIVITY_TIME, 36)          \
    X(REPORTING_TRIGGERS, 37)       \
    X(REDIRECT, 38)                 \
    X(REPORT_TYPE, 39)              \
    X(OFFENDING_IE, 40)             \
    X(FORWARDING_POLICY, 41)        \
    X(DESTINATION_INTERFACE, 42)    \
    X(UP_FEATURES, 43)              \
    X(APPLY_ACTION, 44)             \
    X(NOTIFICATION_DELAY, 46)       \
    X(MODIFICATION_FLAGS, 49)       \
    X(REPORT_RESPONSE_FLAGS, 50)    \
    X(PDR_ID, 56)                   \
    X(F_SEID, 57)                   \
    X(NODE_ID, 60)                  \
    X(MEASUREMENT_METHOD, 62)       \
    X(REPORT_TRIGGER, 63)           \
    X(MEASUREMENT_PERIOD, 64)       \
    X(VOLUME, 66)                   \
    X(DURATION, 67)                 \
    X(FIRST_PACKET_TIME, 69)        \
    X(LAST_PACKET_TIME, 70)         \
    X(QUOTA_HOLDING_TIME, 71)       \
    X(DROPPED_THRESHOLD, 72)        \
    X(VOLUME_QUOTA, 73)             \
    X(TIME_QUOTA, 74)               \
    X(START_TIME, 75)               \
    X(END_TIME, 76)                 \
    X(QUERY_URR, 77)                \
    X(MODIFICATION_REPORT, 78)      \
    X(DELETION_REPORT, 79)          \
    X(USAGE_REPORT, 80)             \
    X(URR_ID, 81)                   \
    X(LINKED_URR_ID, 82)            \
    X(DOWNLINK_DATA_REPORT, 83)     \
    X(OUTER_HEADER_CREATION, 84)    \
    X(CREATE_BAR, 85)               \
    X(UPDATE_BAR, 86)               \
    X(REMOVE_BAR, 87)               \
    X(BAR_ID, 88)                   \
    X(UE_ADDRESS, 93)               \
    X(PACKET_RATE, 94)              \
    X(OUTER_HEADER_REMOVAL, 95)     \
    X(RECOVERY_TIME, 96)            \
    X(FLOW_MARKING, 97)             \
    X(HEADER_ENRICHMENT, 98)        \
    X(ERROR_INDICATION_REPORT, 99)  \
    X(MEASUREMENT_INFORMATION, 100) \
    X(NODE_REPORT_TYPE, 101)        \
    X(PATH_FAILURE_REPORT, 102)     \
    X(REMOTE_GTPU_PEER, 103)        \
    X(REPORT_SEQUENCE, 104)         \
    X(PREDEFINED_RULES, 106)        \
    X(FAR_ID, 108)                  \
    X(QER_ID, 109)                  \
    X(PDN_TYPE, 113)                \
    X(FAILED_RULE, 114)             \
    X(TIME_QUOTA_MECHANISM, 115)    \
    X(UP_RESOURCES, 116)            \
    X(INACTIVITY_TIMER, 117)        \
    X(AGGREGATED_URRS, 118)         \
    X(RQI, 123)                     \
    X(QFI, 124)                     \
    X(QUERY_REFERENCE, 125)         \
    X(CREATE_TRAFFIC_ENDPOINT, 127) \
    X(TRAFFIC_ENDPOINT_ID, 131)     \
    X(ETHERNET_FILTER, 132)         \
    X(PROXYING, 137)                \
    X(BUFFERING_COUNT, 140)         \
    X(ETHERNET_SESSION, 142)        \
    X(EVENT_QUOTA, 148)             \
    X(EVENT_THRESHOLD, 149)         \
    X(TRACE, 152)                   \
    X(FRAMED_ROUTE, 153)            \
    X(FRAMED_ROUTING, 154)          \
    X(FRAMED_IPV6_ROUTE, 155)       \
    X(AVERAGING_WINDOW, 157)        \
    X(PAGING_POLICY, 158)           \
    X(ACTIVATION_TIME, 163)         \
    X(DEACTIVATION_TIME, 164)       \
    X(CREATE_MAR, 165)              \
    X(POOL_IDENTITY, 177)           \
    X(PACKET_REPLICATION, 179)      \
    X(QUOTA_VALIDITY_TIME, 181)     \
    X(NUMBER_OF_REPORTS, 182)       \
    X(SESSION_RETENTION, 183)       \
    X(SETUP_RESPONSE_FLAGS, 184)    \
    X(CP_ENTITY_ADDRESS, 185)       \
    X(ESTABLISHMENT_FLAGS, 186)     \
    X(PATH_RECOVERY_REPORT, 187)    \
    X(MULTICAST_ADDRESSING, 188)    \
    X(CREATE_BRIDGE, 194)           \
    X(CREATE_SRR, 212)              \
    X(ATSSS_CONTROL, 220)           \
    X(REDUNDANT_TRANSMISSION, 255)  \
    X(L2TP_TUNNEL, 276)             \
    X(ADDRESS_REPLACEMENT, 293)

enum pfcp_ie_type {
#define X(name, number) IE_##name = (number),
    PFCP_IES(X)
#undef X
};

/* What those hold. Flags are in an element's first byte, unless they are wider. */
enum { INTERFACE_ACCESS, INTERFACE_CORE, INTERFACE_N6, INTERFACE_CP, INTERFACE_MASK = 0x0f };
enum { NODE_IPV4, NODE_IPV6, NODE_FQDN };
enum { F_TEID_V4 = 0x01, F_TEID_V6 = 0x02, F_TEID_CHOOSE = 0x04, F_TEID_CHOOSE_ID = 0x08 };
enum { HAS_V6 = 0x01, HAS_V4 = 0x02 }; /* of an F-SEID and a UE address */
enum { UE_IS_DESTINATION = 0x04, UE_CHOOSE_V4 = 0x10, UE_CHOOSE_V6 = 0x20, UE_OTHER_FLAGS = 0x48 };
enum { ACTION_DROP = 0x01, ACTION_FORWARD = 0x02, ACTION_BUFFER = 0x04, ACTION_NOTIFY = 0x08 };
enum { CREATE_GTPU_V4 = 0x0100, CREATE_GTPU_V6 = 0x0200 };
enum { REMOVE_GTPU_V4 = 0, REMOVE_GTPU_V6 = 1, REMOVE_GTPU_ANY = 6 };
enum {
    FEATURE_NOTIFICATION_DELAY = 0x02000000,
    FEATURE_CHOOSES_TEID = 0x10000000,
    FEATURE_END_MARKER = 0x00010000,
    FEATURE_BUFFERING_COUNT = 0x00040000,
    FEATURE_FRAMED_ROUTES = 0x00200000,
    FEATURE_CHOOSES_ADDRESS = 0x00000400,
    FEATURE_COUNTS_PACKETS = 0x00001000,
    FEATURE_QUOTA_VALIDITY = 0x00000004,
};
enum { RESOURCES_V4 = 0x01, RESOURCES_V6 = 0x02, RESOURCES_RANGE_BITS = 0x1c };
enum { MODIFICATION_DROP_BUFFERED = 0x01, MODIFICATION_QUERY_ALL = 0x04 };
enum { MEASURE_DURATION = 0x01, MEASURE_VOLUME = 0x02, MEASURE_EVENTS = 0x04 };
enum {
    MEASURE_BEFORE_QOS = 0x01,
    MEASURE_INACTIVE = 0x02,
    MEASURE_AT_ONCE = 0x08,
    MEASURE_PACKETS = 0x10
};
enum { VOLUME_ALL = 0x07, VOLUME_ALL_PACKETS = 0x38 };
enum { REPORT_DOWNLINK_DATA = 0x01, REPORT_USAGE = 0x02, REPORT_ERROR_INDICATION = 0x04 };
enum { REPORT_PATH_FAILURE = 0x01, REPORT_PATH_RECOVERY = 0x02 };
enum {
    PDN_IPV4 = 1,
    PDN_IPV4V6 = 3,
    PDN_MASK = 0x07,
    SESSIONS_RETAINED = 0x01,
    ESTABLISHMENT_RESTORES = 0x01
};

/* As a usage report has them. A URR asks for them by the same bits, except for the last. */
enum {
    TRIGGER_PERIOD = 0x010000,
    TRIGGER_VOLUME_THRESHOLD = 0x020000,
    TRIGGER_TIME_THRESHOLD = 0x040000,
    TRIGGER_QUOTA_HOLDING = 0x080000,
    TRIGGER_START = 0x100000,
    TRIGGER_IMMEDIATE = 0x800000,
    TRIGGER_VOLUME_QUOTA = 0x000100,
    TRIGGER_TIME_QUOTA = 0x000200,
    TRIGGER_TERMINATION = 0x000800,
    TRIGGER_QUOTA_VALIDITY = 0x000008,
    ASKS_QUOTA_VALIDITY = 0x008000,
};
enum { QFI_MASK = 0x3f, MBR_SIZE = 5 };
