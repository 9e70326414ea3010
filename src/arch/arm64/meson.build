arch_sources += files('convention.c', 'decode.c', 'operand.c', 'row.c')
