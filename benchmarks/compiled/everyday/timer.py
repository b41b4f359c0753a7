"""Times a program's `work` once it has warmed up, in any Python. It prints JSON."""

import importlib
import json
import sys
import time


def main(folder: str, name: str, size: str, clock: str, warm_up: str) -> None:
    sys.path.insert(0, folder)
    program, now = importlib.import_module(name), getattr(time, clock)
    given, start = program.prepare(int(size)), time.process_time()
    answer = program.work(given)
    while time.process_time() - start < float(warm_up):
        program.work(given)
    seconds = []
    for _ in range(7):
        start = now()
        program.work(given)
        seconds.append(now() - start)
    print(json.dumps([answer, seconds]))


if __name__ == "__main__":
    main(*sys.argv[1:])
