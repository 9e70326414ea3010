arch_sources += files('convention.c', 'decode.c', 'operand.c', 'row.c')
arch_uses += cc.find_library('Zydis')
