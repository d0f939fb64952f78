# cmake -DINPUT=FILE -DOUTPUT=FILE.c -DNAME=SYMBOL -P Embed.cmake: a file's bytes as a C array.
file(READ "${INPUT}" bytes HEX)
string(REGEX REPLACE "(..)" "0x\\1," bytes "${bytes}")
file(WRITE "${OUTPUT}" "#include <stddef.h>
_Alignas(8) const unsigned char ${NAME}[] = {${bytes}};
const size_t ${NAME}_size = sizeof(${NAME});
")
