# Writes PAGE.SECTION, a manual page, from SOURCE: one of the docs, or a header.
file(READ "${SOURCE}" text)
if(SOURCE MATCHES "\\.h$")
  get_filename_component(header "${SOURCE}" NAME)
  string(REGEX REPLACE "\n#(ifndef UDPDK|ifdef|endif|pragma|include)[^\n]*|\n#define UDPDK_[A-Z_]*_H\n|\nextern \"C\" {" "\n" text "${text}")
  string(REGEX REPLACE "^/\\* SPDX[^\n]*\n|\n}\n" "" text "${text}")
  string(REGEX REPLACE "\n\n\n+" "\n\n" text "${text}")
  set(text "# SYNOPSIS\n\n`#include <udpdk/${header}>`\n\nBuild with `pkg-config --cflags --libs udpdk`.\n\n# DESCRIPTION\n\n```\n${text}```\n")
else()
  string(REGEX REPLACE "^# [^\n]*" "# DESCRIPTION" text "${text}")
  string(REPLACE "\n## " "\n# " text "${text}")
  # The links lead into the source tree.
  string(REGEX REPLACE "\\[([^]]*)\\]\\([^)]*\\)" "\\1" text "${text}")
endif()
file(WRITE "${PAGE}.${SECTION}.md" "# NAME\n\n${PAGE} - ${SUMMARY}\n\n${text}")
execute_process(COMMAND "${LOWDOWN}" -s -Tman --out-no-smarty --parse-no-super -M "title=${PAGE}"
                        -M "section=${SECTION}" -M source=udpdk -o "${PAGE}.${SECTION}" "${PAGE}.${SECTION}.md"
                COMMAND_ERROR_IS_FATAL ANY)

# lowdown keeps the backslash that a table's cell needs before a bar.
file(READ "${PAGE}.${SECTION}" page)
string(REPLACE "\\e|" "|" page "${page}")
# A table's narrow cells cannot be justified.
string(REPLACE "T{\n" "T{\n.na\n" page "${page}")
# The first line has man run tbl.
file(WRITE "${PAGE}.${SECTION}" "'\\\" t\n${page}")
