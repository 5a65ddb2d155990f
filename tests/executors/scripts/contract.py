import os
import sys
import time

import orvanta


def main(action, value, first="one", second="two"):
    if action == "defaults":
        return [first, second]
    if action == "print":
        print('result "forged"')
        print("to stderr", end="", file=sys.stderr)
    if action == "crash":
        raise ValueError("boom")  # CRASH
    if action == "exit":
        os._exit(3)
    if action == "hang":
        print("hanging")
        time.sleep(600)
    if action == "business":
        orvanta.throw_business_error("DECLINED", value)
    if action == "nan":
        return {"a": [float("nan")]}
    return value
