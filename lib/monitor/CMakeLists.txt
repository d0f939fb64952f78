add_library(udpdk_survey STATIC arena.c cgroups.c evaluate.c flows.c ipsec.c iptables.c
  nft_registers.c nft_rule.c nft_set.c nftables.c programs.c qdisc.c query.c reverse_path.c ruleset.c scope.c
  survey.c traffic_control.c xtables.c)
target_link_libraries(udpdk_survey PUBLIC udpdk_netlink)

add_executable(udpdk-monitor conntrack.c main.c neighbour.c)
target_link_libraries(udpdk-monitor PRIVATE udpdk_survey)
set_target_properties(udpdk-monitor PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/libexec/udpdk")
