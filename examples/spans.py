"""Records from Python, through the library's plain functions: lookback run -- python3 spans.py"""

import ctypes
import time

BEGIN, END = 1, 2


class Value(ctypes.Union):
    _fields_ = [("int", ctypes.c_int64), ("float", ctypes.c_double), ("string", ctypes.c_char_p)]


library = ctypes.CDLL("liblookback.so.1")
begin = library.lookback_define(b"job", BEGIN, b"number:int,load:float,owner:string")
end = library.lookback_define(b"job", END, b"")

for number in range(3):
    library.lookback_emit(
        begin, (Value * 3)(Value(int=number), Value(float=0.5), Value(string=b"me"))
    )
    time.sleep(0.01)
    library.lookback_emit(end, None)
