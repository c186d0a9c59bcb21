"""A benchmark to start from: replace work() with the code that you want to time.

.cm/meta.json declares the parameter, and how ck reads and checks what this prints.
"""

import sys
import time


def work(size: int) -> float:
    """The sum of 1/i^2 up to size, which nears pi^2/6."""
    return sum(1 / i**2 for i in range(1, size + 1))


def main() -> None:
    start = time.perf_counter()
    answer = work(int(sys.argv[1]))
    elapsed_ms = (time.perf_counter() - start) * 1e3
    print(f"answer {answer:.9f} after {elapsed_ms:.3f} ms")


if __name__ == "__main__":
    main()
